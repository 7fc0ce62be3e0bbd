"""A study's page, in Markdown."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tilesat.files import write_text
from tilesat.tables.cells import cell_text
from tilesat.tables.sections import Section, as_markdown

PAGE = "README.md"


def write_page(folder: Path, title: str, finding: str, *blocks: str) -> None:
    """`finding` is one paragraph that stands alone, since the index repeats it."""
    parts = [f"# {title}", finding, *blocks]
    write_text(folder / PAGE, ["\n\n".join(part.strip("\n") for part in parts if part), "\n"])


def markdown_table(
    frame: pd.DataFrame,
    formats: Mapping[str, Callable[[Any], str]] | None = None,
    *,
    times: str = "predicted",
) -> str:
    """A table under a line that says what its `times` are. Other columns than `formats` round as usual."""
    names = [str(name) for name in frame.columns]
    spellers = [(formats or {}).get(name, partial(cell_text, name)) for name in names]
    rows = [
        ["" if pd.isna(cell) else spell(cell) for spell, cell in zip(spellers, row, strict=True)]
        for row in frame.itertuples(index=False)
    ]
    numeric = frozenset(at for at, name in enumerate(names) if pd.api.types.is_numeric_dtype(frame[name]))
    return f"*{times[0].upper()}{times[1:]}.*\n\n" + "".join(as_markdown([Section("", names, rows, numeric)]))


def proof_text(plans: pd.DataFrame) -> str:
    proven = int((plans.status == "optimal").sum())
    rest = "" if proven == len(plans) else f", and the rest within {percent(plans.gap.max())}"
    return f"{proven} of {len(plans)} plans are proven optimal in the model{rest}."


def percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}x"


def shown_run(folder: Path, command: str) -> str:
    """Runs `tilesat COMMAND` in the study's folder, and gives it with its standard output as a code block."""
    arguments = [sys.executable, "-m", "tilesat", *shlex.split(command)]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True)
    return f"```text\n$ tilesat {command}\n{done.stdout}```"
