"""On a real Dask cluster of this test's own, on loopback."""

import os
import signal
import socket

import pytest

import tilesat as library
from support.commands import BLACKHOLE, assert_wrong_call, many_shapes, tilesat
from tilesat.batches import cluster
from tilesat.cli.console import Console

distributed = pytest.importorskip("distributed")

BATCH = f"batch --hw {BLACKHOLE} --kernel ttnn --format csv"


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=2, **options) as running:
        yield running


def test_a_cluster_that_loses_a_worker_gives_the_same_table(workers, tmp_path, monkeypatch):
    shapes = many_shapes(tmp_path, 24)
    undisturbed, victims = tilesat(BATCH, shapes).out, [workers.workers[0].pid]

    def kill_one_midway(self, items, total):
        for item in items:
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)
            yield item

    monkeypatch.setattr(Console, "track", kill_one_midway)
    outcome = tilesat(f"{BATCH} --scheduler {workers.scheduler_address}", shapes)
    assert (outcome.status, outcome.out) == (0, undisturbed)
    assert not victims


def test_a_requirement_reaches_the_workers(workers, tmp_path):
    command = f"{BATCH} {many_shapes(tmp_path, 3)} --require 'in0_block_w == 2 and cores_used <= 2'"
    outcome = tilesat(f"{command} --scheduler {workers.scheduler_address}")
    assert (outcome.status, outcome.out) == (0, tilesat(command).out)
    assert all(row["in0_block_w"] == "2" and int(row["cores_used"]) <= 2 for row in outcome.csv_rows)


def test_a_worker_with_another_model_is_refused(workers, monkeypatch):
    monkeypatch.setattr(cluster, "model_version", lambda: "other")
    with pytest.raises(library.InputError, match="another version"):
        library.batch([{"m": 32, "k": 32, "n": 32}], hw=BLACKHOLE, scheduler=workers.scheduler_address)


def test_a_scheduler_that_does_not_answer_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_WAIT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert_wrong_call(tilesat(f"{BATCH} --scheduler {address}", many_shapes(tmp_path, 1)), "cannot reach")


def test_a_malformed_address_gets_one_line(tmp_path):
    assert_wrong_call(
        tilesat(f"{BATCH} --scheduler nonsense://", many_shapes(tmp_path, 1)), "unknown address scheme"
    )
