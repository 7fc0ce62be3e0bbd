import pytest

from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.names import cann_chips


def chip(name):
    return load_profile(name).chips["matmul-v3"]


def refusal(name):
    with pytest.raises(InputError) as caught:
        load_profile(name)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("ascend-910c", (24, 1850, 192)),
        ("Ascend910_9391", (24, 1850, 192)),
        ("Ascend910_9382", (24, 1800, 192)),
        ("Ascend910_9372", (20, 1800, 192)),
        ("Ascend910B4-1", (20, 1500, 168)),
        ("ascend-950dt", (32, 1650, 128)),
        ("Ascend950DT_9577", (28, 1650, 112)),
        ("ascend950dt_95a2", (36, 1800, 128)),
        ("Ascend950PR_957d", (28, 1650, 96)),
    ],
)
def test_a_part_has_its_own_cores_clock_and_l2(name, figures):
    assert (chip(name).cores, chip(name).clock_mhz, chip(name).l2_mib) == figures


def test_every_name_of_cann_loads_as_its_row_says():
    for name, part in cann_chips().items():
        loaded = chip(name)
        assert (loaded.soc_version, loaded.cores, loaded.l2_mib) == (name, part.cores, part.l2_mib)
        assert (loaded.clock_mhz, loaded.fixpipe_reaches_ub) == (part.clock_mhz, "950" in name)
        assert load_profile(load_profile(name).shipped_name) == load_profile(name)


def test_the_memory_rate_follows_the_parts_stacks():
    assert chip("Ascend950DT_9581").hbm_gb_s == 3500
    assert chip("Ascend950DT_9587").hbm_gb_s == pytest.approx(3500 * 54 / 80, abs=1)
    assert chip("Ascend950PR_958b").hbm_gb_s == pytest.approx(chip("ascend-950pr").hbm_gb_s * 27 / 31, abs=1)


def test_a_name_of_cann_takes_overrides_and_can_be_extended(tmp_path):
    (tmp_path / "card.toml").write_text('extends = "Ascend910_9372"\nl2_mib = 100')
    assert chip(str(tmp_path / "card.toml")) == chip("Ascend910_9372@l2_mib=100")
    assert load_profile("Ascend910B3") == load_profile("ascend-910b3")


@pytest.mark.parametrize(
    "name",
    [
        *("ascend-910", "ascend-910a", "ascend-910b", "ascend-910b5", "ascend-910d", "Ascend910_93"),
        *("Ascend910_9393", "ascend-950", "Ascend950DT_9589", "ascend-960", "Ascend310P3", "ascend"),
        *("wormhole-galaxy", "wormhole-n100", "blackhole-p200", "grayskull-e150", "A100"),
    ],
)
def test_a_chip_that_is_lacking_is_never_pointed_to_another(name):
    assert "did you mean" not in refusal(name)


@pytest.mark.parametrize(
    ("name", "meant"),
    [("asend-910b3", "ascend-910b3"), ("910C", "ascend-910c"), ("Acsend910_9381", "Ascend910_9381")],
)
def test_a_slip_that_leaves_the_model_number_is_corrected(name, meant):
    assert f"did you mean {meant!r}?" in refusal(name)


def test_the_310_is_said_to_lack_a_model():
    assert "no model" in refusal("Ascend310P3")


def test_an_n300_chip_has_eight_rows():
    assert load_profile("wormhole-n300").chips["ttnn"].grid == (8, 8)
