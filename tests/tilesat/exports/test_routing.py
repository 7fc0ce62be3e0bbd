import ast
import json
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.commands import ASCEND, BLACKHOLE, assert_wrong_call, table_file, tilesat
from tilesat.costmodel.registry import all_targets
from tilesat.exports import exporter_for
from tilesat.exports.exporter import comment, identifier

TTNN = f"--hw {BLACKHOLE} --kernel ttnn"
AWKWARD = [
    "a\nraise SystemExit",
    "ends in \\",
    "trigraph ??/",
    "*/ int",
    "coding: rot13",
    "class",
    "class",
    "层",
]


@pytest.fixture
def mixed(tmp_path):
    rows = [f"a,256,256,256,{ASCEND},", f"b,32,256,256,{BLACKHOLE},", f"c,256,256,256,{BLACKHOLE},ttnn"]
    return table_file(tmp_path, "name,m,k,n,hw,kernel", *rows)


@pytest.fixture
def awkward(tmp_path):
    path = tmp_path / "awkward.json"
    path.write_text(json.dumps([{"name": name, "m": 32, "k": 64, "n": 64} for name in AWKWARD]))
    return path


@pytest.mark.parametrize("kernel", [kernel for target in all_targets() for kernel in target.kernels])
def test_every_kernel_has_an_exporter_that_offers_json(kernel):
    assert "json" in exporter_for(kernel).languages


def test_mixed_kernels_default_to_json_with_an_object_a_row(mixed):
    outcome = tilesat("export", mixed)
    assert outcome.column("kernel") == ["matmul-v3", "cooperative", "ttnn"]
    assert outcome.column("name") == ["a", "b", "c"]


def test_a_row_whose_kernel_lacks_the_language_costs_that_row(mixed, tmp_path):
    outcome = tilesat("export -o", tmp_path / "plans.py", mixed)
    code = (tmp_path / "plans.py").read_text()
    assert outcome.status == 1 and "row 2: not exported: cooperative is exported as" in outcome.err
    assert code.count("# Not exported") == 2 and "mm_c_m256" in code and ast.parse(code).body


def test_an_illegal_plan_is_refused_and_a_partial_one_is_filled(tmp_path):
    table = table_file(tmp_path, "m,k,n,in0_block_w", "256,256,256,3", "256,256,256,2", "0,1,1,")
    outcome = tilesat(f"export {TTNN} --format json", table)
    assert (outcome.status, outcome.column("status")) == (1, ["illegal", "legal", "invalid"])
    assert '"in0_block_w": 2' in json.dumps(outcome.rows[1]) and "in0_block_w" in outcome.rows[0]["reason"]


def test_a_language_that_no_row_has_is_a_wrong_call(awkward):
    assert_wrong_call(tilesat(f"export {TTNN} --language c", awkward), "python")
    assert_wrong_call(tilesat(f"export {TTNN} --language rust", awkward), "unknown language")


def test_names_stay_text_in_python_and_each_row_has_variables_of_its_own(awkward):
    statements = ast.parse(tilesat(f"export {TTNN}", awkward).out.encode()).body
    assigned = [node.targets[0].id for node in statements if isinstance(node, ast.Assign)]
    assert len(set(assigned)) == len(assigned) >= len(AWKWARD)
    assert not any(isinstance(node, ast.Raise) for node in statements)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_names_stay_text_in_c(tmp_path):
    declarations = [f"{comment(name, 'c')}\nint v{at};" for at, name in enumerate(AWKWARD)]
    uses = " + ".join(f"v{at}" for at in range(len(AWKWARD)))
    source = table_file(tmp_path, *declarations, f"int sum(void) {{ return {uses}; }}", name="names.c")
    assert (
        subprocess.run(
            ["gcc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", source], check=False
        ).returncode
        == 0
    )


@settings(derandomize=True, max_examples=100, database=None)
@given(st.text())
@example("\\ \\ ")
def test_any_text_makes_one_comment_line_and_an_identifier(text):
    assert identifier(text).isidentifier() and identifier(text).isascii()
    assert not ast.parse(comment(text, "python").encode()).body
    assert len(comment(text, "c").splitlines()) == 1 and not comment(text, "c").endswith("\\")
