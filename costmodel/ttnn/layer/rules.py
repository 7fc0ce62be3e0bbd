"""Which grids a layer's tensors may have, and how they tie the matmuls' configs."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.layer import chain
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layouts import Cores, TensorLayout
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.release import ALL_FIXES
from tilesat.costmodel.ttnn.tt_transformers import USUAL_GRID

# No timing prices the norms and the adds, so their grids stay within what the stack gives its models.
_WIDEST_NORM_SHARD_TILES = 8
_MOST_CORES = math.prod(USUAL_GRID)


def grid_choices(layer: Layer, name: str) -> list[Cores]:
    """The cores that a tensor may lie on, in even shards: a rectangle, or the chip's first cores."""
    own, tiles, (columns, rows) = layer.stack_grids[name], layer.tiles[name], layer.chip.grid
    # No getter moves the heads. On several chips, the residual is written by collectives that nothing prices.
    if name == chain.HEADS or (name == chain.RESIDUAL and layer.chips > 1):
        return [own]
    choices = {own}
    for count in divisors(tiles):
        is_usual = count <= _MOST_CORES and tiles // count <= max(
            _WIDEST_NORM_SHARD_TILES, tiles // own.count
        )
        if count <= _MOST_CORES and (is_usual or name == chain.DOWN_INPUT):
            choices |= {Cores(count, row_length) for row_length in divisors(count)}
        if name == chain.DOWN_INPUT or (is_usual and (name == chain.RESIDUAL or norms_take_any_cores(layer))):
            choices.add(Cores(count, columns))
    return sorted(cores for cores in choices if cores.fits((columns, rows)))


def norms_take_any_cores(layer: Layer) -> bool:
    """Older libraries refuse a sharded norm on anything but a rectangle."""
    return layer.release >= ALL_FIXES


def reads(plan: Any, cores: Cores) -> bool:
    """Whether a config can take an A on these cores. In 1D they must be the first of its grid."""
    if plan.in0_shard_cores != cores.count:
        return False
    return plan.config_kind == Kind.DRAM_SHARDED or Cores(cores.count, plan.grid_x) == cores


def is_fixed(layer: Layer, step: Step) -> bool:
    """A gathered WO shares its cores with the all-gather, in one op that is not modelled."""
    return step == chain.WO and layer.is_gathered


def allows_output(layer: Layer, step: Step, layout: TensorLayout) -> bool:
    """Whether a step may leave its output in this layout. It must not slow the unpriced op after it."""
    own = layer.stack_layouts[step.output]
    if step == chain.GATE_UP:
        # The SiLU runs where gate's output lies, and takes longer for a tile than a whole reshard does.
        return layout.shard_tiles <= own.shard_tiles
    return layout == own or layer.chips == 1 or step not in (chain.WO, chain.DOWN)


def weight_size(layer: Layer, step: Step) -> tuple[int, int]:
    """The rows and the tiles of columns, which are all that the stack's getter for a weight's layout sees."""
    return layer.problems[step].matmul.k, layer.tiles[step.output]


def steps_sharing_a_layout(layer: Layer) -> Iterator[tuple[Step, Step]]:
    steps = [step for step in layer.problems if not is_fixed(layer, step)]
    return (pair for pair in combinations(steps, 2) if len({weight_size(layer, step) for step in pair}) == 1)
