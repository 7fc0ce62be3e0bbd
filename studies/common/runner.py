"""Finds the studies, gives each a folder, and lists them in an index."""

import importlib
import pkgutil
import tempfile
from pathlib import Path

import studies
from studies.common.pages import PAGE, write_page

RESULTS = Path(studies.__file__).parents[1] / "results"

# The index begins with the studies of the project's two main questions.
_FIRST = ("which_overlap", "which_members")
_INTRODUCTION = (
    "`make results` rebuilds this folder, and `python -m studies NAME` one study. Do not edit it: each "
    "page's figures and conclusions are computed from the CSV files beside it.",
    "**Every time here is predicted by a cost model unless it is labelled as measured.** Measured times are "
    "other people's published figures; this project has run no plan on a device.",
    "A CSV file with plan columns is a valid input to `tilesat evaluate`, `export` and `report`. Its "
    "`pinned` column names the fields that were held fixed in the search. `make test` prices the stored "
    "plans again and repeats a sample of the searches, so it fails when a change to a model leaves these "
    "tables stale.",
)


def study_names() -> list[str]:
    modules = pkgutil.iter_modules(studies.__path__)
    names = (module.name for module in modules if not module.ispkg and not module.name.startswith("_"))
    return sorted(names, key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), name))


def rebuild(name: str, results: Path) -> Path:
    """The study's folder is replaced only once the new one is complete."""
    with tempfile.TemporaryDirectory(dir=results, prefix=".draft-") as scratch:
        draft, folder = Path(scratch, "new"), results / name
        draft.mkdir()
        importlib.import_module(f"studies.{name}").build(draft)
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        draft.rename(folder)
    return folder


def write_index(results: Path) -> None:
    """Each study's title and first paragraph."""
    entries = []
    for name in study_names():
        if (page := results / name / PAGE).exists():
            title, finding, *_ = page.read_text(encoding="utf-8").split("\n\n")
            entries += [f"## [{title.removeprefix('# ')}]({name}/{PAGE})", finding]
    write_page(results, "Results", *_INTRODUCTION, *entries)
