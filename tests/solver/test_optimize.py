"""Random formulas hold the three implementations of the algebra, and the bounds, to one another."""

import itertools
import random

import numpy as np
import pytest

from support.enumeration import exhaustive_best
from tilesat.costmodel.algebra import (
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    negate,
    round_up,
    scale,
    tabulate,
    where,
)
from tilesat.solver.engine import cpsat
from tilesat.solver.engine.bounds import Incumbent
from tilesat.solver.engine.boxes import Boxes
from tilesat.solver.engine.optimize import Narrowed, decide, narrow
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula

STEPS = [
    lambda a, b, c: a + b,
    lambda a, b, c: maximum(0, a - b),
    lambda a, b, c: minimum(a * b, 5000),
    lambda a, b, c: maximum(0, (a - b) * (c - 7)) % 1000,
    lambda a, b, c: a // (b + 1),
    lambda a, b, c: ceil_div(a, maximum(b, 1)),
    lambda a, b, c: a % (b + 1),
    lambda a, b, c: round_up(a, 16),
    lambda a, b, c: round_up(a, b + 1),
    lambda a, b, c: scale(a, 0.37),
    lambda a, b, c: where(a < b, c, a),
    lambda a, b, c: where((a >= b) & negate(c == 2), 3, 11),
    lambda a, b, c: ((a != b) | (c > 4)) * c,
    lambda a, b, c: known_at_least(a + b, a),
]


def optimize(space, bounding_order):
    return decide(space, narrow(space, bounding_order), bounding_order)


def random_space(seed):
    draw = random.Random(seed)
    candidates = {name: draw.sample(range(1, 40), draw.randint(1, 7)) for name in "wxyz"}
    program = [(draw.choice(STEPS), [draw.randrange(6 + step) for _ in range(3)]) for step in range(14)]

    def formula(fields):
        values = [*fields.values(), tabulate(lambda w: w * w % 11, fields["w"]), 12]
        for step, operands in program:
            values.append(step(*(values[operand] for operand in operands)))
        conditions = [values[-4] <= values[-5] + 9, (values[-6] != 0) | (values[0] > 20)]
        return Formula(conditions, values[-1] + values[-2] + values[-3])

    return Space(candidates, formula)


@pytest.mark.parametrize("bounding_order", ["", "zx", "yxwz"])
def test_the_optimum_and_its_tie_break_equal_enumeration(bounding_order):
    for seed in range(60):
        space = random_space(seed)
        expected = exhaustive_best(space)
        found = optimize(space, tuple(bounding_order))
        assert (found and (found.choice, found.bound)) == (expected and (expected[0], None)), seed


def every_plan(space):
    """By field, the index of each plan's candidate, and the formula's values on those plans."""
    grid = np.indices([len(values) for values in space.candidates.values()])
    indices = dict(zip(space.candidates, grid.reshape(len(space.candidates), -1), strict=True))
    return indices, space.formula({name: np.array(space.candidates[name])[indices[name]] for name in indices})


def boxes_of(indices, fields):
    """For each plan, the box that holds it."""
    return Boxes.of(fields, np.array([indices[name] for name in fields], int).reshape(-1, len(indices["w"])))


def test_bounds_enclose_every_plan_of_a_box_and_are_exact_for_whole_plans():
    for seed, sign in itertools.product(range(60), (1, -1)):
        # A lower bound on the negated objective tests the high ends.
        space = signed(random_space(seed), sign)
        indices, (_, exact) = every_plan(space)
        program = space.program()
        for count in range(5):
            for fields in itertools.combinations(indices, count):
                assert np.all(program.bound(boxes_of(indices, fields)).bounds <= exact), (seed, fields)
        assert np.all(program.bound(boxes_of(indices, "wxyz")).bounds == exact), seed


def signed(space, sign):
    return Space(space.candidates, lambda fields: Formula([], 10**9 + sign * space.formula(fields).objective))


def test_a_split_keeps_every_legal_plan_and_the_last_keeps_no_other():
    for seed in range(60):
        space = random_space(seed)
        indices, (conditions, _) = every_plan(space)
        plans = np.arange(len(indices["w"]))
        is_legal = np.all(np.broadcast_arrays(plans >= 0, *conditions), axis=0)
        program = space.program()
        for decided, field in (("", "w"), ("w", "x"), ("zx", "y"), ("wxy", "z")):
            parts = Boxes.of(field, np.arange(len(space.candidates[field]))[None])
            kept = program.split(boxes_of(indices, decided), parts)
            pairs = set(zip(kept.roots, kept.decided[field], strict=True))
            assert pairs >= set(zip(plans[is_legal], indices[field][is_legal], strict=True)), (seed, field)
        whole_plans = program.split(boxes_of(indices, "wxyz"), Boxes.whole_space())
        assert whole_plans.roots.tolist() == list(plans[is_legal]), seed


def test_scaling_is_exact_where_the_product_has_more_bits_than_a_double():
    draw = random.Random(0)
    values = [draw.randrange(2**43, 2**44) for _ in range(5000)]
    for ratio in (0.37, 1.618, 3.1e-5):
        space = Space(
            {"x": values, "y": (0, 1)}, lambda v, ratio=ratio: Formula([], scale(v["x"] + v["y"], ratio))
        )
        boxes = Boxes.of("xy", np.array([range(len(values)), [1] * len(values)]))
        assert space.program().bound(boxes).bounds.tolist() == [scale(value + 1, ratio) for value in values]


def blocks_space(size, rate=1.0):
    def formula(fields):
        blocks = ceil_div(size, fields["height"]) * ceil_div(size, fields["width"])
        return Formula(
            [fields["height"] * fields["width"] <= 300],
            scale(blocks * (fields["height"] * fields["width"] + 2 * fields["height"] + 50), rate),
        )

    return Space({"height": range(1, 41), "width": range(1, 41)}, formula)


def test_cp_sat_improves_on_a_poor_incumbent():
    space = blocks_space(1000)
    poor = Incumbent(space.objective_of(space.choice({})), {})
    found = decide(space, Narrowed(Boxes.whole_space(), poor), ())
    assert found.choice == exhaustive_best(space)[0] != space.choice({})


def test_the_work_limit_gives_the_incumbent_with_a_true_bound(monkeypatch):
    monkeypatch.setattr(cpsat, "WORK_LIMIT", 0)
    space = blocks_space(1000)
    found = optimize(space, ("height",))
    assert found.bound is not None
    assert found.bound <= exhaustive_best(space)[1] <= space.objective_of(found.choice)


@pytest.mark.parametrize("work", [0, 10, 50])
def test_cp_sat_finishes_what_the_bounds_had_no_work_left_for(monkeypatch, work):
    monkeypatch.setattr("tilesat.solver.engine.optimize.MAX_WORK", work)
    space = blocks_space(1000)
    assert narrow(space, ("height", "width")).least < exhaustive_best(space)[1]
    assert optimize(space, ("height", "width")).choice == exhaustive_best(space)[0]


def test_a_huge_product_does_not_overflow():
    space = blocks_space(2**24 - 3, rate=2.7)
    choices = [{"height": h, "width": w} for h in range(1, 41) for w in range(1, 41) if h * w <= 300]
    found = optimize(space, ("height",))
    assert (found.choice, found.bound) == (min(choices, key=space.objective_of), None)


def test_a_plan_value_refuses_python_branching_and_floats():
    with pytest.raises(TypeError, match="no truth"):
        Space({"x": [1, 2]}, lambda fields: 1 if fields["x"] > 1 else 2).program()
    with pytest.raises(TypeError, match="float"):
        Space({"x": [1, 2]}, lambda fields: fields["x"] * 0.5).program()
