"""Answers a run's distinct jobs: from the cache, or here, in processes or on a cluster."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TypeVar

from tilesat.batches.answering import Answer, Job, answer_job
from tilesat.tables.task import read_count

Item = TypeVar("Item")
MOST_PROCESSES = 1024


@dataclass
class Listener:
    """Hears what a run has to tell. This one keeps the notes and shows nothing."""

    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def track(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        return iter(items)


@dataclass(frozen=True)
class Runner:
    """How the work is done. None of it changes an answer."""

    jobs: int = 1
    cache: str | os.PathLike[str] | None = None
    scheduler: str | None = None
    listener: Listener = field(default_factory=Listener)

    def __post_init__(self) -> None:
        object.__setattr__(self, "jobs", read_count(self.jobs, "jobs", MOST_PROCESSES) or 1)

    def answers(self, jobs: Iterable[Job]) -> dict[Job, Answer]:
        distinct = list(dict.fromkeys(jobs))
        answers: dict[Job, Answer] = {}
        with ExitStack() as stack:
            cache = None
            if self.cache is not None:
                from tilesat.batches.cache import Cache

                cache = stack.enter_context(closing(Cache(self.cache)))
                answers = {job: answer for job in distinct if (answer := cache.get(job))}
                self.listener.note(f"{len(answers)} of {len(distinct)} distinct problems were in the cache.")
            if pending := [job for job in distinct if job not in answers]:
                solved = stack.enter_context(closing(self._solved(pending)))
                for job, answer in self.listener.track(solved, len(pending)):
                    answers[job] = answer
                    if cache:
                        cache.put(job, answer)
        return answers

    def _solved(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Answer], None, None]:
        if self.scheduler:
            from tilesat.batches.cluster import on_cluster

            return on_cluster(jobs, self.scheduler, self.listener.note)
        if self.jobs > 1 and len(jobs) > 1:
            from tilesat.batches.processes import in_processes

            return in_processes(jobs, self.jobs)
        return ((job, answer_job(job)) for job in jobs)
