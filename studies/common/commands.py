"""A page that shows commands, and what they really print."""

import shlex
import subprocess
import sys
from pathlib import Path


def shown_run(folder: Path, command: str) -> str:
    """Runs `tilesat COMMAND` in the study's folder, and gives it with its standard output as a code block."""
    arguments = [sys.executable, "-m", "tilesat", *shlex.split(command)]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True)
    return f"```text\n$ tilesat {command}\n{done.stdout}```"
