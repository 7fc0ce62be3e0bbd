"""What the library checks before it runs a program config."""

from tilesat.costmodel.algebra import Value, negate, where
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.buffers import Buffers
from tilesat.costmodel.ttnn.plan import Kind, Plan, TtnnProblem
from tilesat.costmodel.ttnn.work import Work


def rules(problem: TtnnProblem, plan: Plan) -> list[Rule]:
    work = Work.of(problem)
    return [
        *_divisibility(work, plan),
        _registers(work, plan),
        *_device_grid(problem, plan),
        *_two_d(work, plan),
        *_one_d(work, plan),
        _rows_of_a_core(work, plan),
        _empty_block(work, plan),
        _l1(problem, work, plan),
    ]


def fused_transpose(problem: TtnnProblem) -> Rule:
    matmul = problem.matmul
    return Rule(
        "fused transpose",
        matmul.m,
        TILE,
        "fuse_batch with trans_a takes an m of at most {available}, not {needed}; "
        "set fuse_batch=0 and shared_b=1 to loop over the batch",
        bool(matmul.trans_a and problem.options.fuse_batch) and matmul.batch > 1,
    )


def l1_bytes(work: Work, plan: Plan) -> Value:
    buffers = Buffers.of(work, plan.in0_block_w, plan.is_kind(Kind.MCAST_2D))
    return buffers.l1_bytes(plan.out_block_h, plan.out_block_w)


def _l1(problem: TtnnProblem, work: Work, plan: Plan) -> Rule:
    reserved = problem.options.l1_reserved
    return Rule(
        "L1",
        l1_bytes(work, plan),
        work.free_l1_bytes,
        "in0_block_w={in0_block_w} with a {out_block_h}x{out_block_w} output block needs {needed} B; "
        "a core has {available} B" + (f" beside l1_reserved={reserved}" if reserved else ""),
    )


def _divisibility(work: Work, plan: Plan) -> list[Rule]:
    nested = {
        "block height": ("out_block_h", "per_core_M"),
        "block width": ("out_block_w", "per_core_N"),
        "subblock height": ("out_subblock_h", "out_block_h"),
        "subblock width": ("out_subblock_w", "out_block_w"),
    }
    return [
        require(
            "K block",
            work.kt % plan.in0_block_w == 0,
            f"in0_block_w={{in0_block_w}} does not divide the {work.kt} tiles of K",
        ),
        *(
            require(
                name,
                getattr(plan, whole) % getattr(plan, part) == 0,
                f"{part}={{{part}}} does not divide {whole}={{{whole}}}",
            )
            for name, (part, whole) in nested.items()
        ),
    ]


def _registers(work: Work, plan: Plan) -> Rule:
    return Rule(
        "registers",
        plan.out_subblock_h * plan.out_subblock_w,
        work.register_tiles,
        "a {out_subblock_h}x{out_subblock_w} subblock needs {needed} tiles; the destination registers hold "
        "{available}" + (" with fp32_dest_acc" if work.fp32_dest_acc else ""),
    )


def _device_grid(problem: TtnnProblem, plan: Plan) -> list[Rule]:
    columns, rows = problem.chip.grid
    return [
        Rule("grid width", plan.grid_x, columns, "grid_x needs {needed} columns; the chip has {available}"),
        Rule("grid height", plan.grid_y, rows, "grid_y needs {needed} rows; the chip has {available}"),
    ]


def columns_and_rows(transpose_mcast: Value, cores_m: Value, cores_n: Value) -> tuple[Value, Value]:
    """The rectangle of cores that a 2d config fills."""
    transposed = transpose_mcast == 1
    return where(transposed, cores_m, cores_n), where(transposed, cores_n, cores_m)


def _two_d(work: Work, plan: Plan) -> list[Rule]:
    two_d = plan.is_kind(Kind.MCAST_2D)
    columns, rows = columns_and_rows(plan.transpose_mcast, work.cores_m(plan), work.cores_n(plan))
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
            work.cores(plan),
            plan.grid_x * plan.grid_y,
            "{per_core_M}x{per_core_N} tiles a core need {needed} cores; the grid has {available}",
            one_d,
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


def _empty_block(work: Work, plan: Plan) -> Rule:
    """The core that multicasts B also writes, and cannot skip a block that lies past the matrix."""
    return require(
        "empty block",
        plan.per_core_N < work.nt + plan.out_block_w,
        "with 1d_mcast_in1, per_core_N={per_core_N} leaves a whole block of {out_block_w} "
        f"past the {work.nt} tiles of N",
        plan.is_kind(Kind.MCAST_IN1),
    )
