"""A problem counted in tiles."""

import math
from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache

from tilesat.costmodel.algebra import Value, any_of, ceil_div, maximum, negate, tabulate, where
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.tensix import TILE, TILE_BYTES, phases_of
from tilesat.costmodel.ttnn.options import L1_SHARDED, Layout, TtnnProblem
from tilesat.costmodel.ttnn.release import EXACT_BIAS_RELOAD

REGISTER_TILES = 8


@dataclass(frozen=True)
class Work:
    """All that formulas need of the shape, types and options. Arrays price many problems at once."""

    mt: Value
    kt: Value
    nt: Value
    # The columns of the last tile along K that lie past `k`.
    k_padding: Value
    # The products that are computed one after another; a fused batch is in `mt` instead.
    batch: Value
    # Whether each of them has a B of its own.
    batched_b: Value
    # Whether one A serves them all, and so stays in L1.
    shared_a: Value
    a_tile_bytes: Value
    b_tile_bytes: Value
    out_tile_bytes: Value
    trans_a: Value
    trans_b: Value
    # The matmul's own kernel adds a bias, unless B is batched: then a second op does.
    bias: Value
    adds_bias_apart: Value
    # An index into ACTIVATIONS.
    activation: Value
    phases: Value
    # Older releases read partial sums back through the unpacker when they add a bias.
    bias_rounds_partials: Value
    fp32_dest_acc: Value
    packer_l1_acc: Value
    # Each is a Layout, and never ANY.
    in0_mem: Value
    in1_mem: Value
    out_mem: Value
    # The columns of B in one bank, if it is width-sharded over the DRAM banks.
    bank_tiles: Value
    # What other tensors leave of a core's L1, and what this op's interleaved tensors take of that.
    l1_capacity_bytes: Value
    interleaved_l1_bytes: Value

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, problem: TtnnProblem) -> "Work":
        matmul, options, chip = problem.matmul, problem.options, problem.chip
        mt, kt, nt = (ceil_div(size, TILE) for size in (matmul.m, matmul.k, matmul.n))
        stacked = matmul.batch if options.fuse_batch else 1
        batched_b = matmul.batch > 1 and not options.shared_b
        adds_bias_apart = bool(matmul.bias) and (batched_b or bool(options.bias_apart))
        return cls(
            mt=mt * stacked,
            kt=kt,
            nt=nt,
            k_padding=kt * TILE - matmul.k,
            batch=matmul.batch // stacked,
            batched_b=batched_b,
            shared_a=batched_b and bool(options.shared_a),
            a_tile_bytes=TILE_BYTES[matmul.dtype],
            b_tile_bytes=TILE_BYTES[matmul.b_dtype],
            out_tile_bytes=TILE_BYTES[matmul.out_dtype],
            trans_a=bool(matmul.trans_a),
            trans_b=bool(matmul.trans_b),
            bias=bool(matmul.bias) and not adds_bias_apart,
            adds_bias_apart=adds_bias_apart,
            activation=options.fused_activation,
            bias_rounds_partials=matmul.bias and options.ttnn_release < EXACT_BIAS_RELOAD,
            phases=phases_of(options.fidelity),
            fp32_dest_acc=bool(options.fp32_dest_acc),
            packer_l1_acc=bool(options.packer_l1_acc),
            in0_mem=options.in0_mem,
            in1_mem=options.in1_mem,
            out_mem=options.out_mem,
            bank_tiles=ceil_div(nt, chip.banks),
            l1_capacity_bytes=max(chip.ttnn_l1_bytes - options.l1_reserved, 0),
            interleaved_l1_bytes=spread_bytes(problem, (Layout.L1_INTERLEAVED,)),
        )

    @property
    def free_l1_bytes(self) -> Value:
        """The room for buffers and shards."""
        return maximum(self.l1_capacity_bytes - self.interleaved_l1_bytes, 0)

    @property
    def a_matrices(self) -> Value:
        return where(self.shared_a, 1, self.batch)

    @property
    def register_tiles(self) -> Value:
        return where(self.fp32_dest_acc, REGISTER_TILES // 2, REGISTER_TILES)

    @property
    def reloads_exactly(self) -> Value:
        """Whether partial sums bypass the unpacker's quick path, which would round fp32."""
        return where(self.bias_rounds_partials, False, self.fp32_dest_acc)

    @property
    def bias_tile_bytes(self) -> Value:
        """The size of a tile of the bias, or 0 if this op adds no bias."""
        return where(self.bias, maximum(TILE_BYTES["bf16"], self.out_tile_bytes), 0)

    def partial_tile_bytes(self, several_k_blocks: Value) -> Value:
        """The size of a tile of partial sums in L1."""
        packed = where(several_k_blocks, TILE_BYTES["bf16"], self.out_tile_bytes)
        return where(
            self.fp32_dest_acc,
            TILE_BYTES["fp32"],
            where(negate(self.packer_l1_acc), self.out_tile_bytes, packed),
        )

    def own_partial_tile_bytes(self, in0_block_w: Value) -> Value:
        """0 if partial sums have the output's format, and so can share its buffer."""
        partial = self.partial_tile_bytes(in0_block_w < self.kt)
        return where(partial == self.out_tile_bytes, 0, partial)

    def k_blocks(self, block_tiles: Value) -> Value:
        return ceil_div(self.kt, block_tiles)


def spread_bytes(problem: TtnnProblem, layouts: Container[Layout]) -> int:
    """What the op's tensors of these layouts take of one core, if each is spread evenly over the chip."""
    matmul, options = problem.matmul, problem.options
    mt, kt, nt = (ceil_div(size, TILE) for size in (matmul.m, matmul.k, matmul.n))
    tensors = (
        (options.in0_mem, (1 if options.shared_a else matmul.batch) * mt * kt, matmul.dtype),
        (options.in1_mem, (1 if options.shared_b else matmul.batch) * kt * nt, matmul.b_dtype),
        (options.out_mem, matmul.batch * mt * nt, matmul.out_dtype),
    )
    cores = math.prod(problem.chip.grid)
    return sum(
        ceil_div(tiles, cores) * TILE_BYTES[dtype] for layout, tiles, dtype in tensors if layout in layouts
    )


def bias_dtype(matmul: Matmul) -> str:
    """A table states no type for the bias, so it follows the output's."""
    return "fp32" if matmul.out_dtype == "fp32" else "bf16"


def is_l1_sharded(layout: Value) -> Value:
    return (
        layout in L1_SHARDED
        if isinstance(layout, int)
        else any_of(layout == int(each) for each in L1_SHARDED)
    )


def is_in_l1(layout: Value) -> Value:
    return is_l1_sharded(layout) | (layout == int(Layout.L1_INTERLEAVED))


def longest_subblock(block: Value) -> Value:
    """The longest side that a legal subblock can have, along this side of an output block."""
    return tabulate(_largest_divisor_in_registers, block)


@lru_cache(maxsize=4096)
def _largest_divisor_in_registers(size: int) -> int:
    return next(divisor for divisor in range(REGISTER_TILES, 0, -1) if size % divisor == 0)
