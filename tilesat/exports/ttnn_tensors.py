"""The tensors that a TT-NN plan needs: their shapes, types and memory configs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilesat.costmodel.registry import target_for
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import LAYOUTS, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work, bias_dtype
from tilesat.exports.ttnn_values import Call, Name

DTYPES = {
    "bf16": Name("bfloat16"),
    "fp32": Name("float32"),
    "bfp8_b": Name("bfloat8_b"),
    "bfp4_b": Name("bfloat4_b"),
}


def tensors(problem: TtnnProblem, plan: Any) -> dict[str, Any]:
    """`a_shape`, `a_dtype` and `a_memory`, and the same entries for B and any bias."""
    family: Any = target_for(problem.kernel).family_of(plan)
    return placed_tensors(problem, family.l1_shards(problem, plan), plan.config_kind == Kind.MINIMAL)


def placed_tensors(
    problem: TtnnProblem, l1_shards: Mapping[str, Shards], is_minimal: bool = False
) -> dict[str, Any]:
    matmul, options, shards = problem.matmul, problem.options, dict(l1_shards)
    m, k, n = matmul.m, matmul.k, matmul.n
    if options.in1_mem == Layout.DRAM_WIDTH_SHARDED:
        work, banks = Work.of(problem), problem.chip.banks
        shards["b"] = Shards(banks, banks, work.kt, work.bank_tiles)
        # ttnn.matmul reads the bias from the banks just as it reads B, whatever its memory config says.
        if not is_minimal:
            shards["bias"] = replace(shards["b"], height=1)
    a_shape = [1, 1 if options.shared_a else matmul.batch, *((k, m) if matmul.trans_a else (m, k))]
    b_shape = [1, 1 if options.shared_b else matmul.batch, *((n, k) if matmul.trans_b else (k, n))]
    operands = {
        "a": (a_shape, matmul.dtype, memory_config(options.in0_mem, shards.get("a"))),
        "b": (b_shape, matmul.b_dtype, memory_config(options.in1_mem, shards.get("b"))),
    }
    if matmul.bias:
        bias_layout = options.in1_mem if "bias" in shards else Layout.DRAM_INTERLEAVED
        bias_memory = memory_config(bias_layout, shards.get("bias"))
        operands["bias"] = [1, n], bias_dtype(matmul), bias_memory
    return {
        f"{operand}_{part}": value
        for operand, (shape, dtype, memory) in operands.items()
        for part, value in {"shape": shape, "dtype": DTYPES[dtype], "memory": memory}.items()
    }


def memory_config(layout: int, shards: Shards | None = None) -> Name | Call:
    """A ttnn memory config. An output has no `shards`, because the op decides its shards."""
    buffer, _, arrangement = LAYOUTS[layout].upper().partition("_")
    if shards is None:
        return Name(f"{buffer}_{arrangement}_MEMORY_CONFIG".replace("_INTERLEAVED", ""))
    shard_spec = {
        "grid": Call("CoreRangeSet", {"ranges": _core_ranges(shards)}, by_position=True),
        "shape": [shards.height * TILE, shards.width * TILE],
        "orientation": Name("COL_MAJOR" if shards.column_major else "ROW_MAJOR", "ttnn.ShardOrientation"),
    }
    arguments = {
        "memory_layout": Name(arrangement, "ttnn.TensorMemoryLayout"),
        "buffer_type": Name(buffer, "ttnn.BufferType"),
        "shard_spec": Call("ShardSpec", shard_spec, by_position=True),
    }
    return Call("MemoryConfig", arguments, by_position=True)


def _core_ranges(shards: Shards) -> list[Call]:
    """The shards' cores as ranges: one for the full rows, and one for a partly filled last row."""
    rows, rest = divmod(shards.cores, shards.row_length)
    full_rows = [_core_range(0, shards.row_length - 1, rows - 1)] if rows else []
    return full_rows + ([_core_range(rows, rest - 1, rows)] if rest else [])


def _core_range(first_row: int, last_column: int, last_row: int) -> Call:
    corners = {"start": (0, first_row), "end": (last_column, last_row)}
    coordinates = {
        name: Call("CoreCoord", {"x": x, "y": y}, by_position=True) for name, (x, y) in corners.items()
    }
    return Call("CoreRange", coordinates, by_position=True)
