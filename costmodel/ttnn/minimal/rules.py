"""What the library checks of a config of `minimal_matmul`, and the L1 that it takes."""

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.tensix import TILE_BYTES
from tilesat.costmodel.ttnn import rules
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import INTERLEAVED, Layout, TtnnProblem
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.work import Work

LEAST_GRID_SIDE = 2
_LAYOUTS = {"in1_mem": (*INTERLEAVED, Layout.DRAM_WIDTH_SHARDED), "out_mem": INTERLEAVED}


def admission(problem: TtnnProblem, work: Work) -> list[Rule]:
    return [
        require("one B", not work.batched_b, "minimal folds a batch into M, so it needs shared_b=1"),
        require(
            "no transpose", not (work.trans_a or work.trans_b), "minimal reads neither A nor B transposed"
        ),
        Rule("small chip", LEAST_GRID_SIDE, min(problem.chip.grid), "minimal needs a grid of at least 2x2"),
        *rules.layouts(problem, "minimal", _LAYOUTS),
    ]


def plan_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    return [
        *rules.subblock(work, plan, "M_block_size", "N_block_size"),
        *rules.device_grid(problem, plan),
        require(
            "small grid",
            (plan.grid_x >= LEAST_GRID_SIDE) & (plan.grid_y >= LEAST_GRID_SIDE),
            "minimal needs a grid of at least 2x2, not {grid_x}x{grid_y}",
        ),
        rules.l1(
            problem, work, l1_use(work, plan), "a block of {M_block_size}x{K_block_size}x{N_block_size}"
        ),
    ]


def l1_use(work: Work, plan: Plan) -> L1Use:
    return L1Use(buffer_bytes(work, plan.M_block_size, plan.K_block_size, plan.N_block_size))


def buffer_bytes(work: Work, height: Value, k_tiles: Value, width: Value) -> Value:
    """A, B and the output are double-buffered. Partial sums always have a buffer of their own."""
    partial_bytes = TILE_BYTES["fp32" if work.fp32_dest_acc else "bf16"]
    inputs = 2 * k_tiles * (height * work.a_tile_bytes + width * work.b_tile_bytes)
    return inputs + height * width * (2 * work.out_tile_bytes + partial_bytes) + width * work.bias_tile_bytes
