import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import DATA_FOLDER, FITTED_FOLDER, load_profile
from tilesat.hwprofiles.names import profile_names

CHIP = "blackhole-p150a"


def refusal(spec):
    with pytest.raises(InputError) as caught:
        load_profile(str(spec))
    assert len(str(caught.value).splitlines()) == 1
    return str(caught.value)


@pytest.fixture
def profile_file(tmp_path):
    def write(text, name="card.toml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return write


@pytest.mark.parametrize("with_fitted", [True, False])
@pytest.mark.parametrize("name", profile_names())
def test_every_shipped_constant_says_what_it_is_and_where_it_is_from(name, with_fitted):
    profile = load_profile(name, with_fitted=with_fitted)
    assert profile.description
    assert profile.shipped_name == name
    for key, constant in profile.constants.items():
        assert constant.unit or isinstance(constant.value, bool), key
        assert constant.source != f"{constant.origin}.toml", key
        assert constant.basis != "user", key


@pytest.mark.parametrize("name", profile_names())
def test_the_fit_replaces_only_tunable_constants_and_is_the_only_source_of_fitted_ones(name):
    priors, shipped = load_profile(name, with_fitted=False), load_profile(name)
    for key, prior in priors.constants.items():
        assert prior.basis != "fitted", key
        if prior.spread:
            assert prior.value > 0, key
        if shipped.constants[key] != prior:
            assert prior.spread, key
            assert (shipped.constants[key].basis, shipped.constants[key].origin) == ("fitted", prior.origin)


def test_every_fitted_file_belongs_to_exactly_one_data_file():
    names = [path.name for path in DATA_FOLDER.rglob("*.toml") if FITTED_FOLDER not in path.parents]
    assert len(set(names)) == len(names)
    assert {path.name for path in FITTED_FOLDER.glob("*.toml")} <= set(names)


def test_overrides_replace_constants_and_stay_in_the_name():
    spec = f"{CHIP}@clock_mhz=800@grid=11x10"
    profile = load_profile(spec)
    assert (profile.chips["ttnn"].clock_mhz, profile.chips["ttnn"].grid) == (800, (11, 10))
    assert profile.name == spec
    assert profile.constants["clock_mhz"].basis == "user"


def test_profiles_are_equal_by_their_values():
    assert load_profile(f" {CHIP.upper()}@clock_mhz=1350 ") == load_profile(CHIP)
    assert load_profile(f"{CHIP}@clock_mhz=1351") != load_profile(CHIP)
    assert pickle.loads(pickle.dumps(load_profile(CHIP))) == load_profile(CHIP)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("blackhole-p150", "did you mean 'blackhole-p150a'"),
        ("", "choose from"),
        (f"{CHIP}@clock_mzh=800", "did you mean 'clock_mhz'"),
        (f"{CHIP}@clock_mhz", "@key=value"),
        (f"{CHIP}@", "@key=value"),
        (f"{CHIP}@clock_mhz=0", "clock_mhz='0'"),
        (f"{CHIP}@clock_mhz=nan", "finite"),
        (f"{CHIP}@clock_mhz=fast", "valid number"),
        (f"{CHIP}@grid=11", "COLUMNSxROWS"),
        (f"{CHIP}@banks=7.5", "banks='7.5'"),
        (f"{CHIP}@clock\n_mhz=800", "control character"),
        ("absent.toml", "cannot read"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(spec, words):
    assert words in refusal(spec)


def test_a_file_extends_a_shipped_chip_and_takes_overrides(profile_file):
    path = profile_file(f'\ufeffextends = "{CHIP}"\nclock_mhz = 1000\n', "lab@night/card.toml")
    profile = load_profile(f"{path}@banks=7")
    assert profile == load_profile(f"{CHIP}@clock_mhz=1000@banks=7")
    assert profile.shipped_name == CHIP
    clock = profile.constants["clock_mhz"]
    assert (clock.unit, clock.basis, clock.source) == ("MHz", "user", "card.toml")


def test_a_file_extends_its_neighbour_whatever_the_working_folder(profile_file):
    profile_file(f'extends = "{CHIP}"\nclock_mhz = 1000\nbanks = 7', "base.toml")
    path = profile_file('extends = "base.toml"\nclock_mhz = 900')
    assert load_profile(path) == load_profile(f"{CHIP}@clock_mhz=900@banks=7")


def test_a_users_file_named_like_a_shipped_one_keeps_its_own_values(profile_file):
    path = profile_file(f'extends = "{CHIP}"\ngroup_launch_us = 77', "cooperative.toml")
    assert load_profile(path).chips["cooperative"].group_launch_us == 77


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs `extends` or `kernels`"),
        ("clock_mhz = ", "not a TOML profile"),
        (b"\xff\xfe\x00", "not a TOML profile"),
        ("x = " + "[" * 5000, "not a TOML profile"),
        ('extends = "card.toml"', "extends itself"),
        ("extends = 3", "takes a name"),
        ('kernels = ["tnn"]', "did you mean 'ttnn'"),
        ('kernels = ["ttnn"]', "is missing"),
        (f'extends = "{CHIP}"\nformat_version = 3', "format_version 3"),
        (f'extends = "{CHIP}"\nclok_mhz = 800', "did you mean 'clock_mhz'"),
        (f'extends = "{CHIP}"\nclock_mhz = {{ valeu = 800 }}', "did you mean 'value'"),
        (f'extends = "{CHIP}"\nclock_mhz = {{ unit = "MHz" }}', "value is missing"),
        (f'extends = "{CHIP}"\nclock_mhz = {{ value = 800, basis = "guess" }}', "basis='guess'"),
        (f'extends = "{CHIP}"\nclock_mhz = {{ value = 0.8, unit = "GHz" }}', "is in MHz"),
        (f'extends = "{CHIP}"\nclock_mhz = inf', "finite"),
        (f'extends = "{CHIP}"\nbanks = true', "banks=True"),
        (f'extends = "{CHIP}"\n"a\\nb" = {{ c = 1 }}', "unknown attribute"),
        (f'extends = "{CHIP}"\n"a\\nb" = {{ unit = "B" }}', "value is missing"),
    ],
    ids=lambda case: repr(case)[-30:],
)
def test_a_bad_file_is_refused_with_its_cause(profile_file, text, words):
    assert words in refusal(profile_file(text))


def test_a_folder_is_refused(tmp_path):
    (tmp_path / "card.toml").mkdir()
    assert "cannot read" in refusal(tmp_path / "card.toml")


NOISE = st.text(st.characters(exclude_characters="/\\"), max_size=6)
VALUES = st.one_of(NOISE, st.integers().map(str), st.floats().map(str), st.sampled_from(["8x8", "0x0", "7"]))


@st.composite
def specs(draw):
    name = draw(st.sampled_from(profile_names()))
    keys = st.sampled_from(sorted(load_profile(name).constants))
    overrides = draw(st.lists(st.tuples(keys | NOISE, st.sampled_from(["=", "=", ""]), VALUES), max_size=3))
    base = draw(st.sampled_from([name, name, name, draw(NOISE), draw(NOISE) + ".toml"]))
    return "@".join([base, *map("".join, overrides)])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(specs())
def test_any_spec_gives_a_profile_that_its_name_loads_again_or_one_line(spec):
    try:
        profile = load_profile(spec)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert load_profile(profile.name) == profile
