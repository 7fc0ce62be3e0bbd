"""A stand-in for the ModelArgs of tt_transformers: its attributes and getters, with the stack's own answers.

It knows nothing of tilesat. The answers come as data: the stack's config for each matmul, and its grids.
"""

from enum import Enum
from functools import lru_cache
from types import SimpleNamespace

TILE = 32
Mode = Enum("Mode", {"DECODE": "decode", "PREFILL": "prefill"})


def sharded(ttnn, cores, row_length, shape, kind="WIDTH", buffer="L1"):
    """On the first cores from the origin, in rows of this length."""
    ranges = [
        ttnn.CoreRange(ttnn.CoreCoord(0, y), ttnn.CoreCoord(min(row_length, cores - first) - 1, y))
        for y, first in enumerate(range(0, cores, row_length))
    ]
    if cores % row_length == 0:
        ranges = [
            ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(row_length - 1, cores // row_length - 1))
        ]
    shards = ttnn.ShardSpec(ttnn.CoreRangeSet(ranges), shape, ttnn.ShardOrientation.ROW_MAJOR)
    layout = getattr(ttnn.TensorMemoryLayout, f"{kind}_SHARDED")
    return ttnn.MemoryConfig(layout, getattr(ttnn.BufferType, buffer), shards)


def model_args_class(ttnn):
    """A new class each time, since a plan installs itself on one."""
    cached = lru_cache(maxsize=None)

    class ModelArgs:
        def __init__(self, stack, grid, banks):
            vars(self).update(stack["attributes"], stack=stack, prefetcher=None)
            self.max_grid_size, self.dram_grid_size = SimpleNamespace(**grid), SimpleNamespace(x=banks, y=1)

        def _config(self, role, key):
            arguments = dict(self.stack["configs"][f"{role} {key}"])
            if grid := arguments.get("compute_with_storage_grid_size"):
                arguments["compute_with_storage_grid_size"] = ttnn.CoreCoord(*grid)
            return getattr(ttnn, arguments.pop("class"))(**arguments)

        def _matmul(self, role, mode, seq_len):
            return self._config(role, TILE if mode == Mode.DECODE else seq_len)

        def _activation(self, name):
            cores, row_length, shard_tiles = self.stack["grids"][name]
            return sharded(ttnn, cores, row_length, [TILE, shard_tiles * TILE])

        @cached
        def get_attn_qkv_program_config(self, mode, seq_len=1, prefetcher=None):
            return self._matmul("qkv", mode, seq_len)

        @cached
        def get_attn_wo_program_config(self, mode, seq_len=1, prefetcher=None):
            return self._matmul("wo", mode, seq_len)

        @cached
        def get_mlp_ff1_3_prg_config(self, mode, seq_len=1, prefetcher=None):
            return self._matmul("gate_up", mode, seq_len)

        @cached
        def get_mlp_ff2_prg_config(self, mode, seq_len=1, prefetcher=None):
            return self._matmul("down", mode, seq_len)

        @cached
        def get_lm_head_program_config(self, split_size=1, prefetcher=None):
            return self._config("lm_head", split_size)

        @cached
        def get_residual_mem_config(self, mode, prefetcher=None):
            return self._activation("residual") if mode == Mode.DECODE else ttnn.DRAM_MEMORY_CONFIG

        @cached
        def get_mlp_binary_mult_mem_config(self, mode):
            return self._activation("down_input") if mode == Mode.DECODE else ttnn.DRAM_MEMORY_CONFIG

        @cached
        def get_lm_head_input_mem_config(self, mode, prefetcher=None):
            return self._activation("head_norm")

        @cached
        def get_norm_config(self, norm_type, mode, prefetcher=None):
            name = {"attn": "attn_norm", "ff": "mlp_norm", "lm_head": "head_norm"}[norm_type]
            cores, row_length, shard_tiles = self.stack["grids"][name]
            config = ttnn.LayerNormShardedMultiCoreProgramConfig(
                compute_with_storage_grid_size=ttnn.CoreCoord(row_length, cores // row_length),
                subblock_w=max(width for width in range(1, 5) if shard_tiles % width == 0),
                block_h=1,
                block_w=shard_tiles,
                inplace=False,
            )
            memory = self._activation(name)
            return {
                "sharded_program_config": config,
                "sharded_output_config": memory,
                "output_mem_config": None,
            }

        def create_dram_sharded_mem_config(self, k, n):
            banks = self.dram_grid_size.x
            return sharded(ttnn, banks, banks, [k, -(-n // (TILE * banks)) * TILE], buffer="DRAM")

    return ModelArgs
