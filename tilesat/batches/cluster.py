"""Solves queries on a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from tilesat.batches.cache import model_version
from tilesat.batches.processes import chunks
from tilesat.batches.solving import Goal, Outcome, solve_queries
from tilesat.costmodel.query import Query
from tilesat.extras import import_extra
from tilesat.hwprofiles.errors import InputError

CONNECT_WAIT_S = 10


def on_cluster(
    queries: Sequence[Query], goal: Goal, address: str, note: Callable[[str], None]
) -> Generator[tuple[Query, Outcome], None, None]:
    """Each query with its outcome, as they finish. The scheduler gives a lost worker's queries to another."""
    distributed = import_extra("distributed", "dask")
    # Dask logs a traceback for each fault that is reported here in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL + 1)
    try:
        # A client that is given a malformed address prints a traceback when it is collected.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=CONNECT_WAIT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        try:
            workers = sum(client.nthreads().values())
            if not workers:
                note(f"Waiting for a worker: start one with `dask worker {address}`.")
            yield from _gathered(distributed, client, chunks(queries, workers or 1), goal)
        except (OSError, CancelledError) as error:
            raise InputError(f"lost the Dask scheduler at {address!r} ({type(error).__name__})") from None
        except (ImportError, RuntimeError) as error:
            raise InputError(f"the Dask cluster cannot run tilesat; install it there too ({error})") from None


def _gathered(
    distributed: Any, client: Any, parts: Sequence[Sequence[Query]], goal: Goal
) -> Generator[tuple[Query, Outcome], None, None]:
    chunk_of = {}
    waiting = distributed.as_completed(loop=client.loop)

    def submit(chunk: Sequence[Query]) -> None:
        future = client.submit(_solve_there, _Parcel(chunk, goal, model_version()), pure=False)
        chunk_of[future.key] = chunk
        waiting.add(future)

    for part in parts:
        submit(part)
    for future in waiting:
        chunk = chunk_of.pop(future.key)
        try:
            yield from zip(chunk, future.result(), strict=True)
        except distributed.KilledWorker:
            if len(chunk) == 1:
                yield chunk[0], Outcome.failed("every worker that tried it died")
            else:
                for query in chunk:
                    submit([query])


class _Parcel:
    """Dask takes lists and dataclasses apart to look for tasks in them; it leaves this whole."""

    def __init__(self, queries: Sequence[Query], goal: Goal, version: str) -> None:
        self.queries, self.goal, self.version = queries, goal, version


def _solve_there(parcel: _Parcel) -> list[Outcome]:
    if parcel.version != model_version():
        raise InputError(
            "a Dask worker has another version of tilesat or ortools; install the same everywhere"
        )
    return solve_queries(parcel.queries, parcel.goal)
