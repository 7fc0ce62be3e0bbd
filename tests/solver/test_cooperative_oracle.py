"""The cooperative search against exhaustive enumeration, on small cards and groups."""

from itertools import product
from random import Random

import pytest
from ortools.sat.python import cp_model

from support.cooperative import (
    SEARCH,
    TARGET,
    exhaustive_ranking,
    pins_of,
    problem_of,
    required,
    small_profile,
)
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.query import Query
from tilesat.costmodel.tensix import TILE_BYTES


def random_problem(random):
    banks, max_members = random.choice([(1, 6), (2, 4), (2, 4), (3, 3), (4, 2)])
    return problem_of(
        random.choice([1, 1, 3, 40]),
        random.choice([1, 6, 7, 47]),
        random.choice([2, 3, 4, 5, 7, 12, 50, 144]),
        profile=small_profile(random, banks, max_members),
        collisions=random.choice([0, 0, 1, 2, 12]),
        dtype=random.choice(["bf16", "bf16", "fp32"]),
        b_dtype=random.choice(list(TILE_BYTES)),
        batch=random.choice([1, 1, 3]),
    )


def random_pins(random, problem, share=0.25):
    members = random.randint(1, problem.chip.max_members)

    def endpoints():
        return ";".join(
            map(str, random.choices(geometry.endpoints(problem.chip), k=random.choice([1, members])))
        )

    left = random.choice([1, 6])
    cells = {
        "mode": random.choice(["cooperative", "split", "independent"]),
        "members": members,
        "depth": random.choice([1, 1, 2, 7, 47]),
        "placement": random.choice(["single-port", "ports", "sharded"]),
        "a_endpoints": endpoints(),
        "b_endpoints": endpoints(),
        "cores": ";".join(f"{x}-2" for x in range(left, left + members)),
        "leader": random.randrange(members + 1),
    }
    return pins_of(**{name: cell for name, cell in cells.items() if random.random() < share})


def summary(problem, found):
    collisions = TARGET.cost(problem, found.plan).cells["row_collisions"]
    return found.time_ps, found.plan.members, collisions, found.plan.mode


@pytest.mark.parametrize("seed", range(30))
def test_the_top_plans_are_those_of_enumeration(seed):
    problem = random_problem(Random(seed))
    answers = SEARCH.ranked(Query(problem), 4)
    assert [summary(problem, found) for found in answers] == exhaustive_ranking(problem, {})[:4]
    assert all(found.gap == 0 for found in answers)


@pytest.mark.parametrize("seed", range(90))
def test_the_best_pinned_plan_is_that_of_enumeration(seed):
    random = Random(1000 + seed)
    problem = random_problem(random)
    pins = random_pins(random, problem)
    found = SEARCH.best(Query(problem, pins))
    assert ([summary(problem, found)] if found else []) == exhaustive_ranking(problem, pins)[:1]
    for name, pinned in pins.items() if found else ():
        value = getattr(found.plan, name)
        assert value == pinned or value == pinned * found.plan.members


CONDITIONS = (
    "members % 2 == 1",
    "cores_used in (2, 4)",
    "depth <= 2",
    "depth * members < 7",
    "depth == 1 or placement == 'single-port'",
    "placement != 'sharded' or members == 1",
    "placement == 'ports'",
    "leader == members - 1",
    "leader > depth or mode == 'cooperative'",
    "mode != 'split'",
)


def random_query(seed):
    random = Random(seed)
    problem, texts = random_problem(random), random.sample(CONDITIONS, random.choice([1, 2]))
    query = Query(problem, random_pins(random, problem, share=0.12), required(*texts))
    return query, exhaustive_ranking(problem, query.pins, texts)


@pytest.mark.parametrize("seed", range(4000, 4040))
def test_required_plans_are_those_of_filtered_enumeration(seed):
    query, ranking = random_query(seed)
    assert [summary(query.problem, found) for found in SEARCH.ranked(query, 2)] == ranking[:2]
    if ranking:
        (leanest,) = SEARCH.fewest_cores(SEARCH.best(query), 0.5)
        assert leanest.plan.members == min(each[1] for each in ranking if each[0] <= 1.5 * ranking[0][0])
    elif SEARCH.best(Query(query.problem, query.pins)):
        assert SEARCH.conflict(query).requirements


@pytest.mark.parametrize("seed", range(5000, 5012))
def test_the_written_model_has_the_optimum_of_enumeration(seed):
    query, ranking = random_query(seed)
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    assert model.proto.parse_text_format(SEARCH.model_text(query))
    solver.parameters.num_workers = 1
    assert solver.solve(model) == (cp_model.OPTIMAL if ranking else cp_model.INFEASIBLE)
    if ranking:
        names = (variable.name for variable in model.proto.variables)
        values = dict(zip(names, solver.response_proto.solution, strict=True))
        assert values["time_ps"] == ranking[0][0]
        fields = {name: values[name] for name in ("mode", "members", "depth", "placement", "leader")}
        assert SEARCH.best(query.pinning(fields)).time_ps == ranking[0][0]


def test_a_requirement_can_name_the_independent_mode():
    found = SEARCH.best(Query(problem_of(), {}, required("mode == 'independent' and members == 3")))
    assert (TARGET.plan_cells(found.plan)["mode"], found.plan.members) == ("independent", 3)


def test_a_conflict_names_the_requirement_and_its_rule():
    conflict = SEARCH.conflict(Query(problem_of(), {}, required("depth > 1", "cores_used == 100")))
    assert (conflict.rules, conflict.requirements) == (("group size",), ("cores_used == 100",))


@pytest.mark.parametrize("seed", range(10))
def test_within_gives_the_fewest_cores_of_enumeration(seed):
    random = Random(2000 + seed)
    problem, within = random_problem(random), random.choice([0, 0.05, 0.2, 0.6])
    ranking = exhaustive_ranking(problem, {})
    near = [(members, time_ps) for time_ps, members, *_ in ranking if time_ps <= ranking[0][0] * (1 + within)]
    (found,) = SEARCH.fewest_cores(SEARCH.best(Query(problem)), within)
    assert (found.plan.members, found.time_ps) == min(near)


@pytest.mark.parametrize("seed", range(25))
def test_dropping_any_member_of_a_conflict_leaves_a_plan(seed):
    random = Random(3000 + seed)
    problem = random_problem(random)
    while SEARCH.best(Query(problem, pins := random_pins(random, problem, share=0.5))):
        pass
    conflict = SEARCH.conflict(Query(problem, pins))
    core = {name: pins[name] for name in conflict.pins}
    assert exhaustive_ranking(problem, core) == []
    assert all(f"{rule}: " in conflict.reason for rule in conflict.rules)
    assert not has_plan(problem, core, conflict.rules)
    for name in conflict.pins:
        assert has_plan(problem, {other: pin for other, pin in core.items() if other != name}, conflict.rules)
    for name in conflict.rules:
        assert has_plan(problem, core, set(conflict.rules) - {name})


def has_plan(problem, pins, rule_names):
    """Whether a real plan meets just these rules. A free list asks least by repeating a pinned one."""
    named = [*pins.get("a_endpoints", ()), *pins.get("b_endpoints", ()), geometry.Endpoint(0, 0)]
    for mode, members, placement in product((0, 1), range(1, 9), range(3)):
        plan = TARGET.families[0].plan_type(
            **{
                "mode": mode,
                "members": members,
                "depth": 1,
                "placement": placement,
                "a_endpoints": named[:1],
                "b_endpoints": named[:1],
                "cores": geometry.rectangle(problem.chip, 1, pins.get("members", members)),
                "leader": 0,
            }
            | pins
        )
        if all(rule.holds for rule in TARGET.rules(problem, plan) if rule.name in rule_names):
            return True
    return False
