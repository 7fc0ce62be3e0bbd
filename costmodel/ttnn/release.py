"""ttnn's releases: the option that names one, and the releases that change which plans are right."""

import re
from typing import TypeAlias

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Column
from tilesat.costmodel.rule import Rule, require
from tilesat.hwprofiles.errors import InputError

Release: TypeAlias = tuple[int, ...]

UNSTATED: Release = ()
# Unless a release is stated, a plan must be right on this one and on every later one.
OLDEST: Release = (0, 68, 0)
# From here on, fp32 partial sums stay exact beside a fused bias too.
EXACT_BIAS_RELOAD: Release = (0, 76, 0)
# The first whose DRAM-sharded config has num_workers_per_dram_bank.
BANK_WORKERS: Release = (0, 78, 0)
# The release that `make check-ttnn` runs, and the first that is known to have every fix that the rules name.
ALL_FIXES: Release = (0, 81, 1)


def release_text(release: Release) -> str:
    return ".".join(map(str, release))


def parse_release(cell: object) -> Release:
    text = str(cell).strip()
    if not (found := re.fullmatch(r"[vV]?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?(?:\+[\w.]+)?", text)):
        raise InputError(
            f"ttnn_release must be a release such as {release_text(ALL_FIXES)}, not {text!r}; "
            "for a pre-release or a build of your own, name the last release before it"
        )
    release = tuple(int(part or 0) for part in found.groups())
    if release < OLDEST:
        raise InputError(
            f"ttnn_release {text} is older than {release_text(OLDEST)}, the first that tilesat knows; "
            "write all three numbers, since a spreadsheet turns 0.80 into 0.8"
        )
    return release


RELEASE_COLUMN = Column(
    "ttnn_release",
    f"the ttnn release that will run the plan, such as {release_text(ALL_FIXES)}",
    parse_release,
    lambda release: release_text(release) or None,
    is_list=True,
)


def unless_fixed(release: Release, name: str, is_safe: Value, fault: str, applies: Value = True) -> Rule:
    """A rule that is lifted by stating a release that has the fix."""
    fixed_in = release_text(ALL_FIXES)
    breach = f"{fault} before ttnn {fixed_in}; if yours is that or later, state it as ttnn_release"
    return require(name, is_safe, breach, applies if release < ALL_FIXES else False)
