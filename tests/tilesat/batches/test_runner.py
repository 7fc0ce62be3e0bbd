"""However the work is done, and however it is disturbed, the table is the same."""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.commands import BLACKHOLE, as_json, assert_wrong_call, many_shapes, start, table_file, tilesat
from tilesat import cli
from tilesat.batches import cache, run, solving

BATCH = f"batch --hw {BLACKHOLE} --kernel ttnn --format csv"
MANY = 70


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return many_shapes(tmp_path_factory.mktemp("shapes"), MANY)


@pytest.fixture(scope="module")
def undisturbed(shapes):
    return tilesat(BATCH, shapes).out


@pytest.fixture
def solved(monkeypatch):
    queries = []
    monkeypatch.setattr(
        run, "solve_query", lambda *asked: queries.append(asked) or solving.solve_query(*asked)
    )
    return queries


def stored(path):
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM answers").fetchone()[0]
    return 0


def as_on_a_terminal():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for_an_answer(path, process):
    while not (path.exists() and stored(path)):
        assert process.poll() is None
        time.sleep(0.005)


def test_equal_problems_are_solved_once_however_they_are_spelled(tmp_path, solved):
    table = table_file(
        tmp_path, "name,m,k,n,dtype,count", "a,32,64,64,,1", "b,32.0,64,64,bfloat16,2", "c,32,64,96,,1"
    )
    outcome = as_json(f"batch --hw {BLACKHOLE} --hw {BLACKHOLE}@banks=8", table)
    assert len(solved) == 2 and outcome.column("hw") == [BLACKHOLE] * 3 + [f"{BLACKHOLE}@banks=8"] * 3


def test_processes_give_the_same_table(shapes, undisturbed):
    assert tilesat(f"{BATCH} -j 3", shapes).out == undisturbed


def test_a_lost_process_costs_nothing(shapes, undisturbed, tmp_path, monkeypatch):
    solve_query, marker = solving.solve_query, tmp_path / "died"

    def die_once(query, goal):
        if query.problem.matmul.n == 128 and not marker.exists():
            marker.touch()
            os._exit(1)
        return solve_query(query, goal)

    monkeypatch.setattr(solving, "solve_query", die_once)
    assert tilesat(f"{BATCH} -j 2", shapes).out == undisturbed and marker.exists()


def test_a_problem_that_kills_every_process_costs_its_row_and_is_not_cached(tmp_path, monkeypatch):
    solve_query = solving.solve_query
    monkeypatch.setattr(
        solving,
        "solve_query",
        lambda query, goal: os._exit(1) if query.problem.matmul.m == 64 else solve_query(query, goal),
    )
    outcome = tilesat(f"{BATCH} -j 2 --cache", tmp_path / "cache", many_shapes(tmp_path, 4))
    assert [row["status"] for row in outcome.csv_rows] == ["optimal", "unsupported", "optimal", "optimal"]
    assert stored(tmp_path / "cache") == 3


def test_after_sigkill_the_rerun_solves_only_the_rest(shapes, undisturbed, tmp_path, solved):
    path = tmp_path / "cache"
    process = start(f"{BATCH} -j 2 --cache", path, "-o", tmp_path / "out.csv", shapes)
    wait_for_an_answer(path, process)
    process.kill()
    # The workers hold the same pipes, so this returns only once they have gone too.
    process.communicate(timeout=60)
    kept = stored(path)
    assert 0 < kept < MANY and not (tmp_path / "out.csv").exists()
    assert tilesat(f"{BATCH} --cache", path, shapes).out == undisturbed
    assert len(solved) == MANY - kept


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_gives_one_line_and_leaves_only_true_answers(shapes, undisturbed, tmp_path, jobs):
    path = tmp_path / "cache"
    process = start(f"{BATCH} -j {jobs} --cache", path, shapes, preexec_fn=as_on_a_terminal)
    wait_for_an_answer(path, process)
    os.killpg(process.pid, signal.SIGINT)
    printed, told = process.communicate(timeout=60)
    assert (process.returncode, printed) == (cli.INTERRUPTED, b"") and b"Traceback" not in told
    assert tilesat(f"{BATCH} --cache", path, shapes).out == undisturbed


@pytest.mark.parametrize("change", ["--pin depth=1", "--fidelity LoFi", "--top 2", "--within 5", "--trans-b"])
def test_the_cache_tells_questions_apart(tmp_path, solved, change):
    command, files = f"batch --hw {BLACKHOLE} --cache", (tmp_path / "cache", many_shapes(tmp_path, 1))
    first = as_json(command, *files)
    assert as_json(command, *files).out == first.out and len(solved) == 1
    tilesat(command, *files, *change.split())
    assert len(solved) == 2


def test_the_cache_follows_the_profiles_content_and_the_models_version(tmp_path, solved, monkeypatch):
    table = many_shapes(tmp_path, 1)

    def time_at(clock_mhz):
        profile = table_file(
            tmp_path, f'extends = "{BLACKHOLE}"', f"clock_mhz = {clock_mhz}", name="card.toml"
        )
        return as_json("batch --cache", tmp_path / "cache", "--hw", profile, table).column("time_us")

    assert time_at(800) != time_at(900) == time_at(900) and len(solved) == 2
    monkeypatch.setattr(cache, "model_version", lambda: "edited")
    time_at(900)
    assert len(solved) == 3


@pytest.fixture
def run_as(tmp_path, solved, monkeypatch):
    """Runs one problem as some version of the code. Gives whether it hit, and the entries that are left."""
    path, table = tmp_path / "cache", many_shapes(tmp_path, 1)

    def run_version(code, release):
        monkeypatch.setattr(cache, "model_version", lambda: code)
        monkeypatch.setattr(cache, "__version__", release)
        solved.clear()
        assert tilesat(f"{BATCH} --cache", path, table).status == 0
        return "miss" if solved else "hit", stored(path)

    return run_version


def test_the_cache_keeps_its_last_two_writers_and_drops_the_rest(run_as):
    assert [run_as("a", "0.9.0"), run_as("b", "0.10.0")] == [("miss", 1), ("miss", 2)]
    assert run_as("a", "0.9.0") == ("hit", 2)
    assert [run_as("c", "0.11.0.dev0"), run_as("d", "0.11.0.dev0")] == [("miss", 2)] * 2
    assert [run_as("c", "0.11.0.dev0"), run_as("d", "0.11.0.dev0")] == [("hit", 2)] * 2


def test_the_cache_keeps_the_answers_of_a_later_release(run_as):
    run_as("later", "0.10.0")
    assert [run_as(code, "0.9.0")[1] for code in "abcd"] == [2, 3, 3, 3]
    assert run_as("later", "0.10.0") == ("hit", 3)


def test_the_answers_of_0_2_outlast_one_upgrade_and_it_can_still_store_more(run_as, tmp_path):
    path = shutil.copy(Path(__file__).parents[2] / "data/released/0.2.0/answers.db", tmp_path / "cache")
    old = stored(path)
    assert old > 1 and run_as("a", "0.3.0") == ("miss", old + 1)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", ("0" * 64, "[]"))
    assert run_as("b", "0.4.0") == ("miss", 2)


def test_a_file_that_is_no_cache_of_ours_is_refused_and_left_alone(tmp_path):
    table, foreign, newer = many_shapes(tmp_path, 1), tmp_path / "foreign.db", tmp_path / "newer.db"
    tilesat(f"{BATCH} --cache", newer, table)
    for path, statement in [(foreign, "CREATE TABLE notes (text)"), (newer, "PRAGMA user_version = 99")]:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)
    for path, word in [(table, "not a database"), (foreign, "other program"), (newer, "format 99")]:
        before = path.read_bytes()
        assert_wrong_call(tilesat(f"{BATCH} --cache", path, table), word)
        assert path.read_bytes() == before
    assert_wrong_call(
        tilesat(f"{BATCH} --cache", tmp_path / "absent" / "cache", table), "cannot use the cache"
    )


@pytest.mark.parametrize(
    "edit", ["""'"x"'""", "'[]'", "''", "7", "x'ff00'", "replace(rows, '1', '2')", "substr(rows, 1, 200)"]
)
def test_a_damaged_entry_is_solved_again(tmp_path, solved, edit):
    files = tmp_path / "cache", many_shapes(tmp_path, 1)
    first = tilesat(f"{BATCH} --cache", *files).out
    with closing(sqlite3.connect(files[0], isolation_level=None)) as database:
        database.execute(f"UPDATE answers SET rows = {edit}")
    assert [tilesat(f"{BATCH} --cache", *files).out for _ in range(2)] == [first] * 2 and len(solved) == 2
