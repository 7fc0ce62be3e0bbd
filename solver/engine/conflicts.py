"""Names a minimal set of rules and pins that no plan meets, with CP-SAT's assumptions. Imports OR-Tools."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Cell
from tilesat.costmodel.rule import Rule
from tilesat.costmodel.target import AnyProblem, Pins, Target
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering, Term
from tilesat.solver.search import Conflict, SearchError

# "pin" or "rule", and its name.
Member: TypeAlias = tuple[str, str]

WORK_LIMIT = 5.0


def _meets(model: cp_model.CpModel, literals: Sequence[Term]) -> tuple[bool, cp_model.CpSolver]:
    model.clear_assumptions()
    model.add_assumptions(literals)
    solver = new_solver(WORK_LIMIT, presolve=False)
    feasible = solve(solver, model)
    if feasible is None:
        raise SearchError("no plan meets the rules and pins, and the work limit ended the search for why")
    return feasible, solver


def _core(
    model: cp_model.CpModel, literals: Mapping[Member, Term], members: Sequence[Member]
) -> list[Member] | None:
    """Some of `members` that cannot hold together; None if all can. The model may have no objective."""
    feasible, solver = _meets(model, [literals[member] for member in members])
    if feasible:
        return None
    in_core = set(solver.sufficient_assumptions_for_infeasibility())
    return [member for member in members if literals[member].index in in_core]


def _minimal_conflict(model: cp_model.CpModel, literals: Mapping[Member, Term]) -> list[Member]:
    """Members that cannot hold together, though any fewer of them can. Earlier ones are dropped first."""
    conflict = _core(model, literals, list(literals))
    if conflict is None:
        raise SearchError("the search found no plan, yet the rules and pins allow one; please report this")
    # CP-SAT's core need not be minimal.
    for member in list(conflict):
        if member in conflict:
            conflict = _core(model, literals, [other for other in conflict if other != member]) or conflict
    return conflict


def name_conflict(
    lowering: Lowering,
    rules: Sequence[Rule],
    pin_holds: Mapping[str, Value],
    pin_cells: Mapping[str, Cell],
    breach_of: Callable[[str, cp_model.CpSolver], str],
) -> Conflict:
    """The conflict among rules and pins on a plan of free fields.

    `breach_of` words the named rule for the plan that the solver holds.
    """
    model, by_name = lowering.model, {rule.name: rule for rule in rules}
    conditions = {("pin", name): holds for name, holds in pin_holds.items()}
    conditions |= {("rule", rule.name): rule.holds for rule in reversed(rules)}
    literals = {member: model.new_bool_var("") for member in conditions}
    for member, condition in conditions.items():
        lowering.require(condition, literals[member])
    conflict = _minimal_conflict(model, literals)

    def breach(name: str) -> str:
        """The rule's amounts for the plan that comes nearest to meeting it, and breaks little else."""
        others = [member for member in conflict if member != ("rule", name)]
        kept = [*others, *(member for member in literals if member not in conflict)]
        model.clear_objective()
        while clash := _core(model, literals, kept):
            kept.remove(clash[-1])
        model.minimize(lowering.term(by_name[name].needed - by_name[name].available))
        return breach_of(name, _meets(model, [literals[member] for member in kept])[1])

    rule_names = tuple(name for name in by_name if ("rule", name) in conflict)
    pin_names = tuple(name for name in pin_cells if ("pin", name) in conflict)
    reason = "; or else ".join(map(breach, rule_names))
    if pin_names:
        reason += f" (in conflict with {', '.join(f'{name}={pin_cells[name]}' for name in pin_names)})"
    return Conflict(rule_names, pin_names, reason)


def field_conflict(
    target: Target[Any], problem: AnyProblem, pins: Pins, domains: Mapping[str, Sequence[int]]
) -> Conflict:
    graph, lowering = Graph(), Lowering()
    fields = {name: graph.field(name, values) for name, values in domains.items()}
    indices = {name: lowering.index(name, len(values)) for name, values in domains.items()}

    def breach_of(name: str, solver: cp_model.CpSolver) -> str:
        plan = target.plan_type(**{field: domains[field][solver.value(indices[field])] for field in domains})
        rule = next(rule for rule in target.rules(problem, plan) if rule.name == name)
        return rule.reason(target.plan_cells(plan))

    rules = target.rules(problem, target.plan_type(**fields))
    pin_holds = {name: fields[name] == value for name, value in pins.items()}
    return name_conflict(lowering, rules, pin_holds, target.pin_cells(pins), breach_of)
