import pytest

from support.commands import ASCEND, BLACKHOLE, TARGETS, as_json, table_file, tilesat

TTNN_PLAN = "config_kind,grid_x,grid_y,in0_block_w,per_core_M,per_core_N,out_block_h,out_block_w"
TTNN = f"--hw {BLACKHOLE} --kernel ttnn"


@pytest.mark.parametrize("target", TARGETS)
def test_it_gives_the_times_and_plans_of_batch_again(tmp_path, target):
    shapes, plans = table_file(tmp_path, "m,k,n", "1,1536,256", "104,200,1571"), tmp_path / "plans.csv"
    tilesat(f"batch {target} --top 2 -o", plans, shapes)
    judged = as_json("evaluate", plans)
    changed = {"status": "legal", "gap": None, "error": None}
    assert judged.status == 0
    assert judged.rows == [{**row, **changed} for row in as_json(f"batch {target} --top 2", shapes).rows]


def test_plan_cells_are_pins_and_only_empty_ones_are_filled(tmp_path):
    table = table_file(tmp_path, "m,k,n,baseM,baseN,dbL0C", "1024,1024,1024,64,32,", "1024,1024,1024,,,")
    outcome = as_json(f"evaluate --hw {ASCEND}", table)
    pinned, free = outcome.rows
    assert (pinned["baseM"], pinned["baseN"]) == (64, 32) and pinned["baseK"] and pinned["dbL0C"]
    assert outcome.column("status") == ["legal", "legal"] and pinned["time_us"] > free["time_us"]


def test_an_illegal_plan_is_kept_with_its_rule_whether_partial_or_complete(tmp_path):
    (best,) = as_json(f"solve -m 1024 -k 1024 -n 1024 --hw {ASCEND} --pin strategy=basic").rows
    broken = {**best, "baseM": 256, "baseN": 256, "dbL0C": 2}
    partial = {**broken, "baseK": None}
    lines = [
        ",".join("" if cell is None else f'"{cell}"' for cell in row.values()) for row in (broken, partial)
    ]
    outcome = as_json("evaluate", table_file(tmp_path, ",".join(best), *lines))
    assert (outcome.status, outcome.column("status")) == (1, ["illegal", "illegal"])
    for row in outcome.rows:
        assert "524288" in row["reason"] and row["baseM"] == 256
        assert [row[name] for name in ("time_us", "speedup", "cube_us")] == [None] * 3


def test_error_is_relative_and_needs_block_sizes_even_on_a_second_pass(tmp_path):
    table = table_file(
        tmp_path,
        f"m,k,n,measured_us,{TTNN_PLAN}",
        "256,256,256,20,2d,8,8,2,1,1,1,1",
        "256,256,256,20,,,,,,,,",
        "256,256,256,,2d,8,8,2,1,1,1,1",
    )
    tilesat(f"evaluate {TTNN} -o", tmp_path / "judged.csv", table)
    for outcome in (as_json(f"evaluate {TTNN}", table), as_json("evaluate", tmp_path / "judged.csv")):
        assert outcome.column("measured_us") == [20, 20, None]
        assert outcome.column("error") == [pytest.approx(outcome.rows[0]["time_us"] / 20 - 1), None, None]


@pytest.mark.parametrize("cell", ["0", "-3", "slow"])
def test_a_time_that_is_no_time_makes_its_row_invalid(tmp_path, cell):
    table = table_file(tmp_path, "m,k,n,measured_us", f"32,64,64,{cell}", "32,64,64,5")
    outcome = as_json(f"evaluate --hw {ASCEND}", table)
    assert outcome.column("status") == ["invalid", "legal"] and str(outcome.rows[0]["measured_us"]) == cell


def test_best_tells_which_rows_to_retune_first_and_to_what(tmp_path):
    table = table_file(
        tmp_path,
        f"name,m,k,n,count,{TTNN_PLAN}",
        "rare,512,512,512,1,2d,2,2,1,8,8,8,8",
        "frequent,256,256,256,100,2d,2,2,1,4,4,4,4",
        "tuned,256,256,256,500,,,,,,,,",
        "overflowing,4096,4096,4096,1,2d,8,8,16,16,16,16,16",
    )
    rare, frequent, tuned, overflowing = as_json(f"evaluate {TTNN} --best", table).rows
    assert frequent["best_us"] == tuned["time_us"] and tuned["saving_us"] == 0
    assert frequent["saving_us"] == pytest.approx(100 * (frequent["time_us"] - frequent["best_us"]))
    assert overflowing["status"] == "illegal" and overflowing["best_us"] and overflowing["saving_us"] is None
    pins = " ".join(f"--pin {pin}" for pin in rare["best_plan"].split())
    assert as_json(f"solve -m 512 -k 512 -n 512 {TTNN} {pins}").column("time_us") == [rare["best_us"]]
    ranking = tilesat(f"evaluate {TTNN} --best", table).out.partition("Retune first")[2].split("\n\n")[0]
    assert ranking.index("overflowing") < ranking.index("frequent") < ranking.index("rare")
    assert "tuned " not in ranking
    assert rare["changes"].split(", ")[0] in " ".join(ranking.split())


def test_a_plan_names_its_kernel_and_is_not_ignored_in_silence(tmp_path):
    table = table_file(
        tmp_path, f"m,k,n,{TTNN_PLAN},out_subblock_h,out_subblock_w", "256,256,256,2d,8,8,2,1,1,1,1,1,1"
    )
    (row,) = as_json(f"evaluate --hw {BLACKHOLE}", table).rows
    assert (row["kernel"], row["config_kind"], row["in0_block_w"]) == ("ttnn", "2d", 2)
    assert "--kernel ttnn" in tilesat(f"evaluate --hw {BLACKHOLE} --kernel cooperative", table).err


def test_a_single_endpoint_stands_for_all_members(tmp_path):
    table = table_file(
        tmp_path,
        "m,k,n,mode,members,placement,a_endpoints,b_endpoints",
        "32,256,256,split,2,single-port,b5p0,b6p0",
    )
    (row,) = as_json(f"evaluate --hw {BLACKHOLE}", table).rows
    assert row["status"] == "legal" and set(row["b_endpoints"].split(";")) == {"b6p0"}
