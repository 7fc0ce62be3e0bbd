"""Rewrites the rows that an earlier release stored, so that they mean today what they meant then."""

import re
from dataclasses import replace

from tilesat.hwprofiles.names import renamed_since_0_2
from tilesat.inputs.source import Row, Source
from tilesat.tables.cells import is_default
from tilesat.tables.queries import Cells, is_empty

_UP_TO_0_2 = re.compile(r"0\.[12]\.\d")
_RENAMED = (
    "Before 0.3, blackhole-p150a was the card with 140 cores, so rows stored then are read as "
    "blackhole-p150a-140; --hw blackhole-p150a moves them to the card with 120."
)


def migrated(source: Source) -> Source:
    """Each row is migrated by its own `version`, since a table may join the rows of several releases."""
    if any(row.get("op") == "shared_a" for row in source.rows):
        source = replace(source, rows=list(map(_with_shared_a_column, source.rows)))
    renamed = {place: hw for place, row in enumerate(source.rows) if (hw := _new_chip_name(row))}
    if not renamed:
        return source
    # The timing script's rows for the vendor's default have no version. They ran on the same card as the
    # rest.
    names = {source.rows[place]["hw"]: hw for place, hw in renamed.items()}
    for place, row in enumerate(source.rows):
        if is_default(row) and is_empty(row.get("version")) and row.get("hw") in names:
            renamed[place] = names[row["hw"]]
    rows = [
        {**row, "hw": renamed[place]} if place in renamed else row for place, row in enumerate(source.rows)
    ]
    return replace(source, rows=rows, notes=[*source.notes, _RENAMED])


def _with_shared_a_column(row: Row) -> Row:
    """0.2 could not price one A against a batch of B, and stored such a call as an op of its own."""
    return {**row, "op": None, "shared_a": 1} if row.get("op") == "shared_a" else row


def _new_chip_name(row: Cells) -> str | None:
    version, hw = row.get("version"), row.get("hw")
    if not (isinstance(version, str) and isinstance(hw, str) and _UP_TO_0_2.match(version.strip())):
        return None
    return renamed if (renamed := renamed_since_0_2(hw)) != hw else None
