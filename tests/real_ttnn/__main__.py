"""Puts seeded trials to the library, and fails on any disagreement."""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from real_ttnn.defaults import seeded_default_trial
from real_ttnn.stack import stack_rows
from real_ttnn.trials import answer_trial, seeded_answer_trials, seeded_config_trial
from tilesat.costmodel.algebra import ceil_div

LIBRARY = Path(__file__).parent / "library"
CHIPS = sorted(path.stem for path in (LIBRARY / "chips").glob("*.yaml"))


def verdicts_of(python, chip, trials, judge="judge.py"):
    """One for each trial. A call that ends the library's process counts as refused."""
    verdicts = []
    while len(verdicts) < len(trials):
        calls = [trial.call for trial in trials[len(verdicts) :]]
        with TemporaryDirectory() as scratch:
            path = Path(scratch) / "verdicts.jsonl"
            command = [python, "-B", LIBRARY / judge, chip, scratch, path]
            run = subprocess.run(
                command, input="\n".join(map(json.dumps, calls)), text=True, capture_output=True
            )
            if run.returncode > 0 or not path.exists():
                sys.exit(f"The library could not judge {chip}:\n{run.stderr}")
            verdicts += map(json.loads, path.read_text().splitlines())
        if len(verdicts) < len(trials):
            verdicts.append({"refused": f"the process ended with signal {-run.returncode}"})
    return verdicts


def trials_of(chip, arguments):
    rng = random.Random(f"{chip} {arguments.seed}")
    answers, configs, defaults = (
        ceil_div(count, len(arguments.chips))
        for count in (arguments.answers, arguments.configs, arguments.defaults)
    )
    trials = [seeded_config_trial(rng, chip) for _ in range(configs)]
    trials += [answer_trial(*row) for row in stack_rows(chip)] if answers else []
    trials += [trial for _ in range(answers) for trial in seeded_answer_trials(rng, chip)]
    return trials + [seeded_default_trial(rng, chip) for _ in range(defaults)]


def main():
    parser = argparse.ArgumentParser(prog="check-ttnn", description=__doc__)
    parser.add_argument("python", help="the interpreter that has ttnn")
    parser.add_argument("--answers", type=int, default=500)
    parser.add_argument("--configs", type=int, default=2000)
    parser.add_argument("--defaults", type=int, default=600, help="calls with no config and a tensor in L1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--jobs", type=int, default=2, help="chips that are judged at once")
    arguments = parser.parse_args()

    tried, refused, unchecked, differing = Counter(), Counter(), Counter(), Counter()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = []
        for chip in arguments.chips:
            trials = trials_of(chip, arguments)
            runs.append((trials, pool.submit(verdicts_of, arguments.python, chip, trials)))
        for trials, verdicts in runs:
            for trial, verdict in zip(trials, verdicts.result(), strict=True):
                tried[trial.topic] += 1
                refused[trial.topic] += "refused" in verdict
                unchecked[trial.topic] += "refused" not in verdict and trial.fails_only_on_a_card
                if words := trial.disagreement(verdict):
                    differing[trial.topic] += 1
                    print(f"{trial.topic}: {json.dumps(trial.cells)}\n    {words}")
    for topic in sorted(tried):
        print(f"{topic}: {tried[topic]} tried, {refused[topic]} refused, {differing[topic]} disagreements")
        if unchecked[topic]:
            print(f"    {unchecked[topic]} more are illegal for a fault that only a card would show")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
