"""`--tp` and `--fuse`, by the tensor-parallel plan that a model's class carries."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.network import Network, Weight
from tilesat.inputs.models.traced.recorder import Use

# Each device keeps its own slice of the output, so in attention a slice must be whole heads.
_LOCAL_COLUMNS = ("colwise", "unit_colwise")
_WHOLE = ("", "replicate", "replicated_with_grad_allreduce", "mla_kv_a_proj")


def styles(model: Any, uses: list[Use], flag: str) -> list[str]:
    """How the plan shards each use, such as "colwise"; empty where it says nothing."""
    plan = {
        re.compile(re.escape(pattern).replace(r"\*", r"[\d*]+")): style
        for pattern, style in (getattr(model, "_tp_plan", None) or {}).items()
    }
    found = [next((plan[each] for each in plan if each.fullmatch(use.weight.name)), "") for use in uses]
    # A class may have a plan for its head alone, which is not enough.
    if not any(style and re.search(r"\d", use.weight.name) for use, style in zip(uses, found, strict=True)):
        raise InputError(
            f"{flag}: {type(model).__name__} has no tensor-parallel plan to say how; leave it out"
        )
    return [style if isinstance(style, str) else type(style).__name__.lower() for style in found]


def sharded(model: Any, uses: list[Use], net: Network) -> tuple[list[Use], list[Use]]:
    """One device's matmuls, and those of them that stay whole."""
    planned = list(zip(uses, styles(model, uses, "--tp"), strict=True))
    shards = [replace(use, weight=_shard(model, use.weight, style, net)) for use, style in planned]
    return shards, [use for use, style in planned if style in _WHOLE]


def _shard(model: Any, weight: Weight, style: str, net: Network) -> Weight:
    if style in _WHOLE or (weight.routing and net.expert_slices == 1):
        return weight
    if weight.routing and net.expert_slices != net.options.tp:
        raise InputError(
            "--ep: this model's experts can be whole or follow --tp; give 1 or a multiple of --tp"
        )
    if weight.batch > 1 or not re.search("(col|row)wise", style):
        raise InputError(f"--tp: the model's plan shards {weight.name} as {style!r}, which is not understood")
    # The styles name the axes of a matrix stored as [n, k].
    if ("colwise" in style) != weight.stored_nk:
        return replace(weight, k=net.split_width(weight.k))
    if style in _LOCAL_COLUMNS and (width := _whole_heads(model, weight, net)):
        return replace(weight, n=width)
    return replace(weight, n=net.split_width(weight.n))


def _whole_heads(model: Any, weight: Weight, net: Network) -> int | None:
    """A device's width of a key or value projection. Also checks that the query heads divide."""
    ancestors = [weight.name[: dot.start()] for dot in re.finditer(r"\.", weight.name.partition("*")[0])]
    blocks = [model.get_submodule(path) for path in reversed(ancestors)]
    attention = next((block for block in blocks if "Attention" in type(block).__name__), None)
    if attention is None:
        return None
    config = getattr(attention, "config", None)
    heads = getattr(attention, "num_heads", None) or getattr(attention, "heads", None)
    if heads := heads or getattr(config, "num_attention_heads", None):
        net.split_heads(heads)
    role = re.search(r"\.([kv])_proj\b", weight.name)
    if role is None:
        return None
    head_dim = getattr(attention, f"{role[1]}_head_dim", None) or getattr(attention, "head_dim", None)
    if not head_dim or weight.n % head_dim:
        raise InputError(f"--tp: the size of the heads of {weight.name} is not known")
    return int(net.split_kv_heads(weight.n // head_dim) * head_dim)


def fused(model: Any, uses: list[Use]) -> list[Use]:
    """Join the layers of one block that the plan shards by columns and that read the same tensor."""
    groups: dict[object, list[Use]] = defaultdict(list)
    for place, (use, style) in enumerate(zip(uses, styles(model, uses, "--fuse"), strict=True)):
        weight = use.weight
        is_joinable = style in _LOCAL_COLUMNS and use.source is not None and weight.routing is None
        block = weight.name.rpartition(".")[0]
        groups[(block, use.source, weight.k, weight.stored_nk) if is_joinable else place].append(use)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: list[Use]) -> Use:
    weights = [use.weight for use in group]
    name = _joined_name([weight.name for weight in weights])
    width, bias = sum(weight.n for weight in weights), any(weight.bias for weight in weights)
    return replace(group[0], weight=replace(weights[0], name=name, n=width, bias=bias))


def _joined_name(names: list[str]) -> str:
    """q_proj, k_proj and v_proj make qkv_proj; gate_proj and up_proj make gate_up_proj."""
    start = re.sub(r"[^._]*$", "", names[0].removesuffix("_proj"))
    if not all(name.startswith(start) for name in names):
        start = re.sub(r"[^.]*$", "", start)
    end = "_proj" if all(name.endswith("_proj") for name in names) else ""
    parts = [name.removeprefix(start).removesuffix(end) for name in names]
    if all(len(part) == 1 for part in parts):
        return start + "".join(sorted(parts, key="qkv".find)) + end
    return start + "_".join(sorted(parts)) + end
