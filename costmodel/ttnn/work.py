"""A problem counted in tiles, and how a plan shares it out."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, maximum, negate, tabulate, where
from tilesat.costmodel.tensix import TILE, TILE_BYTES, phases_of
from tilesat.costmodel.ttnn.plan import Plan, TtnnProblem

REGISTER_TILES = 8


@dataclass(frozen=True)
class Work:
    """All that formulas need of the shape, types and options. Arrays price many problems at once."""

    mt: Value
    kt: Value
    nt: Value
    # The products that every core loops over; a fused batch is in `mt` instead.
    batch: Value
    # Whether each of them has a B of its own.
    batched_b: Value
    a_tile_bytes: Value
    b_tile_bytes: Value
    out_tile_bytes: Value
    trans_a: Value
    trans_b: Value
    # The matmul's own kernel adds a bias, unless B is batched: then a second op does.
    bias: Value
    adds_bias_apart: Value
    phases: Value
    fp32_dest_acc: Value
    packer_l1_acc: Value
    free_l1_bytes: Value

    @classmethod
    def of(cls, problem: TtnnProblem) -> "Work":
        matmul, options = problem.matmul, problem.options
        stacked = matmul.batch if options.fuse_batch else 1
        batched_b = matmul.batch > 1 and not options.shared_b
        return cls(
            mt=ceil_div(matmul.m, TILE) * stacked,
            kt=ceil_div(matmul.k, TILE),
            nt=ceil_div(matmul.n, TILE),
            batch=matmul.batch // stacked,
            batched_b=batched_b,
            a_tile_bytes=TILE_BYTES[matmul.dtype],
            b_tile_bytes=TILE_BYTES[matmul.b_dtype],
            out_tile_bytes=TILE_BYTES[matmul.out_dtype],
            trans_a=bool(matmul.trans_a),
            trans_b=bool(matmul.trans_b),
            bias=bool(matmul.bias) and not batched_b,
            adds_bias_apart=bool(matmul.bias) and batched_b,
            phases=phases_of(options.fidelity),
            fp32_dest_acc=bool(options.fp32_dest_acc),
            packer_l1_acc=bool(options.packer_l1_acc),
            free_l1_bytes=max(problem.chip.ttnn_l1_bytes - options.l1_reserved, 0),
        )

    @property
    def register_tiles(self) -> Value:
        return where(self.fp32_dest_acc, REGISTER_TILES // 2, REGISTER_TILES)

    @property
    def bias_tile_bytes(self) -> Value:
        """A table has no type for the bias: it is taken as bf16, or fp32 beside an fp32 output."""
        return where(self.bias, maximum(TILE_BYTES["bf16"], self.out_tile_bytes), 0)

    def partial_tile_bytes(self, several_k_blocks: Value) -> Value:
        """A tile of partial sums, as it waits in L1."""
        packed = where(several_k_blocks, TILE_BYTES["bf16"], self.out_tile_bytes)
        return where(
            self.fp32_dest_acc,
            TILE_BYTES["fp32"],
            where(negate(self.packer_l1_acc), self.out_tile_bytes, packed),
        )

    def cores_m(self, plan: Plan) -> Value:
        return ceil_div(self.mt, plan.per_core_M)

    def cores_n(self, plan: Plan) -> Value:
        return ceil_div(self.nt, plan.per_core_N)

    def cores(self, plan: Plan) -> Value:
        return self.cores_m(plan) * self.cores_n(plan)

    def k_blocks(self, plan: Plan) -> Value:
        return ceil_div(self.kt, plan.in0_block_w)


def longest_subblock(block: Value) -> Value:
    """No legal subblock is longer, along this side of an output block."""
    return tabulate(_largest_divisor_in_registers, block)


def _largest_divisor_in_registers(size: int) -> int:
    return next(divisor for divisor in range(REGISTER_TILES, 0, -1) if size % divisor == 0)
