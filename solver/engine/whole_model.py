"""A query's whole CP-SAT model, with no cut or hint from the bounds. Importing it imports OR-Tools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import CORES_USED
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.graph import Expression, Graph
from tilesat.solver.engine.lowering import Lowering, Term
from tilesat.solver.engine.model import PlanModel

# Interval arithmetic gives a product of several fields a range far beyond that of any legal plan, and the
# ranges together must fit int64. So no variable may pass this: 19 minutes, if it is a time in picoseconds.
MAX_VALUE = 2**50
OBJECTIVE = "time_ps"


class WholeModel(NamedTuple):
    model: cp_model.CpModel
    # Reads the plan from a solver that has found a solution.
    plan: Callable[[cp_model.CpSolver], Any]


def whole_model(models: Sequence[PlanModel]) -> WholeModel:
    """One family is chosen. A field is 0 in a solution whose family lacks it."""
    model = cp_model.CpModel()
    is_chosen = [model.new_bool_var(f"family_{each.family.name}") for each in models]
    model.add_exactly_one(is_chosen)
    traced = [_post(model, each, literal) for each, literal in zip(models, is_chosen, strict=True)]
    named = {}
    for name in dict.fromkeys(name for _, outputs in traced for name in outputs):
        values = [outputs.get(name, 0) for _, outputs in traced]
        variable = named[name] = model.new_int_var_from_domain(_domain(values), name)
        for (lowering, _), value, literal in zip(traced, values, is_chosen, strict=True):
            model.add(variable == lowering.term(value)).only_enforce_if(literal)
    model.minimize(named[OBJECTIVE])

    def plan(solver: cp_model.CpSolver) -> Any:
        own = next(each for each, literal in zip(models, is_chosen, strict=True) if solver.value(literal))
        fields = own.query.target.fields_of(own.family)
        return own.family.plan_type(**{name: solver.value(named[name]) for name in fields})

    return WholeModel(model, plan)


def text_of(model: cp_model.CpModel, query: Query) -> str:
    """With a heading that says how to read a solution."""
    if fault := model.validate():
        raise InputError(f"this matmul's model is too large for CP-SAT's integers ({fault[:80]})")
    matmul = query.problem.matmul
    lines = [
        "proto-file: ortools/sat/cp_model.proto",
        "proto-message: operations_research.sat.CpModelProto",
        f"tilesat: m={matmul.m} k={matmul.k} n={matmul.n} batch={matmul.batch}, {query.problem.kernel}.",
        f"It minimises {OBJECTIVE}, a prediction in picoseconds. Plan fields are variables of their names.",
        *(
            f"{column.name}: {', '.join(f'{value} = {label}' for value, label in enumerate(column.labels))}"
            for column in query.target.plan_columns
            if column.labels
        ),
    ]
    return "".join(f"# {line}\n" for line in lines) + str(model.proto)


def _post(model: cp_model.CpModel, own: PlanModel, is_chosen: Term) -> tuple[Lowering, Mapping[str, Value]]:
    """Add one family's variables and constraints. Also gives the values that a solution names."""
    space, graph = replace(own.space(), ceiling=None), Graph()
    variables = graph.fields(space.candidates)
    conditions, objective = space.formula(variables)
    lowering = Lowering(model, prefix=f"{own.family.name}.", max_value=MAX_VALUE)
    for condition in conditions:
        lowering.require(condition, is_chosen)
    sizes = {name: len(values) for name, values in space.candidates.items() if len(values) > 1}
    coarse_first = [name for name in dict.fromkeys((*own.bounding_order, *sizes)) if name in sizes]
    indices = [lowering.index(name, sizes[name]) for name in coarse_first]
    model.add_decision_strategy(indices, cp_model.CHOOSE_FIRST, cp_model.SELECT_MIN_VALUE)
    plan = own.plan_of(variables)
    return lowering, {
        **vars(plan),
        CORES_USED.name: own.family.cores(own.problem, plan),
        OBJECTIVE: objective,
    }


def _domain(values: Sequence[Value]) -> cp_model.Domain:
    intervals = []
    for value in values:
        if not isinstance(value, Expression):
            intervals.append([int(value), int(value)])
        elif value.table:
            intervals += [[int(item), int(item)] for item in set(value.table)]
        else:
            intervals.append([max(value.low, 0), min(value.high, MAX_VALUE)])
    return cp_model.Domain.from_intervals(intervals)
