import pytest

from support.commands import ASCEND, BLACKHOLE, TARGETS, as_json, assert_wrong_call, table_file, tilesat
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.registry import search_for

BOTH = f"--hw {ASCEND} --hw {BLACKHOLE}"


@pytest.fixture
def shapes(tmp_path):
    lines = ["name,m,k,n,count,owner", "up,32,256,512,3,ann", "down,32,512,256,,bo", "up,32,256,512,2,"]
    return table_file(tmp_path, *lines)


def test_one_row_in_is_one_row_out_in_order_with_unknown_columns_carried(shapes):
    outcome = as_json(f"batch {BOTH}", shapes)
    assert outcome.status == 0
    assert outcome.column("hw") == [ASCEND] * 3 + [BLACKHOLE] * 3
    assert outcome.column("name") == ["up", "down", "up"] * 2
    assert outcome.column("count") == [3, 1, 2] * 2
    assert outcome.column("owner") == ["ann", "bo", None] * 2
    assert outcome.rows[0]["time_us"] == outcome.rows[2]["time_us"]


def test_json_is_keyed_like_the_csv_and_holds_the_same_cells(shapes):
    objects, records = (
        as_json(f"batch {BOTH}", shapes).rows,
        tilesat(f"batch {BOTH} --format csv", shapes).csv_rows,
    )
    assert [[(key, "" if cell is None else str(cell)) for key, cell in row.items()] for row in objects] == [
        list(record.items()) for record in records
    ]


def test_columns_depend_on_the_targets_and_not_on_their_order_or_the_answers(shapes, tmp_path):
    failing = table_file(tmp_path, "owner,n,k,m", "x,0,1,1", name="failing.csv")
    empty = table_file(tmp_path, "m,k,n", name="empty.csv")
    header = list(as_json(f"batch {BOTH}", shapes).rows[0])
    assert list(as_json(f"batch --hw {BLACKHOLE} --hw {ASCEND}", failing).rows[0]) == header
    assert tilesat(f"batch {BOTH} --format csv", empty).out == ",".join(header[:-1]) + "\n"
    assert header[:4] == ["name", "m", "k", "n"] and header[-1] == "owner"


def test_a_bad_row_costs_only_itself(tmp_path):
    table = table_file(
        tmp_path,
        "m,k,n,dtype,count,hw,kernel",
        f"32,64,64,,,{ASCEND},",
        f"0,64,64,,,{ASCEND},",
        f"32,lots,64,,,{ASCEND},",
        f"32,64,64,bf17,,{ASCEND},",
        f"32,64,64,,-1,{ASCEND},",
        "32,64,64,,,ascend-1,",
        "32,64,64,,,,",
        f"32,64,64,,,{ASCEND},ttnn",
        f"32,64,64,bfp4_b,,{ASCEND},",
        f"32,64,64,,,{BLACKHOLE},",
    )
    outcome = as_json("batch", table)
    assert outcome.status == 1
    assert outcome.column("status") == ["optimal", *["invalid"] * 7, "unsupported", "optimal"]
    assert all(row["time_us"] is None and row["reason"] for row in outcome.rows[1:-1])
    assert outcome.rows[2]["k"] == "lots" and "row 2: invalid: m must be" in outcome.err


def test_a_row_with_shifted_cells_does_not_come_back_as_a_shape(tmp_path):
    table = table_file(tmp_path, "m,k,n", "32,64,64", "4,096,64,64")
    tilesat(f"batch --hw {ASCEND} -o", tmp_path / "out.csv", table)
    assert as_json("batch", tmp_path / "out.csv").column("status") == ["optimal", "invalid"]


def test_pins_that_leave_one_row_no_plan_cost_that_row(tmp_path):
    table = table_file(tmp_path, "m,k,n", "32,128,64", "32,96,64", "32,64,64")
    outcome = as_json(f"batch --hw {BLACKHOLE} --pin depth=2", table)
    assert (outcome.status, outcome.column("status")) == (1, ["optimal", "infeasible", "optimal"])
    assert "depth" in outcome.rows[1]["reason"]


@pytest.mark.parametrize("error", [SearchError("no proof"), ZeroDivisionError("no proof")])
def test_a_failed_search_costs_only_its_row(tmp_path, monkeypatch, error):
    search = search_for("cooperative")
    best = search.best

    def fail_on_one(query):
        if query.problem.matmul.m == 33:
            raise error
        return best(query)

    monkeypatch.setattr(search, "best", fail_on_one)
    outcome = as_json(f"batch --hw {BLACKHOLE}", table_file(tmp_path, "m,k,n", "33,64,64", "32,64,64"))
    assert (outcome.status, outcome.column("status")) == (1, ["unsupported", "optimal"])
    assert "no proof" in outcome.rows[0]["reason"]


def test_a_flag_replaces_its_column_and_an_empty_cell_means_the_default(tmp_path):
    table = table_file(
        tmp_path, "m,k,n,dtype,bias,l2,hw", f"32,64,64,fp16,1,warm,{ASCEND}-28", f"32,64,64,,,,{ASCEND}"
    )
    as_given = as_json("batch", table)
    assert [as_given.column(name) for name in ("dtype", "b_dtype", "bias", "l2")] == [
        ["fp16", "bf16"],
        ["fp16", "bf16"],
        [1, 0],
        ["warm", "cold"],
    ]
    flags = (
        f"--hw {ASCEND} --kernel catlass --dtype fp32 --bias 0 --l2 warm -m 48 --count 5 --tokens 48 --name x"
    )
    replaced = {"hw": ASCEND, "kernel": "catlass", "dtype": "fp32", "bias": 0, "l2": "warm", "m": 48}
    for row in as_json(f"batch {flags}", table).rows:
        assert row.items() >= {**replaced, "count": 5, "tokens": 48, "name": "x", "status": "optimal"}.items()


def test_a_switch_does_not_swallow_the_source(shapes):
    assert as_json(f"batch --hw {ASCEND} --trans-b", shapes).column("trans_b") == [1, 1, 1]


def test_options_pins_and_kernels_go_to_the_chips_that_have_them(shapes):
    outcome = as_json(
        f"batch {BOTH} --kernel ttnn --fidelity lofi --l2 warm --pin baseK=32 --pin in0_block_w=2", shapes
    )
    picked = [
        [row[name] for name in ("kernel", "fidelity", "l2", "baseK", "in0_block_w")] for row in outcome.rows
    ]
    assert picked == [["matmul-v3", None, "warm", 32, None]] * 3 + [["ttnn", "LoFi", None, None, 2]] * 3
    assert f"--kernel does not apply to {ASCEND}" in outcome.err


def test_a_chip_runs_each_kernel_named_that_it_has(shapes):
    outcome = as_json(f"batch --hw {BLACKHOLE} --kernel cooperative --kernel ttnn", shapes)
    assert outcome.column("kernel") == ["cooperative", "ttnn"] * 3


def test_it_replaces_the_plan_and_renames_the_time_that_measured_it(tmp_path):
    table = table_file(
        tmp_path, "m,k,n,baseM,baseN,measured_us,error,time_us", "512,512,512,16,16,12.5,0.3,1"
    )
    (row,), (fresh,) = (
        as_json(f"batch --hw {ASCEND}", table).rows,
        as_json(f"solve -m 512 -k 512 -n 512 --hw {ASCEND}").rows,
    )
    assert row == {**fresh, "previous_us": 12.5}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "parquet", "xlsx"])
def test_any_output_is_a_valid_input_and_gives_itself_again(shapes, tmp_path, suffix):
    first, again = tmp_path / f"first.{suffix}", tmp_path / f"again.{suffix}"
    wrote = tilesat(f"batch {BOTH} --kernel matmul-v3 --kernel cooperative --kernel ttnn -o", first, shapes)
    assert (wrote.status, wrote.out) == (0, "")
    assert tilesat("batch -o", again, first).status == 0
    assert again.read_bytes() == first.read_bytes()


def test_markdown_holds_the_problems_and_plans_too(shapes, tmp_path):
    command = f"batch {BOTH} --dtype fp32 --trans-b --l2 warm --within 20"
    tilesat(f"{command} -o", tmp_path / "plans.md", shapes)
    assert "write it with --columns all" in tilesat(f"evaluate {BOTH}", tmp_path / "plans.md").err
    tilesat(f"{command} --columns all -o", tmp_path / "plans.md", shapes)
    assert as_json("evaluate", tmp_path / "plans.md").column("time_us") == as_json(command, shapes).column(
        "time_us"
    )


def test_a_size_flag_stands_in_for_a_column_that_the_table_lacks(tmp_path):
    assert as_json(f"batch --hw {ASCEND} -m 8", table_file(tmp_path, "k,n", "64,64")).column("m") == [8]


@pytest.mark.parametrize(("old", "new"), [(0, 1), (1, 0), (2, 0)])
def test_a_result_moves_to_another_chip_as_its_shapes_would(shapes, tmp_path, old, new):
    tilesat(f"batch {TARGETS[old]} -o", tmp_path / "old.csv", shapes)
    moved, fresh = (
        as_json(f"batch {TARGETS[new]}", tmp_path / "old.csv"),
        as_json(f"batch {TARGETS[new]}", shapes),
    )
    assert (moved.status, moved.out) == (0, fresh.out)


def test_a_users_column_that_another_target_also_names_is_kept(tmp_path):
    table = table_file(tmp_path, "m,k,n,mode,rank", "32,64,64,prefill,16")
    (row,) = as_json(f"batch --hw {ASCEND}", table).rows
    assert (row["mode"], row["rank"], row["status"]) == ("prefill", "16", "optimal")


def test_top_gives_each_row_its_ranked_plans(shapes):
    outcome = as_json(f"batch --hw {BLACKHOLE} --top 2", shapes)
    assert outcome.column("rank") == [1, 2] * 3
    assert outcome.column("name") == ["up", "up", "down", "down", "up", "up"]


def test_a_model_has_a_section_and_a_weighted_total_for_each_chip_and_token_count():
    command = f"batch minicpm5-1b {BOTH} --tokens 1,32"
    text, rows = tilesat(command).out, as_json(command).rows
    assert max(map(len, text.splitlines())) <= 120 and "predicted" in text
    for hw, tokens in [(ASCEND, 1), (ASCEND, 32), (BLACKHOLE, 1), (BLACKHOLE, 32)]:
        total = sum(
            row["count"] * row["time_us"] for row in rows if (row["hw"], row["tokens"]) == (hw, tokens)
        )
        (section,) = [
            part for part in text.split("\n\n") if part.startswith(hw) and f" {tokens} token" in part
        ]
        assert f"Total (predicted): {total:.2f} us" in section


def test_with_a_file_the_table_is_still_shown_but_not_on_standard_output(shapes, tmp_path):
    outcome = tilesat(f"batch --hw {ASCEND} -o", tmp_path / "plans.csv", shapes)
    assert outcome.out == "" and "Wrote 3 rows" in outcome.err and "Total (predicted)" in outcome.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", ["--hw"]),
        (f"--hw {ASCEND} absent.csv", ["absent.csv"]),
        (f"--hw {ASCEND} --kernel ttnn", ["no kernel 'ttnn'"]),
        (f"--hw {ASCEND} --fidelity LoFi", ["fidelity"]),
        (f"{BOTH} --pin grid_x=2", ["grid_x", "ttnn"]),
        (f"{BOTH} --tokens 1,x", ["tokens"]),
        (f"{BOTH} --tokens ,", ["tokens"]),
        (f"{BOTH} --tp 0", ["tp"]),
        (f"{BOTH} -j 0", ["jobs"]),
        (f"{BOTH} -m 0", ["m must be"]),
    ],
)
def test_a_wrong_call_gets_one_line(shapes, flags, words):
    assert_wrong_call(tilesat(f"batch {flags}", shapes), *words)


def test_the_text_says_how_many_plans_are_proven(tmp_path):
    table = table_file(tmp_path, "m,k,n", "32,64,64", "0,64,64")
    assert "Proven optimal in the model: 2 of 2 plans." in tilesat(f"batch {BOTH}", table).out
    assert "Proven" not in tilesat(f"evaluate {BOTH}", table).out
