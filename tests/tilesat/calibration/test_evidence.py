"""A row's evidence, interval and model_error all follow from the shipped timings."""

import pytest

import tilesat
from support import commands
from tilesat.calibration.measurements import measurement_files, read_measurements
from tilesat.costmodel.ascend import kernels
from tilesat.costmodel.evidence import LIKE_THE_MEASURED
from tilesat.hwprofiles.chip import TARGET_OF_KERNEL
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile, shipped_error_model

SHAPE = {"m": 4096, "k": 4096, "n": 4096}
STOCK = {"hw": "ascend-910b3", "kernel": "matmul-v3", "l2": "warm"}
USUAL_PLAN = {"strategy": "basic", "usedCoreNum": 20, "baseM": 128, "baseN": 256, "baseK": 64}
USUAL_PLAN |= {"stepKa": 8, "stepKb": 4}


def test_a_much_timed_plan_is_like_the_measured_ones_and_has_their_error():
    row = tilesat.solve(**SHAPE, **STOCK, pins=USUAL_PLAN)
    assert row.evidence == LIKE_THE_MEASURED
    assert row.model_error == shipped_error_model("ascend").mean_errors["ascend-910b"]


def test_what_was_timed_on_under_three_shapes_is_named():
    seldom = tilesat.solve(**SHAPE, hw="ascend-910b3").evidence.partition("timed on under 3 shapes: ")[2]
    assert {"kernel=matmul-api", "l2=cold"} <= set(seldom.split(", "))


@pytest.mark.parametrize("target", measurement_files())
def test_the_shipped_counts_are_those_of_the_timings(target):
    shapes = {}
    for timing in read_measurements(measurement_files()[target]):
        problem = timing.case.problem
        for trait in (f"kernel={problem.kernel}", f"family={timing.case.family.name}"):
            shapes.setdefault((problem.profile.design, trait), set()).add(timing.shape)
    counts = shipped_error_model(target).timed_shapes
    assert all(counts[design][trait] == len(each) for (design, trait), each in shapes.items()), "`make fit`"


@pytest.mark.parametrize(
    ("hw", "kernel"), [("ascend-910b3", "triton"), ("ascend-950pr", "triton"), ("ascend-950pr", "cannbot")]
)
def test_a_kernel_that_was_never_timed_says_so(hw, kernel):
    row, timed = (tilesat.solve(**SHAPE, hw=hw, kernel=each) for each in (kernel, "matmul-v3"))
    assert row.evidence.startswith(f"unmeasured: kernel={kernel} (this kernel was never timed")
    assert row.model_error > shipped_error_model("ascend").mean_errors[load_profile(hw).design]
    assert row.time_high_us / row.time_us > timed.time_high_us / timed.time_us


def test_an_invented_kernel_claims_no_evidence(monkeypatch, tmp_path):
    for table in (TARGET_OF_KERNEL, kernels._ABILITIES_OF_KERNEL):
        monkeypatch.setitem(table, "invented", table["matmul-v3"])
    profile = tmp_path / "card.toml"
    profile.write_text('extends = "ascend-910b3"\nkernels = ["matmul-v3", "invented"]')
    timed, invented = (
        tilesat.solve(**SHAPE, **STOCK | {"hw": profile, "kernel": kernel}, pins=USUAL_PLAN)
        for kernel in ("matmul-v3", "invented")
    )
    assert timed.evidence == LIKE_THE_MEASURED
    assert invented.evidence.startswith("unmeasured: kernel=invented")
    assert "kernel=invented" in invented.interval_basis


def test_batch_marks_a_speedup_beyond_the_best_measured_as_solve_does(tmp_path):
    flags, beyond = (
        "--hw blackhole-p150a-140 --kernel cooperative",
        "a speedup above 2.07x, the best measured",
    )
    listing = commands.tilesat(f"batch {flags}", commands.table_file(tmp_path, "m,k,n", "32,1536,65536")).out
    explained = commands.tilesat(f"solve -m 32 -k 1536 -n 65536 {flags}").out
    assert beyond in " ".join(listing.split()) and beyond in " ".join(explained.split())
    assert " ?" in listing


def test_a_kernel_overrides_its_chips_constants_alone(tmp_path):
    profile = tmp_path / "card.toml"
    profile.write_text('extends = "ascend-910b3"\ntriton.launch_us = 50')
    more_us = 50 - load_profile("ascend-910b3").value_of("launch_us")
    for hw in (profile, "ascend-910b3@triton.launch_us=50"):
        for kernel, expected_us in (("triton", more_us), ("matmul-v3", 0)):
            plain = tilesat.solve(**SHAPE, hw="ascend-910b3", kernel=kernel)
            own = tilesat.solve(**SHAPE, hw=hw, kernel=kernel, pins=plain.plan)
            assert own.time_us - plain.time_us == pytest.approx(expected_us, abs=0.01)


@pytest.mark.parametrize(
    ("override", "message"),
    [("ttnn.launch_us=1", "no kernel of this chip"), ("triton.lanch_us=1", "did you mean 'launch_us'")],
)
def test_an_override_of_an_unknown_kernel_or_constant_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        load_profile(f"ascend-910b3@{override}")
