"""The grammar of `--require`, and its meaning against Python's own."""

import pickle
import random
from contextlib import suppress

import numpy as np
import pytest

from tilesat.costmodel.registry import all_targets, target_for
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.errors import InputError

ASCEND = target_for("matmul-v3")


def checked(text):
    requirement = Requirement.parse(text)
    requirement.check(all_targets())
    return requirement


def random_number(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(["baseM", "baseN", "dbL0C", str(rng.randint(1, 40)), "-3"])
    left, right = random_number(rng, depth - 1), random_number(rng, depth - 1)
    return f"({left} {rng.choice(['+', '-', '*', '//', '%'])} {right})"


def random_condition(rng, depth):
    if depth and rng.random() < 0.5:
        one, other = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return rng.choice([f"({one} and {other})", f"({one} or {other})", f"(not {one})"])
    sides = [random_number(rng, 2) for _ in range(3)]
    forms = (
        "{} < {}",
        "{} <= {} <= {}",
        "{} == {}",
        "{} != {}",
        "{} in ({}, {})",
        "{} not in [{}]",
        "{} > {}",
    )
    return rng.choice(forms).format(*sides)


@pytest.mark.parametrize("seed", range(4))
def test_a_condition_means_what_it_does_in_python(seed):
    rng, compared = random.Random(seed), 0
    plans = [{name: rng.randint(1, 20) for name in ("baseM", "baseN", "dbL0C")} for _ in range(10)]
    arrays = {name: np.array([plan[name] for plan in plans]) for name in plans[0]}
    for _ in range(100):
        requirement = Requirement.parse(random_condition(rng, 2))
        at_once = np.broadcast_to(requirement.holds(ASCEND, arrays), len(plans))
        for plan, in_array in zip(plans, at_once, strict=True):
            assert bool(requirement.holds(ASCEND, plan)) == bool(in_array)
            with suppress(ZeroDivisionError):
                assert bool(in_array) == eval(requirement.text, {}, plan)
                compared += 1
    assert compared > 500


@pytest.mark.parametrize("dividend", [-7, -6, 0, 6, 7])
@pytest.mark.parametrize("divisor", [-3, -1, 1, 3])
def test_division_rounds_as_in_python(dividend, divisor):
    quotient, rest = divmod(dividend, divisor)
    text = f"(baseM - 10) // (baseN - 10) == {quotient} and (baseM - 10) % (baseN - 10) == {rest}"
    assert checked(text).holds(ASCEND, {"baseM": dividend + 10, "baseN": divisor + 10})


def test_a_comparison_that_divides_by_zero_or_lacks_its_field_is_false():
    assert not checked("baseM % unit_flag == 0").holds(ASCEND, {"baseM": 16, "unit_flag": 0})
    assert not checked("baseM >= 1").holds(ASCEND, {"baseN": 16})
    assert checked("baseM >= 1 or baseN == 16").holds(ASCEND, {"baseN": 16})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('strategy == "a_full_load"', True),
        ("strategy in ('basic', 'StreamK')", False),
        ("'basic' != strategy", True),
        ("not unit_flag", True),
        ("unit_flag == False", True),
        ("  baseM\nin (64)", True),
        ("baseM in {32, 128}", False),
    ],
)
def test_choices_flags_and_lists(text, expected):
    assert bool(checked(text).holds(ASCEND, {"strategy": 1, "unit_flag": 0, "baseM": 64})) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not an expression"),
        ("baseM = 64", "== compares"),
        ("baseM == 64; baseN == 64", "not an expression"),
        ("baseM\0 == 64", "not an expression"),
        ("basem == 64", "did you mean 'baseM'"),
        ("baseM", "not a condition"),
        ("1 < 2", "names no plan field"),
        ("baseM / 2 == 8", "outside the grammar"),
        ("baseM == 2 ** 7", "outside the grammar"),
        ("baseM == 1.5", "outside the grammar"),
        ("baseM is 64", "outside the grammar"),
        ("baseM.real == 64", "outside the grammar"),
        ("baseM == 'basic'", "outside the grammar"),
        ("baseM == (64, 128)", "outside the grammar"),
        ("baseM in (64, 128) < baseN", "outside the grammar"),
        ("baseM in [x for x in (1, 2)]", "outside the grammar"),
        ("baseM in baseN", "list of values"),
        ("baseM in range(64)", "outside the grammar"),
        ("baseM % (2 - 2) == 0", "divides by 0"),
        ("strategy == 1", "is a choice"),
        ("strategy < 'basic'", "is a choice"),
        ("strategy == 'baisc'", "did you mean 'basic'"),
        ("strategy == basic", "is a choice"),
        ("a_endpoints == 1", "--pin"),
        ("baseM == 64 and members == 2", "different targets"),
        ("baseM < 99999999999999999999", "at most"),
        ("baseM * baseM * baseM * baseM * baseM > 1", "too large"),
        ("baseM == " + "-" * 100 + "1", "deeper"),
        ("baseM == " + "-" * 3900 + "1", "deeper"),
        ("baseM == " + "1+" * 1900 + "1", "deeper"),
        ("baseM == 1 or " * 1000 + "baseM == 1", "limit is"),
        ("baseM > 1 # wide\n and baseN > 1", "would hide"),
        ("baseM | 0x" + "f" * 3700, "at most"),
        (f"strategy == '{'9' * 3000}'", "unknown strategy"),
        (64, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_anything_else_is_refused_in_one_line(text, cause):
    with pytest.raises(InputError) as raised:
        checked(text)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value) and len(str(raised.value)) < 700


def test_a_call_is_never_run(tmp_path):
    with pytest.raises(InputError, match="outside the grammar"):
        checked(f"baseM == open({str(tmp_path / 'ran')!r}, 'w')")
    assert not list(tmp_path.iterdir())


def test_it_applies_to_the_targets_that_have_its_fields():
    assert [checked("baseM > 1").applies_to(target) for target in all_targets()] == [True, False, False]
    assert all(checked("cores_used <= 16").applies_to(target) for target in all_targets())


def test_it_travels_to_another_process():
    requirement = checked("baseN % 128 == 0")
    assert pickle.loads(pickle.dumps(requirement)) == requirement
