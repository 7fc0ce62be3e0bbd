"""`python -m studies [NAME...]` rebuilds results/."""

import argparse
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from studies.common.runner import RESULTS, rebuild, study_names, write_index
from tilesat.hwprofiles.errors import unknown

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
    failed = _rebuild_all(names, arguments.output)
    write_index(arguments.output)
    if failed:
        sys.exit(f"Not rebuilt: {', '.join(failed)}")


def _rebuild_all(names: list[str], results: Path) -> list[str]:
    """Returns the names of the studies that failed. Such a study keeps its old files and stops no other."""
    failed = []
    with ProcessPoolExecutor(min(len(names), os.cpu_count() or 1, MOST_PROCESSES)) as pool:
        for name, job in [(name, pool.submit(rebuild, name, results)) for name in names]:
            if error := job.exception():
                traceback.print_exception(error)
                failed.append(name)
            else:
                print(job.result(), file=sys.stderr)
    return failed


if __name__ == "__main__":
    main()
