"""The model of a decode pass, against enumeration."""

import random
from dataclasses import replace
from functools import cache
from itertools import product

import pytest

import tilesat
from support.layers import layer_rows, records
from tilesat.costmodel.query import Query
from tilesat.costmodel.ttnn.layer import chain, l1, rules
from tilesat.costmodel.ttnn.layer.plan import Config, LayerPlan, LayerQuery
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, with_options
from tilesat.joint_plans.layer_rows import layer_of
from tilesat.solver.registry import search_for
from tilesat.solver.ttnn.layer.listing import best_configs, legal_plans
from tilesat.solver.ttnn.layer.model import best_layer

BLACKHOLE, WORMHOLE = "blackhole-p150a", "wormhole-n150"


@cache
def layer_for(hw, family="llama", dim=64, hidden=128, heads=2, tp=1):
    sizes = {
        "hidden_size": dim,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "vocab_size": 3 * dim,
    }
    config = {"model_type": family, "num_hidden_layers": 2, "num_key_value_heads": heads, "head_dim": 32}
    config |= {"architectures": [f"{family.title()}ForCausalLM"], **sizes}
    rows = tilesat.shapes(config, hw=hw, preset="tt-transformers", tokens=32, tp=tp, l1_reserved=0)
    return layer_of(layer_rows(records(rows)))


def queries_of(layer, step):
    return [Query(with_options(layer.problems[step], in1_mem=int(layout))) for layout in DRAM_LAYOUTS]


def every_config(layer, step):
    return [
        Config(query.problem, plan, time_ps)
        for query in queries_of(layer, step)
        for plan, time_ps, _ in legal_plans(layer, step, query)
    ]


def stack_configs(layer):
    return LayerPlan.of_stack(layer).configs


def enumerated_optimum(query):
    layer, steps = query.layer, list(query.configs)
    choices = {name: rules.grid_choices(layer, name) for name in layer.stack_grids}
    plans = []
    offers = ([*query.configs[step], *filter(None, [query.baselines.get(step)])] for step in steps)
    for configs in product(*offers):
        readable = [
            filter(config.reads, choices[step.input]) for step, config in zip(steps, configs, strict=True)
        ]
        for cores in product(choices[chain.RESIDUAL], *readable):
            grids = dict(zip([chain.RESIDUAL, *(step.input for step in steps)], cores, strict=True))
            plans.append(LayerPlan(layer, grids, dict(zip(steps, configs, strict=True))))
    legal = (plan for plan in sorted(plans, key=query.objective_ps) if not any(query.faults(plan)))
    return next(map(query.objective_ps, legal), None)


def seeded_query(seed):
    """Two configs a step, with times so close that conversions, gains and L1 decide."""
    rng = random.Random(seed)
    hw = rng.choice([BLACKHOLE, WORMHOLE])
    # In one form, gate is of QKV's size; in another, of down's.
    form = rng.choice([{}, {"family": "gemma2"}, {"hidden": 192}, {"hidden": 64}, {"tp": 2, "hidden": 256}])
    layer = layer_for(hw, **form)
    if rng.random() < 0.5:
        needs = [
            l1.stack_tensor_bytes(layer, step) + l1.buffer_bytes(config.problem, config.plan)
            for step, config in stack_configs(layer).items()
        ]
        layer = layer_for(f"{hw}@ttnn_l1_bytes={max(needs) + rng.randrange(0, 30_000, 2000)}", **form)
    # The stack's own plan has one time, as the baseline.
    others = {
        step: [config for config in every_config(layer, step) if config.plan != plan]
        for step, plan in layer.stack_plans.items()
    }
    configs = {
        step: [
            replace(config, time_ps=rng.randrange(5, 11) * 10**6, prefill_ps=rng.randrange(3) * 10**6)
            for config in rng.sample(others[step], 2)
        ]
        for step in layer.problems
    }
    baselines = {step: replace(config, time_ps=10**7) for step, config in stack_configs(layer).items()}
    if rng.random() < 0.3:
        del baselines[rng.choice(list(baselines))]
    return LayerQuery(layer, configs, baselines, least_gain_percent=rng.choice([2, 2, 12]))


@pytest.mark.parametrize("seed", range(16))
def test_the_optimum_is_that_of_enumeration(seed):
    query = seeded_query(seed)
    answer = best_layer(query)
    assert (answer and query.objective_ps(answer.plan)) == enumerated_optimum(query)
    assert not answer or answer.gap == 0


@pytest.mark.parametrize("hw", [BLACKHOLE, f"{WORMHOLE}@ttnn_l1_bytes=330000"])
def test_the_configs_that_the_listing_leaves_out_cannot_win(hw):
    layer = layer_for(hw, dim=256, hidden=512, heads=8)
    listed = {
        step: [config for query in queries_of(layer, step) for config in best_configs(layer, step, query)]
        for step in layer.problems
    }
    whole = {step: every_config(layer, step) for step in layer.problems}
    assert sum(map(len, listed.values())) < sum(map(len, whole.values())) / 2
    queries = [LayerQuery(layer, configs, stack_configs(layer)) for configs in (listed, whole)]
    short, full = (query.objective_ps(best_layer(query).plan) for query in queries)
    assert short == full


@pytest.mark.parametrize("step", [chain.QKV, chain.DOWN])
def test_the_listing_holds_the_plan_that_the_search_finds_for_a_layout(step):
    layer = layer_for(BLACKHOLE, dim=2048, hidden=8192, heads=16)
    for query in queries_of(layer, step):
        pinned = query.pinning({"in0_shard_cores": 8})
        plan, time_ps, _ = next(legal_plans(layer, step, pinned))
        assert not query.breaches(plan)
        assert time_ps == search_for("ttnn").best(pinned).time_ps


def test_a_conversion_is_skipped_only_if_cores_and_shards_are_equal():
    """The stack's own conversions for Llama-3.1-8B's sizes, as its recorded runs have them."""

    def converted(hw):
        layer = layer_for(hw, dim=4096, hidden=14336, heads=32)
        ran = (each for each in layer.conversions() if layer.conversion_ps(each, layer.stack_layouts))
        return {(each.source, each.destination) for each in ran if each.step in chain.LAYER_STEPS}

    both = {("qkv_output", "l1"), ("residual", "mlp_norm"), ("down_output", "residual")}
    assert converted(WORMHOLE) == both
    assert converted(f"{BLACKHOLE}-140") == both | {
        ("wo_output", "residual"),
        ("gate_up_output", "down_input"),
    }


def test_cores_are_equal_if_they_are_the_same_cores():
    assert Cores(8, 13) == Cores.parse("8x1", "") != Cores.parse("4x2", "")
    assert [str(cores) for cores in (Cores(32, 8), Cores(32, 13), Cores(26, 13))] == ["8x4", "32in13", "13x2"]
