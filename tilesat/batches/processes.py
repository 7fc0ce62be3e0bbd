"""Solves queries in several processes of this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from tilesat.batches.solving import Goal, Outcome, solve_queries
from tilesat.costmodel.query import Query

_LARGEST_CHUNK = 8
_CHUNKS_PER_WORKER = 8


def chunks(queries: Sequence[Query], workers: int) -> list[Sequence[Query]]:
    """Each chunk is pickled with one copy of the profile.

    Chunks stay small, so that the workers finish together.
    """
    size = max(1, min(_LARGEST_CHUNK, len(queries) // (workers * _CHUNKS_PER_WORKER)))
    return [queries[start : start + size] for start in range(0, len(queries), size)]


def in_processes(
    queries: Sequence[Query], goal: Goal, workers: int
) -> Generator[tuple[Query, Outcome], None, None]:
    """Each query with its outcome, as they finish. A lost worker's queries are done again."""
    pending = dict.fromkeys(queries)
    while pending:
        before = len(pending)
        for query, outcome in _until_broken(list(pending), goal, workers):
            del pending[query]
            yield query, outcome
        if len(pending) == before:
            # One of the queries may be killing its worker. Run it alone, so that it cannot take the others
            # with it.
            suspect = next(iter(pending))
            del pending[suspect]
            alone = list(_until_broken([suspect], goal, 1))
            yield from alone or [(suspect, Outcome.failed("its process died"))]


def _until_broken(queries: Sequence[Query], goal: Goal, workers: int) -> Iterator[tuple[Query, Outcome]]:
    # A fork starts at once, and does not run the caller's script again. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(min(workers, len(queries)), context, initializer=_start_worker)
    try:
        futures = {pool.submit(solve_queries, chunk, goal): chunk for chunk in chunks(queries, workers)}
        for future in as_completed(futures):
            yield from zip(futures[future], future.result(), strict=True)
    except BrokenProcessPool:
        return
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # Ctrl-C reaches every process of the terminal. A worker ends at once and in silence; the parent reports.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed parent cannot stop its workers, which would wait for work for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
