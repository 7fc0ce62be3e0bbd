"""Opens the real ttnn library on a mock chip. Nothing is compiled and nothing is computed."""

import importlib.util
import os
import struct
import sys
from pathlib import Path

CHIPS = Path(__file__).resolve().parent / "chips"
# .ci/check-ttnn leaves this in the environments that it makes.
MARK = Path(sys.prefix) / "mock-chips-only"
# ttnn calls its RISC-V compiler even for a mock chip. This stand-in answers every call with an empty program.
COMPILER = """#!/bin/sh
[ "$1" = --version ] && { echo "stand-in for sfpi: compiles nothing"; exit; }
while [ $# -gt 0 ]; do case "$1" in -o) out=$2;; -MF) dep=$2;; esac; shift; done
[ -z "$dep" ] || echo "$out: $0" > "$dep"
printf '%s' > "$out"
"""


def empty_elf():
    """A RISC-V executable of one `ret`, with the symbol and relocation tables that the loader wants."""
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0".ljust(36, b"\0")
    sections = [
        (0,) * 10,
        (1, 1, 6, 0x1000, 96, 16, 0, 0, 16, 0),
        (7, 4, 0, 0, 112, 0, 3, 1, 4, 12),
        (18, 2, 0, 0, 112, 16, 4, 1, 4, 16),
        (26, 3, 0, 0, 128, 36, 0, 0, 1, 0),
    ]
    header = b"\x7fELF\1\1\1".ljust(16, b"\0")
    header += struct.pack("<2H5I6H", 2, 243, 1, 0x1000, 52, 164, 0, 52, 32, 1, 40, 5, 4)
    segment = struct.pack("<8I", 1, 96, 0x1000, 0x1000, 16, 16, 5, 16)
    body = (header + segment).ljust(96, b"\0") + struct.pack("<I", 0x8067).ljust(32, b"\0") + names
    return body + b"".join(struct.pack("<10I", *section) for section in sections)


def install_stand_in_compiler():
    if not MARK.exists():
        sys.exit(f"{sys.prefix} was not made by .ci/check-ttnn, and a stand-in compiler would spoil it")
    library = Path(importlib.util.find_spec("ttnn").origin).parent
    compiler = library / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    if not compiler.exists():
        compiler.parent.mkdir(parents=True, exist_ok=True)
        compiler.write_text(COMPILER % "".join(f"\\{byte:o}" for byte in empty_elf()))
        compiler.chmod(0o755)


def open_mock_chip(chip, scratch):
    """The library and its device. `chip` names a file in chips/; a process can open only one."""
    install_stand_in_compiler()
    os.environ.update(
        TT_METAL_MOCK_CLUSTER_DESC_PATH=str(CHIPS / f"{chip}.yaml"),
        # It fills with empty kernels, which a card must never find.
        TT_METAL_CACHE=str(scratch / "cache"),
        TT_METAL_LOGS_PATH=str(scratch),
        TT_METAL_INSPECTOR="0",
        TT_METAL_INSPECTOR_RPC="0",
        TT_METAL_SHM_TRACKING_DISABLED="1",
        TT_METAL_DISABLE_BACKTRACE="1",
        TT_LOGGER_LEVEL="off",
        LOGURU_LEVEL="ERROR",
    )
    import ttnn

    return ttnn, ttnn.open_device(device_id=0)
