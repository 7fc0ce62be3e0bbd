"""Refuses, before any solving, an output that would destroy an input or another output."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations, product
from pathlib import Path

from tilesat.batches.reading import Workload
from tilesat.batches.settings import Settings
from tilesat.costmodel.registry import TARGETS
from tilesat.files import is_same_file
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import profile_files
from tilesat.inputs import ROW_FAULT, Source
from tilesat.tables.columns import COMPUTED_COLUMNS, plan_names
from tilesat.tables.queries import UNKNOWN_PLAN, is_empty

_CALIBRATED_HEADING = re.compile(r"\A# Written by `tilesat calibrate`.*\n# `extends` .*\n")


def check_overwrites(
    outputs: Iterable[str | os.PathLike[str] | None],
    workload: Workload,
    settings: Settings,
    cache: str | os.PathLike[str] | None = None,
    *,
    refreshed: Path | None = None,
    replans: bool = False,
    refits: bool = False,
) -> None:
    """`refreshed` is the output that gets every row and column read, and so may replace a plain table.

    With `replans`, that output has new plans in place of the table's.
    With `refits`, the output states every constant of the profile in use, and so may replace its file.
    """
    paths = [Path(output) for output in outputs if output and output != "-"]
    if not paths:
        return
    for one, other in combinations(paths, 2):
        if is_same_file(one, other):
            raise InputError(f"two outputs would go to {str(one)!r}; they need different files")
    inputs = [*_profiles(workload, settings, refits), *([(Path(cache), "the cache")] if cache else [])]
    for path, (file, role) in product(paths, inputs):
        if is_same_file(path, file):
            raise _refusal(path, role)
    for path, source in product(paths, workload.sources):
        is_source = source.path and is_same_file(path, source.path)
        if is_source and (loss := _loss(source, path == refreshed) or (replans and _lost_plans(source))):
            raise _refusal(path, f"an input, and {loss} would be lost")


def _profiles(workload: Workload, settings: Settings, refits: bool) -> Iterator[tuple[Path, str]]:
    specs = {profile.name for profile in settings.profiles} | {str(row.get("hw")) for row in workload.rows}
    for spec in specs:
        # A chip that cannot be loaded is for its rows to report.
        with suppress(InputError):
            own, *extended = profile_files(spec)
            yield from ((file, "a profile in use") for file in extended)
            if not refits:
                yield own, "a profile in use"
            elif _has_comments(own):
                yield own, "a profile in use, and its comments would be lost"


def _has_comments(profile: Path) -> bool:
    text = _CALIBRATED_HEADING.sub("", profile.read_text(encoding="utf-8-sig"))
    # A # that is in no key or value starts a comment.
    return text.count("#") > str(tomllib.loads(text)).count("#")


def _loss(source: Source, is_refreshed: bool) -> str:
    if not is_refreshed:
        return "its content"
    if not source.is_plain_table:
        return "all of it that is not a plain table of matmuls"
    if any(ROW_FAULT in row for row in source.rows):
        return "its malformed rows"
    # In a table that tilesat did not write, a column such as `status` is the user's own.
    own = (name for row in source.rows if "version" not in row for name in COMPUTED_COLUMNS if row.get(name))
    return next((f"its column {name}" for name in own), "")


def _lost_plans(source: Source) -> str:
    """A search gives tilesat's own plans again, but not the user's, nor which plan a timing is of."""
    fields = {name for target in TARGETS for name in plan_names(target)}
    for row in source.rows:
        if all(is_empty(row[name]) for name in fields & row.keys()):
            continue
        if "version" not in row:
            return "its plans"
        if not is_empty(row.get("measured_us")) and row.get("measured_plan") != UNKNOWN_PLAN:
            return "the plans that were timed"
    return ""


def _refusal(path: Path, role: str) -> InputError:
    return InputError(f"will not write {str(path)!r}: it is {role}; name another file")
