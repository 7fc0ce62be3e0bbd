"""The code of an exported module. It runs inside tt_transformers (the stack), without tilesat."""

# mypy: allow-untyped-defs, allow-untyped-calls
import functools
import logging

import ttnn

TILE = 32
PLANS: list = []
# ---- The code, which is the same for every plan.


def install(model_args_class):
    """Overrides the getters of the stack's ModelArgs. Call it before the model is built."""
    for name, planned in _GETTERS.items():
        if hasattr(model_args_class, name):
            setattr(model_args_class, name, _overriding(getattr(model_args_class, name), planned))
        else:
            _warn(f"this version of the stack has no {name}, so the plan may not fit together")
    if any(plan["interleaved"] for plan in PLANS):
        _warn("this plan stores weights in another layout, so TT_CACHE_PATH must be a cache of its own")
    return model_args_class


def _overriding(original, planned):
    @functools.wraps(original)
    def getter(self, *args, **kwargs):
        plan = _plan_for(self)
        ours = plan and planned(plan, lambda: original(self, *args, **kwargs), *args, **kwargs)
        return original(self, *args, **kwargs) if ours is None else ours

    return getter


def _plan_for(args):
    # A ModelArgs that was made with no device has no grid.
    if getattr(args, "max_grid_size", None) is None:
        return None
    chip = {"grid": (args.max_grid_size.x, args.max_grid_size.y), "dram_banks": args.dram_grid_size.x}
    is_plain = getattr(args, "prefetcher", None) is None and not getattr(args, "is_galaxy", False)
    for plan in PLANS:
        is_model = all(getattr(args, name, size) == size for name, size in plan["model"].items())
        has_vocabulary = not hasattr(args, "vocab_size") or args.vocab_size in plan["vocab_size"]
        if is_plain and is_model and has_vocabulary and plan["chip"] == chip:
            return plan
    _warn("no plan is for this model, chip and set-up, so the stack's own configs are used")
    return None


@functools.cache
def _warn(text):
    logging.getLogger(__name__).warning("%s: %s.", __name__, text)


# Each function below overrides one getter. It takes the plan, a function that returns the stack's own answer,
# and the getter's arguments. It returns None to leave the answer to the stack.


def _matmul(role):
    def config(plan, original, mode, seq_len=1, prefetcher=None):
        return _config(plan, (role, "decode" if mode.name == "DECODE" else seq_len), prefetcher)

    return config


def _head(plan, original, split_size=1, prefetcher=None):
    return _config(plan, ("lm_head", -(-split_size // TILE) * TILE), prefetcher)


def _config(plan, key, prefetcher):
    if prefetcher is not None or key not in plan["configs"]:
        return None
    kind, arguments = plan["configs"][key]
    if "compute_with_storage_grid_size" in arguments:
        grid = ttnn.CoreCoord(*arguments["compute_with_storage_grid_size"])
        arguments = {**arguments, "compute_with_storage_grid_size": grid}
    return getattr(ttnn, kind)(**arguments)


def _activation(name, in_prefill_too=False):
    def memory(plan, original, mode, prefetcher=None):
        applies = prefetcher is None and (in_prefill_too or mode.name == "DECODE")
        return _sharded(**plan["grids"][name]) if applies and name in plan["grids"] else None

    return memory


def _norm(plan, original, norm_type, mode, prefetcher=None):
    name = {"attn": "attn_norm", "ff": "mlp_norm", "lm_head": "head_norm"}.get(norm_type)
    if (memory := _activation(name)(plan, original, mode, prefetcher)) is None:
        return None
    cores, row_length, shard_tiles = map(plan["grids"][name].get, ("cores", "row_length", "shard_tiles"))
    config = ttnn.LayerNormShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=ttnn.CoreCoord(row_length, -(-cores // row_length)),
        subblock_w=next(width for width in (4, 3, 2, 1) if shard_tiles % width == 0),
        block_h=1,
        block_w=shard_tiles,
        inplace=False,
    )
    ours = {"sharded_program_config": config, "sharded_output_config": memory, "output_mem_config": None}
    return {**original(), **ours}


def _weight(plan, original, k, n, *others, **keywords):
    return ttnn.DRAM_MEMORY_CONFIG if (k, -(-n // TILE) * TILE) in plan["interleaved"] else None


def _sharded(cores, row_length, shard_tiles):
    """A width-sharded L1 layout on the first `cores` cores of a grid that has `row_length` columns."""
    rows, rest = divmod(cores, row_length)
    corners = [((0, 0), (row_length - 1, rows - 1))] + [((0, rows), (rest - 1, rows))] * (rest > 0)
    grid = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(*a), ttnn.CoreCoord(*b)) for a, b in corners])
    shards = ttnn.ShardSpec(grid, [TILE, shard_tiles * TILE], ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.L1, shards)


_GETTERS = {
    "get_attn_qkv_program_config": _matmul("qkv"),
    "get_attn_wo_program_config": _matmul("wo"),
    "get_mlp_ff1_3_prg_config": _matmul("gate_up"),
    "get_mlp_ff2_prg_config": _matmul("down"),
    "get_lm_head_program_config": _head,
    "get_residual_mem_config": _activation("residual"),
    "get_mlp_binary_mult_mem_config": _activation("down_input"),
    "get_lm_head_input_mem_config": _activation("head_norm", in_prefill_too=True),
    "get_norm_config": _norm,
    "create_dram_sharded_mem_config": _weight,
}
