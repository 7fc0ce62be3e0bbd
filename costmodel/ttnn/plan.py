"""A program config, the options that go with it, and their table columns."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import choice_column, count_column, flag_column
from tilesat.costmodel.problem import Problem
from tilesat.costmodel.tensix import FIDELITY_COLUMN
from tilesat.hwprofiles.ttnn import TtnnChip


class Kind(IntEnum):
    MCAST_2D = 0
    MCAST_IN0 = 1
    MCAST_IN1 = 2


KINDS = ("2d", "1d_mcast_in0", "1d_mcast_in1")
# Only the first is modelled. The others are known so that a log's rows are `unsupported`, not `invalid`.
LAYOUTS = tuple(
    f"{memory}_{layout}"
    for memory in ("dram", "l1")
    for layout in ("interleaved", "height_sharded", "width_sharded", "block_sharded", "nd_sharded")
)
OPS = ("matmul", "minimal", "any")
LAYOUT_OPTIONS = {"in0_mem": "A", "in1_mem": "B", "out_mem": "the output"}


@dataclass(frozen=True)
class Options:
    """The compute kernel config and the state of memory. Choices are indices into FIDELITIES and LAYOUTS."""

    fidelity: int
    fp32_dest_acc: int
    packer_l1_acc: int
    l1_reserved: int
    fuse_batch: int = 0
    in0_mem: int = 0
    in1_mem: int = 0
    out_mem: int = 0
    shared_b: int = 0
    op: int = 0


@dataclass(frozen=True)
class Plan:
    """Sizes are in tiles, under the library's own names."""

    config_kind: Value
    grid_x: Value
    grid_y: Value
    in0_block_w: Value
    per_core_M: Value
    per_core_N: Value
    out_block_h: Value
    out_block_w: Value
    out_subblock_h: Value
    out_subblock_w: Value
    transpose_mcast: Value = 0

    def is_kind(self, kind: Kind) -> Value:
        return self.config_kind == int(kind)


TtnnProblem: TypeAlias = Problem[TtnnChip, Options]


OPTION_COLUMNS = (
    FIDELITY_COLUMN,
    flag_column("fp32_dest_acc", "accumulate in fp32 in the destination registers"),
    flag_column("packer_l1_acc", "let the packer add partial sums in L1"),
    count_column("l1_reserved", "bytes of each core's L1 that resident tensors hold", least=0),
    flag_column("fuse_batch", "the whole batch shares one B, and is stacked along M"),
    *(choice_column(name, f"where {tensor} lives", LAYOUTS) for name, tensor in LAYOUT_OPTIONS.items()),
    flag_column("shared_b", "the whole batch shares one B, even if it is not fused"),
    choice_column("op", "the call that runs the product", OPS),
)

PLAN_COLUMNS = (
    count_column("grid_x", "columns of the core grid"),
    count_column("grid_y", "rows of the core grid"),
    count_column("in0_block_w", "tiles of K in one K block"),
    count_column("per_core_M", "output rows of one core, in tiles"),
    count_column("per_core_N", "output columns of one core, in tiles"),
    count_column("out_block_h", "rows of the output block held in L1, in tiles"),
    count_column("out_block_w", "columns of the output block held in L1, in tiles"),
    count_column("out_subblock_h", "rows of the subblock held in registers, in tiles"),
    count_column("out_subblock_w", "columns of the subblock held in registers, in tiles"),
    flag_column("transpose_mcast", "lay M along the grid's columns and N along its rows (2d only)"),
)
