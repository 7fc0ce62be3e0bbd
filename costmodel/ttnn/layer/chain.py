"""The matmuls of a decode pass, the sharded tensors between them, and where the stack converts those."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import TILE, TILE_BYTES
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.costmodel.ttnn.dram_sharded.family import DramSharded
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.layouts import (
    DRAM_INTERLEAVED,
    L1_INTERLEAVED,
    Cores,
    TensorLayout,
    conversion_ps,
)
from tilesat.costmodel.ttnn.multicast.family import ShardedMulticast
from tilesat.costmodel.ttnn.options import Role, TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.release import Release
from tilesat.hwprofiles.ttnn import TtnnChip

RESIDUAL = "residual"
# The tensor that each matmul reads. A norm's grid is that of its output, and so of the next matmul's A.
INPUTS = {
    Role.QKV: "attn_norm",
    Role.WO: "heads",
    Role.GATE_UP: "mlp_norm",
    Role.DOWN: "down_input",
    Role.LM_HEAD: "head_norm",
}
ATTN_NORM, HEADS, MLP_NORM, DOWN_INPUT, HEAD_NORM = INPUTS.values()
# Two layouts that never change: where the stack puts the outputs of QKV and the head, and where prefill is.
IN_L1, IN_DRAM = "l1", "dram"
# A chip's own attention heads, before an all-gather joins them for WO.
OWN_HEADS = "own_heads"


class Step(NamedTuple):
    """A matmul that one getter configures. Gate and up are one step, and each width of the head's pieces."""

    role: Role
    # The columns of a piece of the head; 0 for the other roles.
    piece: int = 0

    def __str__(self) -> str:
        return f"{self.role.name.lower()} ({self.piece} columns)" if self.piece else self.role.name.lower()

    @property
    def input(self) -> str:
        return INPUTS[self.role]

    @property
    def output(self) -> str:
        return f"{self.role.name.lower()}_output{self.piece or ''}"

    @classmethod
    def of(cls, problem: TtnnProblem) -> "Step":
        role = Role(problem.options.preset_role)
        return cls(role, problem.matmul.n if role == Role.LM_HEAD else 0)


QKV, WO, GATE_UP, DOWN = (Step(role) for role in (Role.QKV, Role.WO, Role.GATE_UP, Role.DOWN))
LAYER_STEPS = (QKV, WO, GATE_UP, DOWN)


def family_of(plan: Any) -> TtnnFamily[Any]:
    """The family of a config that decode can run."""
    return DramSharded() if plan.config_kind == Kind.DRAM_SHARDED else ShardedMulticast()


class Conversion(NamedTuple):
    """A call that moves a tensor from one layout to another. The library skips it if they are equal."""

    # The matmul that comes just before or after the conversion.
    step: Step
    source: str
    destination: str
    # How often one pass makes the call.
    calls: int


@dataclass(frozen=True)
class Layer:
    # The stack's own calls in decode.
    problems: Mapping[Step, TtnnProblem]
    layers: int
    # How many pieces of the head have each width.
    pieces: Mapping[Step, int]
    # Gemma also norms the outputs of WO and down, on the grid of the MLP's norm.
    has_post_norms: bool = False

    @property
    def chip(self) -> TtnnChip:
        return self.problems[QKV].chip

    @property
    def chips(self) -> int:
        return self.problems[QKV].options.preset_chips or 1

    @property
    def release(self) -> Release:
        """The latest ttnn release that a matmul states, which the whole layer then needs."""
        return max(problem.options.ttnn_release for problem in self.problems.values())

    @property
    def is_gathered(self) -> bool:
        return bool(self.problems[WO].options.preset_gathered)

    @property
    def heads(self) -> int:
        """The attention heads on one chip."""
        return self.problems[WO].options.preset_heads

    @property
    def head_tiles(self) -> int:
        """The width of one attention head."""
        return ceil_div(self.tiles[OWN_HEADS], self.heads)

    @cached_property
    def tiles(self) -> dict[str, int]:
        """The width of each sharded tensor. Several chips divide the residual among them."""
        tiles = {RESIDUAL: ceil_div(self.problems[QKV].matmul.k, TILE * self.chips)}
        for step, problem in self.problems.items():
            tiles[step.input] = ceil_div(problem.matmul.k, TILE)
            tiles[step.output] = ceil_div(problem.matmul.n, TILE)
        return tiles | {OWN_HEADS: ceil_div(tiles[HEADS], self.chips if self.is_gathered else 1)}

    @cached_property
    def tile_bytes(self) -> dict[str, int]:
        sizes = {RESIDUAL: TILE_BYTES["bf16"]}
        for step, problem in self.problems.items():
            sizes[step.input] = TILE_BYTES[problem.matmul.dtype]
            sizes[step.output] = TILE_BYTES[problem.matmul.out_dtype]
        return sizes | {OWN_HEADS: sizes[HEADS]}

    @cached_property
    def stack_plans(self) -> dict[Step, Any]:
        return {step: tt_transformers.baseline_plan(problem) for step, problem in self.problems.items()}

    @cached_property
    def stack_grids(self) -> dict[str, Cores]:
        grids = {step.input: tt_transformers.input_cores(problem) for step, problem in self.problems.items()}
        return {RESIDUAL: tt_transformers.usual_cores(self.chip, self.tiles[RESIDUAL]), **grids}

    @cached_property
    def stack_layouts(self) -> dict[str, TensorLayout]:
        return self.layouts(self.stack_grids, self.stack_plans)

    def layouts(self, grids: Mapping[str, Cores], plans: Mapping[Step, Any]) -> dict[str, TensorLayout]:
        """The layout of every tensor that a conversion names."""
        inputs = {name: TensorLayout.spread_over(cores, self.tiles[name]) for name, cores in grids.items()}
        outputs = {step.output: self.output_layout(step, plan) for step, plan in plans.items()}
        return self.fixed_layouts | inputs | outputs

    @cached_property
    def fixed_layouts(self) -> dict[str, TensorLayout]:
        own_heads = TensorLayout.spread_over(Cores(self.heads, self.chip.grid[0]), self.tiles[OWN_HEADS])
        return {IN_L1: L1_INTERLEAVED, IN_DRAM: DRAM_INTERLEAVED, OWN_HEADS: own_heads}

    def output_layout(self, step: Step, plan: Any) -> TensorLayout:
        """A DRAM-sharded config fills the chip's own rows, whatever grid is asked for."""
        row_length = self.chip.grid[0] if plan.config_kind == Kind.DRAM_SHARDED else plan.grid_x
        return TensorLayout.cut_into(plan.per_core_N, self.tiles[step.output], row_length)

    def calls(self, step: Step) -> int:
        """How often one decode pass calls a step's matmul."""
        return self.pieces.get(step) or self.layers * (2 if step == GATE_UP else 1)

    def conversions(self, *, is_decode: bool = True) -> Iterator[Conversion]:
        """The conversions beside the matmuls. Those inside attention never change, and are left out."""
        if is_decode:
            for step, source, destination in self._layer_conversions():
                yield Conversion(step, source, destination, self.layers)
        if self.pieces and not (is_decode and self.chips > 1):
            yield Conversion(max(self.pieces), RESIDUAL if is_decode else IN_DRAM, HEAD_NORM, 1)
        for step, count in self.pieces.items():
            yield Conversion(step, step.output, IN_L1, count)

    def _layer_conversions(self) -> Iterator[tuple[Step, str, str]]:
        yield QKV, QKV.output, IN_L1
        # On several chips, collectives write the norms' inputs and the sum of WO's outputs.
        if self.chips == 1:
            yield QKV, RESIDUAL, ATTN_NORM
            yield GATE_UP, RESIDUAL, MLP_NORM
            if self.has_post_norms:
                yield WO, RESIDUAL, MLP_NORM
                yield DOWN, RESIDUAL, MLP_NORM
        if self.is_gathered:
            yield WO, OWN_HEADS, HEADS
        if self.chips == 1 or self.is_gathered:
            yield WO, WO.output, RESIDUAL
        # The product of gate and up lies as gate's output does, in the type of down's A.
        yield DOWN, GATE_UP.output, DOWN_INPUT
        yield DOWN, DOWN.output, RESIDUAL

    def conversion_ps(self, conversion: Conversion, layouts: Mapping[str, TensorLayout]) -> int:
        """The time of one call, or 0 if the library skips the conversion."""
        source, destination = layouts[conversion.source], layouts[conversion.destination]
        return conversion_ps(self.chip, source, destination, *self.moved(conversion))

    def moved(self, conversion: Conversion) -> tuple[int, int]:
        """The tiles of the tensor, and the bytes of each."""
        is_source_sized = conversion.destination == IN_L1 or conversion.source == OWN_HEADS
        name = conversion.source if is_source_sized else conversion.destination
        return self.tiles[name], self.tile_bytes[name]

    def reshard_ps(self, step: Step, layouts: Mapping[str, TensorLayout], *, is_decode: bool = True) -> int:
        """The time of all the conversions beside a step in one pass."""
        beside = (each for each in self.conversions(is_decode=is_decode) if each.step == step)
        return sum(each.calls * self.conversion_ps(each, layouts) for each in beside)
