"""Compiles solver/engine/bounds.c at install time, with a compiler that pip fetches for the build."""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = "solver/engine/bounds.c"
# ctypes loads a library of any name, on every system.
LIBRARY = "solver/engine/libbounds.so"


def compile_bounds(root: Path) -> None:
    # For any processor of this kind, since a wheel or a shared disk can take the library to another machine.
    # NumPy needs x86-64-v2 as well. The library picks wider vectors when it is loaded.
    cpu = "x86_64_v2" if platform.machine().lower() in ("x86_64", "amd64") else "baseline"
    flags = ["-shared", "-O3", "-s", f"-mcpu={cpu}", "-ffp-contract=off", "-fvisibility=hidden"]
    with tempfile.TemporaryDirectory(dir=(root / LIBRARY).parent) as folder:
        # The home folder, where Zig keeps its cache, may be read-only.
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), folder)
        built = Path(folder) / "bounds.so"
        command = [sys.executable, "-m", "ziglang", "cc", *flags, str(root / SOURCE), "-o", str(built)]
        subprocess.run(command, check=True, env=os.environ | caches)
        # In one step, since a running process may have the old library loaded.
        built.replace(root / LIBRARY)


class CompileBounds(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compile_bounds(Path(self.root))
        build_data["artifacts"].append(f"/{LIBRARY}")
        build_data["pure_python"] = False
        # The library does not use Python's C interface, so one wheel serves every Python.
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
