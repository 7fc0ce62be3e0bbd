"""The model that `--write-model` gives, read and solved by stock OR-Tools."""

import pytest
from ortools.sat.python import cp_model

from support import ascend_plans, ttnn
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.solver.registry import search_for


def read(query):
    model = cp_model.CpModel()
    model.proto.parse_text_format(search_for(query.problem.kernel).model_text(query))
    names = [variable.name for variable in model.proto.variables]
    return model, {name: model.get_int_var_from_proto_index(at) for at, name in enumerate(names) if name}


def solved(model, variables):
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    assert solver.solve(model) == cp_model.OPTIMAL
    return {name: solver.value(variable) for name, variable in variables.items()}


@pytest.mark.parametrize(
    "query",
    [
        Query(ascend_plans.problem(40, 48, 70, "ascend-950pr@cores=2")),
        Query(
            ascend_plans.problem(64, 64, 64, "ascend-910b3@cores=2"),
            {},
            (Requirement.parse("baseM < baseN"),),
        ),
        Query(ttnn.problem(96, 128, 160, "wormhole-n150@grid=2x2"), {"in0_block_w": 2}),
    ],
    ids=["950", "910b with a requirement", "ttnn with a pin"],
)
def test_its_optimum_is_ours_and_its_variables_are_the_plan(query):
    values, target = solved(*read(query)), query.target
    family = next(family for family in target.families if values[f"family_{family.name}"])
    plan = family.plan_type(**{name: values[name] for name in target.fields_of(family)})
    assert query.breaches(plan) == []
    best_ps = search_for(query.problem.kernel).best(query).time_ps
    assert values["time_ps"] == target.time_ps(query.problem, plan) == best_ps


def test_the_block_and_both_overlaps_are_open_and_nothing_is_hinted():
    model, variables = read(Query(ascend_plans.problem(32, 1536, 4608)))
    assert not model.proto.has_solution_hint()
    for name in ("baseM", "baseN", "dbL0C", "unit_flag"):
        assert variables[name].domain.size() > 1


@pytest.mark.parametrize(
    "shape", [(2048, 4096, 14336), (65536, 8192, 128256), (1, 2**20, 2**20), (4099, 4093, 8191)]
)
@pytest.mark.parametrize("problem_of", [ascend_plans.problem, ttnn.problem], ids=["ascend", "ttnn"])
def test_a_large_model_is_valid_and_holds_our_optimum(problem_of, shape):
    query = Query(problem_of(*shape))
    best = search_for(query.problem.kernel).best(query)
    model, variables = read(query)
    for name, value in vars(best.plan).items():
        model.add(variables[name] == value)
    assert solved(model, variables)["time_ps"] == best.time_ps
