import json
import pickle

import numpy as np
import pandas as pd
import pytest

import tilesat
from support import commands
from support.commands import ASCEND, BLACKHOLE

SIZES = {"m": 32, "k": 256, "n": 512}


def test_every_public_name_exists_and_every_command_is_a_verb():
    assert all(getattr(tilesat, name) for name in tilesat.__all__)
    assert all(callable(getattr(tilesat, name)) for name in commands.cli.COMMANDS)
    assert not hasattr(tilesat, "slove")


def test_solve_returns_the_commands_row_and_text():
    solution = tilesat.solve(**SIZES, hw=ASCEND, trans_b=True, l2="warm", pins={"baseK": 64}, top=2)
    command = f"solve -m 32 -k 256 -n 512 --hw {ASCEND} --trans-b --l2 warm --pin baseK=64 --top 2"
    assert solution.rows == commands.as_json(command).rows
    assert str(solution) == solution.explain() == commands.tilesat(command).out
    assert (
        solution.status == "optimal" and solution.baseK == solution["baseK"] == solution.plan["baseK"] == 64
    )
    assert list(solution.to_frame()["rank"]) == [1, 2] and "time_us=" in repr(solution)
    assert pickle.loads(pickle.dumps(solution)).row == solution.row
    assert not hasattr(solution, "members")


def test_a_plan_can_be_pinned_evaluated_and_exported_again():
    solution = tilesat.solve(m=np.int64(32), k=256, n=512, hw=BLACKHOLE)
    assert tilesat.solve(**SIZES, hw=BLACKHOLE, pins=solution.plan).time_us == solution.time_us
    assert list(tilesat.evaluate(solution).time_us) == [solution.time_us]
    export = tilesat.export(solution, "json")
    assert json.loads(export.content)[0]["time_us"] == solution.time_us and not export.refusals


def test_a_solution_without_a_plan_has_a_status_and_a_reason():
    solution = tilesat.solve(**SIZES, hw=BLACKHOLE, pins="depth=3")
    assert (solution.status, solution.time_us, solution.plan) == ("infeasible", None, None)
    assert solution.reason in " ".join(solution.explain().split())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"m": 0}, "m must be"),
        ({"m": True}, "m must be"),
        ({"m": None}, "m is missing"),
        ({"hw": "h100"}, "unknown chip"),
        ({"dtpye": "fp16"}, "did you mean 'dtype'"),
        ({"pin": {"baseM": 16}}, "did you mean 'pins'"),
        ({"baseM": 16}, "pins"),
        ({"top": -1}, "top"),
        ({"jobs": 2}, "takes no `jobs`"),
        ({"pins": {"baseM": np.nan}}, "has no value"),
    ],
)
def test_a_wrong_call_raises(keywords, message):
    with pytest.raises(tilesat.InputError, match=message):
        tilesat.solve(**{**SIZES, "hw": ASCEND, **keywords})


def test_frames_go_from_verb_to_verb_with_a_bad_row_among_them(capsys):
    shapes = pd.DataFrame({"m": [1, 0, 33], "k": 256, "n": [1, 64, 1571], "layer_id": [7, 8, 9]})
    plans = tilesat.batch(shapes, hw=[ASCEND, BLACKHOLE])
    assert list(plans.status) == ["optimal", "invalid", "optimal"] * 2
    assert list(plans.layer_id) == [7, 8, 9] * 2 and plans.attrs["notes"]
    assert (plans.time_us.dtype, plans.baseM.dtype, plans.m.dtype) == ("float64", "Int64", "int64")
    pd.testing.assert_series_equal(tilesat.evaluate(plans).time_us, plans.time_us)
    pd.testing.assert_frame_equal(tilesat.batch(plans), plans)
    assert capsys.readouterr() == ("", "")


def test_sources_and_tokens_are_one_or_several():
    once = tilesat.shapes("minicpm5-1b", tokens=[1, 32], tp=2)
    pd.testing.assert_frame_equal(tilesat.shapes("minicpm5-1b", tokens="1,32", tp=2), once)
    assert len(tilesat.shapes(["minicpm5-1b", "minicpm5-1b"], tokens=1)) == len(once)
    assert list(tilesat.shapes([SIZES, SIZES]).n) == [512, 512]
    with pytest.raises(tilesat.InputError, match="at least one source"):
        tilesat.batch(hw=ASCEND)


def test_hw_gives_the_profiles_or_the_constants_of_one():
    assert ASCEND in set(tilesat.hw().name)
    assert tilesat.hw(f"{BLACKHOLE}@clock_mhz=800").set_index("key").value["clock_mhz"] == 800


def test_a_solution_is_a_mapping_of_its_columns_and_a_source():
    solution = tilesat.solve(**SIZES, hw=ASCEND, top=2)
    assert dict(solution) == solution.row and "baseM" in solution and "members" not in solution
    assert list(tilesat.batch(solution, hw=BLACKHOLE).kernel) == ["cooperative"]


def test_keywords_take_the_cells_of_a_frame():
    solution = tilesat.solve(
        **SIZES, hw=ASCEND, dtype=np.float16, bias=np.nan, pins={"baseM": np.float64(16)}
    )
    assert (solution.dtype, solution.bias, solution.baseM) == ("fp16", 0, 16)
    assert len(tilesat.shapes([pd.DataFrame([SIZES])] * 2)) == 2
    assert len(tilesat.shapes("minicpm5-1b", fuse="0")) == len(tilesat.shapes("minicpm5-1b"))
