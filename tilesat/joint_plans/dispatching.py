"""A dispatch table: a row for each range of m of each weight."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from tilesat.batches.batch import Batch
from tilesat.batches.requests import Request
from tilesat.batches.rows import proof_cells, refusal_cells, result_cells
from tilesat.batches.run import Runner
from tilesat.batches.solving import Goal, Outcome, baseline_of
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.options import DispatchOptions
from tilesat.joint_plans.tables import CURVE_COLUMNS, JointTables, loss, variant_cells
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.joint.choose import dispatch_spans
from tilesat.solver.joint.plans import Span, with_each_layout
from tilesat.tables.queries import Row
from tilesat.tables.table import Table

DISPATCH_COLUMNS = ("m_from", "m_to", "variant_id", "joint_loss", "checked_m")
# These columns describe a single m of the source, or an earlier dispatch table.
_DROPPED = ("tokens", "previous_us", *DISPATCH_COLUMNS)
_SHORTEST_SERIES = 4
_NO_VARIANTS = "--dispatch needs a kernel with variants, and one binary runs all plans of {}; see --kernel"


def dispatch_tables(batch: Batch, options: DispatchOptions, runner: Runner) -> JointTables:
    if batch.targets and not any(target.variant_fields for target in batch.targets):
        raise InputError(_NO_VARIANTS.format(batch.targets[0].kernels[0]))
    own_columns = [name for name in batch.own_columns if name not in _DROPPED]
    weights = Batch(list(_weights(batch, options)), batch.targets, own_columns)
    queries = dict.fromkeys(weights.queries)
    # Only the end of a range is shown beside its baseline.
    outcomes = runner.solve(
        (each.at_m(m) for query in queries for each in with_each_layout(query) for m in options.grid),
        Goal(with_baseline=False),
    )
    numbers: dict[Any, int] = {}
    rows = {
        query: _rows(_best_layout(query, options, outcomes), options, outcomes, numbers)
        for query in runner.listener.track(queries, len(queries))
    }
    answers = [rows[request.query] if request.query else [Row()] for request in weights.requests]
    return JointTables(
        weights.table(answers, DISPATCH_COLUMNS), Table(CURVE_COLUMNS, []), [_promise(options)]
    )


def series_text(values: Sequence[int]) -> str:
    """Rising numbers, joined by ";". Evenly spaced ones are FIRST-LAST/STEP; a step of 1 is left out."""
    parts, position = [], 0
    # For each value, how many of the next are reached by equal steps.
    steps = [len(list(run)) for _, run in groupby(after - before for before, after in pairwise(values))]
    ahead = [count for length in steps for count in range(length, 0, -1)] + [0]
    while position < len(values):
        first, count = values[position], ahead[position] + 1
        if count < _SHORTEST_SERIES:
            parts.append(str(first))
            position += 1
            continue
        step = values[position + 1] - first
        parts.append(f"{first}-{values[position + count - 1]}{'' if step == 1 else f'/{step}'}")
        position += count
    return ";".join(parts)


def _weights(batch: Batch, options: DispatchOptions) -> Iterator[Request]:
    """One request for each weight, merging rows that differ only in m. A faulty row is passed on as it is."""
    seen = set()
    for given in batch.requests:
        request = replace(given, own={name: cell for name, cell in given.own.items() if name not in _DROPPED})
        try:
            if request.query and not request.query.target.variant_fields:
                raise UnsupportedError(_NO_VARIANTS.format(request.query.problem.kernel))
            query = request.query and request.query.at_m(options.last_m)
        except InputError as error:
            yield request.with_fault(error)
            continue
        if query is None:
            yield request
        elif (key := (request.own.get("name"), query.problem)) not in seen:
            seen.add(key)
            yield replace(request, cells=request.cells | {"m": options.last_m}, query=query)


def _best_layout(query: Query, options: DispatchOptions, outcomes: Mapping[Query, Outcome]) -> Query:
    """The query with the weight's best DRAM layout, which all ranges must share.

    The best layout has the least sum of optimal times at the checked values of m. If no layout is legal at
    every m, the one that is legal at the most is returned, since its failure best explains the cause.
    """

    def unserved_and_total_ps(each: Query) -> tuple[int, int]:
        optima = [outcomes[each.at_m(m)].first for m in options.grid]
        return optima.count(None), sum(optimum.time_ps for optimum in optima if optimum)

    return min(with_each_layout(query), key=unserved_and_total_ps)


def _rows(
    query: Query, options: DispatchOptions, outcomes: Mapping[Query, Outcome], numbers: dict[Any, int]
) -> list[Row]:
    def refused(outcome: Outcome) -> list[Row]:
        return [refusal_cells(query, outcome) | {"m_from": options.first_m, "m_to": options.last_m}]

    optima = {}
    for m in options.grid:
        outcome = outcomes[query.at_m(m)]
        if not outcome.results:
            return refused(replace(outcome, reason=f"at m={m}, {outcome.reason}"))
        optima[m] = outcome.results[0]
    try:
        table = dispatch_spans(query, options.first_m, optima, options.max_loss)
    except SearchError as error:
        return refused(Outcome.failed(error))
    if not table.spans:
        return refused(Outcome(status="infeasible", reason=table.reason))
    proof = proof_cells(1 - table.least_spans / len(table.spans))
    return [proof | _span_cells(span) | variant_cells(span.found, numbers) for span in table.spans]


def _span_cells(span: Span) -> Row:
    baseline = baseline_of(span.found.query.problem)
    return {
        "m": span.last_m,
        "m_from": span.first_m,
        "m_to": span.last_m,
        "joint_loss": loss(1 + span.loss, 1),
        "checked_m": series_text(span.checked),
        **result_cells(span.found, *((baseline.time_ps, baseline.setting_cells) if baseline else ())),
    }


def _promise(options: DispatchOptions) -> str:
    kept = f"Each variant is within {options.max_loss * 100:g}% of the best plan"
    if len(options.grid) == options.last_m - options.first_m + 1:
        return f"{kept} at every m of its range."
    return (
        f"{kept} at the values in checked_m (FIRST-LAST/STEP is a series). Any other m goes with the next "
        "checked one above it: the variant is legal there, but may lose more. --step 1 checks every m."
    )
