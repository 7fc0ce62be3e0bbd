"""A profile that extends no shipped chip keeps working when a release adds constants."""

from pathlib import Path

import pytest

import tilesat
from tilesat.hwprofiles.loader import load_profile

FOLDER = Path(__file__).parents[1] / "data" / "standalone-profiles"


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.stem)
def test_it_solves_on_each_of_its_kernels(path):
    kernels = load_profile(str(path)).kernels
    plans = tilesat.batch([{"m": 64, "k": 64, "n": 64}], hw=path, kernel=kernels)
    assert plans.status.tolist() == ["optimal"] * len(kernels)


@pytest.mark.parametrize(("name", "is_faulty"), [("wormhole-n150", True), ("blackhole-p150a", False)])
def test_newer_ttnn_constants_come_from_the_most_similar_chip(name, is_faulty):
    profile = load_profile(str(FOLDER / f"{name}.toml"))
    assert profile.chips["ttnn"].ttnn_hifi4_fp32_faulty is is_faulty
    assert profile.constants["ttnn_k_block_cycles"].source.startswith(name)
    assert profile.constants["ttnn_launch_us"].basis == "user"


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.stem)
def test_a_file_that_states_no_architecture_has_that_of_its_chip(path):
    stored, shipped = load_profile(str(path)), load_profile(path.stem)
    assert stored.value_of("architecture") == shipped.value_of("architecture") != ""
    assert [each.constants["architecture"].basis for each in (stored, shipped)] == ["inferred", "documented"]


@pytest.mark.parametrize(
    ("spec", "architecture"),
    [("wormhole-n150@banks=8", "wormhole"), ("ascend-950pr@fixpipe_reaches_ub=0", "ascend-950")],
)
def test_no_other_constant_changes_a_stated_architecture(spec, architecture):
    assert load_profile(spec).value_of("architecture") == architecture
