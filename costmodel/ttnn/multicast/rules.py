"""What the library checks before it runs a 1D or 2D config."""

from tilesat.costmodel.algebra import negate
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn import rules
from tilesat.costmodel.ttnn.multicast.buffers import l1_use
from tilesat.costmodel.ttnn.multicast.plan import Plan, columns_and_rows
from tilesat.costmodel.ttnn.multicast.sharding_rules import common_kind, sharding_rules
from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

_B_LAYOUTS = (*DRAM_LAYOUTS, Layout.L1_INTERLEAVED, Layout.L1_WIDTH_SHARDED)


def admission(problem: TtnnProblem, work: Work) -> list[Rule]:
    matmul = problem.matmul
    return [
        Rule(
            "fused transpose",
            matmul.m,
            TILE,
            "fuse_batch with trans_a takes an m of at most {available}, not {needed}; "
            "set fuse_batch=0 and shared_b=1 to loop over the batch",
            bool(matmul.trans_a and problem.options.fuse_batch) and matmul.batch > 1,
        ),
        *rules.layouts(problem, "multicast", {"in1_mem": _B_LAYOUTS}),
        common_kind(work),
        require(
            "sharded batch",
            work.batch == 1,
            "a sharded A or output needs the batch fused",
            is_l1_sharded(work.in0_mem) or is_l1_sharded(work.out_mem),
        ),
        require(
            "loop over B",
            work.batch == 1,
            "a B that is sharded in L1 is handed to compute once, so the batch must be fused",
            is_l1_sharded(work.in1_mem),
        ),
        require(
            "sharded batch of B",
            not work.batched_b,
            f"the reader of a DRAM-sharded B never leaves the first product; {rules.WRONG_NUMBERS}",
            work.in1_mem == Layout.DRAM_WIDTH_SHARDED,
        ),
        require(
            "sharded A and B",
            work.in0_mem != Layout.L1_BLOCK_SHARDED,
            "a block-sharded A allows no B that is sharded in L1",
            is_l1_sharded(work.in1_mem),
        ),
        require(
            "bias before activation",
            not work.activation,
            f"with a batched B, the bias is added after the fused_activation; {rules.WRONG_NUMBERS}",
            work.adds_bias_apart,
        ),
        require(
            "shared A",
            not (work.activation or any(map(is_l1_sharded, (work.in0_mem, work.in1_mem, work.out_mem)))),
            "a shared A allows no fused_activation and no sharded tensor",
            work.shared_a,
        ),
    ]


def plan_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    use = l1_use(work, plan)
    blocks = "in0_block_w={in0_block_w} with a {out_block_h}x{out_block_w} output block"
    return [
        rules.k_block(work, plan.in0_block_w),
        rules.divides("block height", plan, "out_block_h", "per_core_M"),
        rules.divides("block width", plan, "out_block_w", "per_core_N"),
        *rules.subblock(work, plan, "out_block_h", "out_block_w"),
        *rules.device_grid(problem, plan),
        *_two_d(work, plan),
        *_one_d(work, plan),
        *(_shared_a(plan) if work.shared_a else []),
        _rows_of_a_core(work, plan),
        _padded_row_blocks(work, plan),
        _empty_block(work, plan),
        *sharding_rules(problem, work, plan),
        rules.l1(problem, work, use, blocks),
        *rules.bias_op_l1(problem, work, use, plan),
    ]


def _two_d(work: Work, plan: Plan) -> list[Rule]:
    two_d = plan.is_kind(Kind.MCAST_2D)
    columns, rows = columns_and_rows(plan.transpose_mcast, plan.cores_m(work), plan.cores_n(work))
    need = "{per_core_M}x{per_core_N} tiles a core need {needed} "
    return [
        Rule(
            "core columns", columns, plan.grid_x, need + "columns of cores; the grid has {available}", two_d
        ),
        Rule("core rows", rows, plan.grid_y, need + "rows of cores; the grid has {available}", two_d),
    ]


def _one_d(work: Work, plan: Plan) -> list[Rule]:
    one_d = negate(plan.is_kind(Kind.MCAST_2D))
    return [
        require("transpose", plan.transpose_mcast == 0, "{config_kind} has no transpose_mcast", one_d),
        Rule(
            "whole M",
            work.mt,
            plan.per_core_M,
            "1d_mcast_in0 needs all {needed} tiles of M on each core; per_core_M is {available}",
            plan.is_kind(Kind.MCAST_IN0),
        ),
        Rule(
            "whole N",
            work.nt,
            plan.per_core_N,
            "1d_mcast_in1 needs all {needed} tiles of N on each core; per_core_N is {available}",
            plan.is_kind(Kind.MCAST_IN1),
        ),
        Rule(
            "cores",
            plan.cores(work),
            plan.grid_x * plan.grid_y,
            "{per_core_M}x{per_core_N} tiles a core need {needed} cores; the grid has {available}",
            one_d,
        ),
    ]


def _shared_a(plan: Plan) -> list[Rule]:
    """Later products replay the buffer that the first has filled, in the order that it was filled."""
    return [
        require("shared A", plan.is_kind(Kind.MCAST_IN1), "only 1d_mcast_in1 takes a shared A"),
        require(
            "replayed A",
            (plan.out_block_h == plan.per_core_M) | (plan.out_block_w == plan.per_core_N),
            "with several output blocks along both M and N, older releases overwrite a shared A; "
            + rules.WRONG_NUMBERS,
        ),
    ]


def _rows_of_a_core(work: Work, plan: Plan) -> Rule:
    return Rule(
        "rows of a core",
        plan.per_core_M,
        work.mt,
        "{config_kind} with per_core_M={needed} needs that many tiles of M; there are {available}",
        negate(plan.is_kind(Kind.MCAST_IN0)),
    )


def _padded_row_blocks(work: Work, plan: Plan) -> Rule:
    """The writer trims the last block of a core's share, which need not be the one where M ends."""
    return require(
        "padded row blocks",
        plan.out_block_h == plan.per_core_M,
        f"per_core_M={{per_core_M}} is more than the {work.mt} tiles of M, and is cut into blocks of "
        f"out_block_h={{out_block_h}}; {rules.WRONG_NUMBERS}",
        plan.is_kind(Kind.MCAST_IN0) & (plan.per_core_M > work.mt),
    )


def _empty_block(work: Work, plan: Plan) -> Rule:
    """The core that multicasts B also writes, and cannot skip a block that lies past the matrix."""
    return require(
        "empty block",
        plan.per_core_N < work.nt + plan.out_block_w,
        "with 1d_mcast_in1, per_core_N={per_core_N} leaves a whole block of {out_block_w} "
        f"past the {work.nt} tiles of N",
        plan.is_kind(Kind.MCAST_IN1),
    )
