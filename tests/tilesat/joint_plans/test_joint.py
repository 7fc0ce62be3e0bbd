import csv

import pytest

import tilesat as api
from support.commands import ASCEND, BLACKHOLE, as_json, assert_wrong_call, table_file, tilesat
from tilesat.joint_plans.dispatching import series_text
from tilesat.joint_plans.options import JointOptions

SMALL_CHIP = "--hw ascend-910b3@cores=4 --kernel catlass"
LINES = (
    "name,m,k,n,count,tokens,note",
    "up,1,256,512,4,1,a",
    "down,1,512,256,4,1,b",
    "up,300,256,512,4,300,c",
    "down,300,512,256,4,300,d",
)


@pytest.fixture
def shapes(tmp_path):
    return table_file(tmp_path, *LINES)


def total_us(rows):
    return sum(row["count"] * row["time_us"] for row in rows)


@pytest.mark.parametrize("chip", [f"--hw {ASCEND}", "--hw wormhole-n150"])
@pytest.mark.parametrize("limit", ["", "--max-configs 1000"])
def test_with_a_free_budget_it_equals_batch(shapes, chip, limit):
    together, alone = as_json(f"joint {chip} {limit}", shapes), as_json(f"batch {chip}", shapes)
    assert [{name: row[name] for name in alone.rows[0]} for row in together.rows] == alone.rows
    assert together.column("joint_loss") == [0] * 4


def test_rows_share_the_variants_and_tell_their_loss(shapes, tmp_path):
    curve_file = tmp_path / "curve.csv"
    outcome = as_json(f"joint {SMALL_CHIP} --max-configs 2", shapes, "--curve", curve_file)
    assert (outcome.status, outcome.column("note")) == (0, list("abcd"))
    assert set(outcome.column("variant_id")) == {1, 2}
    assert outcome.column("alone_us") == as_json(f"batch {SMALL_CHIP}", shapes).column("time_us")
    for row in outcome.rows:
        assert (row["status"], row["gap"]) == ("optimal", 0)
        assert row["joint_loss"] == pytest.approx(row["time_us"] / row["alone_us"] - 1, abs=1e-8)
    one, two = (float(row["total_us"]) for row in csv.DictReader(curve_file.read_text().splitlines()))
    assert one > two == pytest.approx(total_us(outcome.rows))


def test_the_result_is_a_valid_input_and_the_same_every_time(shapes, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    shown = tilesat(f"joint {SMALL_CHIP} --max-configs 1", shapes, "-o", first).err
    assert all(words in shown for words in ("Variants for", "Total against the number", "proven optimal"))
    tilesat("joint --max-configs 1", first, "-o", second)
    assert first.read_bytes() == second.read_bytes()
    evaluated = as_json("evaluate", first)
    assert evaluated.column("status") == ["legal"] * 4
    assert "variant_id" not in evaluated.rows[0]


def test_a_heavy_token_count_gets_its_way(shapes):
    def losses(weights):
        return as_json(f"joint {SMALL_CHIP} --max-configs 1 --token-weights {weights}", shapes).column(
            "joint_loss"
        )

    decode, prefill = losses("1=1e6"), losses("300=1e6")
    assert sum(decode[:2]) < sum(prefill[:2])
    assert sum(prefill[2:]) < sum(decode[2:])


def test_a_bad_row_costs_only_itself(tmp_path):
    lines = ("m,k,n,dtype", "64,64,64,", "x,64,64,", "64,64,64,bfp4_b", "640,64,64,")
    outcome = as_json(f"joint {SMALL_CHIP} --max-configs 1 --pin baseK=32", table_file(tmp_path, *lines))
    assert (outcome.status, outcome.column("status")) == (1, ["optimal", "invalid", "unsupported", "optimal"])
    assert outcome.column("variant_id") == [1, None, None, 1]
    assert outcome.rows[0]["baseK"] == 32


def test_too_few_variants_is_infeasible(tmp_path):
    shapes = table_file(tmp_path, "m,k,n", "128,64,2560", "2560,64,128")
    outcome = as_json(
        "joint --hw wormhole-n150 --pin per_core_M=4 --pin per_core_N=4 --max-configs 1", shapes
    )
    assert (outcome.status, outcome.column("status")) == (1, ["infeasible"] * 2)
    assert outcome.column("time_us") == [None, None]
    assert "2 variants are enough" in outcome.rows[0]["reason"]


def test_each_chip_has_its_own_budget(shapes):
    frame = api.joint(shapes, hw=["ascend-910b3@cores=4", "wormhole-n150"], max_configs=1)
    assert frame.variant_id.tolist() == [1] * 4 + [2] * 4
    totals = (frame["count"] * frame.time_us).groupby(frame.hw, sort=False).sum()
    assert [point["total_us"] for point in frame.attrs["curve"]] == pytest.approx(totals.tolist())


def test_a_weight_keeps_one_layout_on_blackhole(shapes):
    outcome = as_json(f"joint --hw {BLACKHOLE}", shapes)
    for decode, prefill in zip(outcome.rows[:2], outcome.rows[2:], strict=True):
        assert decode["members"] == prefill["members"]
    # Two weights of 256 x 512 in bf16, each in four layers.
    assert f"take {2 * 4 * 256 * 512 * 2} B" in outcome.err


def test_a_model_that_does_not_fit_is_told_by_how_much(tmp_path):
    shapes = table_file(tmp_path, "name,m,k,n,weight_copies", "w,32,4096,4096,2048", "v,32,64,64,many")
    outcome = as_json(f"joint --hw {BLACKHOLE}", shapes)
    assert outcome.column("status") == ["infeasible", "invalid"]
    assert f"{2048 * 4096 * 4096 * 2} B" in outcome.rows[0]["reason"]


def test_experts_that_no_token_reaches_take_room_too():
    frame = api.joint("mixtral-8x7b", hw=BLACKHOLE, tokens=1, tp=2)
    assert set(frame.status) == {"infeasible"}
    assert frame.weight_copies.max() == 32 * 8


def test_a_dispatch_table_covers_the_range_for_each_weight(shapes):
    outcome = as_json(f"joint {SMALL_CHIP} --dispatch 3-200 --max-loss 1 --step 50", shapes)
    assert outcome.status == 0
    for name in ("up", "down"):
        rows = [row for row in outcome.rows if row["name"] == name]
        assert [m for row in rows for m in range(row["m_from"], row["m_to"] + 1)] == list(range(3, 201))
        assert all(row["m"] == row["m_to"] and row["joint_loss"] <= 0.01 for row in rows)
        checked = ";".join(row["checked_m"] for row in rows)
        assert checked.replace("50-200/50", "50;100;150;200") == "3;50;100;150;200"


def test_a_weight_with_no_plan_at_some_m_says_where(tmp_path):
    shapes = table_file(tmp_path, "m,k,n", "1,64,64", "1,0,64")
    pins = "--pin config_kind=2d --pin out_block_h=2"
    outcome = as_json(f"joint --hw wormhole-n150 --dispatch 1-64 {pins}", shapes)
    assert outcome.column("status") == ["infeasible", "invalid"]
    assert outcome.rows[0]["reason"].startswith("at m=1, ")


@pytest.mark.parametrize(
    ("values", "text"),
    [([7], "7"), ([1, 2, 4, 8, 16, 32, 48, 64, 70], "1;2;4;8;16-64/16;70"), (list(range(5, 99)), "5-98")],
)
def test_checked_values_are_written_exactly(values, text):
    assert series_text(values) == text


def test_the_grid_holds_both_ends():
    assert JointOptions.read(dispatch=(5, 40)).dispatch.grid == [5, 8, 16, 32, 40]
    assert JointOptions.read(dispatch=range(1, 9), step=1).dispatch.grid == list(range(1, 9))
    assert JointOptions.read(dispatch="7-7").dispatch.grid == [7]


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--max-configs 0", "max_configs"),
        ("--max-configs few", "max_configs"),
        ("--token-weights 1", "TOKENS=WEIGHT"),
        ("--token-weights 1=0", "weight of 1"),
        ("--token-weights 1=2,1=3", "twice"),
        ("--token-weights 7=2", "tokens=7"),
        ("--curve curve.csv", "--max-configs"),
        ("--max-configs 1 --curve -", "different"),
        ("--max-loss 5", "--dispatch"),
        ("--dispatch 9-1", "FIRST-LAST"),
        ("--dispatch 1-", "FIRST-LAST"),
        ("--dispatch 1-9999999", "at most"),
        ("--dispatch 1-8 --max-loss -1", "max_loss"),
        ("--dispatch 1-8 --max-configs 2", "neither"),
    ],
)
def test_a_wrong_call_is_one_line(shapes, flags, word):
    assert_wrong_call(tilesat(f"joint {SMALL_CHIP} {flags}", shapes), word)


def test_the_cooperative_kernel_has_no_dispatch_table(shapes):
    assert_wrong_call(tilesat(f"joint --hw {BLACKHOLE} --dispatch 1-8", shapes), "--kernel")
