"""Plans each chip's rows of a preset as one layer, and gives the cells that `joint` writes for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tilesat.batches.requests import Request
from tilesat.batches.rows import proof_cells, refusal_cells, result_cells
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import baseline_of
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Result
from tilesat.costmodel.ttnn.layer import chain
from tilesat.costmodel.ttnn.layer.plan import LayerPlan
from tilesat.costmodel.ttnn.options import with_options
from tilesat.costmodel.ttnn.release import ALL_FIXES, release_text
from tilesat.costmodel.ttnn.tt_transformers import DECODE_ROWS
from tilesat.joint_plans.layer_rows import (
    LayerRow,
    NoLayerError,
    has_decode,
    layer_of,
    replaced_residual_grids,
    rows_by_chip,
)
from tilesat.joint_plans.layer_search import LayerSearch
from tilesat.joint_plans.options import JointOptions
from tilesat.joint_plans.tables import loss
from tilesat.solver.engine.errors import SearchError
from tilesat.tables.cells import counted
from tilesat.tables.queries import Row

_LEAST_TOLD_GAIN = 0.01


@dataclass
class PlannedLayers:
    """The cells and results of the planned rows, by their index in the table."""

    cells: dict[int, Row] = field(default_factory=dict)
    results: dict[int, Result] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def planned_layers(
    requests: Sequence[Request], settings: Settings, options: JointOptions, runner: Runner
) -> PlannedLayers:
    """Plans each chip's layer. Rows that do not form a layer are left out, with a remark that says why."""
    planned = PlannedLayers()
    for hw, rows in rows_by_chip(requests).items():
        try:
            if options.max_configs:
                raise NoLayerError("--max-configs was given, which limits the variants instead")
            search = LayerSearch(layer_of(rows), rows, settings, options.token_weights, runner)
            planned.remarks += [f"{hw}: {line}" for line in _remarks(search)]
        except (NoLayerError, SearchError) as error:
            planned.remarks.append(
                f"{hw}: the rows are not planned as a layer, and no reshard is priced: {error}."
            )
            continue
        for row in rows:
            outcome = search.outcome(row)
            if outcome.first:
                planned.results[row.position] = outcome.first
                planned.cells[row.position] = _cells(search, row, outcome.first)
            else:
                planned.cells[row.position] = refusal_cells(row.query, outcome)
    return planned


def _cells(search: LayerSearch, row: LayerRow, result: Result) -> Row:
    (plan, gap), baseline = search.answer, baseline_of(row.query.problem)
    alone_ps = search.alone_ps(row, result)
    cells = proof_cells(max(gap, result.gap)) | result_cells(
        result, *((baseline.time_ps, baseline.setting_cells) if baseline else ())
    )
    cells |= {"alone_us": alone_ps / PS_PER_US, "joint_loss": loss(result.time_ps, alone_ps)}
    cells["reshard_us"] = _reshard_us(plan, row, search.rows)
    if baseline:
        cells["baseline_reshard_us"] = _reshard_us(LayerPlan.of_stack(plan.layer), row, search.rows)
    if row.length == DECODE_ROWS:
        cells["in0_grid"] = str(plan.grids[row.step.input])
    if row.is_decode:
        cells["residual_grid"] = str(plan.grids[chain.RESIDUAL])
    return cells


def _reshard_us(plan: LayerPlan, row: LayerRow, rows: Sequence[LayerRow]) -> float:
    """The conversions beside one call. Up reads the tensor that was converted for gate, so up has none."""
    layer, call = plan.layer, (row.step, row.length, row.request.own["tokens"])
    same_call = [each for each in rows if (each.step, each.length, each.request.own["tokens"]) == call]
    if row is not min(same_call, key=lambda each: str(each.request.own.get("name"))):
        return 0.0
    pass_ps = layer.reshard_ps(row.step, plan.layouts, is_decode=row.is_decode)
    return round(pass_ps / layer.pieces.get(row.step, layer.layers)) / PS_PER_US


def _remarks(search: LayerSearch) -> Iterator[str]:
    plan, layer = search.answer[0], search.layer
    if has_decode(search.rows):
        ours, stacks = _reshards(plan), _reshards(LayerPlan.of_stack(layer))
        yield (
            f"in decode, the residual lies on {plan.grids[chain.RESIDUAL]} cores, and a layer has "
            f"{counted(ours, 'conversion')} beside its matmuls; the stack's has {stacks}."
        )
        if replaced := replaced_residual_grids(search.rows, plan.grids[chain.RESIDUAL]):
            yield f"the table's residual_grid {replaced} is replaced: `joint` chooses that grid itself."
    else:
        yield "the LM head and the weights' layouts stay the stack's, since decode is not planned."
    if moved := [str(step) for step in plan.configs if not plan.keeps_weight(step)]:
        yield (
            f"the weights of {', '.join(moved)} are interleaved, so the stack's weight cache must be "
            "rebuilt; --in1-mem dram_width_sharded keeps it."
        )
    yield from _release_remark(search)
    collectives = ", collectives" * (layer.chips > 1)
    yield f"totals are of the matmuls and their conversions, without attention{collectives} or norms."


def _release_remark(search: LayerSearch) -> Iterator[str]:
    """Where no release is stated, the layer is planned again to tell what stating one would gain."""
    if any(row.query.problem.options.ttnn_release for row in search.rows):
        return
    rows = [
        replace(
            row, query=replace(row.query, problem=with_options(row.query.problem, ttnn_release=ALL_FIXES))
        )
        for row in search.rows
    ]
    ours_us, later_us = _totals_us(search), _totals_us(replace(search, layer=layer_of(rows), rows=rows))
    gains = [
        f"{1 - later_us[tokens] / total_us:.0%} off the total of {tokens} tokens"
        for tokens, total_us in ours_us.items()
        if later_us[tokens] <= (1 - _LEAST_TOLD_GAIN) * total_us
    ]
    flag = f"--ttnn-release {release_text(ALL_FIXES)}"
    if gains:
        yield f"if your ttnn is that new, {flag} would take {', '.join(gains)}."
    else:
        yield f"{flag} would take less than {_LEAST_TOLD_GAIN:.0%} off these totals."


def _totals_us(search: LayerSearch) -> dict[int, float]:
    """The total time for each token count."""
    totals_us: dict[int, float] = defaultdict(float)
    for row in search.rows:
        if result := search.outcome(row).first:
            time_us = result.time_us + _reshard_us(search.answer[0], row, search.rows)
            totals_us[row.request.own["tokens"] or row.length] += row.request.own["count"] * time_us
    return totals_us


def _reshards(plan: LayerPlan) -> int:
    of_a_layer = (each for each in plan.layer.conversions() if each.step in chain.LAYER_STEPS)
    return sum(plan.layer.conversion_ps(each, plan.layouts) > 0 for each in of_a_layer)
