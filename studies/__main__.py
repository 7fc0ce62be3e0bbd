"""`python -m studies [NAME...]` rebuilds results/."""

import argparse
import sys
from pathlib import Path

from hwprofiles.errors import unknown
from studies.common.runner import RESULTS, rebuild, study_names, write_index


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
    for name in arguments.names or known:
        print(f"{arguments.output / name}", file=sys.stderr)
        rebuild(name, arguments.output)
        write_index(arguments.output)


if __name__ == "__main__":
    main()
