"""Answers kept in an SQLite file, so that a killed run resumes and a repeated one is free."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from tilesat.batches import answering
from tilesat.batches.answering import Answer, Job
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.task import problem_cells

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"tsat")
_LOCK_WAIT_S = 60


@cache
def model_version() -> str:
    """A hash of all the code that makes an answer, so that no edit can leave a stale one in use."""
    digest = hashlib.sha256(metadata.version("ortools").encode())
    folders = [
        Path(str(resources.files(f"tilesat.{name}"))) for name in ("hwprofiles", "costmodel", "solver")
    ]
    sources = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    for path in [*sources, Path(answering.__file__)]:
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def job_key(job: Job) -> str:
    problem = {**problem_cells(job.problem), "hw": job.problem.profile.digest}
    pins = job.task.target.pin_cells(job.task.pins)
    return hashlib.sha256(json.dumps([model_version(), problem, pins, asdict(job.goal)]).encode()).hexdigest()


class Cache:
    """Each answer is its own transaction. Several runs may share one file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = str(path)
        with self._reported():
            # An absolute path, since SQLite gives "" and ":memory:" meanings of its own.
            self._database = sqlite3.connect(Path(path).absolute(), _LOCK_WAIT_S, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def get(self, job: Job) -> Answer | None:
        with self._reported():
            found = self._database.execute(
                "SELECT rows FROM answers WHERE key = ?", (job_key(job),)
            ).fetchone()
        try:
            return Answer(json.loads(found[0])) if found else None
        except ValueError:
            return None

    def put(self, job: Job, answer: Answer) -> None:
        if answer.is_final:
            with self._reported():
                entry = (job_key(job), json.dumps(answer.rows))
                self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", entry)

    def close(self) -> None:
        self._database.close()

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
