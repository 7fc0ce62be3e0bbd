"""A family's formula is traced once for many shapes, and must then be the formula of each."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from tilesat.costmodel.algebra import ceil_div, scale, shape_term, tabulate
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.engine import shared_traces
from tilesat.solver.engine.bounds import Program
from tilesat.solver.engine.boxes import Boxes
from tilesat.solver.engine.model import PlanModel
from tilesat.solver.engine.trace import Formula
from tilesat.solver.registry import search_for

SETUPS = [
    ("ascend-950pr", "matmul-v3", {}),
    ("ascend-950pr", "catlass", {}),
    ("ascend-950pr", "cannbot", {}),
    ("ascend-910b3", "matmul-v3", {}),
    ("ascend-910b3", "matmul-api", {"l2": "warm", "b_layout": "nz"}),
    ("ascend-910b3", "triton", {}),
    ("blackhole-p150a", "ttnn", {"op": "any", "in1_mem": "any"}),
    ("wormhole-n150", "ttnn", {"in0_mem": "l1_block_sharded", "out_mem": "l1_interleaved"}),
    (
        "blackhole-p150a",
        "ttnn",
        {"in0_mem": "l1_width_sharded", "in1_mem": "any", "out_mem": "l1_width_sharded"},
    ),
]


def query_of(matmul, hw="ascend-950pr", kernel="matmul-v3", options=()):
    target = target_for(kernel)
    parsed = {
        each.name: each.parse(options[each.name]) for each in target.option_columns if each.name in options
    }
    return Query(target.problem(matmul, load_profile(hw), kernel, parsed))


def shapes(count):
    draw = random.Random(0)
    for _ in range(count):
        m, k, n = (draw.choice([1, 32]) * round(2 ** draw.uniform(0, 10)) for _ in range(3))
        yield Matmul(draw.choice([m, 32]), k, n, batch=draw.choice([1, 1, 1, 6]))


def whole_plans(space, count):
    """Boxes of one plan each. Small indices are likelier, since the usual values come first."""
    draw = np.random.default_rng(0)
    sizes = [len(values) for values in space.candidates.values()]
    indices = np.array([(size * draw.random(count) ** 4).astype(int) for size in sizes])
    return Boxes.of(tuple(space.candidates), indices)


def assert_is_own_formula(space, count=20):
    boxes, program = whole_plans(space, count), space.program()
    legal = set(program.split(boxes, Boxes.whole_space()).roots.tolist())
    for at, bound in enumerate(program.bound(boxes).bounds):
        conditions, objective = space.formula(space.choice({k: v[at] for k, v in boxes.decided.items()}))
        assert (at in legal) == all(conditions)
        assert bound == objective or objective > 2**44


@pytest.mark.parametrize(("hw", "kernel", "options"), SETUPS)
def test_a_shared_trace_gives_each_shapes_own_rules_and_time(hw, kernel, options):
    traces = []
    for matmul in shapes(40):
        for model in search_for(kernel).models(query_of(matmul, hw, kernel, options)):
            space = model.space()
            if space.open_fields() and all(space.candidates.values()):
                # This raises if the formula needs its sizes, and so would be traced for every shape.
                trace, shape = shared_traces.shared_trace(model, tuple(space.candidates))
                Program(trace, shape, space.candidates)
                traces.append(trace)
                assert_is_own_formula(space, 6)
    assert 0 < len(set(traces)) < len(traces) / 2


def model_with(objective, m):
    class Model(PlanModel):
        def domains(self):
            return {"x": range(1, 9), "y": range(1, 9)}

        def formula(self, variables):
            return Formula([], objective(self.problem, variables["x"]) + variables["y"])

    query = query_of(Matmul(m, 64, 64))
    return Model(query, query.target.families[0])


@pytest.mark.parametrize(
    ("objective", "trace_count"),
    [
        (lambda problem, x: scale(x, problem.matmul.m / 7) + round(problem.matmul.m * 0.3), 1),
        (lambda problem, x: x * shape_term(math.isqrt)(problem.matmul.m), 1),
        (lambda problem, x: tabulate(math.gcd, x, problem.matmul.m), 1),
        (lambda problem, x: x * 2 if problem.matmul.m % 2 else x * min(problem.matmul.m, 20), 3),
        # No tape can repeat these, so each shape gets a trace of its own.
        (lambda problem, x: x * math.isqrt(problem.matmul.m), None),
        (lambda problem, x: x + (problem.matmul.m in {4, 9}), None),
        (lambda problem, x: tabulate(lambda side: ceil_div(problem.matmul.m, side), x), None),
        (
            lambda problem, x: x * shape_term(lambda each: each.matmul.m)(problem.at_m(problem.matmul.m + 1)),
            None,
        ),
    ],
)
def test_every_way_to_use_a_size_stays_right(objective, trace_count):
    first, traces = model_with(objective, 1), set()
    for m in (1, 4, 9, 10, 30, 31, 64, 4):
        model = type(first)(replace(first.query, problem=first.problem.at_m(m)), first.family)
        assert_is_own_formula(model.space())
        if trace_count:
            traces.add(shared_traces.shared_trace(model, ("x", "y"))[0])
    assert len(traces) == (trace_count or 0)
