"""Lowers exported Triton kernels for their chips, or runs them in the interpreter."""

import itertools
import math
import re
import subprocess
from pathlib import Path

import torch
import triton
from judging import FOLDER, judge_all

TORCH_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "int8": torch.int8}
BUFFER_NAMES = {"cbuf": "L1", "cc": "L0C"}
BUFFER = re.compile(r"pointer_cast\((.*?)\) : memref<([\dx]+)x[a-z]+(\d+), #hivm.address_space<(\w+)>")


def linalg(module, plan, soc):
    from triton._C.libtriton import ir
    from triton.backends.ascend import compiler
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    backend = compiler.AscendBackend(GPUTarget("npu", soc, 0))
    options = backend.parse_options(module.compiler_options(plan))
    operand, result = ("*i8", "*i32") if plan.dtype == "int8" else (f"*{plan.dtype}",) * 2
    signature = {"a": operand, "b": operand, "ones": result, "bias": result, "c": result, "M": "i32"}
    source, context = ASTSource(module.matmul_kernel, signature, module.constants(plan)), ir.context()
    ir.load_dialects(context)
    traced = source.make_ir(options, backend.get_codegen_implementation(), backend.get_module_map(), context)
    metadata = dict(vars(options))
    # Named ops keep mix_mode, without which the 950's compiler sends the sums through UB.
    tiled = compiler.make_ttir(traced, metadata, options)
    return compiler.ttir_to_linalg(tiled, metadata, options, named_ops=True), options


def lower(module, trial):
    """The compiler runs up to its last stage, hivmc, which only CANN has. So it always ends in an error."""
    import ascendnpuir

    text, options = linalg(module, module.PLANS[0], trial["soc"])
    (FOLDER / "in.mlir").write_text(text)
    program = "bishengir-compile-a5" if "950" in trial["soc"] else "bishengir-compile"
    command = [
        *(Path(ascendnpuir.__file__).parent / "bin" / program, "in.mlir", "-o", "out"),
        *(f"--target={trial['soc']}", "--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true"),
        f"--enable-auto-multi-buffer={options.multibuffer}",
        f"--limit-auto-multi-buffer-of-local-buffer={options.limit_auto_multi_buffer_of_local_buffer}",
        f"--enable-hivm-unit-flag-sync={options.unit_flag}",
        *("--mlir-disable-threading", "--mlir-print-ir-after=hivm-plan-memory"),
    ]
    log = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True).stderr
    ends = {}
    for addresses, shape, bits, space in BUFFER.findall(log.rpartition("IR Dump After")[2]):
        size_bytes, name = (
            math.prod(map(int, shape.split("x"))) * int(bits) // 8,
            BUFFER_NAMES.get(space, space),
        )
        for address in re.findall(r"%c(\d+)_i64", addresses):
            ends[name] = max(ends.get(name, 0), int(address) + size_bytes)
    return ends if "hivmc" in log and ends.keys() == {"L1", "L0C"} else {"error": f"{ends} {log[-400:]}"}


def is_exact(multiply, m, k, n, batch, dtype, trans_b, bias):
    """Small integers have the same sum in any order."""
    generator, kind = torch.Generator().manual_seed(0), TORCH_TYPES[dtype]
    stack = (batch,) if batch > 1 else ()
    shapes = ((*stack, m, k), (*stack, k, n), (n,))
    a, b, offsets = (torch.randint(-2, 3, shape, generator=generator) for shape in shapes)
    stored_b = (b.mT if trans_b else b).contiguous().to(kind)
    result = multiply(a.to(kind), stored_b, trans_b=trans_b, bias=offsets.to(kind) if bias else None)
    expected = (a @ b + offsets * bias).to(torch.int32 if dtype == "int8" else kind)
    return result.dtype == expected.dtype and torch.equal(result, expected)


def run(module, trial):
    """The walk is read off the address of each block's first element."""
    from triton.runtime.interpreter import interpreter_builder

    plan, starts = module.PLANS[0], []
    store = interpreter_builder.create_masked_store

    def watched(pointers, value, *rest):
        starts.append((int(pointers.data.flat[0]), value.data.itemsize, interpreter_builder.grid_idx[0]))
        return store(pointers, value, *rest)

    interpreter_builder.create_masked_store = watched
    try:
        exact = is_exact(module.matmul, *plan[:7])
    finally:
        del interpreter_builder.create_masked_store
    places, rounds = {}, [itertools.count(core, plan.cores) for core in range(plan.cores)]
    for address, item_bytes, core in starts:
        top, left = divmod((address - starts[0][0]) // item_bytes, plan.n)
        places[next(rounds[core])] = [top // plan.BLOCK_M, left // plan.BLOCK_N]
    return {"is_exact": exact, "walk": [places[index] for index in range(len(places) // plan.batch)]}


def borrow(module, trial):
    """Shapes that have no plan: one can borrow, and one is of another type."""
    try:
        is_exact(module.matmul, 8, 8, 8, 1, "fp32", False, False)
        refuses = False
    except ValueError as error:
        refuses = "no plan in this file" in str(error)
    return {"is_exact": is_exact(module.matmul, 150, 33, 70, 2, "bf16", True, False), "refuses": refuses}


def autotune(module, trial):
    from triton.backends.ascend.compiler import NPUOptions
    from triton.runtime import interpreter

    import tilesat

    # Or the interpreter takes the compiler's options for arguments.
    interpreter.RESERVED_KWS += list(NPUOptions.__dataclass_fields__)
    sides = (16, 32, 64, 128, 256, 512)
    names = ("BLOCK_M", "BLOCK_N", "BLOCK_K")
    configs = [
        triton.Config(dict(zip(names, each, strict=True))) for each in itertools.product(sides, repeat=3)
    ]

    def no_timer(call, quantiles):
        call()
        return [0.0] * len(quantiles)

    hook = {"early_config_prune": tilesat.early_config_prune("ascend-910b3")}
    tuned = triton.autotune(configs, ["M", "N", "K"], prune_configs_by=hook, do_bench=no_timer)(
        module.matmul_kernel
    )

    def multiply(a, b, **_):
        plan = module.PLANS[0]._replace(m=a.shape[0], k=b.shape[0], n=b.shape[1])
        constants = {name: value for name, value in module.constants(plan).items() if name not in names}
        c = a.new_empty((plan.m, plan.n))
        tuned[(plan.cores,)](a, b, c, c, c, plan.m, **constants)
        return c

    return {
        "is_exact": is_exact(multiply, 200, 300, 100, 1, "fp16", False, False),
        "timed": len(tuned.configs_timings),
    }


judge_all({"lower": lower, "run": run, "borrow": borrow, "autotune": autotune})
