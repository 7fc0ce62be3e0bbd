"""Asks Huawei's bishengir-compile about a chip, and whether a K loop over one block fits it."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

PITCH = 65536
# Of the operands, and of their sums.
ELEMENT_TYPES = {
    "fp16": ("f16", "f32"),
    "bf16": ("bf16", "f32"),
    "fp32": ("f32", "f32"),
    "int8": ("i8", "i32"),
}
BUFFER_NAMES = {"cbuf": "L1", "cc": "L0C"}
SWITCHES = [
    f"--enable-{name}=true" for name in ("auto-multi-buffer", "hfusion-compile", "triton-kernel-compile")
]


def _load(name, offset, rows, columns, element):
    tile = f"{rows}x{columns}x{element}"
    view = f"memref<{tile}, strided<[{PITCH}, 1], offset: ?>>"
    return f"""
    %view_{name} = memref.reinterpret_cast %{name} to offset: [{offset}], sizes: [{rows}, {columns}],
        strides: [{PITCH}, 1] : memref<?x{element}> to {view}
    %buffer_{name} = memref.alloc() : memref<{tile}>
    memref.copy %view_{name}, %buffer_{name} : {view} to memref<{tile}>
    %tile_{name} = bufferization.to_tensor %buffer_{name} restrict writable : memref<{tile}>"""


def _kernel(dtype, m, n, k):
    """An m x n block of C, summed over loads of k. The compiler gives each load two buffers in L1."""
    element, total = ELEMENT_TYPES[dtype]
    block, result = f"tensor<{m}x{n}x{total}>", f"memref<{m}x{n}x{total}, strided<[{PITCH}, 1]>>"
    read, written = (f"{{tt.divisibility = 16 : i32, tt.tensor_kind = {kind} : i32}}" for kind in (0, 1))
    grid = ", ".join(f"%grid{axis}: i32" for axis in range(6))
    return f"""module {{
func.func @mm(%lock: memref<?xi8>, %work: memref<?xi8>, %a: memref<?x{element}> {read},
    %b: memref<?x{element}> {read}, %c: memref<?x{total}> {written}, {grid})
    attributes {{SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local",
    mix_mode = "mix"}} {{
  %zero = arith.constant {0 if dtype == "int8" else 0.0} : {total}
  %empty = tensor.empty() : {block}
  %start = linalg.fill ins(%zero : {total}) outs(%empty : {block}) -> {block}
  %first = arith.constant 0 : index
  %step = arith.constant {k} : index
  %pitch = arith.constant {PITCH} : index
  %total = scf.for %k = %first to %pitch step %step iter_args(%sum = %start) -> ({block}) {{
    %row = arith.muli %k, %pitch : index{_load("a", "%k", m, k, element)}{_load("b", "%row", k, n, element)}
    %next = linalg.matmul ins(%tile_a, %tile_b : tensor<{m}x{k}x{element}>, tensor<{k}x{n}x{element}>)
        outs(%sum : {block}) -> {block}
    scf.yield %next : {block}
  }}
  %out = memref.reinterpret_cast %c to offset: [0], sizes: [{m}, {n}], strides: [{PITCH}, 1]
      : memref<?x{total}> to {result}
  bufferization.materialize_in_destination %total in writable %out : ({block}, {result}) -> ()
  return
}}
}}"""


class Compiler:
    def __init__(self, binaries):
        self.binaries = Path(binaries).resolve()

    def _run(self, program, source, *arguments):
        environment = {**os.environ, "PATH": f"{self.binaries}{os.pathsep}{os.environ['PATH']}"}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "mm.mlir").write_text(source)
            command = [self.binaries / program, "mm.mlir", *arguments]
            run = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
            )
        return run.returncode, run.stdout + run.stderr

    def chip(self, name):
        """Its cube cores and buffers, under a profile's keys."""
        _, said = self._run("bishengir-opt-a5", "module {}", f"--hacc-append-device-spec=target={name}")
        spec = {key: int(value) for key, value in re.findall(r'"(\w+)", (\d+) : i32', said)}
        sizes = {
            f"{buffer.lower()}_bytes": spec[f"{buffer}_SIZE"] // 8
            for buffer in ("L1", "L0A", "L0B", "L0C", "UB")
        }
        return {"cores": spec["CUBE_CORE_COUNT"], **sizes}

    def overflow(self, chip, dtype, m, n, k):
        """The buffer that overflows, or None; and the bytes needed, where the compiler tells them."""
        status, said = self._run(
            "bishengir-compile", _kernel(dtype, m, n, k), f"--target={chip}", *SWITCHES, "-o", "mm.o"
        )
        # Only the first counts: for the 910B it then tries again with single buffers.
        if found := re.search(r"(\w+) overflow(?:, requires (\d+) bits)?", said):
            return BUFFER_NAMES.get(found[1].lower(), found[1]), found[2] and int(found[2]) // 8
        # Memory planning has passed once it asks for CANN's code generator.
        if status == 0 or "External hivmc" in said or "Cannot find hivmc-a5" in said:
            return None, None
        raise RuntimeError(said)
