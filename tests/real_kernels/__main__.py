"""Writes the exports, has each tool chain's judge read them, and compares its findings with tilesat's."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tilesat
from real_kernels import catlass_headers, problems
from tilesat.costmodel.ascend.schedule import window_position
from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for
from tilesat.exports.exporter import ExportRow
from tilesat.tables.queries import read_query

HERE = Path(__file__).parent
# A line of each kernel, and a fault in it that the check of the numbers must catch.
PLANTED = {
    "triton": ("in_k = k < K - start", "in_k = k < K - start - 1"),
    "cannbot": ("init=block == 0", "init=step == 0"),
}


def answers(rows):
    """Each row with its best plan, and the export of that row alone."""
    for row in tilesat.evaluate(list(rows)).to_dict("records"):
        assert row["status"] == "legal", row
        yield row, tilesat.export([row], "python").content


def used_bytes(row):
    return {
        name: int(use.split("/")[0]) for name, use in (each.split("=") for each in row["buffers"].split(";"))
    }


def walk(row):
    """The place of each block of one matrix, in the order that was priced."""
    rows, columns = -(-row["m"] // row["baseM"]), -(-row["n"] // row["baseN"])
    return [list(window_position(index, rows, columns)) for index in range(rows * columns)]


def trials_of_numbers(rng, kernel, count):
    trials = [
        (f"{kernel}: exact", {"task": "run", "code": code}, {"is_exact": True, "walk": walk(row)})
        for row, code in answers(problems.small_row(rng, kernel) for _ in range(count))
    ]
    shape = {"hw": "ascend-950pr", "kernel": kernel, "m": 40, "k": 200, "n": 40, "dtype": "fp16"}
    ((_, code),) = answers([shape | {"baseM": 16, "baseN": 16, "BLOCK_K": 64}])
    assert PLANTED[kernel][0] in code
    planted = {"task": "run", "code": code.replace(*PLANTED[kernel])}
    return [*trials, (f"{kernel}: planted fault caught", planted, {"is_exact": False})]


def triton_trials(rng, share):
    for row, code in answers(problems.row(rng, "triton", 16384) for _ in range(round(100 * share))):
        soc = read_query({name: row[name] for name in ("hw", "m", "k", "n")}).problem.chip.soc_version
        expected = {name: used_bytes(row)[name] for name in ("L1", "L0C")}
        yield "triton: lowered with our bytes", {"task": "lower", "code": code, "soc": soc}, expected
    yield from trials_of_numbers(rng, "triton", round(40 * share))
    ((_, code),) = answers([{"hw": "ascend-910b3", "kernel": "triton", "m": 64, "k": 96, "n": 48}])
    yield "triton: a borrowed plan", {"task": "borrow", "code": code}, {"is_exact": True, "refuses": True}
    yield "triton: the autotuner's hook", {"task": "autotune", "code": code}, {"is_exact": True, "timed": 5}


def cannbot_trials(rng, share):
    for row, code in answers(problems.row(rng, "cannbot", 16384) for _ in range(round(100 * share))):
        expected = {name: used_bytes(row)[name] for name in ("L1", "L0A", "L0B", "L0C")}
        expected |= {"l0c_buffers": row["dbL0C"], "unit_flag": row["unit_flag"], "cores": row["usedCoreNum"]}
        yield "cannbot: Ascend C with our buffers and flag", {"task": "translate", "code": code}, expected
    exporter = exporter_for("cannbot")
    for _ in range(round(300 * share)):
        query = read_query(problems.cannbot_config(rng))
        # It may be illegal, so only the exporter itself will write it.
        piece = exporter.render(ExportRow("", "mm", Result(query, query.stated_plan, 0, 0)), "python")
        broken = [breach.split(":")[0] for breach in query.breaches(query.stated_plan)]
        trial = {"task": "judge", "code": exporter.preamble("python") + piece, "broken": broken}
        yield f"cannbot: the same verdict, {' + '.join(broken) or 'legal'}", trial, {"agrees": True}
    yield from trials_of_numbers(rng, "cannbot", round(20 * share))


def findings(python, judge, trials, variables):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trials.json").write_text(json.dumps([trial for _, trial, _ in trials]))
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
        subprocess.run([python, HERE / judge, folder], check=True, env=environment)
        return json.loads(Path(folder, "findings.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("triton_python")
    parser.add_argument("cannbot_python")
    parser.add_argument("--share", type=float, default=1, help="of the seeded trials")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    triton, cannbot = list(triton_trials(rng, options.share)), list(cannbot_trials(rng, options.share))
    lowered = [trial for trial in triton if trial[1]["task"] == "lower"]
    runs = [
        (options.cannbot_python, "cannbot_judge.py", cannbot, {}),
        (options.triton_python, "triton_judge.py", lowered, {}),
        (options.triton_python, "triton_judge.py", triton[len(lowered) :], {"TRITON_INTERPRET": "1"}),
    ]
    with ThreadPoolExecutor(2) as pool:
        found = [finding for each in pool.map(lambda run: findings(*run), runs) for finding in each]
    passed, failed = Counter(), Counter()
    for (topic, trial, expected), finding in zip([*cannbot, *triton], found, strict=True):
        is_right = expected.items() <= finding.items()
        (passed if is_right else failed)[topic] += 1
        if not is_right:
            print(f"{topic}: expected {expected!s:.300}, found {finding!s:.600}\n{trial['code'][-420:]}")
    for topic, is_right in catlass_headers.check(rng, options.cannbot_python):
        (passed if is_right else failed)[topic] += 1
    for topic in sorted(passed | failed):
        print(f"{topic}: {passed[topic]} of {passed[topic] + failed[topic]}")
    print(f"{passed.total()} passed, {failed.total()} failed")
    sys.exit(bool(failed))


main()
