"""Keeps the manual's pages on tables, exports and Python in step with the code."""

import re
from pathlib import Path

from tilesat.costmodel.registry import all_targets
from tilesat.exports import exporter_for
from tilesat.tables.columns import COMMON_COLUMNS, target_columns
from tilesat.tables.totals import TOTAL_COLUMNS

DOCS = Path(__file__).parents[3] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_every_column_is_documented_in_its_order():
    first_cells = re.findall(r"^\| (`.*?`) \|", page("table.md"), flags=re.MULTILINE)
    documented = re.findall(r"\w+", " ".join(first_cells))
    assert documented == [
        *COMMON_COLUMNS,
        *(name for target in all_targets() for name in target_columns(target)),
    ]
    assert all(f"`{name}`" in page("table.md").partition("## Totals")[2] for name in TOTAL_COLUMNS)


def test_each_kernels_languages_are_documented():
    for kernel in (kernel for target in all_targets() for kernel in target.kernels):
        languages = ", ".join(f"`{language}`" for language in exporter_for(kernel).languages)
        assert f"| `{kernel}` | {languages} |" in page("commands.md")
