from support.commands import BLACKHOLE, as_json, assert_wrong_call, table_file, tilesat
from tilesat.hwprofiles.names import profile_names


def test_shapes_lists_the_matmuls_alone_with_their_defaults():
    outcome = as_json("shapes minicpm5-1b --tokens 1 --tokens 32,1 --fuse")
    assert outcome.status == 0 and set(outcome.column("tokens")) == {1, 32}
    assert list(outcome.rows[0].values())[1:] == [1, 1536, 2560, 1, "bf16", "bf16", "bf16", 0, 1, 0, 24, 1]


def test_into_a_pipe_shapes_writes_what_batch_reads():
    assert tilesat("shapes minicpm5-1b").out == tilesat("shapes minicpm5-1b --format csv").out
    assert "lm_head  " in tilesat("shapes minicpm5-1b --format text").out


def test_shapes_marks_bad_rows_and_carries_plans_and_times_but_not_old_answers(tmp_path):
    table = table_file(tmp_path, "m,k,n,baseM,measured_us,time_us,cube_us", "8,8,8,16,2.5,1,1", "8,0,8,,,,")
    outcome = as_json("shapes --dtype float16", table)
    good, bad = outcome.rows
    assert (outcome.status, bad["status"], good["status"]) == (1, "invalid", None)
    assert (good["baseM"], good["measured_us"], good["b_dtype"]) == ("16", 2.5, "fp16")
    assert not {"time_us", "cube_us"} & good.keys()


def test_several_sources_follow_one_another(tmp_path):
    first = table_file(tmp_path, "m,k,n,site", "1,2,3,x", name="first.csv")
    second = table_file(tmp_path, "n,k,m,team", "4,5,6,y", name="second.csv")
    rows = as_json("shapes", first, second).rows
    assert [(row["m"], row["site"], row["team"]) for row in rows] == [(1, "x", None), (6, None, "y")]


def test_hw_lists_every_profile():
    assert as_json("hw").column("name") == list(profile_names())
    assert all(name in tilesat("hw").out for name in profile_names())


def test_hw_shows_constants_with_their_sources_and_marks_an_override():
    rows = {row["key"]: row for row in as_json(f"hw {BLACKHOLE}@clock_mhz=800@grid=11x10").rows}
    assert (rows["clock_mhz"]["value"], rows["clock_mhz"]["basis"]) == (800, "user")
    assert rows["grid"]["value"] == "11x10" and rows["banks"]["basis"] == "documented"
    assert all(row["source"] for row in rows.values())
    assert "800 MHz" in tilesat(f"hw {BLACKHOLE}@clock_mhz=800").out


def test_hw_refuses_an_unknown_chip_or_a_missing_file():
    assert_wrong_call(tilesat("hw blackhole-p150"), "did you mean")
    assert_wrong_call(tilesat("hw absent.toml"), "absent.toml")
