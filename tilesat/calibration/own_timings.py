"""Reads a user's table of timings. A row that cannot be used is set aside with the reason."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request, RequestMaker
from tilesat.batches.settings import Settings
from tilesat.calibration.timings import Case, Timing, case_of, read_amount
from tilesat.costmodel.query import Query
from tilesat.costmodel.rule import broken
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.profile import Profile
from tilesat.tables.cells import has_failed, is_default, timing_status
from tilesat.tables.queries import Cells, is_empty, read_time_us


@dataclass(frozen=True)
class OwnTimings:
    profile: Profile
    timings: list[Timing]
    # Each unused row's name and the reason.
    skipped: list[tuple[str, str]]


def read_own_timings(workload: Workload, settings: Settings) -> OwnTimings:
    if len(settings.profiles) > 1 or len(settings.kernels) > 1:
        raise InputError("calibrate takes one --hw and at most one --kernel")
    if "measured_us" not in workload.columns:
        hint = "; previous_us timed other plans" if "previous_us" in workload.columns else ""
        raise InputError(f"the table has no measured_us column{hint}")
    maker = RequestMaker(settings, keep_plans=True)
    timings, skipped = [], []
    legal_case, other_chips = cache(_legal_case), _other_chips(workload, settings)
    for number, request in enumerate(maker.requests(workload.rows, workload.columns), start=1):
        row = request.given
        # The timing script adds these rows, and the plan that the vendor chose is unknown.
        if is_default(row):
            continue
        name = f"row {number}" + ("" if is_empty(row.get("name")) else f" ({row['name']})")
        try:
            if row.get("hw") in other_chips:
                raise InputError(f"a row of another chip, {row['hw']}")
            timings.append(_timing(name, row, request, legal_case))
        except InputError as error:
            skipped.append((name, str(error)))
    profiles = list(dict.fromkeys(timing.case.problem.profile for timing in timings))
    if len(profiles) > 1:
        names = ", ".join(profile.name for profile in profiles)
        raise InputError(
            f"the timings are from several chips ({names}); take each alone, or give --hw if they are one"
        )
    if not maker.chips:
        raise InputError(skipped[0][1] if skipped else "hw is missing: give --hw")
    return OwnTimings([*profiles, *maker.chips.values()][0], timings, skipped)


def _other_chips(workload: Workload, settings: Settings) -> set[object]:
    """The `hw` cells to leave out where `--hw` picks one of the table's kinds of chip."""
    kinds: dict[object, str] = {}
    for cell in dict.fromkeys(row["hw"] for row in workload.rows if not is_empty(row.get("hw"))):
        with suppress(InputError):
            kinds[cell] = load_profile(str(cell)).shipped_name
    if not settings.profiles or len(set(kinds.values())) < 2:
        return set()
    return {cell for cell, kind in kinds.items() if kind != settings.profiles[0].shipped_name}


def _timing(name: str, row: Cells, request: Request, legal_case: Callable[[Query], Case]) -> Timing:
    if request.query is None:
        raise InputError(str(request.cells["reason"]))
    if has_failed(row):
        raise InputError(f"its timing_status is {timing_status(row)}")
    measured_us = read_time_us(row.get("measured_us"), "measured_us")
    if measured_us is None:
        raise InputError("no measured_us")
    host_us = read_amount(row, "host_us", 0.0)
    if host_us >= measured_us:
        raise InputError("host_us must be less than measured_us")
    if request.is_altered:
        raise InputError("a flag changes its size or plan, a type, an option or the chip that was timed")
    if not request.times_its_plan:
        raise InputError(f"no block sizes: a timed row needs {_block_fields(request.query)}")
    case = legal_case(request.query)
    return Timing(name, case, measured_us - host_us, group=f"{case.problem.matmul} {case.problem.kernel}")


def _block_fields(query: Query) -> str:
    """The block fields of each family that the row may mean."""
    target = query.target
    families = target.families_under(query.pins) or target.families
    admitted = [family for family in families if not broken(family.admission_rules(query.problem))]
    return "; or ".join(dict.fromkeys(", ".join(family.block_fields) for family in admitted or families))


def _legal_case(query: Query) -> Case:
    case = case_of(query)
    if breaches := query.target.breaches(case.problem, case.plan, has_run=query.has_run):
        raise InputError(f"illegal plan: {breaches[0]}")
    return case
