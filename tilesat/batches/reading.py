"""Reads a command's sources into one list of rows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tilesat.batches.migrations import migrated
from tilesat.batches.run import Listener
from tilesat.batches.settings import Settings, listed
from tilesat.costmodel.cells import parse_flag
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.source import DEFAULT_TOKENS, ROW_CHIP, ROW_WORKERS, ModelOptions, Source
from tilesat.tables.columns import columns_in, known_columns
from tilesat.tables.queries import Cells, read_count


@dataclass(frozen=True)
class Workload:
    """Rows as their sources gave them."""

    rows: Sequence[Cells] = ()
    # Every key of any row, in order of first appearance.
    columns: tuple[str, ...] = ()
    sources: Sequence[Source] = ()
    # What was assumed or skipped in reading. They name no folder, so that a shared page may show them.
    notes: Sequence[str] = ()


class SourceFlags(NamedTuple):
    """How sources are read, as the user gave it."""

    encoding: str | None = None
    # A count, several, or a text such as "1,32,2048".
    tokens: object = None
    tp: object = None
    fuse: object = None
    head_rows: object = None
    ep: object = None


def read_workload(
    sources: Iterable[Any], listener: Listener, settings: Settings, flags: SourceFlags
) -> Workload:
    # Late, since `solve` reads no source.
    from tilesat.inputs.read import read_source

    counts = _token_counts(flags.tokens)
    options = ModelOptions(
        counts or DEFAULT_TOKENS,
        read_count(flags.tp, "tp") or 1,
        parse_flag(flags.fuse or 0, "fuse"),
        read_count(flags.head_rows, "head_rows"),
        read_count(flags.ep, "ep"),
        preset=settings.preset,
        chips=settings.profiles if settings.preset else (),
    )
    read: list[Source] = []
    notes: list[str] = []
    for given in _flattened(sources):
        source = read_source(given, options, known_columns(), settings.shape, flags.encoding)
        source = _with_own_times_kept(migrated(source))
        # The shell may have opened a file as standard input.
        read.append(
            replace(source, path=Path("/dev/stdin")) if isinstance(given, str) and given == "-" else source
        )
        for note in source.notes:
            listener.note(note)
            is_named = isinstance(given, str | os.PathLike)
            notes.append(note.replace(os.fspath(given), Path(given).name) if is_named else note)
    rows = [row for source in read for row in source.rows]
    if len(counts) == 1 and "m" in settings.shape:
        # `-m` resizes the rows, and the one `--tokens` value says what token count the new size stands for.
        rows = [{**row, "tokens": counts[0]} for row in rows]
    columns = tuple(name for name in columns_in(rows) if name not in (ROW_CHIP, ROW_WORKERS))
    return Workload(rows, columns, read, notes)


def _with_own_times_kept(source: Source) -> Source:
    """Keeps a user's `time_us` column as `previous_us`.

    A table that tilesat wrote is known by its other columns.
    """
    if not any("time_us" in row for row in source.rows):
        return source
    if set(columns_in(source.rows)) & {"status", "lower_bound_us", "measured_us", "previous_us"}:
        return source
    rows = [{**row, "previous_us": row.get("time_us")} for row in source.rows]
    note = "Your time_us is kept as previous_us. To compare it with the model, name its column measured_us."
    return replace(source, rows=rows, notes=[*source.notes, note])


def _token_counts(tokens: object) -> tuple[int, ...]:
    parts = [part for item in listed(tokens) for part in str(item).split(",")]
    counts = [count for part in parts if (count := read_count(part, "tokens"))]
    if tokens is not None and not counts:
        raise InputError("tokens: give at least one token count")
    return tuple(dict.fromkeys(counts))


def _flattened(sources: Iterable[Any]) -> list[Any]:
    """A list of names or frames is several sources; a list of mappings is the rows of one."""
    found: list[Any] = []
    for source in sources:
        if isinstance(source, list | tuple) and source and all(map(_is_whole_source, source)):
            found += source
        else:
            found.append(source)
    if not found:
        raise InputError("give at least one source: a model, a config.json, a table or a profiler log")
    return found


def _is_whole_source(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(item, "itertuples")
