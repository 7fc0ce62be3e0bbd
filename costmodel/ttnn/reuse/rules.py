"""What the library checks of a Reuse config, and the L1 that it takes."""

from tilesat.costmodel.algebra import where
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.ttnn import rules
from tilesat.costmodel.ttnn.options import INTERLEAVED, Layout, TtnnProblem
from tilesat.costmodel.ttnn.release import unless_fixed
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

# The layouts that each of A, B and the output may have.
LAYOUTS = (*INTERLEAVED, Layout.L1_HEIGHT_SHARDED)


def admission(problem: TtnnProblem, work: Work) -> list[Rule]:
    return [
        require("own B", work.batched_b or problem.matmul.batch == 1, "reuse needs a B for each product"),
        require("activation", not work.activation, "reuse has no fused_activation"),
        *rules.layouts(problem, "reuse", {"in1_mem": LAYOUTS, "out_mem": LAYOUTS}),
    ]


def plan_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    is_split = plan.per_core_M < work.mt
    whole_products = (plan.per_core_M % work.mt == 0) & (work.batch * work.mt % plan.per_core_M == 0)
    blocks, grid_cores, use = plan.blocks(work), plan.grid_x * plan.grid_y, l1_use(work, plan)
    too_many = "per_core_M={per_core_M} makes {needed} blocks for {available} cores; "
    return [
        rules.k_block(work, plan.in0_block_w),
        *rules.subblock(work, plan, "per_core_M", "per_core_N"),
        *rules.device_grid(problem, plan),
        require(
            "whole N", plan.per_core_N == work.nt, f"reuse needs per_core_N={work.nt}, not {{per_core_N}}"
        ),
        require(
            "whole blocks",
            where(is_split, work.mt % plan.per_core_M == 0, whole_products),
            f"per_core_M={{per_core_M}} neither divides a product's {work.mt} tiles of M, "
            f"nor deals out the {work.batch} products evenly",
        ),
        require(
            "subblock in a product",
            work.mt % plan.out_subblock_h == 0,
            f"out_subblock_h={{out_subblock_h}} does not divide a product's {work.mt} tiles of M",
        ),
        unless_fixed(
            problem.options.ttnn_release,
            "split products",
            blocks <= grid_cores,
            "per_core_M={per_core_M} gives a core several parts of products, which can give wrong numbers",
            is_split,
        ),
        Rule(
            "K blocks of several products",
            work.kt // plan.in0_block_w,
            2,
            "with several products in a block (per_core_M={per_core_M}), the kernel hangs or gives wrong "
            "numbers beyond {available} K blocks; in0_block_w={in0_block_w} makes {needed}",
            plan.per_core_M > work.mt,
        ),
        Rule(
            "shard grid",
            blocks,
            grid_cores,
            too_many + "a sharded tensor has one on each",
            any(map(is_l1_sharded, (work.in0_mem, work.in1_mem, work.out_mem))),
        ),
        require(
            "shard width",
            plan.in0_block_w == work.kt,
            f"a sharded A needs in0_block_w={work.kt}, all of K",
            is_l1_sharded(work.in0_mem),
        ),
        Rule(
            "shard height",
            work.mt,
            plan.per_core_M,
            "a sharded B needs whole products of {needed} tiles on each core; per_core_M is {available}",
            is_l1_sharded(work.in1_mem),
        ),
        rules.sharded_output_subblock(plan, is_l1_sharded(work.out_mem)),
        rules.l1(problem, work, use, "in0_block_w={in0_block_w} with per_core_M={per_core_M}"),
        *rules.bias_op_l1(problem, work, use, plan),
    ]


def l1_use(work: Work, plan: Plan) -> L1Use:
    """A sharded tensor is used in place of its buffer."""
    block_tiles = plan.per_core_M * work.nt
    a_buffers = 4 if work.trans_a else 2
    tensors = (
        (
            work.in0_mem,
            work.a_tile_bytes,
            a_buffers * plan.in0_block_w * plan.pass_rows(work),
            plan.per_core_M * work.kt,
        ),
        (
            work.in1_mem,
            work.b_tile_bytes,
            2 * plan.in0_block_w * work.nt,
            plan.block_passes(work) * work.kt * work.nt,
        ),
        (work.out_mem, work.out_tile_bytes, block_tiles, block_tiles),
    )
    buffer_bytes, shard_bytes = block_tiles * work.own_partial_tile_bytes(plan.in0_block_w), 0
    for layout, tile_bytes, buffer_tiles, shard_tiles in tensors:
        if is_l1_sharded(layout):
            shard_bytes = shard_bytes + shard_tiles * tile_bytes
        else:
            buffer_bytes = buffer_bytes + buffer_tiles * tile_bytes
    return L1Use(buffer_bytes, shard_bytes)
