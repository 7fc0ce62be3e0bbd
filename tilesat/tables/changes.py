"""The `changes` cell, as in "in0_block_w 1->8, per_core_N 4->2", and the `case` cell, as in "tp=4"."""

import re

from tilesat.tables.queries import Cells

# In place of the value of a field that one of the plans lacks.
ABSENT = "none"
_CHANGE = re.compile(r"(\w+) (\S+?)->(\S+?)(?:, |$)")
_CASE = re.compile(r"\w+=\S+( \w+=\S+)*")


def changes_text(before: Cells, after: Cells) -> str | None:
    """Of the cells that `after` fills."""
    changed = (name for name, cell in after.items() if cell is not None and cell != before.get(name))
    olds = {name: ABSENT if before.get(name) is None else before[name] for name in changed}
    return ", ".join(f"{name} {old}->{after[name]}" for name, old in olds.items()) or None


def read_changes(cell: object) -> dict[str, tuple[str, str]]:
    """Each field's value before and after."""
    return {name: (old, new) for name, old, new in _CHANGE.findall(str(cell or ""))}


def case_of(row: Cells) -> str | None:
    """None unless `--vary` could have written it, since users have columns of that name too."""
    cell = row.get("case")
    return cell if isinstance(cell, str) and _CASE.fullmatch(cell) else None


def read_pairs(text: object) -> dict[str, str]:
    """Of a case, or of a plan in one cell."""
    return dict(pair.split("=", 1) for pair in str(text or "").split() if "=" in pair)
