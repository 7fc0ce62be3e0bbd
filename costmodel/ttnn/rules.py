"""The rules that several families have."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.tensix import TILE_BYTES
from tilesat.costmodel.ttnn.options import L1_SHARDED, LAYOUTS, Layout, TtnnProblem
from tilesat.costmodel.ttnn.work import Work, bias_dtype, is_in_l1, is_l1_sharded, spread_bytes

# The end of a breach's message, for a rule that the library does not check.
WRONG_NUMBERS = "it gives wrong numbers, without an error"


class L1Use(NamedTuple):
    """Bytes of one core's L1. A tensor takes the same addresses on every core, so all shards add up."""

    buffer_bytes: Value
    shard_bytes: Value = 0


def layouts(problem: TtnnProblem, config: str, taken: Mapping[str, Sequence[Layout]]) -> list[Rule]:
    """Each tensor, by its column, lies in one of the layouts that the config takes."""
    return [
        require(
            column,
            getattr(problem.options, column) in own,
            f"{config} takes {' or '.join(LAYOUTS[each] for each in own)}, "
            f"not {LAYOUTS[getattr(problem.options, column)]}",
        )
        for column, own in taken.items()
    ]


def k_block(work: Work, in0_block_w: Value) -> Rule:
    return require(
        "K block",
        work.kt % in0_block_w == 0,
        f"in0_block_w={{in0_block_w}} does not divide the {work.kt} tiles of K",
    )


def divides(name: str, plan: Any, part: str, whole: str) -> Rule:
    return require(
        name,
        getattr(plan, whole) % getattr(plan, part) == 0,
        f"{part}={{{part}}} does not divide {whole}={{{whole}}}",
    )


def subblock(work: Work, plan: Any, height: str, width: str) -> list[Rule]:
    """The subblock divides the block that the fields `height` and `width` give, and fits the registers."""
    return [
        divides("subblock height", plan, "out_subblock_h", height),
        divides("subblock width", plan, "out_subblock_w", width),
        Rule(
            "registers",
            plan.out_subblock_h * plan.out_subblock_w,
            work.register_tiles,
            "a {out_subblock_h}x{out_subblock_w} subblock needs {needed} tiles; the destination registers "
            "hold {available}" + (" with fp32_dest_acc" if work.fp32_dest_acc else ""),
        ),
    ]


def sharded_output_subblock(plan: Any, applies: Value) -> Rule:
    """Subblocks are packed straight into the shard, so they must come in the order of its rows."""
    return require(
        "output subblock",
        (plan.out_subblock_w == plan.per_core_N) | (plan.out_subblock_h == 1),
        "a sharded output needs a subblock of one row, or as wide as per_core_N={per_core_N}; "
        "it is {out_subblock_h}x{out_subblock_w}",
        applies,
    )


def device_grid(problem: TtnnProblem, plan: Any) -> list[Rule]:
    columns, rows = problem.chip.grid
    return [
        Rule("grid width", plan.grid_x, columns, "grid_x needs {needed} columns; the chip has {available}"),
        Rule("grid height", plan.grid_y, rows, "grid_y needs {needed} rows; the chip has {available}"),
    ]


def l1(problem: TtnnProblem, work: Work, use: L1Use, blocks: str) -> Rule:
    """The buffers and tensors fit L1. `blocks` starts the message, and names the fields that size them."""
    has_tensors = any(map(is_in_l1, (work.in0_mem, work.in1_mem, work.out_mem)))
    return Rule(
        "L1",
        use.buffer_bytes + use.shard_bytes + work.interleaved_l1_bytes,
        work.l1_capacity_bytes,
        f"{blocks} needs {{needed}} B{', with its tensors in L1' if has_tensors else ''}; " + _room(problem),
    )


def tensors_fit(problem: TtnnProblem, work: Work) -> Rule:
    """The tensors alone fit L1. The L1 rule implies this one, which says that no config can help."""
    return Rule(
        "tensors in L1",
        spread_bytes(problem, (Layout.L1_INTERLEAVED, *L1_SHARDED)),
        work.l1_capacity_bytes,
        "even spread over the whole chip, they take {needed} B of each core; " + _room(problem),
    )


def _room(problem: TtnnProblem) -> str:
    reserved = problem.options.l1_reserved
    return "a core has {available} B" + (f" beside l1_reserved={reserved}" if reserved else "")


def bias_op_l1(problem: TtnnProblem, work: Work, use: L1Use, plan: Any) -> list[Rule]:
    """An op that adds the bias makes a second output while all the tensors are still there."""
    if not work.adds_bias_apart:
        return []
    output_tiles = 0
    if work.out_mem == Layout.L1_INTERLEAVED:
        output_tiles = ceil_div(work.batch * work.mt * work.nt, math.prod(problem.chip.grid))
    elif is_l1_sharded(work.out_mem):
        output_tiles = plan.per_core_M * plan.per_core_N
    # It double-buffers both outputs and the bias, and the bias again to spread it over several rows.
    bias_tiles = 2 if problem.matmul.m == 1 else 4
    own_bytes = (output_tiles + 4) * work.out_tile_bytes + bias_tiles * TILE_BYTES[bias_dtype(problem.matmul)]
    needed = use.shard_bytes + work.interleaved_l1_bytes + own_bytes
    words = "the op that adds the bias needs {needed} B, with the tensors in L1; a core has {available} B"
    return [Rule("L1 for the bias", needed, work.l1_capacity_bytes, words)]
