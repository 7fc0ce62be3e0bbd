"""`python -m studies [NAME...]` rebuilds results/."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from hwprofiles.errors import unknown
from studies.common.runner import RESULTS, rebuild, study_names, write_index

MOST_PROCESSES = 4


def main() -> None:
    known = study_names()
    parser = argparse.ArgumentParser("python -m studies", description="Rebuild the tables and figures.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}; all by default")
    parser.add_argument("-o", "--output", type=Path, default=RESULTS, help="a folder other than results/")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in known:
            parser.error(str(unknown("study", name, known)))
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {str(arguments.output)!r}: {error.strerror}")
    names = list(dict.fromkeys(arguments.names)) or known
    with ProcessPoolExecutor(min(len(names), os.cpu_count() or 1, MOST_PROCESSES)) as pool:
        for folder in pool.map(partial(rebuild, results=arguments.output), names):
            print(folder, file=sys.stderr)
    write_index(arguments.output)


if __name__ == "__main__":
    main()
