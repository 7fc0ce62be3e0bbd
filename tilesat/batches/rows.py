"""Results become cells here, and nowhere else. They make the tables of `batch` and `evaluate`."""

from collections.abc import Mapping

from tilesat.batches.batch import Batch, batch_to_judge, batch_to_search
from tilesat.batches.capacity import device_bytes, memory_warning
from tilesat.batches.known_plans import with_plans_of_rows
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal, Outcome
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.evidence import evidence_of
from tilesat.costmodel.query import Query, Result
from tilesat.tables.cells import DEFAULT_PLAN, changes_text, is_default, speedup_verdict
from tilesat.tables.columns import BEST_COLUMNS
from tilesat.tables.queries import UNKNOWN_PLAN, Cells, Row, plan_text
from tilesat.tables.table import Table


def batch_table(workload: Workload, settings: Settings, runner: Runner, goal: Goal) -> Table:
    batch = batch_to_search(workload, settings, runner.listener, ranked=bool(goal.top))
    return outcomes_table(batch, _outcomes(batch, runner, goal), goal)


def evaluate_table(workload: Workload, settings: Settings, runner: Runner, *, best: bool = False) -> Table:
    batch, goal = batch_to_judge(workload, settings, runner.listener), Goal(judge=True, with_optimum=best)
    answers = answer_rows(batch, _outcomes(batch, runner, goal), goal)
    if best or "measured_us" in batch.own_columns:
        for request, (answer,) in zip(batch.requests, answers, strict=True):
            request.own.update(compared(request, answer) if request.query else {})
    unknown_plans = ["measured_plan"] if any("measured_plan" in each.own for each in batch.requests) else []
    return batch.table(answers, ["error", *unknown_plans, *(BEST_COLUMNS if best else ())])


def _outcomes(batch: Batch, runner: Runner, goal: Goal) -> Mapping[Query, Outcome]:
    return with_plans_of_rows(batch.requests, runner.solve(batch.queries, goal), goal)


def outcomes_table(batch: Batch, outcomes: Mapping[Query, Outcome], goal: Goal) -> Table:
    return batch.table(answer_rows(batch, outcomes, goal), ["rank"] if goal.top else [])


def answer_rows(batch: Batch, outcomes: Mapping[Query, Outcome], goal: Goal) -> list[list[Row]]:
    """For each request, what `Batch.table` takes."""
    rows = {query: outcome_rows(query, outcome, goal) for query, outcome in outcomes.items()}
    return [rows[request.query] if request.query else [{}] for request in batch.requests]


def outcome_rows(query: Query, outcome: Outcome, goal: Goal) -> list[Row]:
    """The answer, plan and cost columns: a row for each plan, or one that says why there is none."""
    rows = [
        ({"rank": rank} if goal.top else {})
        | _status_cells(result, goal)
        | result_cells(result, outcome.baseline_ps, outcome.baseline_cells)
        for rank, result in enumerate(outcome.results, 1)
    ] or [refusal_cells(query, outcome)]
    if outcome.later_release_ps:
        rows[0]["later_release_us"] = outcome.later_release_ps / PS_PER_US
    if best := outcome.optimum:
        rows[0] |= _best_cells(query, outcome, best)
    return rows


def _best_cells(query: Query, outcome: Outcome, best: Result) -> Row:
    """The changes are from the row's own plan; or from the baseline, if the row states none."""
    own = outcome.first
    # A tie is no reason to change a plan.
    best = own if own and own.time_ps <= best.time_ps else best
    after = best.setting_cells
    if own is None:
        stated = query.target.pin_cells(query.pins)
        before: Cells = {**after, **query.target.option_cells(query.problem), **stated}
    elif query.pins:
        # What the solver filled in is not the row's own. It comes last, and only if it changes too.
        filled = own.plan_cells.keys() - query.pins.keys()
        before = {name: cell for name, cell in own.setting_cells.items() if name not in filled}
        changed = (name for name, cell in after.items() if cell != own.setting_cells.get(name))
        after = {name: after[name] for name in sorted(changed, key=filled.__contains__)}
    else:
        before = outcome.baseline_cells or after
    changes = changes_text(before, after)
    return {"best_us": best.time_us, "best_plan": plan_text(best.plan_cells), "changes": changes}


def result_cells(result: Result, baseline_ps: int | None = None, baseline_cells: Cells | None = None) -> Row:
    """The plan and cost columns, and the answer columns that do not depend on a proof."""
    cost = result.cost
    warning = memory_warning("the tensors", cost.roofline.memory_bytes, device_bytes(result.query.problem))
    return {
        **({"memory_warning": warning} if warning else {}),
        "time_us": result.time_us,
        "lower_bound_us": cost.roofline.lower_bound_ps / PS_PER_US,
        "utilization": ratio(cost.utilization),
        "limited_by": cost.limited_by,
        **speedup_cells(result, baseline_ps),
        "changes": changes_text(baseline_cells, result.setting_cells) if baseline_cells else None,
        "cores_used": result.cores,
        "buffers": ";".join(f"{item.name}={item.used_bytes}/{item.available_bytes}" for item in cost.buffers),
        **result.option_cells,
        **result.plan_cells,
        **cost.cells,
        **result.query.target.baseline_cells(result.query.problem),
    }


def speedup_cells(result: Result, baseline_ps: int | None) -> Row:
    """The gain, and how far it and the time can be trusted."""
    speedup = baseline_ps and ratio(baseline_ps / result.time_ps)
    words, interval, model_error = evidence_of(result, speedup)
    return {
        "time_low_us": interval.low_us,
        "time_high_us": interval.high_us,
        "interval_basis": interval.basis,
        "evidence": words,
        "baseline_us": baseline_ps and baseline_ps / PS_PER_US,
        "speedup": speedup,
        "model_error": model_error,
        "speedup_verdict": speedup_verdict(speedup, model_error),
    }


def refusal_cells(query: Query, outcome: Outcome) -> Row:
    """A row without a plan, whose plan columns show the pins."""
    return {**query.target.pin_cells(query.pins), "status": outcome.status, "reason": outcome.reason}


def proof_cells(gap: float) -> Row:
    return {"status": "feasible" if gap > 0 else "optimal", "gap": ratio(max(0.0, gap))}


def compared(request: Request, answer: Cells) -> Row:
    """How the plan's predicted time stands to its measured time, and to the best plan's."""
    cells: Row = {}
    time_us, measured_us = answer.get("time_us"), request.own.get("measured_us")
    if measured_us and not request.times_its_plan:
        # Marked, or the next command would take the blocks filled in here for those that were timed.
        cells["measured_plan"] = DEFAULT_PLAN if is_default(request.cells) else UNKNOWN_PLAN
        time_us = measured_us
    elif measured_us and time_us:
        cells["error"] = ratio(time_us / measured_us - 1)
    if time_us and answer.get("best_us"):
        cells["saving_us"] = round(request.own["count"] * max(0.0, time_us - answer["best_us"]), 6)
    return cells


def ratio(value: float) -> float:
    """Rounded so that a table is free of noise in the last digits."""
    return float(f"{value:.8g}")


def _status_cells(result: Result, goal: Goal) -> Row:
    if not goal.judge:
        return proof_cells(result.gap)
    # A gap belongs to the search that filled the open fields.
    return {"status": "legal", **({} if result.query.stated_plan else {"gap": ratio(result.gap)})}
