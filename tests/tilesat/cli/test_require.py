"""`--require` in each command, and `--write-model`."""

import pytest

import tilesat as library
from support.commands import ASCEND, BLACKHOLE, as_json, assert_wrong_call, many_shapes, table_file, tilesat
from tilesat.batches import run

SHAPE = {"m": 512, "k": 256, "n": 1024, "hw": ASCEND}
SOLVE = f"solve -m 512 -k 256 -n 1024 --hw {ASCEND}"
ODD = "baseN in (48, 80)"


@pytest.fixture
def shapes(tmp_path):
    return table_file(tmp_path, "m,k,n", "512,256,1024", "64,256,512")


def test_the_answer_is_the_best_that_meets_it_and_the_baseline_ignores_it():
    free, held = library.solve(**SHAPE), library.solve(**SHAPE, require=ODD)
    pinned = min(library.solve(**SHAPE, pins={"baseN": size}).time_us for size in (48, 80))
    assert held.time_us == pinned > free.time_us and held.baseline_us == free.baseline_us
    assert ODD in held.explain() and "the requirements cost" in " ".join(held.explain().split())


@pytest.mark.parametrize("flags", ["--top 3", "--within 30", "--top 2 --within 30", "--pin baseM=64"])
def test_every_plan_of_a_list_meets_them_all(flags):
    rows = as_json(f"{SOLVE} {flags} --require", ODD, "--require", "cores_used <= 16").rows
    assert rows and all(row["baseN"] in (48, 80) and row["cores_used"] <= 16 for row in rows)


def test_a_what_if_on_another_target_leaves_out_pins_and_requirements():
    held = library.solve(m=32, k=4096, n=14336, hw=BLACKHOLE, pins="depth=2", require="members <= 4")
    assert held.members <= 4 and "--kernel ttnn" in " ".join(held.explain().split())


def test_a_conflict_names_it():
    refused = library.solve(**SHAPE, pins="baseN=64", require=ODD)
    assert refused.status == "infeasible" and ODD in refused.reason


def test_it_applies_to_the_targets_that_have_its_fields(shapes):
    chips = {"hw": [ASCEND, BLACKHOLE], "kernel": "ttnn"}
    free, held = library.batch(shapes, **chips), library.batch(shapes, **chips, require=[ODD])
    assert set(held.baseN[:2]) <= {48, 80} and list(held.time_us[2:]) == list(free.time_us[2:])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("members <= 4", ["belongs to cooperative"]),
        ("baseNN == 4", ["did you mean 'baseN'"]),
        ("__import__('os').getpid()", ["outside the grammar"]),
        ("baseM > 16 and members > 1", ["different targets"]),
        ("", ["not an expression"]),
    ],
)
def test_one_that_fits_no_target_is_refused_before_any_solving(shapes, monkeypatch, text, words):
    monkeypatch.setattr(run, "solve_query", lambda *asked: pytest.fail("solving began"))
    assert_wrong_call(tilesat(f"batch --hw {ASCEND}", shapes, "--require", text), *words)


def test_evaluate_calls_a_plan_that_fails_it_illegal_and_offers_the_best_that_does_not():
    (row,) = library.evaluate(library.solve(**SHAPE), require=ODD, best=True).to_dict("records")
    assert row["status"] == "illegal" and ODD in row["reason"]
    assert row["best_us"] == library.solve(**SHAPE, require=ODD).time_us


@pytest.mark.parametrize("flags", ["", "--max-configs 1", "--dispatch 1-64"])
def test_joint_keeps_to_it(shapes, flags):
    outcome = as_json(f"joint --hw {ASCEND} {flags}", shapes, "--require", ODD)
    assert outcome.status == 0 and set(outcome.column("baseN")) <= {48, 80}


def test_processes_and_the_cache_give_the_same_table(tmp_path):
    command = f"evaluate {many_shapes(tmp_path, 3)} --best --hw {ASCEND} --format csv"
    held, cached = f"{command} --require '{ODD}'", f"--cache {tmp_path / 'cache'}"
    free = tilesat(f"{command} {cached}").out
    assert (
        tilesat(held).out == tilesat(f"{held} -j 2 {cached}").out == tilesat(f"{held} {cached}").out != free
    )


def test_the_cache_keeps_each_requirement_s_answers_apart(shapes, tmp_path, monkeypatch):
    def sizes(size, flags=""):
        command = f"batch --hw {ASCEND} --cache {tmp_path / 'cache'} --require 'baseN == {size}' {flags}"
        return as_json(command, shapes).column("baseN")

    assert (sizes(48, "-j 2"), sizes(80)) == ([48, 48], [80, 80])
    monkeypatch.setattr(run, "solve_query", lambda *asked: pytest.fail("it was solved again"))
    assert (sizes(48), sizes(80)) == ([48, 48], [80, 80])


def test_the_written_model_has_the_plans_fields_and_the_requirement(tmp_path):
    from ortools.sat.python import cp_model

    path, model, solver = tmp_path / "model.pbtxt", cp_model.CpModel(), cp_model.CpSolver()
    assert tilesat(f"solve -m 32 -k 32 -n 96 --hw {ASCEND} --require", ODD, "--write-model", path).status == 0
    model.proto.parse_text_format(path.read_text())
    solver.parameters.num_workers, solver.parameters.stop_after_first_solution = 1, True
    solver.solve(model)
    names = [variable.name for variable in model.proto.variables]
    assert solver.response_proto.solution[names.index("baseN")] in (48, 80)
    assert_wrong_call(tilesat(SOLVE, "--write-model", tmp_path / "plans.csv"), ".pbtxt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("config_kind == 'minimal'", "needs op=minimal"),
        ("M_block_size == 4 and grid_x > 1", "needs op=minimal"),
        ("not (config_kind != 'dram_sharded' or in0_block_w > 4)", "in0_mem"),
    ],
)
def test_asking_for_a_family_that_does_not_fit_gives_that_familys_reason(text, cause):
    refused = library.solve(m=32, k=256, n=256, hw="wormhole-n150", require=text)
    assert refused.status == "infeasible" and text in refused.reason
    assert cause in refused.reason.replace(text, "") and "multicast" not in refused.reason


def test_an_export_never_fills_in_a_row_that_a_requirement_left_without_a_plan():
    shapes, text = [{"m": 32, "k": k, "n": 64} for k in (160, 64)], "in0_block_w == 5"
    plans = library.batch(shapes, hw="wormhole-n150", require=text)
    for table, keywords in ((plans, {}), (shapes, {"hw": "wormhole-n150", "require": text})):
        export = library.export(table, **keywords)
        assert list(export.refusals) == [2] and text in export.refusals[2]
        assert export.content.count("in0_block_w=5,") == export.exported == 1
    assert not library.export(plans.assign(status=None)).refusals


def test_a_report_takes_it_too(shapes):
    outcome = tilesat(f"report --hw {ASCEND} --require 'baseN == 17'", shapes)
    assert outcome.status == 1 and "require baseN == 17" in outcome.err
