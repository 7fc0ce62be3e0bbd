"""What a flag does to a row that already says something else."""

import pytest

from support.commands import ASCEND, BLACKHOLE, as_json, table_file, tilesat

TIMED = ("m,k,n,baseM,baseN,baseK,measured_us", "256,256,256,64,64,64,9", "256,256,256,128,64,64,8")


@pytest.mark.parametrize("first", ["shapes", f"batch --hw {ASCEND}"])
@pytest.mark.parametrize("dtype", ["fp16", "int8"])
def test_dtype_does_the_same_to_an_output_as_to_its_source(tmp_path, first, dtype):
    shapes, spelled_out = table_file(tmp_path, "m,k,n", "64,128,256"), tmp_path / "out.csv"
    tilesat(f"{first} -o", spelled_out, shapes)
    for command in (f"shapes --dtype {dtype}", f"batch --hw {ASCEND} --dtype {dtype}"):
        outcome, (direct,) = as_json(command, spelled_out), as_json(command, shapes).rows
        assert outcome.rows[0].items() >= direct.items() and "leaves" not in outcome.err


def test_dtype_leaves_a_type_that_a_row_sets_apart_and_says_so(tmp_path):
    table = table_file(tmp_path, "m,k,n,dtype,b_dtype,out_dtype", "32,64,64,BFLOAT16,bfp8_b,bf16")
    outcome = as_json(f"batch --hw {BLACKHOLE} --dtype fp32", table)
    assert [outcome.rows[0][name] for name in ("dtype", "b_dtype", "out_dtype")] == ["fp32", "bfp8_b", "fp32"]
    assert "--b-dtype" in outcome.err and "--out-dtype" not in outcome.err


def test_a_pin_that_changes_a_timed_plan_retires_that_timing_only(tmp_path):
    outcome = as_json(f"evaluate --hw {ASCEND} --pin baseM=128.0", table_file(tmp_path, *TIMED))
    changed, same = outcome.rows
    assert (changed["measured_us"], changed["previous_us"], changed["error"]) == (None, 9, None)
    assert (same["measured_us"], same["previous_us"]) == (8, None)
    assert same["error"] == pytest.approx(same["time_us"] / 8 - 1) and "1 timed row" in outcome.err


def test_a_timing_of_another_size_has_no_error(tmp_path):
    outcome = as_json(f"evaluate --hw {ASCEND} -m 4096", table_file(tmp_path, *TIMED))
    assert (outcome.column("error"), outcome.column("previous_us")) == ([None, None], [9, 8])


def test_flags_that_describe_the_timed_run_keep_the_error(tmp_path):
    table = table_file(tmp_path, *TIMED)
    outcome = as_json("evaluate --hw ascend-910b3 --l2 warm --dtype fp16 --pin unit_flag=0 -m 256", table)
    assert None not in outcome.column("error")


def test_pins_do_not_make_a_plan_known_that_the_row_never_stated(tmp_path):
    table = table_file(tmp_path, "m,k,n,measured_us", "256,256,256,9")
    command = f"evaluate --hw {ASCEND} --pin baseM=64 --pin baseN=64 --pin baseK=64"
    (row,) = as_json(command, table).rows
    assert (row["error"], row["measured_us"], row["measured_plan"]) == (None, 9, "unknown")
    assert "not of the one timed" in tilesat(command, table).out


def test_calibrate_does_not_take_filled_in_blocks_for_timed_ones(tmp_path):
    log = table_file(tmp_path, "m,k,n,measured_us", *(f"{64 * i},256,256,{5 + i}" for i in range(1, 13)))
    judged, profile = tmp_path / "judged.csv", tmp_path / "card.toml"
    tilesat(f"evaluate --hw {ASCEND} -o", judged, log)
    assert tilesat("calibrate -o", profile, judged).status == 2 and not profile.exists()


def test_a_row_that_loses_its_chip_keeps_no_cost_of_an_earlier_run(tmp_path):
    table = table_file(tmp_path, "m,k,n,hw,cube_us", f"32,64,64,{ASCEND},7", "32,64,64,gone.toml,7")
    for command in ("batch", "evaluate"):
        _, lost = as_json(command, table).rows
        assert (lost["status"], lost["cube_us"]) == ("invalid", None)


@pytest.mark.parametrize("flag", ["-m 7", "--dtype fp16", "--trans-b", "--l2 warm"])
@pytest.mark.parametrize("command", ["shapes", "evaluate"])
def test_a_flag_that_contradicts_a_timed_row_retires_its_timing(tmp_path, command, flag):
    header = "m,k,n,hw,dtype,trans_b,l2,baseM,baseN,baseK,measured_us,timing_status"
    table = table_file(tmp_path, header, f"256,256,256,{ASCEND},BF16,no,cold,64,64,64,9,ok")
    (row,) = as_json(command, table, *flag.split()).rows
    assert (row["measured_us"], row["previous_us"], row["timing_status"]) == (None, 9, None)
    (row,) = as_json(f"{command} -m 256 --dtype bfloat16 --l2 cold --bias --count 3", table).rows
    assert (row["measured_us"], row.get("previous_us"), row["timing_status"]) == (9, None, "ok")


@pytest.mark.parametrize(
    ("flag", "is_kept"),
    [
        ("--hw ascend-910b1", True),
        (f"--hw {ASCEND}", False),
        ("--hw wormhole-n150", False),
        ("--kernel catlass", False),
    ],
)
def test_a_timing_does_not_move_to_another_design_of_chip_or_another_kernel(tmp_path, flag, is_kept):
    table = table_file(tmp_path, f"{TIMED[0]},hw,kernel", f"{TIMED[1]},ascend-910b3,matmul-v3")
    (row,) = as_json(f"evaluate {flag}", table).rows
    assert (row["measured_us"], row.get("previous_us")) == ((9, None) if is_kept else (None, 9))


def test_timings_under_the_name_time_us_are_kept(tmp_path):
    table, judged = table_file(tmp_path, "m,k,n,time_us", "32,64,64,12.5"), tmp_path / "judged.csv"
    assert "name its column measured_us" in tilesat(f"evaluate --hw {ASCEND} -o", judged, table).err
    outcome = as_json("evaluate", judged)
    assert "measured_us" not in outcome.err and outcome.column("previous_us") == [12.5]


@pytest.mark.parametrize("flag", ["-m", "--batch"])
def test_a_size_flag_on_a_model_points_to_tokens(flag):
    assert f"{flag} replaces that column" in tilesat(f"shapes mixtral-8x7b {flag} 8").err


def test_hw_says_when_it_drops_the_grid_of_the_users_card(tmp_path):
    table = table_file(tmp_path, "m,k,n,hw,kernel", f"32,64,64,{BLACKHOLE}@grid=11x10,ttnn")
    assert "@grid=11x10: a plan may not fit" in tilesat(f"evaluate --hw {BLACKHOLE}", table).err
    assert "may not fit" not in tilesat(f"evaluate --hw {BLACKHOLE}@grid=11x10", table).err


def test_a_new_plan_does_not_inherit_the_range_of_the_old_one(tmp_path):
    table = table_file(tmp_path, "m,k,n,m_from,m_to", "64,256,96,1,64")
    assert "m_from" not in as_json(f"batch --hw {ASCEND}", table).rows[0]
    assert as_json(f"evaluate --hw {ASCEND}", table).column("m_to") == [64]
