"""The rows of `batch`, with the plans of each chip and kernel chosen together."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from tilesat.batches.answering import Goal, failure_cells, fault_cells, priced_cells, refusal_cells
from tilesat.batches.placing import Case
from tilesat.batches.runner import Listener, Runner
from tilesat.batches.tables import Sheet
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Query, Result
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.answers import (
    CURVE_COLUMNS,
    Outcome,
    found_of,
    loss,
    loss_cells,
    number_variants,
    proof_cells,
)
from tilesat.joint_plans.request import Request
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.plans import CurvePoint, JointPlans, JointRow
from tilesat.tables.numbers import fine_percent_text, time_text
from tilesat.tables.table import Table
from tilesat.tables.task import Cells, Row, Task, read_count

_ADDED_COLUMNS = ("variant_id", "alone_us", "joint_loss")


@dataclass(frozen=True)
class _Member:
    """A row that has a plan alone."""

    position: int
    own: Cells
    task: Task
    alone: Result


def choose_together(sheet: Sheet, request: Request, runner: Runner) -> Outcome:
    _check_weights(sheet, request.token_weights)
    entries, answers = list(sheet.entries), sheet.answers(Goal(), runner)
    curve: list[Row] = []
    remarks: list[str] = []
    for (hw, kernel), members in _members_by_kernel(sheet, answers, entries).items():
        rows = list(_joint_rows(members, request.token_weights))
        try:
            plans = joint_plans(rows, _binding_limit(members, request, runner.listener))
        except SearchError as error:
            cells = [failure_cells(member.task, str(error)) for member in members]
        else:
            cells = _cells(members, plans)
            free_ps = math.fsum(
                row.weight * member.alone.time_ps for row, member in zip(rows, members, strict=True)
            )
            curve += [{"hw": hw, "kernel": kernel, **_curve_cells(point, free_ps)} for point in plans.curve]
            remarks += [f"{hw}, {kernel}: {line}" for line in _remarks(plans, free_ps, request)]
        for member, answer in zip(members, cells, strict=True):
            own, case = entries[member.position]
            entries[member.position] = (own, case := replace(case))
            answers[case] = [answer]
    table = replace(sheet, entries=entries).table(answers, _ADDED_COLUMNS)
    number_variants(table.rows, (case.task for _, case in entries))
    return Outcome(table, Table(CURVE_COLUMNS, curve), remarks)


def _binding_limit(members: Sequence[_Member], request: Request, listener: Listener) -> int | None:
    """The limit on the variants, or None if there is nothing to search for."""
    if request.max_configs is None:
        return None
    kernel, fields = members[0].task.problem.kernel, members[0].task.target.variant_fields
    if not fields:
        listener.note(f"--max-configs has no effect on {kernel}: one binary runs all its plans.")
        return None
    own = {tuple(getattr(member.alone.plan, name) for name in fields) for member in members}
    if len(own) <= request.max_configs and not request.needs_curve:
        listener.note(f"The rows' own best plans on {kernel} are within --max-configs: they use {len(own)}.")
        return None
    return request.max_configs


def _check_weights(sheet: Sheet, weights: Mapping[int, float]) -> None:
    present = {own.get("tokens") for own, _ in sheet.entries}
    if missing := [str(tokens) for tokens in weights if tokens not in present]:
        raise InputError(f"no row has tokens={', '.join(missing)}, which --token-weights names; see --tokens")


def _members_by_kernel(
    sheet: Sheet, answers: Mapping[Case, Sequence[Cells]], entries: list[tuple[Row, Case]]
) -> dict[tuple[str, str], list[_Member]]:
    """A row whose `weight_copies` is malformed becomes invalid in `entries`."""
    alone = {
        case: found_of(case.task, rows[0])
        for case, rows in answers.items()
        if case.task and rows[0].get("time_us") is not None
    }
    groups: dict[tuple[str, str], list[_Member]] = {}
    for position, (own, case) in enumerate(sheet.entries):
        if case.task is None or case not in alone:
            continue
        try:
            cells = {**own, "weight_copies": read_count(own.get("weight_copies"), "weight_copies")}
        except InputError as error:
            entries[position] = (own, Case(case.cells | fault_cells(error), case.target))
            continue
        key = (case.task.problem.profile.name, case.task.problem.kernel)
        groups.setdefault(key, []).append(_Member(position, cells, case.task, alone[case]))
    return groups


def _joint_rows(members: Sequence[_Member], weights: Mapping[int, float]) -> Iterator[JointRow]:
    """Rows of one name and one B share a stored matrix, unless they occur at the same token count."""
    seen: Counter[Any] = Counter()
    for member in members:
        own, problem, matmul = member.own, member.task.problem, member.task.problem.matmul
        label = f"k={matmul.k} n={matmul.n}" if own.get("name") is None else str(own["name"])
        occasion = (label, matmul.k, matmul.n, matmul.b_dtype, own["tokens"] or matmul.m)
        seen[occasion] += 1
        yield JointRow(
            Query(problem, member.task.pins),
            weight=own["count"] * weights.get(own["tokens"], 1.0),
            matrix_key=label if seen[occasion] == 1 else f"{label} ({seen[occasion]})",
            copies=own["weight_copies"] or own["count"] * matmul.batch,
            alone=member.alone,
        )


def _cells(members: Sequence[_Member], plans: JointPlans) -> list[Row]:
    if not plans.plans:
        return [refusal_cells(member.task, plans.reason) for member in members]
    priced, proof = cache(priced_cells), proof_cells(plans.total_ps, plans.bound_ps)
    rows = []
    for member, plan in zip(members, plans.plans, strict=True):
        cells: Any = priced(member.task.problem, plan)
        rows.append(
            {**proof, **cells, **loss_cells(round(cells["time_us"] * PS_PER_US), member.alone.time_ps)}
        )
    return rows


def _curve_cells(point: CurvePoint, free_ps: float) -> Row:
    cells: Row = {"max_configs": point.variants}
    if math.isinf(point.total_ps):
        return cells | {"status": "infeasible" if math.isinf(point.bound_ps) else "unsupported"}
    cells |= proof_cells(point.total_ps, point.bound_ps)
    cells |= {"total_us": round(point.total_ps) / PS_PER_US, "joint_loss": loss(point.total_ps, free_ps)}
    if math.isfinite(point.greedy_ps):
        cells |= {
            "greedy_us": round(point.greedy_ps) / PS_PER_US,
            "greedy_loss": loss(point.greedy_ps, free_ps),
        }
    return cells


def _remarks(plans: JointPlans, free_ps: float, request: Request) -> list[str]:
    if not plans.plans:
        return list(plans.notes)
    gap = 1 - plans.bound_ps / plans.total_ps
    proof = f"proven within {fine_percent_text(gap)} of the best" if gap > 0 else "proven optimal"
    total = "weighted total" if request.token_weights else "total"
    summary = (
        f"the {total} is {time_text(plans.total_ps / PS_PER_US)} us, {proof}; that is "
        f"{fine_percent_text(loss(plans.total_ps, free_ps))} above each row's own best plan."
    )
    return [summary, *plans.notes]
