"""Each TT-NN family's search against enumeration, over domains that owe nothing to its model."""

import random
from dataclasses import asdict

import numpy as np
import pytest
from ortools.sat.python import cp_model

from support.enumeration import columns_of, exhaustive_best, legal_plans
from support.promises import watch_promises
from support.ttnn import SEARCH, TARGET, best, problem
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.costmodel.rule import broken
from tilesat.costmodel.tensix import divisors
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula

CHIPS = ("blackhole-p150a@grid=4x3@banks=3", "blackhole-p100a@grid=3x4", "wormhole-n150@grid=3x3@banks=4")
DTYPES = ("bf16", "bf16", "bfp8_b", "bfp4_b", "fp32")
WIDTH, HEIGHT, BLOCK = "l1_width_sharded", "l1_height_sharded", "l1_block_sharded"
BANKS, L1 = "dram_width_sharded", "l1_interleaved"
DECODE = {"m": 32, "in0_mem": WIDTH, "out_mem": WIDTH}
# The family that each case is meant for, and its cells.
CASES = {
    "interleaved in L1": ("multicast", {"in0_mem": L1, "in1_mem": L1, "out_mem": L1}),
    "width-sharded output": ("multicast", {"out_mem": WIDTH, "in1_mem": WIDTH}),
    "height-sharded output": ("multicast", {"out_mem": HEIGHT}),
    "block-sharded output": ("multicast", {"out_mem": BLOCK}),
    "weights in banks": ("multicast", {"in1_mem": BANKS}),
    "any weights": ("multicast", {"in1_mem": "any"}),
    "width-sharded A": ("sharded_multicast", {"in0_mem": WIDTH, "out_mem": WIDTH}),
    "height-sharded A": ("sharded_multicast", {"in0_mem": HEIGHT}),
    "block-sharded A": ("sharded_multicast", {"in0_mem": BLOCK, "in1_mem": "any", "out_mem": BLOCK}),
    "decode": ("dram_sharded", {**DECODE, "n": 384, "in1_mem": BANKS}),
    "decode with any weights": ("dram_sharded", {**DECODE, "in1_mem": "any"}),
    "batch": ("reuse", {"batch": 6}),
    "sharded batch": ("reuse", {"batch": 4, "in0_mem": HEIGHT, "in1_mem": HEIGHT, "out_mem": HEIGHT}),
    "minimal": ("minimal", {"op": "minimal", "in1_mem": "any"}),
    "any op": ("minimal", {"op": "any", "fused_activation": "silu"}),
}
PADDING_TILES = 2


def random_problem(rng, cells):
    shape = {name: 32 * rng.choice([rng.randint(1, 5), 4]) - rng.randint(0, 31) for name in "mkn"}
    options = {name: rng.choice(DTYPES) for name in ("dtype", "b_dtype", "out_dtype")}
    options |= {name: int(rng.random() < 0.3) for name in ("bias", "fp32_dest_acc", "packer_l1_acc")}
    options["l1_reserved"] = rng.choice([0, 1_200_000, 1_300_000])
    return problem(**{"hw": rng.choice(CHIPS), **shape, **options, **cells})


def nestings(tiles, depth):
    """Every size to past the matrix, with every chain of `depth` sizes, each of which divides the last."""
    chains = [(size,) for size in range(1, tiles + PADDING_TILES + 1)]
    for _ in range(depth - 1):
        chains = [(*chain, part) for chain in chains for part in divisors(chain[-1])]
    return chains


def every_choice(family, case):
    """Lists of values, by the fields that take them together."""
    work, (columns, rows) = family.work(case), case.chip.grid
    single = {"config_kind": TARGET.kinds_of(family), "in0_block_w": divisors(work.kt)}
    grids = {"grid_x": range(1, columns + 1), "grid_y": range(1, rows + 1)}
    shards = {"in0_shard_cores": range(1, columns * rows + 1)}
    if family.name == "dram_sharded":
        single |= {**shards, "per_core_M": (1, 2), "num_workers_per_dram_bank": range(1, 5)}
        single["per_core_N"], nested = range(1, work.nt + PADDING_TILES + 1), {}
    elif family.name == "multi_core":
        single, nested = {"config_kind": single["config_kind"]}, {}
    elif family.name == "reuse":
        single |= grids
        nested = {
            ("per_core_M", "out_subblock_h"): nestings(work.batch * work.mt, 2),
            ("per_core_N", "out_subblock_w"): nestings(work.nt, 2),
        }
    elif family.name == "minimal":
        single = {"config_kind": single["config_kind"], **grids, "K_block_size": range(1, work.kt + 2)}
        nested = {
            ("M_block_size", "out_subblock_h"): nestings(work.mt, 2),
            ("N_block_size", "out_subblock_w"): nestings(work.nt, 2),
        }
    else:
        single |= {"grid_x": [columns], "grid_y": [rows], "transpose_mcast": (0, 1)}
        single |= shards if family.name == "sharded_multicast" else {}
        nested = {
            ("per_core_M", "out_block_h", "out_subblock_h"): nestings(work.mt, 3),
            ("per_core_N", "out_block_w", "out_subblock_w"): nestings(work.nt, 3),
        }
    return {**{(name,): [(value,) for value in values] for name, values in single.items()}, **nested}


def every_plan(family, query):
    choices = {names: np.array(values) for names, values in every_choice(family, query.problem).items()}

    def formula(indices):
        fields = {}
        for names, values in choices.items():
            fields.update(zip(names, columns_of(values, indices[names]), strict=True))
        plan = family.plan_type(**fields)
        conditions = [rule.holds for rule in family.rules(query.problem, plan)]
        conditions += [fields[name] == value for name, value in query.pins.items()]
        return Formula(
            [*conditions, *query.requirements_met(plan).values()], family.time_ps(query.problem, plan)
        )

    return Space({names: range(len(values)) for names, values in choices.items()}, formula)


def least_time_ps(query):
    families = [
        each for each in TARGET.families_under(query.pins) if not broken(each.admission_rules(query.problem))
    ]
    optima = [exhaustive_best(every_plan(family, query)) for family in families]
    return min((optimum[1] for optimum in optima if optimum), default=None)


def family_named(name):
    return next(family for family in TARGET.families if family.name == name)


def random_query(rng, name, way):
    family_name, cells = CASES[name]
    family, case = family_named(family_name), random_problem(rng, cells)
    sizes = [column.name for column in family.columns if not column.is_flag and "grid" not in column.name]
    kind = {"config_kind": rng.choice(TARGET.kinds_of(family))}
    if way == "pinned":
        return Query(
            case, {**kind, **{field: rng.randint(1, 3) for field in rng.sample(sizes, rng.randint(1, 2))}}
        )
    if way == "required":
        return Query(case, requirements=(Requirement.parse(f"{rng.choice(sizes)} in (2, 3)"),))
    return Query(case, kind if len(family.kinds) == 1 and rng.random() < 0.5 else {})


@pytest.mark.parametrize("way", ["free", "pinned", "required"])
@pytest.mark.parametrize("name", CASES)
def test_the_optimum_equals_enumeration(name, way, seed=0):
    query = random_query(random.Random(f"{name} {way} {seed}"), name, way)
    found = SEARCH.best(query)
    assert (found and found.time_ps) == least_time_ps(query)
    if found:
        assert found.gap == 0
        assert query.pins.items() <= asdict(found.plan).items()
    else:
        conflict = SEARCH.conflict(query)
        assert conflict.rules or conflict.requirements


def test_spare_cores_of_a_that_fit_only_transposed_are_not_cut_from_the_search():
    case = problem(96, 128, 128, hw="blackhole-p150a@grid=4x3", in0_mem=BLOCK, out_mem=BLOCK)
    query = Query(case, {"in0_shard_cores": 8, "per_core_M": 1})
    found = SEARCH.best(query)
    assert found.plan.transpose_mcast == 1
    assert found.time_ps == least_time_ps(query)


@pytest.mark.parametrize("name", CASES)
def test_no_legal_plan_goes_under_a_promised_floor(name, monkeypatch):
    family_name, cells = CASES[name]
    case = random_problem(random.Random(name), {**cells, "l1_reserved": 1_200_000, "hw": CHIPS[0]})
    space = every_plan(family_named(family_name), Query(case))
    legal = [values for values, _ in legal_plans(space)]
    promises = watch_promises(monkeypatch)
    for values in legal:
        space.formula(values)
    assert legal and not any(promises)


ONE_CASE_A_FAMILY = ["weights in banks", "width-sharded A", "decode", "batch", "minimal"]


def small_query(name):
    family_name, cells = CASES[name]
    case = problem(hw=CHIPS[0], **{"m": 128, "k": 192, "n": 192, **cells})
    return Query(
        case, {"config_kind": TARGET.kinds_of(family_named(family_name))[0]} if name == "batch" else {}
    )


@pytest.mark.parametrize("name", ONE_CASE_A_FAMILY)
def test_top_plans_differ_and_are_in_order(name):
    ranked = SEARCH.ranked(small_query(name), 3)
    assert {result.family.name for result in ranked} == {CASES[name][0]}
    assert (
        len({tuple(getattr(each.plan, field) for field in each.family.distinct_fields) for each in ranked})
        == 3
    )
    assert [each.time_ps for each in ranked] == sorted(each.time_ps for each in ranked)


@pytest.mark.parametrize("name", ONE_CASE_A_FAMILY)
def test_stock_cp_sat_finds_the_optimum_of_the_written_model(name):
    query, model, solver = small_query(name), cp_model.CpModel(), cp_model.CpSolver()
    model.proto.parse_text_format(SEARCH.model_text(query))
    solver.parameters.num_workers = 1
    assert solver.solve(model) == cp_model.OPTIMAL
    assert solver.objective_value == SEARCH.best(query).time_ps


@pytest.mark.parametrize(
    ("shape", "cells", "choices"),
    [
        ((32, 4096, 14336), {"in0_mem": WIDTH, "out_mem": WIDTH}, {"in1_mem": ["dram_interleaved", BANKS]}),
        ((512, 1024, 1024), {}, {"in1_mem": ["dram_interleaved", BANKS]}),
        ((512, 1024, 1024), {}, {"op": ["matmul", "minimal"]}),
    ],
)
def test_any_gives_the_fastest_of_its_choices(shape, cells, choices):
    ((column, values),) = choices.items()
    times_ps = {value: best(problem(*shape, **cells, **{column: value})).time_ps for value in values}
    found = best(problem(*shape, **cells, **{column: "any"}))
    assert found.time_ps == min(times_ps.values())
    if column == "in1_mem":
        assert times_ps[found.option_cells[column]] == found.time_ps
