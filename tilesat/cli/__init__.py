"""The command line. A command is the `command` of the module of its name, imported only when it is run."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.version import __version__

COMMANDS = {
    "solve": "Find and explain the best plan for one matmul",
    "batch": "Find the best plan for every matmul of a model or a table",
    "shapes": "List the matmuls of a model, an ONNX file, a table or a profiler log",
    "evaluate": "Tell whether your own plans are legal, and predict their times",
    "compare": "Set the same matmuls side by side, across tables, cases or chips",
    "joint": "Choose plans together: few kernel variants, a dispatch table, weights in DRAM",
    "export": "Write plans as code for their kernel, or as a script that times them",
    "report": "Write a table of plans as a page to read and share",
    "validate": "Score the cost models against published measurements",
    "calibrate": "Tune a chip's constants to timings from your card",
    "hw": "List the chips, or show one's constants and their sources",
}

WRONG_CALL = 2
# As a shell reports a process that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141
# New objects between two searches for cyclic garbage. Imports and tables make many objects and few cycles.
GC_THRESHOLD = 50_000
# More than a usual `solve` makes, imports included.
GC_THRESHOLD_OF_SOLVE = 300_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def dashed(flag: str) -> str:
    """A flag may also be spelled as its column is: --trans_b."""
    return flag.replace("_", "-")


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        "token_normalize_func": dashed,
    },
)
@click.version_option(__version__, prog_name="tilesat")
def cli() -> None:
    """The best matmul tilings for Ascend NPUs and Tenstorrent cards, with no device at hand.

    \b
      tilesat solve -m 512 -k 1536 -n 4608 --hw ascend-950pr
      tilesat batch minicpm5-1b --hw ascend-950pr --hw blackhole-p150a --tokens 1,32,2048

    It exits with 0 if all rows were answered, 1 if any was not, and 2 if the call itself is wrong.
    """


def main() -> NoReturn:
    # tilesat does no linear algebra that threads would speed up, and starting them slows every run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To find its plugins, pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    gc.set_threshold(GC_THRESHOLD_OF_SOLVE if sys.argv[1:2] == ["solve"] else GC_THRESHOLD)
    status = run(sys.argv[1:])
    # Spares the interpreter a last search for garbage in all that the solver imported.
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. No fault of the user's gives more than one line."""
    if sys.stdout is None:
        return _fail("standard output is closed", WRONG_CALL)
    try:
        with cli.make_context("tilesat", list(arguments)) as context:
            return cli.invoke(context) or 0
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return WRONG_CALL
    except click.ClickException as error:
        return _fail(error.format_message(), WRONG_CALL)
    except InputError as error:
        return _fail(str(error), WRONG_CALL)
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        # Otherwise Python tries to flush into the closed pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED


def _fail(message: str, status: int) -> int:
    from tilesat.tables.sections import printable

    click.echo(f"tilesat: error: {printable(message)}", err=True)
    return status
