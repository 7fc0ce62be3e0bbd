"""A TT-NN plan as the arguments of `ttnn.matmul`, `ttnn.linear` or `minimal_matmul`."""

from typing import Any

from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.kernel_config import accuracy_warning
from tilesat.costmodel.ttnn.options import ACTIVATIONS, TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece
from tilesat.exports.ttnn_tensors import DTYPES, memory_config, tensors
from tilesat.exports.ttnn_values import Call, Name, as_json, as_python

_PROGRAM_CLASSES = {
    Kind.MCAST_2D: "MatmulMultiCoreReuseMultiCastProgramConfig",
    Kind.MCAST_IN0: "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    Kind.MCAST_IN1: "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    Kind.DRAM_SHARDED: "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig",
    Kind.REUSE: "MatmulMultiCoreReuseProgramConfig",
}
# Plan fields that are no argument of the config, or go into it in another form.
_OTHER_FIELDS = ("config_kind", "grid_x", "grid_y", "transpose_mcast", "in0_shard_cores")
_APPLY = (
    "Pass every argument to the op, with tensors that lie in memory as listed.",
    "Given a program config but no compute kernel config, the library silently lowers bf16 to LoFi.",
)
_PLANS = "Each row's call, with the shape, type and memory of its tensors: op(a, b, **kwargs)."


class TtnnExporter(Exporter):
    languages = ("python", "json")
    families = ("multicast", "sharded_multicast", "dram_sharded", "reuse", "minimal")

    def preamble(self, language: Language) -> str:
        return "".join(f"# {line}\n" for line in _APPLY) + f"import ttnn\n\n# {_PLANS}\nPLANS = []\n"

    def render(self, row: ExportRow, language: Language) -> Piece:
        problem, plan = row.result.settled_problem, row.plan
        kwargs, warning = _kwargs(problem, plan), accuracy_warning(problem)
        op, bias_keyword = _op(problem, plan)
        operands = {
            **tensors(problem, plan),
            **({"bias_keyword": bias_keyword} if problem.matmul.bias else {}),
        }
        if language == "json":
            piece = as_json({"op": op, **kwargs, **operands, "apply": " ".join(_APPLY)})
            return {**piece, "warning": warning} if warning else piece
        entry = {"name": row.name, "op": op, "kwargs": Name(row.identifier, module=""), **operands}
        bias = f", {bias_keyword}=bias" if problem.matmul.bias else ""
        lines = [
            *([f"# Warning: {warning}."] if warning else []),
            f"# {as_python(op)}(a, b{bias}, **{row.identifier})",
            f"{row.identifier} = {as_python(kwargs)}",
            f"PLANS.append({as_python(entry)})",
        ]
        return "\n".join(lines) + "\n"


def _op(problem: TtnnProblem, plan: Any) -> tuple[Name, str]:
    """The callable, and its keyword for a bias."""
    if plan.config_kind == Kind.MINIMAL:
        return Name("experimental.minimal_matmul"), "bias_tensor"
    return Name("linear" if problem.matmul.bias else "matmul"), "bias"


def _kwargs(problem: TtnnProblem, plan: Any) -> dict[str, Any]:
    matmul = problem.matmul
    common = {
        "compute_kernel_config": _kernel_config(problem),
        "dtype": DTYPES[matmul.out_dtype],
        "memory_config": memory_config(problem.options.out_mem),
    }
    if plan.config_kind == Kind.MINIMAL:
        return {"config": _minimal_config(plan), "fused_activation": _activation(problem), **common}
    transposes = {"transpose_a": bool(matmul.trans_a), "transpose_b": bool(matmul.trans_b)}
    return {"program_config": _program_config(problem, plan), **common, **transposes}


def _sizes(plan: Any) -> dict[str, int]:
    return {name: size for name, size in vars(plan).items() if name not in _OTHER_FIELDS}


def _program_config(problem: TtnnProblem, plan: Any) -> Call:
    kind, arguments = Kind(plan.config_kind), dict[str, Any]()
    if kind != Kind.DRAM_SHARDED:
        arguments["compute_with_storage_grid_size"] = plan.grid_x, plan.grid_y
    arguments |= _sizes(plan)
    if kind not in (Kind.DRAM_SHARDED, Kind.REUSE):
        arguments["fuse_batch"] = Work.of(problem).batch == 1
    if kind != Kind.REUSE:
        arguments["fused_activation"] = _activation(problem)
    if kind == Kind.MCAST_2D:
        arguments["transpose_mcast"] = bool(plan.transpose_mcast)
    if kind in (Kind.MCAST_IN0, Kind.MCAST_IN1):
        arguments["mcast_in0"] = kind == Kind.MCAST_IN0
    return Call(_PROGRAM_CLASSES[kind], arguments)


def _minimal_config(plan: Any) -> Call:
    sizes = {name.removeprefix("out_"): size for name, size in _sizes(plan).items()}
    grid = Call("CoreCoord", {"x": plan.grid_x, "y": plan.grid_y}, by_position=True)
    return Call("MinimalMatmulConfig", {**sizes, "compute_with_storage_grid_size": grid})


def _kernel_config(problem: TtnnProblem) -> Call:
    """The library has one for Wormhole and Blackhole, under this name."""
    options = problem.options
    arguments = {
        "math_fidelity": Name(FIDELITIES[options.fidelity], module="ttnn.MathFidelity"),
        "math_approx_mode": False,
        "fp32_dest_acc_en": bool(options.fp32_dest_acc),
        "packer_l1_acc": bool(options.packer_l1_acc),
    }
    return Call("WormholeComputeKernelConfig", arguments)


def _activation(problem: TtnnProblem) -> Call | None:
    if not problem.options.fused_activation:
        return None
    name = ACTIVATIONS[problem.options.fused_activation]
    arguments: dict[str, Any] = {"op_type": Name(name.upper(), module="ttnn.UnaryOpType")}
    if name == "gelu":
        arguments["approximate"] = 0.0
    return Call("UnaryWithParam", arguments, by_position=True)
