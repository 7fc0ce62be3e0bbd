"""Solves a run's distinct queries: from the cache, or here, in processes or on a cluster."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TypeVar

from tilesat.batches.solving import Goal, Outcome, solve_query
from tilesat.costmodel.query import Query
from tilesat.tables.queries import read_count

MOST_PROCESSES = 1024
Item = TypeVar("Item")


@dataclass
class Listener:
    """Receives a run's notes and progress. This base class keeps the notes and shows nothing."""

    notes: list[str] = field(default_factory=list)
    _said_once: set[str] = field(default_factory=set, init=False)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def note_once(self, text: str) -> None:
        """For a note that each case of `--vary` would repeat."""
        if text not in self._said_once:
            self._said_once.add(text)
            self.note(text)

    def track(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        return iter(items)


@dataclass
class Runner:
    """How the work is done. None of it changes an answer."""

    jobs: int = 1
    cache: str | os.PathLike[str] | None = None
    scheduler: str | None = None
    listener: Listener = field(default_factory=Listener)

    def __post_init__(self) -> None:
        self.jobs = read_count(self.jobs, "jobs", MOST_PROCESSES) or 1

    def solve(self, queries: Iterable[Query], goal: Goal) -> dict[Query, Outcome]:
        distinct = list(dict.fromkeys(queries))
        outcomes: dict[Query, Outcome] = {}
        with ExitStack() as stack:
            cache = None
            if self.cache is not None:
                from tilesat.batches.cache import Cache

                cache = stack.enter_context(closing(Cache(self.cache)))
                outcomes = {query: outcome for query in distinct if (outcome := cache.get(query, goal))}
                self.listener.note(f"{len(outcomes)} of {len(distinct)} distinct problems were in the cache.")
            if pending := [query for query in distinct if query not in outcomes]:
                solved = stack.enter_context(closing(self._solved(pending, goal)))
                for query, outcome in self.listener.track(solved, len(pending)):
                    outcomes[query] = outcome
                    if cache:
                        cache.put(query, goal, outcome)
        # A table on a terminal does not show this column.
        warnings = (
            result.cost.cells.get("warning") for query in distinct for result in outcomes[query].results
        )
        for warning in filter(None, warnings):
            self.listener.note_once(f"Warning: {warning}")
        return outcomes

    def _solved(self, queries: Sequence[Query], goal: Goal) -> Generator[tuple[Query, Outcome], None, None]:
        if self.scheduler:
            from tilesat.batches.cluster import on_cluster

            return on_cluster(queries, goal, self.scheduler, self.listener.note)
        if self.jobs > 1 and len(queries) > 1:
            from tilesat.batches.processes import in_processes

            return in_processes(queries, goal, self.jobs)
        return ((query, solve_query(query, goal)) for query in queries)
