"""Translates exported CANNBot kernels into Ascend C, reads that, and runs it over cube_on_cpu.hpp."""

import json
import os
import re
import subprocess
from pathlib import Path

from judging import FOLDER, judge_all

os.environ.update(
    CANNBOTDSL_PIPE_STAGE="translate",
    CANNBOTDSL_NPU_ARCH="dav-3510",
    CANNBOTDSL_DUMP_ASCENDC="1",
    CANNBOTDSL_DUMP_DIR=str(FOLDER),
    CANNBOTDSL_CACHE_DIR=str(FOLDER / "cache"),
)
SPACES = {"L1": "cbuf", "L0A": "ca", "L0B": "cb", "L0C": "cc"}


def ascend_c(module):
    """The source of the module's one row, and the arguments with which the row was built."""
    build, arguments = module.build, {}
    module.build = lambda **given: (arguments.update(given), build(**given))[1]
    for old in FOLDER.glob("*.asc"):
        old.unlink()
    assert len(module.compile_all()) == 1
    (path,) = FOLDER.glob("*.asc")
    return path.read_text(), arguments


def translate(module, trial):
    source, plan = ascend_c(module)
    starts = {
        name: [int(start) for start in re.findall(rf"__{space}__ \w+\* buf\d+ = .*\((\d+)\);", source)]
        for name, space in SPACES.items()
    }
    starts = {name: sorted(found) for name, found in starts.items()}
    # A space ends with two or more buffers of one size. Only L0C may have a single one.
    ends = {name: 2 * found[-1] - found[-2] for name, found in starts.items() if len(found) > 1}
    ends.setdefault("L0C", 4 * plan["baseM"] * plan["baseN"])
    copy_flags = {call.split(", ")[8] for call in re.findall(r"asc_copy_l0c2gm\((.*)\);", source)}
    has_flag = copy_flags == {"3"} and bool(re.search(r"\? 3 : 2;|asc_mmad\((?:[^,]+, ){6}3,", source))
    return ends | {
        "l0c_buffers": len(starts["L0C"]),
        "unit_flag": 1 if has_flag else 0 if copy_flags == {"0"} else copy_flags.pop(),
        "cores": int(re.search(r"<<<\D*(?:\d+_t\W+)?(\d+)", source)[1]),
    }


def judge(module, trial):
    """The compiler stops at the first buffer that overflows, which must be one that tilesat names."""
    try:
        ascend_c(module)
    except Exception as error:
        words = str(error).rpartition("error:")[2]
        return {"agrees": any(name in words for name in trial["broken"]), "refusal": words[:300]}
    return {"agrees": not trial["broken"]}


def run(module, trial):
    """Builds the kernel's function, less its register set-up, with g++."""
    source, plan = ascend_c(module)
    kernel = re.search(r"^__cube__ __global__.*?^}", source, re.S | re.M)[0]
    structs = "\n".join(re.findall(r"^struct KernelArgTensor.*?^};", source, re.S | re.M))
    kernel = re.sub(r"^ *asc_(init|set_\w+)\(.*", "", kernel, flags=re.M)
    sizes = ", ".join(str(int(plan[name])) for name in ("m", "k", "n", "batch", "trans_b", "bias"))
    tiling = ", ".join(str(plan[name]) for name in ("usedCoreNum", "baseM", "baseN"))
    name = re.search(r"void (\w+)\(", kernel)[1]
    main = f"int main() {{ report({name}, {{{sizes}, {tiling}}}); }}"
    (FOLDER / "run.cpp").write_text(f'#include "cube_on_cpu.hpp"\n{structs}\n{kernel}\n{main}\n')
    build = ["g++", "-std=c++17", "-O1", f"-I{Path(__file__).parent}", "run.cpp", "-o", "run"]
    subprocess.run(build, cwd=FOLDER, check=True)
    return json.loads(subprocess.run([FOLDER / "run"], capture_output=True, text=True, check=True).stdout)


judge_all({"translate": translate, "judge": judge, "run": run})
