"""A workload's rows as requests, and the table that they make once they have answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from tilesat.batches.capacity import mark_oversized_models
from tilesat.batches.changes import changed_columns, is_resized, retire_timing
from tilesat.batches.failures import FailedPlans
from tilesat.batches.notes import flag_cautions, ignored_plans
from tilesat.batches.reading import Workload
from tilesat.batches.repeats import is_our_ranking, mark_alternatives, number_repeats, one_for_each_occurrence
from tilesat.batches.requests import Request, RequestMaker, faulty_row_cells, query_columns
from tilesat.batches.run import Listener
from tilesat.batches.settings import Settings
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import all_targets
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.source import ROW_CHIP, ROW_FAULT, ROW_WORKERS
from tilesat.tables.cells import counted, has_failed
from tilesat.tables.columns import (
    ANSWER_COLUMNS,
    CHIP_COLUMNS,
    COMPUTED_COLUMNS,
    LAYER_COLUMNS,
    OCCASIONAL_COLUMNS,
    RANGE_COLUMNS,
    RESHARD_COLUMNS,
    SHAPE_COLUMNS,
    TIMING_COLUMNS,
    columns_in,
    cost_names,
    in_order,
)
from tilesat.tables.queries import (
    MATMUL_PARSERS,
    Cells,
    Row,
    fault_cells,
    is_empty,
    kernel_name,
    matmul_cells,
    read_count,
    read_matmul,
    read_time_us,
)
from tilesat.tables.table import Table
from tilesat.version import __version__

# For any other type, the usual result depends on the target.
_OWN_OUTPUT_TYPES = ("fp16", "bf16", "fp32")
# These cells pass through a command, and are parsed so that JSON holds them as numbers. `rank` is parsed only
# in a table that tilesat wrote, since a user's column of that name may hold anything.
_CARRIED_NUMBERS = frozenset(
    {"measured_us", "measured_spread", "check_error", "previous_us", "weight_copies", *RANGE_COLUMNS}
    | {"repeat_id", "log_total_us", "preset_post_norms", *RESHARD_COLUMNS}
)
_NUMBERS_OF_A_RESULT = _CARRIED_NUMBERS | {"rank"}
_read_count = lru_cache(maxsize=4096, typed=True)(read_count)


@dataclass(frozen=True)
class Batch:
    requests: list[Request]
    targets: list[Target]
    own_columns: list[str]
    failed: FailedPlans = field(default_factory=FailedPlans)

    @property
    def queries(self) -> list[Query]:
        return [request.query for request in self.requests if request.query]

    def table(self, answers: Iterable[Sequence[Row]], more_columns: Iterable[str] = ()) -> Table:
        """`answers` has, for each request, the cells of one output row or of several."""
        pairs = [
            (each, cells) for each, answer in zip(self.requests, answers, strict=True) for cells in answer
        ]
        rows = [{**each.cells, **cells, "version": __version__, **each.own} for each, cells in pairs]
        if self.failed:
            more_columns = (*more_columns, *self._mark_failed_plans(rows))
        mark_oversized_models(rows, [each.query for each, _ in pairs])
        more_columns = (
            *more_columns,
            *(name for name in OCCASIONAL_COLUMNS if any(row.get(name) for row in rows)),
        )
        carried = columns_in(request.cells for request in self.requests)
        names = (*SHAPE_COLUMNS, *CHIP_COLUMNS, *ANSWER_COLUMNS, *more_columns, *self.own_columns, *carried)
        return Table(in_order(names, self.targets), rows)

    def _mark_failed_plans(self, rows: Sequence[Row]) -> list[str]:
        """Marks the rows whose new plan has already failed on a device.

        Returns the column's name if any is marked.
        """
        untimed = (row for row in rows if not row.get("timing_status") and not row.get("measured_us"))
        marks = [(row, status) for row in untimed if (status := self.failed.status_of(row))]
        for row, status in marks:
            row["timing_status"] = status
        return ["timing_status"] * bool(marks)


def shapes_table(workload: Workload, settings: Settings, listener: Listener) -> Table:
    """The table of `shapes`: the rows with their defaults filled in, and no search."""
    settings.check_against(all_targets())
    keyed = query_columns(dict.fromkeys([*workload.columns, "hw"]))
    own_columns = _own_columns(workload, settings, ())
    shapes: dict[tuple[Any, ...], Row] = {}
    rows, retired = [], 0
    for given, is_moved in _on_each_chip(workload, settings):
        key = tuple(map(given.get, keyed))
        if key not in shapes:
            shapes[key] = _shape_cells(dict(zip(keyed, key, strict=True)), settings)
        own, error = _own_cells(given, own_columns, settings)
        if ("measured_us" in own or "timing_status" in own) and (
            is_moved or changed_columns(given, settings)
        ):
            own["measured_us"] = None if has_failed(given) else own.get("measured_us")
            retired += retire_timing(own, is_new_plan=is_resized(given, settings))
        rows.append({**(fault_cells(error) if error else {}), **shapes[key], **own})
    own_columns += _noted_as_retired(retired, listener)
    faults = ("status", "reason") if any("status" in row for row in rows) else ()
    return Table(in_order((*SHAPE_COLUMNS, *faults, *columns_in(shapes.values()), *own_columns), ()), rows)


def _on_each_chip(workload: Workload, settings: Settings) -> Iterator[tuple[Cells, bool]]:
    """Each row on each chip of `--hw`, and whether that chip is of another design than the row's own."""
    if not settings.profiles:
        yield from ((row, False) for row in workload.rows)
    elif (
        len({row.get("hw") for row in workload.rows if not row.keys() & {ROW_CHIP, ROW_WORKERS}} - {None}) > 1
    ):
        raise InputError(
            "these rows are for several chips, and under --hw a matmul would count once for each"
        )
    maker = RequestMaker(settings, keep_plans=True)
    for profile in settings.profiles:
        for row in workload.rows:
            if row.get(ROW_CHIP, profile.name) == profile.name:
                has_kernel = kernel_name(str(row.get("kernel"))) in profile.kernels
                chip = {
                    "hw": maker.chip_for(row, profile).name,
                    "kernel": row["kernel"] if has_kernel else None,
                }
                yield {**row, **chip}, maker.is_other_design(dict(row), profile)


def batch_to_search(
    workload: Workload, settings: Settings, listener: Listener, ranked: bool = False
) -> Batch:
    """One request for each occurrence of a matmul.

    Old plans are dropped, with their timings, ranges and layouts.
    """
    dropped = [*RANGE_COLUMNS, *LAYER_COLUMNS, *TIMING_COLUMNS]
    listed = _batch(workload, settings, listener, dropped, keep_plans=False)
    batch = replace(listed, requests=one_for_each_occurrence(listed.requests))
    if merged := len(listed.requests) - len(batch.requests):
        listener.note_once(
            f"Each matmul is solved once, without {counted(merged, 'row')} of other plans for it."
        )
    if "measured_us" in batch.own_columns:
        batch.own_columns[batch.own_columns.index("measured_us")] = "previous_us"
        for request, previous_us in [(each, _least_measured(each)) for each in batch.requests]:
            del request.own["measured_us"]
            request.own["previous_us"] = previous_us
    if ranked or "rank" in batch.own_columns:
        _drop_ranks(batch, is_ours=ranked or is_our_ranking(workload.rows))
        if ranked or "rank" in batch.own_columns:
            batch.own_columns.extend(number_repeats([[each] for each in batch.requests]))
    return batch


def _least_measured(request: Request) -> Any:
    cells = [each.own["measured_us"] for each in (request, *request.alternatives)]
    times_us = [cell for cell in cells if isinstance(cell, int | float)]
    return min(times_us, default=request.own.get("previous_us") if cells[0] is None else cells[0])


def _drop_ranks(batch: Batch, *, is_ours: bool) -> None:
    for name in {"repeat_id", *["rank"] * is_ours} & set(batch.own_columns):
        batch.own_columns.remove(name)
        for request in batch.requests:
            del request.own[name]


def batch_to_judge(workload: Workload, settings: Settings, listener: Listener) -> Batch:
    """The rows with their plan columns as pins."""
    batch = _batch(workload, settings, listener, (), keep_plans=True)
    altered = (each for each in batch.requests if each.is_altered)
    retired = sum(retire_timing(each.own, is_new_plan=each.is_new_plan) for each in altered)
    batch.own_columns.extend([*_noted_as_retired(retired, listener), *mark_alternatives(batch.requests)])
    for position, request in enumerate(batch.requests):
        try:
            if request.own.get("measured_us") is not None:
                request.own["measured_us"] = read_time_us(request.own["measured_us"], "measured_us")
        except InputError as error:
            batch.requests[position] = request.with_fault(error)
    return batch


def _batch(
    workload: Workload, settings: Settings, listener: Listener, dropped: Sequence[str], *, keep_plans: bool
) -> Batch:
    if workload.rows and not settings.profiles and all(is_empty(row.get("hw")) for row in workload.rows):
        raise InputError("no chip is named: give --hw, or fill an hw column (`tilesat hw` lists the chips)")
    maker = RequestMaker(settings, keep_plans=keep_plans)
    own_columns = _own_columns(workload, settings, dropped)
    requests = []
    for request in maker.requests(workload.rows, workload.columns):
        own, error = _own_cells(request.given, own_columns, settings)
        request.own.update(own)
        if "measured_us" in own and has_failed(request.given):
            request.own["measured_us"] = None
        requests.append(request.with_fault(error) if error else request)
    cautions = flag_cautions(workload, settings, maker.chips.values())
    for note in (*cautions, *(ignored_plans(requests) if keep_plans else ())):
        listener.note_once(note)
    failed = FailedPlans(requests if "timing_status" in workload.columns else ())
    return Batch(requests, list(maker.targets.values()), own_columns, failed)


def _noted_as_retired(rows: int, listener: Listener) -> list[str]:
    """Tells the user that so many timings moved to `previous_us`. Returns that column's name if any did."""
    if rows:
        listener.note_once(
            f"Flags change what was timed in {counted(rows, 'timed row')}: "
            "measured_us becomes previous_us there, and there is no error."
        )
    return ["previous_us"] * bool(rows)


def _own_columns(workload: Workload, settings: Settings, dropped: Sequence[str]) -> list[str]:
    not_own = {*query_columns(workload.columns), *MATMUL_PARSERS, *COMPUTED_COLUMNS, *dropped}
    return [name for name in dict.fromkeys((*workload.columns, *settings.shape)) if name not in not_own]


def _own_cells(given: Cells, own_columns: Sequence[str], settings: Settings) -> tuple[Row, InputError | None]:
    """The cells that are no part of the query, such as `name` and `count`, and the first error in them."""
    flags = settings.shape
    own = {name: flags[name] if name in flags else given.get(name) for name in own_columns}
    for name in own.keys() & (_NUMBERS_OF_A_RESULT if "version" in given else _CARRIED_NUMBERS):
        own[name] = _number_or_text(own[name])
    # A bad `count` must not lose `tokens`, which says what total the row belongs to.
    faults = []
    for name, default in (("count", 1), ("tokens", None)):
        try:
            own[name] = _read_count(own.get(name), name) or default
        except InputError as error:
            faults.append(error)
    return own, next(iter(faults), None)


def _shape_cells(given: Row, settings: Settings) -> Row:
    cells = {name: cell for name, cell in given.items() if name not in cost_names() and not is_empty(cell)}
    cells = settings.with_shape_flags(cells) | dict(settings.options)
    try:
        if ROW_FAULT in cells:
            raise InputError(cells[ROW_FAULT])
        matmul = read_matmul(cells)
    except InputError as error:
        return faulty_row_cells(cells) | fault_cells(error)
    has_own_output = matmul.dtype in _OWN_OUTPUT_TYPES
    types = {
        "b_dtype": matmul.b_dtype or matmul.dtype,
        "out_dtype": matmul.out_dtype or (matmul.dtype if has_own_output else None),
    }
    return {**cells, **matmul_cells(matmul), **types}


def _number_or_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    try:
        number = int(cell) if cell.isdecimal() else parse_float(cell, "")
    except ValueError:
        return cell
    return number if number >= 0 else cell
