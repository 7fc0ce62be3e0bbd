"""Writes layers as one module: a heading, each plan as data, and the code of body.py."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.resources import files
from textwrap import fill, indent
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US, round_up
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.layer import chain, rules
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layer.plan import Config, LayerPlan
from tilesat.costmodel.ttnn.options import Preset, Role
from tilesat.costmodel.ttnn.plan import KINDS, Kind
from tilesat.costmodel.ttnn.release import BANK_WORKERS, release_text
from tilesat.costmodel.ttnn.tt_transformers import DECODE_ROWS
from tilesat.exports.exporter import comment
from tilesat.exports.layer.stored_layer import Call, StoredLayer
from tilesat.exports.ttnn import config_call, release_guard, version_functions
from tilesat.exports.ttnn_values import Call as ValueCall
from tilesat.version import __version__

_CODE_MARK = "# ---- The code"
_WIDTH = 120
# The names of the module's constants for ttnn's config classes.
_CLASSES = {
    Kind.DRAM_SHARDED: "DRAM_SHARDED",
    Kind.MCAST_2D: "MCAST_2D",
    Kind.MCAST_IN0: "MCAST_1D",
    Kind.MCAST_IN1: "MCAST_1D",
    Kind.MINIMAL: "MINIMAL",
}
_HEADING = f'''\
"""Matmul configs and layouts for tt_transformers. Written by tilesat {__version__}.

Before the model is built, give the stack's class (models.tt_transformers.tt.model_config.ModelArgs) to:

    install(ModelArgs)

PLANS has only what differs from the stack. For any other model, chip or prompt length, the stack's own answer
stands. Types and kernel configs are always the stack's. Each plan names the setting (accuracy or performance)
with which it fits L1.

{{cache}}

A time is that of one call with the conversions beside it, and is predicted unless it says measured. tilesat's
tests run such modules on a mock chip only, which computes nothing: compare the model's output and speed.
"""

import functools
import logging

import ttnn
'''
_ONE_WORKER = f"""\
if ttnn_is_older(ttnn, "{release_text(BANK_WORKERS)}"):
    for plan in PLANS:
        for key, k_block in plan.get("one_worker", {{}}).items():
            plan["configs"][key][1]["in0_block_w"] = k_block
            del plan["configs"][key][1]["num_workers_per_dram_bank"]
"""
_KEEPS_CACHE = "The weights lie in DRAM as the stack stores them, so its weight cache stays valid."
NEW_CACHE = (
    "The weight cache must be rebuilt: some weights are now interleaved, and the cache's file names do not "
    "show the layout. Set TT_CACHE_PATH to a new folder, and use that folder only with this plan."
)


def module_text(layers: Mapping[str, StoredLayer]) -> str:
    """The module's source. `layers` maps each chip's name to its layer."""
    is_moved = any(_interleaved(each.plan) for each in layers.values())
    heading = _HEADING.replace("{cache}", fill(NEW_CACHE, _WIDTH - 10) if is_moved else _KEEPS_CACHE)
    changes = (config for each in layers.values() for config in map(each.change, each.offers) if config)
    classes = {
        _CLASSES[each.plan.config_kind]: config_call(each.problem, each.plan).class_name for each in changes
    }
    constants = [f"TILE = {TILE}", *(f'{name} = "{classes[name]}"' for name in sorted(classes))]
    plans = [indent(_block("{", _plan_lines(hw, layers[hw]), "},"), "    ") for hw in sorted(layers)]
    body = files(__package__).joinpath("body.py").read_text(encoding="utf-8")
    data = "\n".join([*constants, "", "PLANS = [", *plans, "]"])
    return f"{heading}\n{data}\n{_release_code(layers.values())}\n{body[body.index(_CODE_MARK) :]}"


def _release_code(layers: Collection[StoredLayer]) -> str:
    """Code that refuses a ttnn older than the stated release or, if none is stated, adapts to an old ttnn."""
    offers = (offer for each in layers for offer in each.offers.values())
    release = max(offer.stack.problem.options.ttnn_release for offer in offers)
    checks = [f"{release_guard(release)}\n"] if release else []
    checks += [_ONE_WORKER] if any(map(_one_worker_k_blocks, layers)) else []
    return f"\n\n{version_functions()}\n\n{''.join(checks)}" if checks else ""


def _one_worker_k_blocks(stored: StoredLayer) -> dict[Call, int]:
    changes = {call: config for call in stored.offers if (config := stored.change(call))}
    return {
        call: stored.plan.one_worker_k_block(call[0])
        for call, config in changes.items()
        if getattr(config.plan, "num_workers_per_dram_bank", 1) > 1
        and not config.problem.options.ttnn_release
    }


def _key(call: Call) -> str:
    step, length = call
    when = round_up(step.piece, TILE) or ('"decode"' if length == DECODE_ROWS else length)
    return f'("{step.role.name.lower()}", {when})'


def moves_weights(stored: StoredLayer) -> bool:
    return bool(_interleaved(stored.plan))


def call_text(call: Call) -> str:
    step, length = call
    if step.role == Role.LM_HEAD:
        return str(step)
    return f"{step} in decode" if length == DECODE_ROWS else f"{step} at {length} tokens"


def _plan_lines(hw: str, stored: StoredLayer) -> Iterator[str]:
    layer = stored.plan.layer
    is_performance = layer.problems[chain.QKV].options.preset == Preset.TT_TRANSFORMERS_PERFORMANCE
    setting = "performance" if is_performance else "accuracy"
    yield comment(f"For {hw}, in the stack's {setting} setting.", "python")
    types = {step.role.name.lower(): problem.matmul.b_dtype for step, problem in layer.problems.items()}
    yield f"# Its weights: {', '.join(f'{role} {dtype}' for role, dtype in types.items())}."
    yield f'"model": {_keywords(_model(layer))},'
    yield f'"vocab_size": {_vocabularies(layer)},'
    yield f'"chip": {_keywords({"grid": tuple(layer.chip.grid), "dram_banks": layer.chip.banks})},'
    yield "# The k and n of the weights that are interleaved in DRAM."
    yield f'"interleaved": {_interleaved(stored.plan)},'
    yield _block('"grids": {', _grid_lines(stored.plan), "},")
    yield _block('"configs": {', _config_lines(stored), "},")
    if k_blocks := _one_worker_k_blocks(stored):
        yield f"# Before {release_text(BANK_WORKERS)}, ttnn has one worker a bank. in0_block_w is then:"
        yield _block('"one_worker": {', (f"{_key(call)}: {size}," for call, size in k_blocks.items()), "},")


def _model(layer: Layer) -> dict[str, int]:
    """The model's sizes, under the names that the stack's ModelArgs gives them."""
    qkv, wo, gate = (layer.problems[step].matmul for step in (chain.QKV, chain.WO, chain.GATE_UP))
    heads = layer.heads * layer.chips
    head_dim = wo.k // (heads if layer.is_gathered else layer.heads) or 1
    return {
        "dim": qkv.k,
        "hidden_dim": gate.n * layer.chips,
        "n_heads": heads,
        "n_kv_heads": (qkv.n * layer.chips // head_dim - heads) // 2,
        "head_dim": head_dim,
        "num_devices": layer.chips,
    }


def _vocabularies(layer: Layer) -> range:
    """The vocabulary sizes that the stack pads to this LM head's width. A plan without a head suits any."""
    columns = layer.chips * sum(step.piece * count for step, count in layer.pieces.items())
    return range(columns - TILE * layer.chips + 1, columns + 1) if columns else range(2**32)


def _interleaved(plan: LayerPlan) -> list[tuple[int, int]]:
    sizes = (rules.weight_size(plan.layer, step) for step in plan.configs if not plan.keeps_weight(step))
    return sorted({(k, tiles * TILE) for k, tiles in sizes})


def _grid_lines(plan: LayerPlan) -> Iterator[str]:
    layer = plan.layer
    for name in (chain.RESIDUAL, *chain.INPUTS.values()):
        if (cores := plan.grids.get(name)) and cores != layer.stack_grids[name]:
            reader = next((step.role.name.lower() for step in plan.configs if step.input == name), None)
            reason = f"{reader} reads it there" if reader else _residual_gain(plan)
            yield f"# Cores {layer.stack_grids[name]} -> {cores}: {reason}."
            sizes = {"cores": cores.count, "row_length": cores.row_length}
            yield f'"{name}": {_keywords(sizes | {"shard_tiles": plan.layouts[name].shard_tiles})},'


def _residual_gain(plan: LayerPlan) -> str:
    grids = {**plan.grids, chain.RESIDUAL: plan.layer.stack_grids[chain.RESIDUAL]}
    if not grids[chain.RESIDUAL].fits(plan.layer.chip.grid):
        return "the stack's grid does not fit this chip"
    saved_ps = LayerPlan(plan.layer, grids, plan.configs).pass_ps - plan.pass_ps
    return f"it should save {saved_ps / plan.layer.layers / PS_PER_US:.1f} us of conversions in a layer"


def _config_lines(stored: StoredLayer) -> Iterator[str]:
    for call in sorted(stored.offers, key=lambda call: (call[1], call[0])):
        if config := stored.change(call):
            changes = _changes(stored.offers[call].stack, config)
            yield _wrapped(f"# {call_text(call)}: {_gain(stored, call, config)}. {changes}.", "#   ")
            start = f"{_key(call)}: ({_CLASSES[config.plan.config_kind]}, "
            yield _wrapped(f"{start}{_keywords(_arguments(config))}),", "    ")


def _gain(stored: StoredLayer, call: Call, config: Config) -> str:
    (step, length), offer, plan = call, stored.offers[call], stored.plan
    before_us, after_us = (
        (each.time_ps + _reshard_ps(plan.layer, step, layouts) * (length == DECODE_ROWS)) / PS_PER_US
        for each, layouts in ((offer.stack, plan.layer.stack_layouts), (config, plan.layouts))
    )
    if not offer.stack_is_legal:
        return f"{after_us:.1f} us, where the stack's own config breaks a rule"
    source = " measured" if offer.is_timed else ""
    return f"{before_us:.1f} -> {after_us:.1f} us{source}, a gain of {before_us / after_us:.2f}x"


def _reshard_ps(layer: Layer, step: Step, layouts: Mapping[str, Any]) -> float:
    return layer.reshard_ps(step, layouts) / layer.calls(step)


def _changes(stack: Config, config: Config) -> str:
    if stack.plan.config_kind != config.plan.config_kind:
        return f"Kind {KINDS[stack.plan.config_kind]}->{KINDS[config.plan.config_kind]}"
    before, after = (
        target_for("ttnn").plan_cells(each.plan) | {"fuse_batch": each.problem.options.fuse_batch}
        for each in (stack, config)
    )
    fields = [f"{name} {before[name]}->{cell}" for name, cell in after.items() if cell != before[name]]
    return f"Changes {', '.join(fields)}" if fields else "Only a tensor's layout changes"


def _arguments(config: Config) -> dict[str, Any]:
    """The config's arguments as plain values. The module turns a grid back into a ttnn.CoreCoord."""
    arguments = config_call(config.problem, config.plan).arguments
    return {
        name: tuple(value.arguments.values()) if isinstance(value, ValueCall) else value
        for name, value in arguments.items()
    }


def _keywords(values: Mapping[str, Any]) -> str:
    return f"dict({', '.join(f'{name}={value!r}' for name, value in values.items())})"


def _wrapped(text: str, later_indent: str) -> str:
    """Wraps text for three levels of indentation, breaking lines only after a comma or a full stop."""
    joined = re.sub(r"(?<![,.]) |(?<=\d,) (?=\d)", "\0", text)
    lines = fill(
        joined, _WIDTH - 12, subsequent_indent=later_indent, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")


def _block(opening: str, lines: Iterable[str], closing: str) -> str:
    inside = indent("\n".join(lines), "    ")
    return f"{opening}\n{inside}\n{closing}" if inside else opening + closing
