import json
import runpy
import shutil
import subprocess

import pandas as pd
import pytest

import tilesat as api
from support.commands import assert_wrong_call, tilesat
from support.reports import report_of
from tilesat.costmodel.registry import target_for
from tilesat.tables.queries import read_query

# Two names that give one identifier, and that try to leave a comment.
NAMES = ("up\n#error x \\", "up #error */ x")


@pytest.fixture(scope="module", params=["ascend-950pr@cores=4", "wormhole-n150"])
def table(request):
    weights = [{"name": name, "m": 1, "k": k, "n": 384} for name, k in zip(NAMES, (256, 512), strict=True)]
    frame = api.joint(weights, hw=request.param, dispatch=(2, 400), max_loss=1, step=64)
    assert frame.groupby("name").size().min() > 1
    return frame


def boundaries(table):
    """Function, m and the row that holds it: both ends of every range, and one past each end of the table."""
    for function, name in zip(("mm_up_error_x", "mm_up_error_x_2"), NAMES, strict=True):
        rows = table[table.name == name].to_dict("records")
        yield from ((function, row[end], row) for row in rows for end in ("m_from", "m_to"))
        yield from ((function, m, None) for m in (1, 401))


def fields_of(table):
    return ("variant_id", *target_for(table.kernel[0]).variant_fields)


def variant_of(row):
    """It has only the fields of its own family."""
    query = read_query({name: cell for name, cell in row.items() if not pd.isna(cell)})
    return {
        name: row[name] for name in ("variant_id", *query.target.family_of(query.stated_plan).variant_fields)
    }


def test_the_header_compiles_and_gives_the_tables_variant_at_every_boundary(table, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    table.to_csv(tmp_path / "ranges.csv", index=False)
    assert tilesat("export", tmp_path / "ranges.csv", "-o", tmp_path / "ranges.h").status == 0
    fields, cases = fields_of(table), list(boundaries(table))
    shown = "".join(f'std::printf("%d ", static_cast<int>(v->{name}));' for name in fields)
    calls = "".join(f"show(tilesat_dispatch::{function}({m}));" for function, m, _ in cases)
    (tmp_path / "main.cpp").write_text(
        '#include "ranges.h"\n#include "ranges.h"\n#include <cstdio>\n'
        "static_assert(tilesat_dispatch::mm_up_error_x(2)->variant_id == 1);\n"
        f'template <class V> void show(const V* v) {{ if (v) {{ {shown} }} std::puts(""); }}\n'
        f"int main() {{ {calls} }}\n"
    )
    flags = ["-std=c++17", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    lines = subprocess.run(
        [tmp_path / "main"], capture_output=True, text=True, check=True
    ).stdout.splitlines()

    parse = {column.name: column.parse for column in target_for(table.kernel[0]).plan_columns}
    variants = [row and variant_of(row) for _, _, row in cases]
    expected = [
        [parse.get(name, int)(own[name]) if name in own else 0 for name in fields] if own else []
        for own in variants
    ]
    assert [list(map(int, line.split())) for line in lines] == expected


def test_the_python_gives_the_tables_variant_at_every_boundary(table, tmp_path):
    (tmp_path / "ranges.py").write_text(str(api.export(table, "python")))
    module = runpy.run_path(str(tmp_path / "ranges.py"))
    for function, m, row in boundaries(table):
        assert module[function](m) == (row and variant_of(row))


def test_json_keeps_the_ranges_and_what_was_checked(table):
    ranges = [span for weight in json.loads(str(api.export(table, "json"))) for span in weight["ranges"]]
    columns = ("m_from", "m_to", "checked_m")
    assert ranges == [
        {name: row[name] for name in columns} | variant_of(row) for row in table.to_dict("records")
    ]


def test_a_spoilt_range_is_refused_and_the_rest_are_kept(table):
    rows = table.to_dict("records")
    rows[1]["m_from"] = rows[0]["m_to"]
    rows[-1]["m_to"] = None
    export = api.export(rows, "python")
    assert list(export.refusals) == [2, len(rows)]
    assert "overlaps" in export.refusals[2]
    assert str(export).count("return VARIANTS") == len(rows) - 2


def test_a_dispatch_table_has_no_binary_form(table, tmp_path):
    table.to_csv(tmp_path / "ranges.csv", index=False)
    assert_wrong_call(
        tilesat("export", tmp_path / "ranges.csv", "-o", tmp_path / "ranges.bin"), "cpp, python"
    )


def test_a_sorted_table_gives_each_weight_the_same_function_and_variants(table):
    def weights(frame):
        return sorted(json.loads(api.export(frame, "json").content), key=lambda weight: weight["name"])

    assert weights(table[::-1]) == weights(table)
    assert sorted(api.export(table[::-1], "python").content.split("\n")) == sorted(
        api.export(table, "python").content.split("\n")
    )


def test_the_total_of_a_dispatch_table_is_for_its_largest_m(table):
    assert report_of(table).groups[0]["total_us"] == pytest.approx(table[table.m == 400].time_us.sum())


def test_a_range_is_refused_if_its_variant_is_illegal_at_any_m_of_it():
    weight = {"m": 1, "k": 256, "n": 384, "hw": "wormhole-n150", "in1_mem": "dram_width_sharded"}
    table = api.joint([weight], dispatch=(1, 32), in0_mem="l1_width_sharded", out_mem="l1_width_sharded")
    assert api.export(table).exported == 1
    export = api.export(table.assign(m_to=33))
    assert export.exported == 0 and "no legal plan at m=33" in export.refusals[1]
