"""The rows of `batch`, with the plans of each chip and kernel chosen together."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from tilesat.batches.batch import Batch, batch_to_search
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.rows import answer_rows, proof_cells, refusal_cells, result_cells
from tilesat.batches.run import Listener, Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal, Outcome
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Query, Result
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.dispatching import dispatch_tables
from tilesat.joint_plans.layers import PlannedLayers, planned_layers
from tilesat.joint_plans.options import JointOptions
from tilesat.joint_plans.tables import CURVE_COLUMNS, JointTables, loss, variant_cells
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.plans import CurvePoint, JointPlans, JointRow
from tilesat.tables.cells import fine_percent_text, time_text
from tilesat.tables.columns import LAYER_COLUMNS
from tilesat.tables.queries import Row, read_count
from tilesat.tables.table import Table

_ADDED_COLUMNS = ("variant_id", "alone_us", "joint_loss")


def joint_tables(
    workload: Workload, settings: Settings, runner: Runner, options: JointOptions
) -> JointTables:
    batch = batch_to_search(workload, settings, runner.listener)
    if options.dispatch:
        return dispatch_tables(batch, options.dispatch, runner)
    _check_weights(batch, options.token_weights)
    batch = replace(batch, requests=list(map(_with_copies, batch.requests)))
    return _chosen_together(batch, planned_layers(batch.requests, settings, options, runner), options, runner)


def _chosen_together(
    batch: Batch, layers: PlannedLayers, options: JointOptions, runner: Runner
) -> JointTables:
    requests = [
        replace(each, query=None) if at in layers.cells else each for at, each in enumerate(batch.requests)
    ]
    others = replace(batch, requests=requests)
    outcomes = runner.solve(others.queries, Goal())
    answers, priced = answer_rows(others, outcomes, Goal()), cache(Result.of)
    for position, cells in layers.cells.items():
        answers[position] = [cells]
    chosen, remarks = dict(layers.results), list(layers.remarks)
    curve: list[Row] = []
    for (hw, kernel), alone in _optima_by_kernel(others, outcomes).items():
        rows = list(_joint_rows(batch, alone, options.token_weights))
        try:
            plans = joint_plans(rows, None)
            if plans.plans and (limit := _binding_limit(rows, plans, options, runner.listener)):
                plans = joint_plans(rows, limit)
            refusal = Outcome(status="infeasible", reason=plans.reason)
        except SearchError as error:
            plans, refusal = JointPlans((), math.inf, math.inf), Outcome.failed(error)
        free_ps = math.fsum(row.weight * own.time_ps for row, own in zip(rows, alone.values(), strict=True))
        curve += [{"hw": hw, "kernel": kernel, **_curve_cells(point, free_ps)} for point in plans.curve]
        remarks += [f"{hw}, {kernel}: {line}" for line in _remarks(plans, free_ps, options)]
        for index, (position, own) in enumerate(alone.items()):
            if not plans.plans:
                answers[position] = [refusal_cells(own.query, refusal)]
                continue
            query = plans.queries[index] if plans.queries else own.query
            result = chosen[position] = priced(query, plans.plans[index])
            outcome = outcomes[own.query]
            cells = result_cells(result, outcome.baseline_ps, outcome.baseline_cells)
            cells |= {"alone_us": own.time_us, "joint_loss": loss(result.time_ps, own.time_ps)}
            answers[position] = [proof_cells(1 - plans.bound_ps / plans.total_ps) | cells]
    numbers: dict[Any, int] = {}
    for position in sorted(chosen):
        answers[position][0] |= variant_cells(chosen[position], numbers)
    added = (*_ADDED_COLUMNS, *(LAYER_COLUMNS if layers.cells else ()))
    return JointTables(batch.table(answers, added), Table(CURVE_COLUMNS, curve), remarks)


def _binding_limit(
    rows: Sequence[JointRow], free: JointPlans, options: JointOptions, listener: Listener
) -> int | None:
    """The limit on the number of variants, or None if `free`, the plans without a limit, already answer."""
    if options.max_configs is None:
        return None
    kernel = rows[0].query.problem.kernel
    own = {Result(row.query, plan, 0, 0).variant for row, plan in zip(rows, free.plans, strict=True)}
    if not rows[0].query.target.variant_fields:
        listener.note(f"--max-configs has no effect on {kernel}: one binary runs all its plans.")
        return None
    if len(own) <= options.max_configs and not options.needs_curve:
        listener.note(f"The rows' own best plans on {kernel} are within --max-configs: they use {len(own)}.")
        return None
    return options.max_configs


def _check_weights(batch: Batch, weights: Mapping[int, float]) -> None:
    present = {request.own.get("tokens") for request in batch.requests}
    if missing := [str(tokens) for tokens in weights if tokens not in present]:
        raise InputError(f"no row has tokens={', '.join(missing)}, which --token-weights names; see --tokens")


def _with_copies(request: Request) -> Request:
    try:
        copies = read_count(request.own.get("weight_copies"), "weight_copies")
    except InputError as error:
        return request.with_fault(error)
    return replace(request, own=request.own | {"weight_copies": copies})


def _optima_by_kernel(batch: Batch, outcomes: Mapping[Query, Outcome]) -> dict[Any, dict[int, Result]]:
    """For each chip and kernel, the rows that have a plan alone, by their position."""
    groups: dict[Any, dict[int, Result]] = {}
    for position, request in enumerate(batch.requests):
        if request.query and (alone := outcomes[request.query].first):
            groups.setdefault((request.cells["hw"], request.cells["kernel"]), {})[position] = alone
    return groups


def _joint_rows(
    batch: Batch, alone: Mapping[int, Result], weights: Mapping[int, float]
) -> Iterator[JointRow]:
    """The rows for the joint search. Rows of one name and one B share a weight, unless their tokens match."""
    seen: Counter[Any] = Counter()
    for position, result in alone.items():
        own, matmul = batch.requests[position].own, result.query.problem.matmul
        label = f"k={matmul.k} n={matmul.n}" if own.get("name") is None else str(own["name"])
        occasion = (label, matmul.k, matmul.n, matmul.b_dtype, own["tokens"] or matmul.m)
        seen[occasion] += 1
        yield JointRow(
            result.query,
            weight=own["count"] * weights.get(own["tokens"], 1.0),
            matrix_key=label if seen[occasion] == 1 else f"{label} ({seen[occasion]})",
            copies=own["weight_copies"] or own["count"] * matmul.batch,
            alone=result,
        )


def _curve_cells(point: CurvePoint, free_ps: float) -> Row:
    cells: Row = {"max_configs": point.variants}
    if math.isinf(point.total_ps):
        return cells | {"status": "infeasible" if math.isinf(point.bound_ps) else "unsupported"}
    cells |= proof_cells(1 - point.bound_ps / point.total_ps)
    cells |= {"total_us": round(point.total_ps) / PS_PER_US, "joint_loss": loss(point.total_ps, free_ps)}
    if math.isfinite(point.greedy_ps):
        cells |= {
            "greedy_us": round(point.greedy_ps) / PS_PER_US,
            "greedy_loss": loss(point.greedy_ps, free_ps),
        }
    return cells


def _remarks(plans: JointPlans, free_ps: float, options: JointOptions) -> list[str]:
    if not plans.plans:
        return list(plans.notes)
    gap = 1 - plans.bound_ps / plans.total_ps
    proof = f"proven within {fine_percent_text(gap)} of the best" if gap > 0 else "proven optimal"
    total = "weighted total" if options.token_weights else "total"
    summary = (
        f"the {total} is {time_text(plans.total_ps / PS_PER_US)} us, {proof}; that is "
        f"{fine_percent_text(loss(plans.total_ps, free_ps))} above each row's own best plan."
    )
    return [summary, *plans.notes]
