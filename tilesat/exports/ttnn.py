"""A TT-NN plan as the arguments of `ttnn.matmul`, `ttnn.linear` or `minimal_matmul`."""

import inspect
from collections.abc import Callable
from typing import Any

from tilesat.batches.solving import baseline_of, best_of
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.kernel_config import accuracy_warning
from tilesat.costmodel.ttnn.options import ACTIVATIONS, Layout, Op, TtnnProblem, with_options
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.release import BANK_WORKERS, Release, release_text
from tilesat.costmodel.ttnn.tt_transformers import has_math_approx
from tilesat.costmodel.ttnn.work import Work
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece
from tilesat.exports.ttnn_tensors import DTYPES, memory_config, tensors
from tilesat.exports.ttnn_values import Call, Name, as_json, as_python
from tilesat.exports.ttnn_version import require_ttnn, ttnn_is_older, ttnn_version

_PROGRAM_CLASSES = {
    Kind.MCAST_2D: "MatmulMultiCoreReuseMultiCastProgramConfig",
    Kind.MCAST_IN0: "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    Kind.MCAST_IN1: "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    Kind.DRAM_SHARDED: "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig",
    Kind.REUSE: "MatmulMultiCoreReuseProgramConfig",
}
# Plan fields that are no argument of the config, or go into it in another form.
_OTHER_FIELDS = ("config_kind", "grid_x", "grid_y", "transpose_mcast", "in0_shard_cores")
_WORKERS = "num_workers_per_dram_bank"
_APPLY = (
    "Pass every argument to the op, with tensors that lie in memory as listed.",
    "Given a program config but no compute kernel config, the library silently lowers bf16 to LoFi.",
)
_PLANS = "Each row's call, with the shape, type and memory of its tensors: op(a, b, **kwargs)."


class TtnnExporter(Exporter):
    languages = ("python", "json")
    families = ("multicast", "sharded_multicast", "dram_sharded", "reuse", "minimal", "multi_core")

    def preamble(self, language: Language) -> str:
        heading = "".join(f"# {line}\n" for line in _APPLY)
        return f"{heading}import ttnn\n\n\n{version_functions()}\n\n# {_PLANS}\nPLANS = []\n"

    def render(self, row: ExportRow, language: Language) -> Piece:
        return _piece(row, plan_call(row.result), row.result, language)

    def render_default(self, row: ExportRow, language: Language) -> Piece:
        baseline = baseline_of(row.result.settled_problem) if row.problem.options.preset else None
        return _piece(row, default_call(row.result), baseline, language)


def version_functions() -> str:
    """The source of the functions with which a Python export checks the installed ttnn."""
    functions: tuple[Callable[..., object], ...] = (ttnn_version, ttnn_is_older, require_ttnn)
    return "\n\n".join(map(inspect.getsource, functions))


def release_guard(release: Release) -> str:
    """A line that raises on an older ttnn. It needs `import ttnn` and `version_functions` before it."""
    return f'require_ttnn(ttnn, "{release_text(release)}")'


def one_worker_fallback(result: Result) -> Call | None:
    """The config to use on a ttnn that has only one worker for each bank, or None if none is needed.

    It is needed if the plan has several workers and no release is stated. It keeps the plan's shards.
    """
    problem, plan = result.settled_problem, result.plan
    if problem.options.ttnn_release or getattr(plan, _WORKERS, 1) == 1:
        return None
    pins = {name: value for name, value in vars(plan).items() if name != "in0_block_w"}
    fallback = best_of(Query(problem, pins | {_WORKERS: 1}))
    return _program_config(problem, fallback.plan) if fallback else None


def plan_call(result: Result) -> dict[str, Any]:
    """An entry of PLANS, without its name."""
    problem = result.settled_problem
    operands = tensors(problem, result.plan)
    if result.plan.config_kind == Kind.MULTI_CORE:
        return unconfigured_call(problem, operands)
    op, bias_keyword = _op(problem, result.plan.config_kind == Kind.MINIMAL)
    return {"op": op, "kwargs": _kwargs(problem, result.plan), **operands, **bias_keyword}


def default_call(result: Result) -> dict[str, Any]:
    """The call that runs without tilesat: a preset's config, or else no config and an interleaved B."""
    problem = result.settled_problem
    if problem.options.preset and (baseline := baseline_of(problem)):
        return plan_call(baseline)
    if problem.options.in1_mem == Layout.DRAM_WIDTH_SHARDED:
        problem = with_options(problem, in1_mem=int(Layout.DRAM_INTERLEAVED))
    return unconfigured_call(problem, tensors(problem, result.plan))


def unconfigured_call(problem: TtnnProblem, operands: dict[str, Any]) -> dict[str, Any]:
    is_minimal = problem.options.op == Op.MINIMAL
    op, bias_keyword = _op(problem, is_minimal)
    kwargs = _common_kwargs(problem) | ({} if is_minimal else _transposes(problem))
    if activation := _activation(problem):
        kwargs["fused_activation" if is_minimal else "activation"] = activation
    return {"op": op, "kwargs": kwargs, **operands, **bias_keyword}


def _piece(row: ExportRow, call: dict[str, Any], planned: Result | None, language: Language) -> Piece:
    op, kwargs, warning = call["op"], call["kwargs"], accuracy_warning(row.result.settled_problem)
    fallback, since = planned and one_worker_fallback(planned), release_text(BANK_WORKERS)
    if language == "json":
        operands = {name: value for name, value in call.items() if name != "kwargs"}
        piece = as_json({"op": op, **kwargs, **operands, "apply": " ".join(_APPLY)})
        extras = {
            "warning": warning,
            "ttnn_release": release_text(row.problem.options.ttnn_release),
            "older_ttnn": fallback and {"before": since, "program_config": as_json(fallback)},
        }
        return piece | {name: extra for name, extra in extras.items() if extra}
    if fallback:
        older, newer = as_python(fallback), as_python(kwargs["program_config"])
        choice = f'{older} if ttnn_is_older(ttnn, "{since}") else {newer}'
        kwargs = {**kwargs, "program_config": Name(choice, module="")}
    entry = {"name": row.name, **call, "kwargs": Name(row.identifier, module="")}
    bias = f", {call['bias_keyword']}=bias" if "bias_keyword" in call else ""
    lines = [
        *([release_guard(release)] if (release := row.problem.options.ttnn_release) else []),
        *([f"# Warning: {warning}."] if warning else []),
        *([f"# Before {since}, ttnn has one worker for each bank, and takes longer."] if fallback else []),
        f"# {as_python(op)}(a, b{bias}, **{row.identifier})",
        f"{row.identifier} = {as_python(kwargs)}",
        f"PLANS.append({as_python(entry)})",
    ]
    return "\n".join(lines) + "\n"


def _op(problem: TtnnProblem, is_minimal: bool) -> tuple[Name, dict[str, str]]:
    """The callable, and its `bias_keyword` if there is a bias."""
    has_bias = problem.matmul.bias
    op = "experimental.minimal_matmul" if is_minimal else "linear" if has_bias else "matmul"
    return Name(op), {"bias_keyword": "bias_tensor" if is_minimal else "bias"} if has_bias else {}


def _kwargs(problem: TtnnProblem, plan: Any) -> dict[str, Any]:
    common = _common_kwargs(problem)
    if plan.config_kind == Kind.MINIMAL:
        return {"config": _minimal_config(plan), "fused_activation": _activation(problem), **common}
    return {"program_config": _program_config(problem, plan), **common, **_transposes(problem)}


def _common_kwargs(problem: TtnnProblem) -> dict[str, Any]:
    return {
        "compute_kernel_config": _kernel_config(problem),
        "dtype": DTYPES[problem.matmul.out_dtype],
        "memory_config": memory_config(problem.options.out_mem),
    }


def _transposes(problem: TtnnProblem) -> dict[str, bool]:
    return {"transpose_a": bool(problem.matmul.trans_a), "transpose_b": bool(problem.matmul.trans_b)}


def config_call(problem: TtnnProblem, plan: Any) -> Call:
    return _minimal_config(plan) if plan.config_kind == Kind.MINIMAL else _program_config(problem, plan)


def _sizes(plan: Any) -> dict[str, int]:
    return {name: size for name, size in vars(plan).items() if name not in _OTHER_FIELDS}


def _program_config(problem: TtnnProblem, plan: Any) -> Call:
    kind, arguments = Kind(plan.config_kind), dict[str, Any]()
    if kind != Kind.DRAM_SHARDED:
        arguments["compute_with_storage_grid_size"] = plan.grid_x, plan.grid_y
    arguments |= _sizes(plan)
    # Older releases lack the argument, and have one worker.
    if arguments.get(_WORKERS) == 1:
        del arguments[_WORKERS]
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
    """The compute kernel config. ttnn uses the class named for Wormhole on Blackhole too."""
    options = problem.options
    arguments = {
        "math_fidelity": Name(FIDELITIES[options.fidelity], module="ttnn.MathFidelity"),
        "math_approx_mode": has_math_approx(problem),
        "fp32_dest_acc_en": bool(options.fp32_dest_acc),
        "packer_l1_acc": bool(options.packer_l1_acc),
    }
    if options.throttle_level:
        arguments["throttle_level"] = Name(f"LEVEL_{options.throttle_level}", module="ttnn.ThrottleLevel")
    return Call("WormholeComputeKernelConfig", arguments)


def _activation(problem: TtnnProblem) -> Call | None:
    if not problem.options.fused_activation:
        return None
    name = ACTIVATIONS[problem.options.fused_activation]
    arguments: dict[str, Any] = {
        "op_type": Name(name.removesuffix("_approx").upper(), module="ttnn.UnaryOpType")
    }
    if name.startswith("gelu"):
        arguments["approximate"] = float(name == "gelu_approx")
    return Call("UnaryWithParam", arguments, by_position=True)
