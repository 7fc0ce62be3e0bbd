"""Compiles and runs exported C and C++."""

import shutil
import subprocess

import pytest


def run_cpp(folder, source, main):
    """The output of a program made of `source` and the body of a main function."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    (folder / "main.cpp").write_text(
        f"#include <cstdio>\n{source}\nint main() {{ {main} }}\n", encoding="utf-8"
    )
    subprocess.run(
        ["g++", "-std=c++17", "-Wall", "-Werror", "main.cpp", "-o", "main"], cwd=folder, check=True
    )
    return subprocess.run([folder / "main"], capture_output=True, check=True).stdout
