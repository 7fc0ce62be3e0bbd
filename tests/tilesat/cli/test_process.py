"""What only a real process shows: imports, pipes, terminals and signals."""

import os
import pty
import re
import subprocess
import sys

import pytest

from support.commands import ASCEND, BLACKHOLE, assert_wrong_call, many_shapes, start, tilesat
from tilesat import __version__, cli
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.chip import TARGET_OF_KERNEL


def test_help_imports_nothing_heavy():
    script = "import sys, tilesat.cli; tilesat.cli.run(['--help']); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "pydantic", "pandas", "ortools", "tabulate"} & set(printed.split())
    assert all(name in printed for name in cli.COMMANDS)


@pytest.mark.parametrize(
    ("flags", "other_targets"),
    [
        (f"--hw {ASCEND} --pin basem=64 --require baseN>16", "cooperative|ttnn|tensix"),
        (f"--hw {BLACKHOLE} --kernel ttnn", r"ascend|(costmodel|solver)\.cooperative"),
        (f"--hw {BLACKHOLE} --format json", r"ascend|(costmodel|solver)\.ttnn"),
        # The explanation also tells what TT-NN would take on the same card.
        (f"--hw {BLACKHOLE}", "ascend"),
    ],
)
def test_solve_imports_no_other_target_and_no_reader(flags, other_targets):
    script = (
        "import sys, tilesat.cli; assert tilesat.cli.run(sys.argv[1:]) == 0; print(); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, *f"solve -m 64 -k 64 -n 64 {flags}".split()]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    modules = printed.splitlines()[-1].split()
    # `inputs.source` and `inputs.sheet` only say what a row and a cell are.
    unused = r"inputs\.(?!source|sheet)|exports|reports|calibration|joint"
    assert "tilesat.solution" in modules
    assert [name for name in modules if re.match(rf"tilesat\..*({other_targets}|{unused})", name)] == []
    assert not {
        "charset_normalizer",
        "jinja2",
        "matplotlib",
        "openpyxl",
        "scipy",
        "sqlite3",
        "tabulate",
    } & set(modules)


def test_the_kernels_known_before_any_import_are_those_of_the_targets():
    assert {kernel: target.name for target in all_targets() for kernel in target.kernels} == TARGET_OF_KERNEL


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_every_command_has_help(name):
    outcome = tilesat(f"{name} --help")
    assert outcome.status == 0 and outcome.out.startswith(f"Usage: tilesat {name}")
    assert outcome.out.partition("Options:")[2].split()[0].startswith("-")


def test_version_no_command_and_a_misspelt_one():
    assert __version__ in tilesat("--version").out
    assert tilesat("").status == 2 and "Commands:" in tilesat("").err
    assert_wrong_call(tilesat("slove"), "did you mean 'solve'")


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    process = start("shapes", many_shapes(tmp_path, 5000))
    process.stdout.readline()
    process.stdout.close()
    assert b"Error" not in process.stderr.read()
    assert process.wait() == cli.PIPE_CLOSED


def test_standard_input_and_any_hash_seed_give_the_same_bytes_and_a_terminal_gets_a_bar(tmp_path):
    table, command = many_shapes(tmp_path, 4), f"batch --hw {BLACKHOLE} --format csv"
    screen, terminal = pty.openpty()
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    process = start(command, "-", stdin=subprocess.PIPE, stderr=terminal, env=environment)
    printed, _ = process.communicate(table.read_bytes())
    os.close(terminal)
    shown = b""
    while b"4/4" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    here = tilesat(command, table)
    assert printed.decode() == here.out and "Solving" not in here.err
