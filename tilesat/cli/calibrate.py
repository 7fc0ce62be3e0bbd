"""`tilesat calibrate`."""

from typing import Any

import click

from tilesat.calibration.calibration import calibrate_profile, profile_path
from tilesat.calibration.own_timings import read_own_timings
from tilesat.cli import options
from tilesat.cli.console import Console
from tilesat.files import check_writable, write_text

_QUICK_TIMINGS = 300


@click.command("calibrate", cls=options.Command)
@click.argument("table")
@click.option("-o", "--output", metavar="PROFILE.toml", help="The profile to write (default: none)")
@options.chip_options
@options.encoding_option
@options.column_options()
def command(table: str, **flags: Any) -> int:
    """Fit a chip's rates and overheads to the plans and measured_us in TABLE, and write a profile for --hw.

    \b
      tilesat calibrate timed.csv --hw ascend-910b3 -o my-card.toml
      tilesat batch minicpm5-1b --hw my-card.toml
    """
    output = flags["output"]
    if output is not None:
        check_writable(profile_path(output))
    workload, settings, _ = options.inputs_of([table], flags, refits=True)
    own = read_own_timings(workload, settings)
    if len(own.timings) > _QUICK_TIMINGS:
        Console().note(f"Fitting {len(own.timings)} timings; this may take some minutes.")
    calibration = calibrate_profile(own)
    if output is not None:
        calibration.save(output)
    write_text(None, [str(calibration)])
    Console().note(f"Wrote {output}; give it to --hw." if output else "Not saved: give -o PROFILE.toml.")
    return 0
