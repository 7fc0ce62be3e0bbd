"""Answers jobs in several processes of this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from tilesat.batches.answering import Answer, Job, answer_jobs, failed

_LARGEST_CHUNK = 8
_CHUNKS_PER_WORKER = 8


def chunks(jobs: Sequence[Job], workers: int) -> list[Sequence[Job]]:
    """Large enough to share the sending of a profile, small enough for the workers to finish together."""
    size = max(1, min(_LARGEST_CHUNK, len(jobs) // (workers * _CHUNKS_PER_WORKER)))
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def in_processes(jobs: Sequence[Job], workers: int) -> Generator[tuple[Job, Answer], None, None]:
    """Each job with its answer, as they finish. A lost worker's jobs are done again."""
    pending = dict.fromkeys(jobs)
    while pending:
        before = len(pending)
        for job, answer in _until_broken(list(pending), workers):
            del pending[job]
            yield job, answer
        if len(pending) == before:
            # Some job may be what kills its worker. Alone, it cannot take the others with it.
            suspect = next(iter(pending))
            del pending[suspect]
            yield from list(_until_broken([suspect], 1)) or [(suspect, failed(suspect, "its process died"))]


def _until_broken(jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, Answer]]:
    # A fork starts at once, and does not run the caller's script again. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(min(workers, len(jobs)), context, initializer=_start_worker)
    try:
        futures = {pool.submit(answer_jobs, chunk): chunk for chunk in chunks(jobs, workers)}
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
