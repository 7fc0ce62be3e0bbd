"""Builds CATLASS exports with g++ against the real headers that the wheel of CATLASS's DSL ships."""

import re
import subprocess

import tilesat
from real_kernels.problems import size

# The wheel has neither Ascend C nor gemm/block, so these few names are stand-ins. The rest is CATLASS's own.
PRELUDE = """
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#define __forceinline__ inline
#define __aicore__
struct half { uint16_t bits; };
struct bfloat16_t { uint16_t bits; };
struct float8_e8m0_t { uint8_t bits; };
struct float4_e2m1x2_t { uint8_t bits; };
struct float4_e1m2x2_t { uint8_t bits; };
namespace AscendC {
enum class TPosition { GM, A1, A2, B2, CO1, C2, VECCALC };
struct int4b_t { uint8_t bits; };
}
#include "catlass/arch/arch.hpp"
#include "catlass/gemm_coord.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/layout/layout.hpp"
#include "tla/layout.hpp"
namespace Catlass::Gemm::Block {
template <uint32_t, uint32_t> struct GemmIdentityBlockSwizzle {};
template <class, class> struct BlockSchedulerAswt {};
}
"""
FLOATS = [("fp16", "fp16"), ("bf16", "bf16"), ("fp32", "fp32"), ("hf32", "fp32")]
INTEGERS = [("int8", "int32"), ("int8", "fp16"), ("int8", "bf16")]
# Each chip's CATLASS_ARCH, and its types.
CHIPS = {
    "ascend-910b3": (2201, [*FLOATS, *INTEGERS]),
    "ascend-950pr": (3510, [*FLOATS, *INTEGERS, ("fp8", "bf16"), ("mxfp8", "bf16"), ("mxfp4", "bf16")]),
}
FIND_HEADERS = """
from importlib.metadata import distribution
print(distribution("ascend-catlass-dsl").locate_file("catlass/include"))
"""


def builds(export, include, architecture):
    uses = "".join(
        f"static_assert(sizeof({name}::{part}));\n"
        for name in re.findall(r"^namespace (\w+) \{", export, re.M)
        for part in ("DispatchPolicy", "L1TileShape", "L0TileShape")
    )
    command = [
        "g++",
        "-std=c++17",
        "-fsyntax-only",
        f"-I{include}",
        f"-DCATLASS_ARCH={architecture}",
        "-xc++",
        "-",
    ]
    return subprocess.run(command, input=PRELUDE + export + uses, capture_output=True, text=True)


def check(rng, python):
    """A topic, and whether it passed, for each chip's file and for a planted fault."""
    include = subprocess.run(
        [python, "-c", FIND_HEADERS], capture_output=True, text=True, check=True
    ).stdout.strip()
    for hw, (architecture, types) in CHIPS.items():
        rows = [
            {name: 64 * size(rng, 100) for name in ("m", "k", "n")}
            | {"dtype": dtype, "out_dtype": out_dtype, "bias": bias, "b_layout": rng.choice(["nd", "nz"])}
            for dtype, out_dtype in types
            for bias in (0, 1)
        ]
        export = tilesat.export(tilesat.batch(rows, hw=hw, kernel="catlass"), "cpp")
        built = builds(export.content, include, architecture)
        print(built.stderr[:2000], end="")
        yield f"catlass: {export.exported} rows for {hw} build", not (built.returncode or export.refusals)
        planted = export.content.replace("Catlass::Gemm::Mmad", "Catlass::Gemm::NoMmad", 1)
        yield "catlass: planted fault caught", bool(builds(planted, include, architecture).returncode)
