"""`tilesat hw`."""

from functools import partial

import click

from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import Workload
from tilesat.batches.settings import Settings
from tilesat.chips import constants_table, constants_view, profiles_table, profiles_view
from tilesat.cli import options
from tilesat.cli.console import deliver
from tilesat.hwprofiles.loader import load_profile
from tilesat.tables.output import Output


@click.command("hw", cls=options.Command)
@click.argument("hw", required=False)
@options.output_options
def command(hw: str | None, format: str | None, output: str | None, columns: str | None) -> int:
    """List the built-in chips, or show the constants of HW with their units and sources.

    \b
      tilesat hw blackhole-p150a@clock_mhz=800@grid=11x10
    """
    destination = Output.checked(output, format, columns=columns)
    if hw is None:
        return deliver(profiles_table(), destination, profiles_view)
    profile = load_profile(hw)
    check_overwrites([destination.path], Workload(), Settings((profile,)))
    return deliver(constants_table(profile), destination, partial(constants_view, profile))
