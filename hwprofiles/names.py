"""The names of chips: the shipped profiles, and CANN's names for the Ascend parts."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tilesat.hwprofiles.errors import InputError

DATA_FOLDER = Path(__file__).parent / "data"
CANN_CHIPS_FILE = Path(__file__).parent / "vendor" / "cann-chips.csv"
CANN_SOURCE = "hicann/runtime platform_config"
_P150A = "blackhole-p150a"


@dataclass(frozen=True)
class CannChip:
    """A part as CANN describes it."""

    soc_version: str
    # The shipped profile with the same core and the same kind of memory.
    profile: str
    cores: int
    clock_mhz: int
    l2_mib: int
    # Bytes from HBM, a cycle and core. Within one kind of memory it follows the number of stacks.
    ddr_rate: int


@cache
def profile_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in DATA_FOLDER.glob("*.toml")))


@cache
def cann_chips() -> dict[str, CannChip]:
    _, *rows = csv.reader(CANN_CHIPS_FILE.read_text(encoding="utf-8").splitlines())
    return {name: CannChip(name, profile, *map(int, figures)) for name, profile, *figures in rows}


def known_name(given: str) -> str:
    """A shipped profile's name or one of CANN's, whatever the case and the punctuation of `given`."""
    try:
        return _names_by_letters()[_letters(given)]
    except KeyError:
        raise InputError(f"unknown chip {given!r}; {_advice(given)}") from None


def card_name(name: str) -> str:
    """The p150a is one card under either firmware, so its timings count for both profiles."""
    return _P150A if name in (f"{_P150A}-120", f"{_P150A}-140") else name


def renamed_since_0_2(spec: str) -> str:
    """Today's name for the chip that releases up to 0.2 meant by `spec`, with the same overrides."""
    name, at, overrides = spec.partition("@")
    return f"{_P150A}-140{at}{overrides}" if _letters(name.strip()) == _letters(_P150A) else spec


@cache
def _names_by_letters() -> dict[str, str]:
    # Ascend910B3 is ascend-910b3.
    return {_letters(name): name for name in (*cann_chips(), *profile_names())}


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _model_number(name: str) -> str:
    """Such as 910b3 or p150a."""
    found = re.search(r"(?:(?<![a-z])[a-z])?\d.*", name.lower())
    return _letters(found[0]) if found else ""


def _advice(given: str) -> str:
    """Names that look alike are often different chips, so a suggestion never changes a model number."""
    number, names = _model_number(given), _names_by_letters().values()
    if number.startswith("310"):
        return "the Ascend 310 series has another core, of which tilesat has no model"
    fitting = sorted((name for name in names if _model_number(name).startswith(number)), key=len)
    # The rest may be variants of the first, as blackhole-p150a-120 is.
    if number and fitting and all(_letters(name).startswith(_letters(fitting[0])) for name in fitting):
        return f"did you mean {fitting[0]!r}?"
    return (
        f"choose from {', '.join(profile_names())}, or CANN's name for a part (`tilesat hw` lists them), "
        "or write a profile"
    )
