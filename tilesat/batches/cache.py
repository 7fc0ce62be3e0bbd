"""Answers kept in an SQLite file, so that a killed run resumes and a repeated one is free.

The table `answers` has the same two columns in every release. A key starts with the version of the code that
made the answer, except in entries from before 0.3. The table `writers` lists those versions.
"""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tilesat.batches import solving
from tilesat.batches.solving import Goal, Outcome
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.query import Query, Result
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.queries import Cells, problem_cells, read_columns
from tilesat.version import __version__

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"tsat")
_LOCK_WAIT_S = 60
_COST = TypeAdapter(Cost)


@cache
def model_version() -> str:
    """A hash of all the code that makes an answer, so that no edit can leave a stale one in use."""
    digest = hashlib.sha256(metadata.version("ortools").encode())
    folders = [
        Path(str(resources.files(f"tilesat.{name}"))) for name in ("hwprofiles", "costmodel", "solver")
    ]
    sources = [path for folder in folders for path in sorted(folder.rglob("*"))]
    sources = [path for path in sources if path.suffix in (".py", ".c")]
    for path in [*sources, Path(solving.__file__), Path(__file__)]:
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def _release_numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _key(query: Query, goal: Goal) -> str:
    problem = {**problem_cells(query.problem), "hw": query.problem.profile.digest}
    requirements = [requirement.text for requirement in query.requirements]
    pins = query.target.pin_cells(query.pins)
    return f"{model_version()}:{_digest(problem, pins, requirements, query.has_run, asdict(goal))}"


def _encoded(outcome: Outcome) -> str:
    """A plan is stored with its cost, so that a repeated run does not even price a plan."""

    def stored(result: Result) -> list[Any]:
        return [result.plan_cells, result.bound_ps, asdict(result.cost)]

    return json.dumps(vars(outcome), default=stored)


def _decoded(text: str, query: Query) -> Outcome:
    def result(asked: Query, cells: Cells, bound_ps: int, cost: object) -> Result:
        plan = asked.target.stated_plan(read_columns(cells, asked.target.plan_columns))
        return Result.of(asked, plan, bound_ps, _COST.validate_python(cost))

    fields = json.loads(text)
    fields["results"] = [result(query, *stored) for stored in fields["results"]]
    fields["optimum"] = fields["optimum"] and result(replace(query, pins={}), *fields["optimum"])
    return Outcome(**fields)


class Cache:
    """Each answer is its own transaction. Several runs may share one file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name, self._has_written = str(path), False
        with self._reported():
            # An absolute path, since SQLite gives "" and ":memory:" meanings of its own.
            self._database = sqlite3.connect(
                Path(path).absolute(), timeout=_LOCK_WAIT_S, isolation_level=None
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def get(self, query: Query, goal: Goal) -> Outcome | None:
        """None also for an entry that is not as it was written."""
        key = _key(query, goal)
        with self._reported():
            found = self._database.execute("SELECT CAST(rows AS BLOB) FROM answers WHERE key = ?", (key,))
            checksum, _, text = (found.fetchone() or [b""])[0].decode(errors="replace").partition(" ")
        return _decoded(text, query) if checksum == _digest(key, text) else None

    def put(self, query: Query, goal: Goal, outcome: Outcome) -> None:
        if outcome.is_final:
            key, text = _key(query, goal), _encoded(outcome)
            with self._reported():
                if not self._has_written:
                    self._drop_outdated()
                    self._has_written = True
                entry = (key, f"{_digest(key, text)} {text}")
                self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", entry)

    def close(self) -> None:
        self._database.close()

    def _drop_outdated(self) -> None:
        """Records this code as the latest writer, and drops the answers that no code in use can ask for.

        The writer before it may still be in use, after a rollback or beside it, and so may any later release.
        """
        execute, code = self._database.execute, model_version()
        with self._database:
            execute("BEGIN IMMEDIATE")
            execute("CREATE TABLE IF NOT EXISTS writers (code TEXT PRIMARY KEY, release TEXT NOT NULL)")
            writers = execute("SELECT code, release FROM writers ORDER BY rowid").fetchall()
            if writers and writers[-1][0] == code:
                return
            ours = _release_numbers(__version__)
            earlier = [old for old, release in writers if old != code and _release_numbers(release) <= ours]
            # A replaced row gets the highest rowid, so the table stays in the order of writing.
            execute("INSERT OR REPLACE INTO writers VALUES (?, ?)", (code, __version__))
            # With no earlier writer on record, the one before is a release that recorded none.
            if earlier:
                self._database.executemany("DELETE FROM writers WHERE code = ?", zip(earlier[:-1]))
                execute(
                    "DELETE FROM answers WHERE substr(key, 1, instr(key, ':') - 1) NOT IN "
                    "(SELECT code FROM writers)"
                )

    def _prepare(self) -> None:
        execute = self._database.execute
        execute("BEGIN IMMEDIATE")
        if not execute("SELECT 1 FROM sqlite_master").fetchone():
            execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            execute("CREATE TABLE answers (key TEXT PRIMARY KEY, rows TEXT NOT NULL)")
        execute("COMMIT")
        if execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{self._name!r} is some other program's database, not a tilesat cache")
        if (version := execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise InputError(
                f"{self._name!r} is a cache of format {version}; this tilesat reads {FORMAT_VERSION}"
            )
        # With a write-ahead log a commit needs no flush to the disk, and still survives a kill.
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"cannot use the cache {self._name!r}: {error}") from None
