"""Lists a step's best configs for each pair of layouts of its A and its output.

A matmul on one row of tiles has few plans, so the families' own formulas judge and price them all as arrays.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np

from tilesat.costmodel.algebra import all_of, ceil_div, round_up
from tilesat.costmodel.query import Query
from tilesat.costmodel.rule import broken
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.dram_sharded.family import DramSharded
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan as DramShardedPlan
from tilesat.costmodel.ttnn.layer import chain, rules
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layer.plan import Config
from tilesat.costmodel.ttnn.layouts import Cores, TensorLayout
from tilesat.costmodel.ttnn.multicast.family import ShardedMulticast
from tilesat.costmodel.ttnn.multicast.plan import ShardedPlan
from tilesat.costmodel.ttnn.options import Layout, with_widest_b
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work


def best_configs(layer: Layer, step: Step, query: Query) -> list[Config]:
    """Those that meet the query, less each one that another beats in every layer that it could be part of."""
    kept: list[Config] = []
    # For the layouts of A: the buffers and the output of each config that is kept, all of them no slower.
    rivals: dict[tuple[int, int], list[tuple[int, TensorLayout]]] = {}
    # An output in one of these layouts may save a conversion, or is the stack's.
    special = {layer.stack_layouts[step.output], *next_layouts(layer, step)}
    for plan, time_ps, buffers in legal_plans(layer, step, query):
        output = layer.output_layout(step, plan)
        own_rivals = rivals.setdefault((plan.in0_shard_cores, getattr(plan, "grid_x", 0)), [])
        is_beaten = any(
            other_buffers <= buffers
            and (other == output if output in special else other.shard_tiles <= output.shard_tiles)
            for other_buffers, other in own_rivals
        )
        if not is_beaten and rules.allows_output(layer, step, output):
            own_rivals.append((buffers, output))
            kept.append(Config(query.problem, plan, time_ps))
    return kept


def legal_plans(layer: Layer, step: Step, query: Query) -> Iterator[tuple[Any, int, int]]:
    """Each with its time and the bytes of its buffers, the fastest first."""
    problem, grids = query.problem, rules.grid_choices(layer, step.input)
    is_sharded = problem.options.in1_mem == Layout.DRAM_WIDTH_SHARDED
    family: Any = DramSharded() if is_sharded else ShardedMulticast()
    names = [field.name for field in fields(family.plan_type)]
    if broken(family.admission_rules(problem)) or not query.pins.keys() <= set(names):
        return
    every_plan = (_dram_sharded if is_sharded else _multicast)(layer, step, query, grids)
    table = np.array(list(map(attrgetter(*names), every_plan)), np.int64).reshape(-1, len(names))
    plans = family.plan_type(*table.T)
    conditions = [rule.holds for rule in family.rules(problem, plans)]
    conditions += [getattr(plans, name) == pin for name, pin in query.pins.items()]
    table = table[np.broadcast_to(all_of([*conditions, *query.requirements_met(plans).values()]), len(table))]
    if not len(table):
        return
    plans = family.plan_type(*table.T)
    times_ps = family.time_ps(problem, plans)
    buffers = family.l1_use(Work.of(with_widest_b(problem)), plans).buffer_bytes
    for at in np.lexsort((plans.per_core_N, buffers, times_ps)):
        yield family.plan_type(*table[at].tolist()), int(times_ps[at]), int(buffers[at])


def next_layouts(layer: Layer, step: Step) -> set[TensorLayout]:
    """Those in which the op after a step could take its output as it is."""
    names = [each.destination for each in layer.conversions() if each.source == step.output]
    return {
        TensorLayout.spread_over(cores, layer.tiles[name])
        for name in names
        if name != chain.IN_L1
        for cores in rules.grid_choices(layer, name)
    }


def _dram_sharded(layer: Layer, step: Step, query: Query, grids: Sequence[Cores]) -> Iterator[Any]:
    """per_core_N has no part in the time, so only a few of its values are of use."""
    work, chip = Work.of(query.problem), layer.chip
    widths = {layer.stack_plans[step].per_core_N, ceil_div(work.nt, math.prod(chip.grid))}
    widths |= {layout.shard_tiles for layout in next_layouts(layer, step)}
    if query.constrains("per_core_N"):
        widths |= _shares(work.nt, math.prod(chip.grid)) | {query.pins.get("per_core_N", 1)}
    counts, workers = sorted({cores.count for cores in grids}), range(1, chip.ttnn_bank_workers + 1)
    for k_block, width, each, count in product(divisors(work.kt), sorted(widths), workers, counts):
        yield DramShardedPlan(int(Kind.DRAM_SHARDED), k_block, 1, width, each, count)


def _multicast(layer: Layer, step: Step, query: Query, grids: Sequence[Cores]) -> Iterator[Any]:
    """A core's columns are one output block, so that A is multicast once."""
    work, (columns, rows) = Work.of(query.problem), layer.chip.grid
    shares = {*_shares(work.nt, columns * rows), query.pins.get("per_core_N", 1)}
    subblocks = range(1, work.register_tiles + 1)
    widths = sorted({(round_up(share, subblock), subblock) for share in shares for subblock in subblocks})
    placements = {
        (cores.count, grid_x)
        for cores, grid_x in product(grids, range(1, columns + 1))
        if Cores(cores.count, grid_x) == cores
    }
    for (count, grid_x), (width, subblock) in product(sorted(placements), widths):
        grid_y = ceil_div(max(count, ceil_div(work.nt, width)), grid_x)
        for k_block in divisors(ceil_div(work.kt, count)) if grid_y <= rows else ():
            yield ShardedPlan(
                config_kind=int(Kind.MCAST_IN0),
                grid_x=grid_x,
                grid_y=grid_y,
                in0_block_w=k_block,
                per_core_M=1,
                per_core_N=width,
                out_block_h=1,
                out_block_w=width,
                out_subblock_h=1,
                out_subblock_w=subblock,
                transpose_mcast=0,
                in0_shard_cores=count,
            )


def _shares(tiles: int, cores: int) -> set[int]:
    return {ceil_div(tiles, count) for count in range(1, cores + 1)}
