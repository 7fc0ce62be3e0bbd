"""A TT-NN plan as the arguments of `ttnn.matmul`."""

from collections.abc import Mapping
from typing import Any

from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.kernel_config import accuracy_warning
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece

_DTYPES = {"bf16": "bfloat16", "fp32": "float32", "bfp8_b": "bfloat8_b", "bfp4_b": "bfloat4_b"}
_SIZES = (
    "in0_block_w",
    "per_core_M",
    "per_core_N",
    "out_block_h",
    "out_block_w",
    "out_subblock_h",
    "out_subblock_w",
)
# The library has one compute kernel config for Wormhole and Blackhole, under this name.
_KERNEL_CONFIG = "WormholeComputeKernelConfig"
_APPLY = (
    "Pass every argument to ttnn.matmul, or to ttnn.linear for a bias, with DRAM-interleaved tensors.",
    "Given a program config but no compute kernel config, the library silently lowers bf16 to LoFi.",
)
_PLANS = "Each row's call, with the shape, type and memory of its tensors: op(a, b, **kwargs)."


class TtnnExporter(Exporter):
    languages = ("python", "json")
    families = ("multicast",)

    def preamble(self, language: Language) -> str:
        return "".join(f"# {line}\n" for line in _APPLY) + f"import ttnn\n\n# {_PLANS}\nPLANS = []\n"

    def render(self, row: ExportRow, language: Language) -> Piece:
        program_class, program = _program_config(row)
        kernel = _kernel_config(row)
        matmul = row.problem.matmul
        dtype = _DTYPES[matmul.out_dtype]
        transposes = {"transpose_a": bool(matmul.trans_a), "transpose_b": bool(matmul.trans_b)}
        warning = accuracy_warning(row.problem)
        if language == "json":
            return {
                "program_config": {"class": program_class, **program},
                "compute_kernel_config": {"class": _KERNEL_CONFIG, **kernel},
                "dtype": dtype,
                **transposes,
                "apply": " ".join(_APPLY),
                **({"warning": warning} if warning else {}),
            }
        kernel["math_fidelity"] = f"ttnn.MathFidelity.{kernel['math_fidelity']}"
        arguments = {
            "program_config": _call(f"ttnn.{program_class}", program),
            "compute_kernel_config": _call(f"ttnn.{_KERNEL_CONFIG}", kernel),
            "dtype": f"ttnn.{dtype}",
            "memory_config": "ttnn.DRAM_MEMORY_CONFIG",
            **transposes,
        }
        usage = "ttnn.linear(a, b, bias=bias" if matmul.bias else "ttnn.matmul(a, b"
        lines = [
            *([f"# Warning: {warning}."] if warning else []),
            f"# {usage}, **{row.identifier})",
            f"{row.identifier} = {_call('dict', arguments)}",
            f"PLANS.append({_call('dict', _plan_entry(row))})",
        ]
        return "\n".join(lines) + "\n"


def _plan_entry(row: ExportRow) -> dict[str, Any]:
    matmul = row.problem.matmul
    m, k, n = matmul.m, matmul.k, matmul.n
    b_batch = 1 if row.problem.options.shared_b else matmul.batch
    tensors = {
        "a": ([1, matmul.batch, *((k, m) if matmul.trans_a else (m, k))], matmul.dtype),
        "b": ([1, b_batch, *((n, k) if matmul.trans_b else (k, n))], matmul.b_dtype),
    }
    entry: dict[str, Any] = {"name": ascii(row.name), "op": "ttnn.matmul", "kwargs": row.identifier}
    if matmul.bias:
        tensors["bias"] = ([1, n], "fp32" if matmul.out_dtype == "fp32" else "bf16")
        entry |= {"op": "ttnn.linear", "bias_keyword": '"bias"'}
    for operand, (shape, dtype) in tensors.items():
        entry[f"{operand}_shape"] = shape
        entry[f"{operand}_dtype"] = f"ttnn.{_DTYPES[dtype]}"
        entry[f"{operand}_memory"] = "ttnn.DRAM_MEMORY_CONFIG"
    return entry


def _program_config(row: ExportRow) -> tuple[str, dict[str, Any]]:
    plan = row.plan
    arguments = {
        "compute_with_storage_grid_size": (plan.grid_x, plan.grid_y),
        **{name: getattr(plan, name) for name in _SIZES},
        # The library can only fold a batch into M if it shares one B.
        "fuse_batch": Work.of(row.problem).batch == 1,
        "fused_activation": None,
    }
    if plan.is_kind(Kind.MCAST_2D):
        arguments["transpose_mcast"] = bool(plan.transpose_mcast)
        return "MatmulMultiCoreReuseMultiCastProgramConfig", arguments
    arguments["mcast_in0"] = plan.is_kind(Kind.MCAST_IN0)
    return "MatmulMultiCoreReuseMultiCast1DProgramConfig", arguments


def _kernel_config(row: ExportRow) -> dict[str, Any]:
    options = row.problem.options
    return {
        "math_fidelity": FIDELITIES[options.fidelity],
        "math_approx_mode": False,
        "fp32_dest_acc_en": bool(options.fp32_dest_acc),
        "packer_l1_acc": bool(options.packer_l1_acc),
    }


def _call(function: str, arguments: Mapping[str, Any]) -> str:
    """One keyword argument a line. A text value is code."""
    lines = "".join(f"\n{name}={value}," for name, value in arguments.items())
    indented = lines.replace("\n", "\n    ")
    return f"{function}({indented}\n)"
