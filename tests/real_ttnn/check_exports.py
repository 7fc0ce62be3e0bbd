"""Runs an exported Python file against the real `ttnn` package, and compares it with the JSON export.

`make check-ttnn` runs this outside CI, since ttnn has no wheel for Python 3.11. It only calls constructors,
so it needs no card. Usage: check_exports.py CONFIGS.py CONFIGS.json
"""

import json
import runpy
import sys
from pathlib import Path

import ttnn


def check(arguments, expected):
    for name in arguments:
        for operation in (ttnn.matmul, ttnn.linear):
            assert f"{name}: " in operation.function.__call__.__doc__, f"no keyword {name}"

    program = json.loads(arguments["program_config"].to_json())
    grid = program["compute_with_storage_grid_size"]
    program |= {
        "class": type(arguments["program_config"]).__name__,
        "compute_with_storage_grid_size": [grid["x"], grid["y"]],
    }
    assert expected["program_config"].items() <= program.items(), program

    kernel, settings = arguments["compute_kernel_config"], dict(expected["compute_kernel_config"])
    assert type(kernel).__name__ == settings.pop("class")
    assert kernel.math_fidelity.name == settings.pop("math_fidelity")
    assert {name: getattr(kernel, name) for name in settings} == settings
    assert arguments["dtype"] == getattr(ttnn, expected["dtype"])


def main(python_path, json_path):
    built = [value for name, value in runpy.run_path(python_path).items() if name.startswith("mm_")]
    rows = json.loads(Path(json_path).read_text())
    assert rows
    for arguments, expected in zip(built, rows, strict=True):
        check(arguments, expected)
    print(f"ttnn built all {len(rows)} configs as exported")


if __name__ == "__main__":
    main(*sys.argv[1:])
