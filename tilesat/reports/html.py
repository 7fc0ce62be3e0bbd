"""Puts the page together: its data, styles and scripts in one file."""

import base64
import hashlib
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from tilesat.batches.run import Listener
from tilesat.files import checked_path
from tilesat.reports.details import Details, drawn_in_full
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import WIDTH, Box, Lines, Text
from tilesat.reports.overview import overview
from tilesat.reports.page_data import PageData
from tilesat.reports.rows import ReportRows
from tilesat.solver.engine.garbage import garbage_collection_paused
from tilesat.tables.cells import counted
from tilesat.tables.folders import folder_remover
from tilesat.version import __version__

_STYLES = ("layout.css", "table.css", "charts.css")
# The scripts are joined into one module, in this order.
_SCRIPTS = (
    *("dom.js", "data.js", "retune.js", "gains.js", "totals.js", "roofline.js", "table.js", "filter.js"),
    *("comparison.js", "picture.js", "code.js", "detail.js", "address.js", "main.js"),
)


def checked_page_path(name: str | os.PathLike[str]) -> Path:
    return checked_path(name, "a report is an .html", ".html", ".htm", "")


def title_of(sources: Iterable[object]) -> str:
    """The sources' file names. A page may be shared, so it does not show their folders."""
    names = [
        Path(source).name for source in sources if isinstance(source, str | os.PathLike) and source != "-"
    ]
    return ", ".join(names) or "Matmul plans"


@garbage_collection_paused()
def page_text(rows: ReportRows, title: str, listener: Listener, *, all_pictures: bool = False) -> str:
    import jinja2

    page_data = PageData(folder_remover(row.get("hw") for row in rows.table.rows))
    details = Details(page_data, set(filter(None, rows.results)) if all_pictures else drawn_in_full(rows))
    places = details.columns(rows)
    notes = [*rows.notes, *_picture_notes(details.plans_short_of_pictures)]
    for note in notes:
        listener.note(note)
    data = {
        **overview(rows, places),
        "series": palette.SERIES,
        "pictureWidth": WIDTH,
        "markFields": {kind.__name__: kind._fields for kind in (Box, Text, Lines)},
    }
    script = "\n".join(map(_asset, _SCRIPTS))
    return jinja2.Template(_asset("report.html"), autoescape=True, keep_trailing_newline=True).render(
        title=title,
        version=__version__,
        rows=counted(len(rows.results), "row"),
        notes=[*rows.source_notes, *notes],
        style="\n".join(map(_asset, _STYLES)),
        data=page_data.text(data),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _picture_notes(short: int) -> list[str]:
    note = (
        f"To keep the page small and quick to make, it leaves out some pictures of the "
        f"{counted(short, 'plan')} with the least time. Each row gives the command that draws them; "
        "--all-pictures draws them all."
    )
    return [note] if short else []


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text(encoding="utf-8")
