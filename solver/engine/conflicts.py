"""Names a minimal set of rules and pins that no plan meets, with CP-SAT's assumptions. Imports OR-Tools."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Cell, Column
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.query import Conflict, Query
from tilesat.costmodel.rule import Rule, broken
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering, Term
from tilesat.solver.engine.model import PlanModel

# "pin", "require" or "rule", and its name.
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
    requirement_holds: Mapping[str, Value] | None = None,
) -> Conflict:
    """The conflict among rules, pins and requirements on a plan of free fields.

    `breach_of` words the named rule for the plan that the solver holds.
    """
    model, by_name = lowering.model, {rule.name: rule for rule in rules}
    conditions = {("pin", name): holds for name, holds in pin_holds.items()}
    conditions |= {("require", text): holds for text, holds in (requirement_holds or {}).items()}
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
    texts = tuple(text for kind, text in conflict if kind == "require")
    asked = [*(f"{name}={pin_cells[name]}" for name in pin_names), *(f"require {text}" for text in texts)]
    reason = "; or else ".join(map(breach, rule_names))
    if not rule_names:
        reason = f"no legal plan meets {' together with '.join(asked)}"
    elif asked:
        reason += f" (in conflict with {', '.join(asked)})"
    return Conflict(rule_names, pin_names, reason, texts)


def family_conflict(query: Query, models: Sequence[PlanModel]) -> Conflict:
    """Why none of the families has a plan. `models` are those that the pins and the problem leave."""
    if not (families := query.target.families_under(query.pins)):
        return _foreign_pins(query)
    # What a user asks of one family is answered for that family, even if it does not admit the problem.
    families = [
        family for family in families if all(each.leaves(query.target, family) for each in query.requirements)
    ] or families
    if models := [model for model in models if model.family in families]:
        conflicts = {model.family.name: _model_conflict(model) for model in models}
    else:
        meant = [family for family in families if family.is_meant_for(query.problem)] or families
        conflicts = {family.name: _admission_conflict(query, family) for family in meant}
    if len({conflict.reason for conflict in conflicts.values()}) == 1:
        return next(iter(conflicts.values()))
    return Conflict(
        tuple(dict.fromkeys(name for each in conflicts.values() for name in each.rules)),
        tuple(dict.fromkeys(name for each in conflicts.values() for name in each.pins)),
        ". ".join(f"As {name}: {conflict.reason}" for name, conflict in conflicts.items()),
        tuple(dict.fromkeys(text for each in conflicts.values() for text in each.requirements)),
    )


def _admission_conflict(query: Query, family: AnyFamily) -> Conflict:
    rule = broken(family.admission_rules(query.problem))[0]
    cells = {query.target.kind_field: family.kinds[0], **query.target.pin_cells(query.pins)}
    others = query.target.families_under(query.pins)
    texts = [
        each.text for each in query.requirements if not all(each.leaves(query.target, o) for o in others)
    ]
    asked = f" (in conflict with {', '.join(f'require {text}' for text in texts)})" if texts else ""
    return Conflict((rule.name,), (), rule.reason(cells) + asked, tuple(texts))


def _foreign_pins(query: Query) -> Conflict:
    """No one family has all of the pinned fields."""
    target, pins = query.target, dict(query.pins)
    for name in reversed(list(pins)):
        if not target.families_under({other: pins[other] for other in pins if other != name}):
            del pins[name]
    stated = " together with ".join(f"{name}={cell}" for name, cell in target.pin_cells(pins).items())
    return Conflict(("plan family",), tuple(pins), f"plan family: no kind of plan has {stated}")


def _named_values(query: Query, family: AnyFamily, column: Column) -> set[int]:
    """Those that a requirement may mean. With an illegal one in the domain, the conflict names its rule."""
    naming = [each for each in query.requirements if column.name in each.fields]
    if naming and column.name == query.target.kind_field:
        return set(query.target.kinds_of(family))
    if naming and (column.labels or column.is_flag):
        return set(range(len(column.labels) or 2))
    values = set()
    for requirement in naming:
        for number in requirement.integers:
            with suppress(InputError):
                values.add(column.parse(number))
    return values


def _model_conflict(model: PlanModel) -> Conflict:
    query, family, target = model.query, model.family, model.query.target
    named = {column.name: _named_values(query, family, column) for column in target.columns_of(family)}
    domains = {name: sorted(values | named[name]) for name, values in model.conflict_domains().items()}
    graph, lowering = Graph(), Lowering()
    fields = graph.fields(domains)
    indices = {name: lowering.index(name, len(values)) for name, values in domains.items()}

    def breach_of(name: str, solver: cp_model.CpSolver) -> str:
        plan = family.plan_type(**{field: domains[field][solver.value(indices[field])] for field in domains})
        rule = next(rule for rule in family.rules(query.problem, plan) if rule.name == name)
        return rule.reason(target.plan_cells(plan))

    plan = family.plan_type(**fields)
    pin_holds = {name: fields[name] == value for name, value in query.pins.items()}
    rules, requirement_holds = family.rules(query.problem, plan), query.requirements_met(plan)
    return name_conflict(
        lowering, rules, pin_holds, target.pin_cells(query.pins), breach_of, requirement_holds
    )
