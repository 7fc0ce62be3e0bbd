"""Holds each unproven answer against the plans that the table's own rows have for the same problem."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tilesat.batches.requests import Request
from tilesat.batches.solving import Goal, Outcome
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.search import with_known_plans
from tilesat.tables.queries import read_columns


def with_plans_of_rows(
    requests: Sequence[Request], outcomes: Mapping[Query, Outcome], goal: Goal
) -> Mapping[Query, Outcome]:
    unproven = {query: outcome for query, outcome in outcomes.items() if _is_unproven(outcome)}
    # `--within` asks for few cores, which a faster plan need not have.
    if not unproven or goal.within is not None:
        return outcomes
    problems = {query.problem for query in unproven}
    plans: dict[AnyProblem, set[Any]] = defaultdict(set)
    for request in requests:
        if (query := request.query) and query.problem in problems:
            plans[query.problem].update(result.plan for result in outcomes[query].results)
            for each in (request, *request.alternatives):
                plans[query.problem].update(_own_plans(each, query))
    return {
        **outcomes,
        **{query: _mended(outcome, plans[query.problem], goal) for query, outcome in unproven.items()},
    }


def _is_unproven(outcome: Outcome) -> bool:
    return any(result and result.gap for result in (*outcome.results, outcome.optimum))


def _own_plans(request: Request, query: Query) -> list[Any]:
    """A search ignores the row's plan columns, so they may hold anything, or only a part of a plan."""
    target = query.target
    with suppress(InputError):
        pins = target.without_implied(read_columns(request.given, target.plan_columns))
        if (plan := replace(query, pins=pins).stated_plan) is not None:
            return [plan]
    return []


def _mended(outcome: Outcome, plans: set[Any], goal: Goal) -> Outcome:
    results = with_known_plans(outcome.results, plans, goal.top or 1)
    optimum = outcome.optimum and with_known_plans([outcome.optimum], plans)[0]
    return replace(outcome, results=results, optimum=optimum)
