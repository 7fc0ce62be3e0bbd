"""Makes a query of each row, on each of its chips and kernels. Equal rows are parsed only once."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tilesat.batches.changes import changed_columns, is_resized
from tilesat.batches.settings import Settings, shape_cell
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import all_targets, target_for
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.profile import Profile
from tilesat.inputs.source import ROW_CHIP, ROW_FAULT, ROW_WORKERS
from tilesat.tables.cells import DEFAULT_PLAN, case_of, read_pairs
from tilesat.tables.columns import (
    CHIP_COLUMNS,
    COMMON_COLUMNS,
    alias_names,
    all_plan_names,
    cost_names,
    known_columns,
    option_names,
    plan_names,
    target_columns,
)
from tilesat.tables.queries import (
    MATMUL_PARSERS,
    SIZES,
    UNKNOWN_PLAN,
    Cells,
    Row,
    fault_cells,
    is_empty,
    kernel_name,
    problem_cells,
    read_kernel,
    read_query,
)

# Where `measured_plan` says one of these, the row's plan is not the one that was timed.
_OTHER_PLANS = (UNKNOWN_PLAN, DEFAULT_PLAN)


@dataclass(frozen=True)
class Request:
    """One row, on one chip and kernel."""

    # Equal rows share this dict. Without a query, it has the status and the reason.
    cells: Row
    target: Target | None = None
    query: Query | None = None
    # A flag contradicts the row, so a timing of the row no longer applies.
    is_altered: bool = False
    # The flags change a size or the plan, and not only a type or an option.
    is_new_plan: bool = False
    # The row itself states the blocks that were timed: they come from no flag and no earlier `evaluate`.
    times_its_plan: bool = False
    # The row as its source gave it.
    given: Cells = field(default_factory=dict)
    # The cells that are no part of the query: name, count, timings, unknown columns.
    own: dict[str, Any] = field(default_factory=dict)
    # In a search: the other rows of the same occurrence, which this one stands for.
    alternatives: tuple["Request", ...] = ()

    @property
    def row(self) -> Row:
        return self.cells | self.own

    def timed(self) -> "Request":
        """The request of a row with a measured time.

        If the row states the whole plan, that plan is known to run.
        """
        if self.query and self.times_its_plan and self.query.stated_plan is not None:
            return replace(self, query=replace(self.query, has_run=True))
        return self

    def with_fault(self, error: InputError) -> "Request":
        """A row keeps its first fault."""
        return replace(self, cells=self.cells | fault_cells(error), query=None) if self.query else self


def query_columns(columns: Collection[str]) -> list[str]:
    """Those of `columns` that a query is made from. The others, such as `name`, only pass through."""
    common = {*MATMUL_PARSERS, *CHIP_COLUMNS, "case", "measured_plan", ROW_FAULT}
    return [
        name for name in columns if name in common or (name not in COMMON_COLUMNS and name in known_columns())
    ]


def faulty_row_cells(cells: Cells) -> Row:
    """The cells of a row that gives no query.

    They stay as given, except that valid shape cells are normalised.
    """
    row = {name: cell for name, cell in cells.items() if name not in (ROW_FAULT, *cost_names())}
    for name in MATMUL_PARSERS.keys() & row.keys():
        with suppress(InputError):
            row[name] = shape_cell(name, row[name])
    # Such a row's cells may be in the wrong columns. Written out, they would pass for a shape next time.
    return row | dict.fromkeys(SIZES) if ROW_FAULT in cells else row


def _shared_kernels(profile: Profile, chips: Sequence[Profile]) -> list[str]:
    """The kernels that all `chips` of this vendor have, the nearest to their defaults first.

    If there are none, the profile's own kernels.
    """
    peers = [chip.kernels for chip in (*chips, profile) if set(chip.kernels) & set(profile.kernels)]
    shared = set(profile.kernels).intersection(*peers)
    ranked = sorted(shared, key=lambda name: (sum(kernels.index(name) for kernels in set(peers)), name))
    return ranked or list(profile.kernels)


def _kernel_of_plan(cells: Cells, profile: Profile) -> str | None:
    """The chip's kernel whose block sizes the row states, if its default kernel has no such plans."""
    for kernel in profile.kernels:
        if any(cells.keys() >= set(family.block_fields) for family in target_for(kernel).families):
            return None if kernel == profile.kernel() else kernel
    return None


class RequestMaker:
    """With `keep_plans` a row's plan columns become pins; without, they are dropped."""

    def __init__(self, settings: Settings, *, keep_plans: bool) -> None:
        self._settings, self._keep_plans = settings, keep_plans
        self._profiles: dict[str, Profile | InputError] = {}
        # The chips and targets that rows have landed on, by name.
        self.chips = {profile.name: profile for profile in settings.profiles}
        self.targets: dict[str, Target] = {}

    def requests(self, rows: Sequence[Cells], columns: Collection[str]) -> list[Request]:
        """All rows on the first chip, then all on the next.

        Raises InputError for settings that fit no row.
        """
        keyed = query_columns(columns)
        requests = []
        for profile in self._settings.profiles or [None]:
            known: dict[tuple[Any, ...], list[Request]] = {}
            for row in rows:
                if profile and row.get(ROW_CHIP, profile.name) != profile.name:
                    continue
                is_timed = not is_empty(row.get("measured_us"))
                key = (*map(row.get, keyed), row.get(ROW_WORKERS), is_timed)
                if key not in known:
                    cells = {name: row[name] for name in keyed if not is_empty(row.get(name))}
                    chip = profile and self.chip_for(row, profile)
                    known[key] = [
                        each.timed() if is_timed else each for each in self.on_each_kernel(cells, chip)
                    ]
                requests += [replace(request, given=row, own={}) for request in known[key]]
            if profile and not rows:
                list(self.on_each_kernel({}, profile))
        self._check_settings()
        return requests

    def chip_for(self, row: Cells, profile: Profile) -> Profile:
        """The `--hw` chip, cut down to the number of cores that the row's log says were free."""
        if ROW_WORKERS not in row:
            return profile
        from tilesat.inputs.logs.tensix_card import within_logged_workers

        spec = within_logged_workers(profile, row)
        return profile if spec == profile.name else self._profile_of({"hw": spec})

    def _check_settings(self) -> None:
        for kernel in self._settings.kernels:
            if self.chips and not any(kernel in profile.kernels for profile in self.chips.values()):
                next(iter(self.chips.values())).kernel(kernel)
        self._settings.check_against(list(self.targets.values()) or all_targets())

    def on_each_kernel(self, given: Row, profile: Profile | None) -> Iterator[Request]:
        cells = self._settings.with_shape_flags(given) | ({"hw": profile.name} if profile else {})
        try:
            profile = profile or self._profile_of(given)
            self.chips[profile.name] = profile
            kernels = self._kernels(given, profile)
        except InputError as error:
            yield Request({**faulty_row_cells(cells), **fault_cells(error)})
            return
        for kernel in kernels:
            yield self._request({**cells, "kernel": kernel}, profile, given)

    def _request(self, cells: Row, profile: Profile, given: Row) -> Request:
        target, former = target_for(str(cells["kernel"])), self._former_target(given)
        self.targets[target.name] = target
        options, fields = option_names(target), [*plan_names(target), *alias_names(target)]
        stale = {*target.cost_columns, *([] if self._keep_plans else [*fields, "measured_plan"])}
        if former is not None and former is not target:
            stale |= set(target_columns(former)) - set(options)
        # A pin also replaces what the row states under another name.
        for alias, meant in target.alias_fields.items():
            stale |= set(meant) if alias in self._settings.pins else set()
            stale |= {alias} if self._settings.pins.keys() & set(meant) else set()
        cells = {name: cell for name, cell in cells.items() if name not in stale}
        if not self._keep_plans:
            # The plan fields that a `case` label names stay pinned, so that the label stays true.
            cells |= {name: cell for name, cell in read_pairs(case_of(cells)).items() if name in fields}
        cells |= {name: cell for name, cell in self._settings.options.items() if name in options}
        cells |= {name: cell for name, cell in self._settings.pins.items() if name in fields}
        try:
            if ROW_FAULT in cells:
                raise InputError(cells[ROW_FAULT])
            query = read_query(cells, profile)
        except InputError as error:
            return Request({**faulty_row_cells(cells), **fault_cells(error)}, target)
        is_new_plan = self._is_new_plan(query, cells, given)
        is_other_run = bool(changed_columns(given, self._settings)) or self.is_other_design(given, profile)
        is_altered = is_new_plan or is_other_run
        is_own_plan = bool(given.keys() & fields) and cells.get("measured_plan") not in _OTHER_PLANS
        requirements = tuple(each for each in self._settings.requirements if each.applies_to(target))
        return Request(
            cells | problem_cells(query.problem),
            target,
            replace(query, requirements=(*query.requirements, *requirements)),
            is_altered,
            is_new_plan,
            times_its_plan=is_own_plan and not is_altered and query.states_blocks,
        )

    def is_other_design(self, given: Row, profile: Profile) -> bool:
        """Whether `--hw` names a chip of another design than the row's.

        Another card of the same design may be the very one that was timed, since a log cannot tell them
        apart.
        """
        with suppress(InputError):
            designs = {self._profile_of(given).design, profile.design}
            return len(designs - {""}) > 1
        return False

    def _is_new_plan(self, query: Query, cells: Row, given: Row) -> bool:
        is_moved = "kernel" in given and kernel_name(str(given["kernel"])) != query.problem.kernel
        if is_resized(given, self._settings) or (is_moved and given.keys() & set(all_plan_names())):
            return True
        stated = {name: given[name] for name in self._settings.pins.keys() & given.keys() & cells.keys()}
        try:
            return bool(stated) and read_query(cells | stated, query.problem.profile) != query
        except InputError:
            return True

    def _profile_of(self, cells: Cells) -> Profile:
        if "hw" not in cells:
            raise InputError(cells.get(ROW_FAULT) or "hw is missing: fill the hw column or give --hw")
        spec = str(cells["hw"])
        if spec not in self._profiles:
            try:
                self._profiles[spec] = load_profile(spec)
            except InputError as error:
                self._profiles[spec] = error
        profile = self._profiles[spec]
        if isinstance(profile, InputError):
            raise profile.with_traceback(None)
        return profile

    def _kernels(self, cells: Cells, profile: Profile) -> list[str]:
        """The `--kernel`s that the chip has; else the row's own; else one that the vendor's chips share."""
        if asked := [kernel for kernel in self._settings.kernels if kernel in profile.kernels]:
            return asked
        if self._keep_plans and "kernel" not in cells and (kernel := _kernel_of_plan(cells, profile)):
            return [kernel]
        if not self._settings.profiles:
            return [read_kernel(cells, profile)]
        shared = _shared_kernels(profile, self._settings.profiles)
        if "kernel" in cells:
            own = kernel_name(str(cells["kernel"]))
            target_for(own)
            # A row that `--hw` moves to another chip cannot bring a kernel that the chip lacks.
            if own in (profile.kernels if self._keep_plans else shared):
                return [own]
        return shared[:1]

    def _former_target(self, cells: Cells) -> Target | None:
        """The target that the row was written for, before any flag moved it."""
        with suppress(InputError):
            if "kernel" in cells:
                return target_for(kernel_name(str(cells["kernel"])))
            profile = self._profile_of(cells)
            return target_for(_kernel_of_plan(cells, profile) or profile.kernel())
        return None
