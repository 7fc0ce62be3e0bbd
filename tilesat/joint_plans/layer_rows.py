"""Finds the transformer layer that a preset's rows describe, whatever the order of the rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tilesat.batches.requests import Request
from tilesat.costmodel.cells import parse_flag
from tilesat.costmodel.query import Query
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.costmodel.ttnn.layer import chain
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, Layout, Role, TtnnProblem, with_options
from tilesat.costmodel.ttnn.tt_transformers import DECODE_ROWS
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.queries import is_empty


class NoLayerError(InputError):
    """The rows cannot be planned, or exported, as one layer."""


@dataclass(frozen=True)
class LayerRow:
    # The row's index in the table.
    position: int
    request: Request
    query: Query

    @cached_property
    def step(self) -> Step:
        return Step.of(self.query.problem)

    @cached_property
    def stack_problem(self) -> TtnnProblem:
        return tt_transformers.baseline_problem(self.query.problem)

    @property
    def length(self) -> int:
        """The number of rows of A. It is 32 in decode, and always 32 for the LM head."""
        return max(self.query.problem.matmul.m * self.query.problem.matmul.batch, DECODE_ROWS)

    @property
    def is_decode(self) -> bool:
        """Whether the row belongs to a decode pass. For the LM head, only `tokens` shows that."""
        is_head = self.step.role == Role.LM_HEAD
        return ((self.request.own["tokens"] or 0) if is_head else self.length) <= DECODE_ROWS


def rows_by_chip(requests: Iterable[Request]) -> dict[str, list[LayerRow]]:
    """The rows that have a preset, by the name of their chip."""
    found: dict[str, list[LayerRow]] = {}
    for position, request in enumerate(requests):
        query = request.query
        if query and query.problem.kernel == "ttnn" and query.problem.options.preset:
            found.setdefault(query.problem.profile.name, []).append(LayerRow(position, request, query))
    return found


def has_decode(rows: Iterable[LayerRow]) -> bool:
    return any(row.is_decode and row.step in chain.LAYER_STEPS for row in rows)


def replaced_residual_grids(rows: Iterable[LayerRow], chosen: Cores) -> str:
    """The `residual_grid` cells of the source that differ from the chosen grid, joined for a message."""
    cells = (row.request.given.get("residual_grid") for row in rows)
    stated = {str(cell).strip().lower() for cell in cells if not is_empty(cell)}
    return ", ".join(sorted(stated - {str(chosen)}))


def layer_of(rows: Sequence[LayerRow]) -> Layer:
    """The rows' layer. Without decode rows, only its sizes and LM head are valid. Raises NoLayerError."""
    if fault := next(_faults(rows), None):
        raise NoLayerError(fault)
    problems: dict[Step, TtnnProblem] = {}
    counts: dict[Step, int] = {}
    for row in sorted(rows, key=lambda row: (row.step, row.length, row.request.own["count"])):
        problem = row.stack_problem
        if row.length > DECODE_ROWS:
            problem = tt_transformers.baseline_problem(_with_one_tile_row(problem))
        problems.setdefault(row.step, problem)
        counts.setdefault(row.step, row.request.own["count"])
    pieces = {step: count for step, count in counts.items() if step.role == Role.LM_HEAD}
    try:
        flags = (row.request.own.get("preset_post_norms") or 0 for row in rows)
        has_post_norms = any(parse_flag(flag, "preset_post_norms") for flag in flags)
        layer = Layer(problems, counts[chain.QKV], pieces, has_post_norms)
        layer.stack_layouts  # noqa: B018 (it raises where the stack has no rule)
    except InputError as error:
        raise NoLayerError(str(error)) from None
    if not _sizes_agree(layer):
        raise NoLayerError("the sizes of their weights do not follow from one another")
    return layer


def _with_one_tile_row(problem: TtnnProblem) -> TtnnProblem:
    return replace(problem, matmul=replace(problem.matmul, m=DECODE_ROWS, batch=1))


def _faults(rows: Sequence[LayerRow]) -> Iterator[str]:
    for row in rows:
        if not row.step.role:
            yield f"row {row.position + 1} has no preset_role"
        if not _is_stacks_call(row):
            yield f"row {row.position + 1} has an op, a layout or a bias that the stack's call lacks"
        if row.step == chain.WO and not row.query.problem.options.fp32_dest_acc:
            yield "wo lacks the stack's fp32 accumulation; make the table again from the model"
    weights: dict[Step, object] = {}
    problems: dict[tuple[Step, int], TtnnProblem] = {}
    for row in rows:
        problem = row.stack_problem
        weight = (problem.matmul.k, problem.matmul.n, problem.matmul.b_dtype)
        # With a batch of one, shared_b has no effect, so it must not make two rows differ.
        problem = with_options(problem, shared_b=1)
        if (
            weights.setdefault(row.step, weight) != weight
            or problems.setdefault((row.step, row.length), problem) != problem
        ):
            yield f"the rows of {row.step} differ in their sizes, types or options, as those of two models do"
    is_in_decode = has_decode(rows)
    present = {row.step for row in rows if row.is_decode or not is_in_decode}
    for step in chain.LAYER_STEPS:
        if step not in present:
            yield f"there is no row for {step}{' in decode' * is_in_decode}"


def _is_stacks_call(row: LayerRow) -> bool:
    matmul, ours, stacks = row.query.problem.matmul, row.query.problem.options, row.stack_problem.options
    layouts = (Layout.DRAM_INTERLEAVED,) if ours.preset_gathered else DRAM_LAYOUTS
    return (
        (ours.op, ours.in0_mem, ours.out_mem) == (stacks.op, stacks.in0_mem, stacks.out_mem)
        and ours.in1_mem in (*layouts, Layout.ANY)
        and not (matmul.bias or matmul.trans_a or matmul.trans_b or ours.fused_activation)
        and (row.step.role != Role.LM_HEAD or row.length == DECODE_ROWS)
    )


def _sizes_agree(layer: Layer) -> bool:
    matmuls = {step: problem.matmul for step, problem in layer.problems.items()}
    dims = {matmuls[step].k for step in (chain.QKV, chain.GATE_UP, *layer.pieces)}
    dims |= {matmuls[chain.DOWN].n, matmuls[chain.WO].n * (layer.chips if layer.is_gathered else 1)}
    return len(dims) == 1 and matmuls[chain.GATE_UP].n == matmuls[chain.DOWN].k
