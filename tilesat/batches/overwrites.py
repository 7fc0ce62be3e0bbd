"""Refuses, before any solving, an output that would destroy an input or another output."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

from tilesat.batches.changes import changed_columns, is_same_cell
from tilesat.batches.reading import Workload
from tilesat.batches.repeats import is_our_ranking, one_for_each_occurrence
from tilesat.batches.requests import RequestMaker
from tilesat.batches.settings import Settings
from tilesat.costmodel.registry import all_targets
from tilesat.files import is_same_file
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import profile_files
from tilesat.inputs.source import ROW_FAULT, Source
from tilesat.tables.alternatives import LABEL_COLUMNS
from tilesat.tables.cells import is_default, timing_status
from tilesat.tables.columns import (
    CHIP_COLUMNS,
    COMPUTED_COLUMNS,
    all_plan_names,
    columns_in,
    known_columns,
    plan_names,
)
from tilesat.tables.queries import UNKNOWN_PLAN, Cells, Row, is_empty, kernel_name

_CALIBRATED_HEADING = re.compile(r"\A# Written by `tilesat calibrate`.*\n# `extends` .*\n")


def check_overwrites(
    outputs: Iterable[str | os.PathLike[str] | None],
    workload: Workload,
    settings: Settings,
    cache: str | os.PathLike[str] | None = None,
    *,
    refreshed: Path | None = None,
    replans: bool = False,
    reranks: bool = False,
    refits: bool = False,
) -> None:
    """`refreshed` is the output that gets every row and column read, and so may replace a plain table.

    With `replans`, that output has new plans in place of the table's, and with `reranks` new ranks.
    With `refits`, the output states every constant of the profile in use, and so may replace its file.
    """
    paths = [Path(output) for output in outputs if output and output != "-"]
    if not paths:
        return
    for one, other in combinations(paths, 2):
        if is_same_file(one, other):
            raise InputError(f"two outputs would go to {str(one)!r}; they need different files")
    inputs = [*_profiles(workload, settings, refits), *([(Path(cache), "the cache")] if cache else [])]
    for path, (file, role) in product(paths, inputs):
        if is_same_file(path, file):
            raise _refusal(path, role)
    for path, source in product(paths, workload.sources):
        if source.path and is_same_file(path, source.path):
            loss = _loss(source, path == refreshed) or _lost_to_flags(source, settings)
            if loss := loss or (_lost_by_search(source, settings, reranks) if replans else ""):
                raise _refusal(path, f"an input, and {loss} would be lost")


def _profiles(workload: Workload, settings: Settings, refits: bool) -> Iterator[tuple[Path, str]]:
    specs = {profile.name for profile in settings.profiles} | {str(row.get("hw")) for row in workload.rows}
    for spec in specs:
        # If a chip cannot be loaded, its rows report that later.
        with suppress(InputError):
            own, *extended = profile_files(spec)
            yield from ((file, "a profile in use") for file in extended)
            if not refits:
                yield own, "a profile in use"
            elif _has_comments(own):
                yield own, "a profile in use, and its comments would be lost"


def _has_comments(profile: Path) -> bool:
    text = _CALIBRATED_HEADING.sub("", profile.read_text(encoding="utf-8-sig"))
    # A # that is in no key or value starts a comment.
    return text.count("#") > str(tomllib.loads(text)).count("#")


def _loss(source: Source, is_refreshed: bool) -> str:
    if not is_refreshed:
        return "its content"
    if not source.is_plain_table:
        return "all of it that is not a plain table of matmuls"
    if any(ROW_FAULT in row for row in source.rows):
        return "its malformed rows"
    # In a table that tilesat did not write, a column such as `status` is the user's own.
    own = (name for row in source.rows if "version" not in row for name in COMPUTED_COLUMNS if row.get(name))
    return next((f"its column {name}" for name in own), "")


def _lost_plans(source: Source) -> str:
    """What a search would destroy.

    It can find tilesat's own plans again, but not a user's plans or timed ones.
    """
    for row in source.rows:
        is_known = _plan_fields(row) and row.get("measured_plan") != UNKNOWN_PLAN
        if is_default(row) or (is_known and _is_timed(row)):
            return "the plans that were timed"
        if _plan_fields(row) and "version" not in row:
            return "its plans"
        if not is_empty(row.get("measured_us")) and not is_empty(row.get("previous_us")):
            return "its previous_us"
    return ""


def _lost_by_search(source: Source, settings: Settings, is_ranked: bool) -> str:
    if loss := _lost_plans(source):
        return loss
    columns = columns_in(source.rows)
    if is_ranked and "rank" in columns and not is_our_ranking(source.rows):
        return "its column rank"
    own = [name for name in columns if name not in known_columns()]
    requests = RequestMaker(settings, keep_plans=False).requests(source.rows, columns) if own else []
    for kept in one_for_each_occurrence([replace(each, own=_labels(each.given)) for each in requests]):
        for other, name in product(kept.alternatives, own):
            if not is_empty(other.given.get(name)) and other.given[name] != kept.given.get(name):
                return f"the {name} of its runners-up"
    return ""


def _labels(row: Cells) -> Row:
    return {name: row.get(name) for name in (*LABEL_COLUMNS, "count")}


def _lost_to_flags(source: Source, settings: Settings) -> str:
    """What the flags would destroy: a timed row or a user's own plan that they change.

    No command can restore it.
    """
    maker = RequestMaker(settings, keep_plans=True)
    for row in source.rows:
        is_timed, fields = _is_timed(row), _plan_fields(row)
        if is_timed and (changed := changed_columns(row, settings)):
            return f"the {changed[0]} that was timed"
        is_own = fields and "version" not in row
        if (is_timed or is_own) and (_is_repinned(row, settings) or _is_moved(row, maker, settings)):
            return "the plans that were timed" if is_timed else "its plans"
    return ""


def _is_moved(row: Cells, maker: RequestMaker, settings: Settings) -> bool:
    """Whether the flags move the row to a kernel without its plan fields, or move a timed row at all."""
    cells = {name: cell for name, cell in row.items() if not is_empty(cell)}
    profiles = settings.profiles or ([None] if settings.kernels else [])
    for request in (each for profile in profiles for each in maker.on_each_kernel(cells, profile)):
        if request.target and not set(_plan_fields(row)) <= set(plan_names(request.target)):
            return True
        stated = (name for name in CHIP_COLUMNS if name in cells and _is_timed(row))
        if any(kernel_name(str(row[name])) != kernel_name(str(request.cells.get(name))) for name in stated):
            return True
    return False


def _is_repinned(row: Cells, settings: Settings) -> bool:
    columns = (
        column for target in all_targets() for column in target.plan_columns if column.name in settings.pins
    )
    stated = (column for column in columns if not is_empty(row.get(column.name)))
    return not all(is_same_cell(each.parse, row[each.name], settings.pins[each.name]) for each in stated)


def _plan_fields(row: Cells) -> list[str]:
    return [name for name in all_plan_names() if not is_empty(row.get(name))]


def _is_timed(row: Cells) -> bool:
    return not is_empty(row.get("measured_us")) or bool(timing_status(row))


def _refusal(path: Path, role: str) -> InputError:
    return InputError(f"will not write {str(path)!r}: it is {role}; name another file")
