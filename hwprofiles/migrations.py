"""Reads what a profile from an earlier release states in the terms of this one."""

import re
from typing import Any

from tilesat.hwprofiles.error_model import ERROR_MODELS_KEY
from tilesat.hwprofiles.names import card_name, renamed_since_0_2
from tilesat.hwprofiles.profile import Profile

# Stored profiles may state these, which nothing reads.
RETIRED_CONSTANTS = (
    "ttnn_split_bank_faulty",
    "ttnn_split_reuse_faulty",
    "straddling_row_us",
    "ttnn_swept",
    "ttnn_write_lag",
    "ttnn_write_issue_cycles",
    "ttnn_matched_stage_penalty",
)


def from_format_1(table: dict[str, Any], parents: tuple[str, ...]) -> dict[str, Any]:
    """In format 1 the plain p150a had 140 cores, and error models told its firmwares apart."""

    def by_card(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        return {
            re.sub(r"(?<=^chip=).*", lambda name: card_name(name[0]), key): by_card(value)
            for key, value in entry.items()
        }

    renamed = [renamed_since_0_2(name) for name in parents]
    return {**table, "extends": renamed, ERROR_MODELS_KEY: by_card(table.get(ERROR_MODELS_KEY, {}))}


def without_retired_constants(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored `ttnn_split_reuse_faulty=0` becomes a `ttnn_release`, since it meant 0.81.1 or later."""
    entry = stored.get("ttnn_split_reuse_faulty", True)
    value = entry.get("value", True) if isinstance(entry, dict) else entry
    has_fix = str(value).lower() in ("0", "0.0", "false", "no", "off")
    kept = {key: entry for key, entry in stored.items() if key not in RETIRED_CONSTANTS}
    return {"ttnn_release": "0.81.1", **kept} if has_fix else kept


def with_architecture(profile: Profile) -> Profile:
    """A file from before 0.3 that extends no shipped chip states none. It keeps the one that it had then."""
    if "architecture" in profile.constants:
        return profile
    chip: Any = profile.chips[profile.kernel()]
    if hasattr(chip, "banks"):
        architecture, key = {7: "blackhole", 8: "blackhole", 12: "wormhole"}.get(chip.banks, ""), "banks"
    else:
        architecture, key = "ascend-950" if chip.fixpipe_reaches_ub else "ascend-910b", "fixpipe_reaches_ub"
    return profile.with_values(
        {"architecture": architecture}, basis="inferred", source=f"the profile's {key}"
    )
