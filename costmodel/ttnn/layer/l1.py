"""The L1 that the stack's tensors hold while a matmul runs.

A tensor takes the same addresses on every core. Tensors fill L1 from the top, and an op's buffers must end
below the lowest one, so the holes that dead tensors leave count too. Holes shift from layer to layer, so
every tensor that a layer makes is counted, dead or alive.
"""

import math
from collections.abc import Mapping
from typing import Any

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import TILE, TILE_BYTES
from tilesat.costmodel.ttnn.layer import chain
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.options import Role, TtnnProblem, with_widest_b
from tilesat.costmodel.ttnn.tt_transformers import is_blackhole
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip

# The addresses that the model's set-up takes for good, as ttnn 0.81.1 placed them on mock chips.
_BLACKHOLE_SETUP_BYTES, _WORMHOLE_SETUP_BYTES = 6400, 5248
# Q, K and V, Q and K after their norms, K moved aside, both after RoPE, and the attention's result.
_TENSORS_OF_HEADS = 9


def setup_bytes(chip: TtnnChip) -> int:
    """The L1 that the model's set-up takes. In prefill, the stack holds nothing else."""
    return _BLACKHOLE_SETUP_BYTES if is_blackhole(chip) else _WORMHOLE_SETUP_BYTES


def tensor_bytes(layer: Layer, step: Step, shard_tiles: Mapping[str, Any]) -> Any:
    """The L1 that tensors hold during a step, with its A and output. It is linear in the shard widths."""
    norms = 3 if layer.has_post_norms else 1
    # A reduce-scatter makes a second tensor like its input, and an all-gather a second like WO's A.
    collective = 2 if layer.chips > 1 else 1
    copies = {
        # The embedding, the layer's input, and two sums with the term that each adds.
        chain.RESIDUAL: 6,
        # A norm has an input and an output.
        chain.ATTN_NORM: 2,
        chain.MLP_NORM: 2 * norms,
        # A bias is added by an op of its own.
        chain.QKV.output: 2,
        chain.HEADS: 2 if layer.is_gathered else 1,
        chain.WO.output: collective,
        chain.GATE_UP.output: 2,
        chain.DOWN_INPUT: 1,
        chain.DOWN.output: collective,
    }
    rope_tables = 4 if layer.has_post_norms else 2
    head_tensors = rope_tables + _TENSORS_OF_HEADS * ceil_div(layer.heads, TILE)
    total = setup_bytes(layer.chip) + head_tensors * layer.head_tiles * TILE_BYTES["bf16"]
    total += _interleaved_bytes(layer, chain.QKV)
    total += shard_tiles[chain.GATE_UP.output] * layer.tile_bytes[chain.DOWN_INPUT]
    if step.role == Role.LM_HEAD:
        copies |= {chain.HEAD_NORM: 2, **{piece.output: 2 for piece in layer.pieces}}
        total += sum(count * _interleaved_bytes(layer, piece) for piece, count in layer.pieces.items())
    return total + sum(count * layer.tile_bytes[name] * shard_tiles[name] for name, count in copies.items())


def buffer_bytes(problem: TtnnProblem, plan: Any) -> Any:
    """The buffers of a config that decode can run, with the widest B of any layer."""
    return chain.family_of(plan).l1_use(Work.of(with_widest_b(problem)), plan).buffer_bytes


def stack_tensor_bytes(layer: Layer, step: Step) -> int:
    return tensor_bytes(layer, step, {name: each.shard_tiles for name, each in layer.stack_layouts.items()})


def room_bytes(layer: Layer, step: Step, problem: TtnnProblem, plan: Any) -> int:
    """What the tensors may take beside the buffers of a step's config.

    Counting dead tensors overstates the need. The stack's own config is taken to run beside the stack's own
    tensors. If the live ones bear that out, a config with no larger buffers has as much room.
    """
    buffers, stack_plan = buffer_bytes(problem, plan), layer.stack_plans[step]
    stack_buffers = buffer_bytes(layer.problems[step], stack_plan)
    stack_fits = stack_buffers + _live_bytes(layer, step) <= layer.chip.ttnn_l1_bytes
    has_stack_room = plan == stack_plan or (stack_fits and buffers <= stack_buffers)
    return max(layer.chip.ttnn_l1_bytes - buffers, stack_tensor_bytes(layer, step) if has_stack_room else 0)


def reserved_bytes(layer: Layer, step: Step) -> int:
    """The `l1_reserved` of a step's row: what the other tensors take in the stack's own layouts."""
    buffers = buffer_bytes(layer.problems[step], layer.stack_plans[step])
    tensors, left = stack_tensor_bytes(layer, step), layer.chip.ttnn_l1_bytes - buffers
    if _live_bytes(layer, step) <= left:
        tensors = min(tensors, left)
    return tensors - _stack_bytes(layer, step.input, step.output)


def _live_bytes(layer: Layer, step: Step) -> int:
    """The L1 of live tensors alone, among them RoPE's tables, the embedding, the layer's input and a sum."""
    rope_bytes = (4 if layer.has_post_norms else 2) * layer.head_tiles * TILE_BYTES["bf16"]
    names = [*[chain.RESIDUAL] * 3, step.input, *[step.output] * (2 if step == chain.GATE_UP else 1)]
    pieces = layer.pieces.items() if step.role == Role.LM_HEAD else ()
    logits_bytes = sum(count * _interleaved_bytes(layer, piece) for piece, count in pieces)
    return setup_bytes(layer.chip) + rope_bytes + _stack_bytes(layer, *names) + logits_bytes


def _stack_bytes(layer: Layer, *names: str) -> int:
    return sum(layer.stack_layouts[name].shard_tiles * layer.tile_bytes[name] for name in names)


def _interleaved_bytes(layer: Layer, step: Step) -> int:
    return ceil_div(layer.tiles[step.output], math.prod(layer.chip.grid)) * layer.tile_bytes[step.output]
