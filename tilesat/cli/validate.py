"""`tilesat validate`."""

from typing import Any

import click

from tilesat.calibration.cross_validation import HoldOut
from tilesat.calibration.measurements import measurement_files
from tilesat.calibration.validation import (
    datasets_table,
    families_table,
    held_out,
    predictions_table,
    summary_table,
)
from tilesat.calibration.views import datasets_view, families_view, predictions_view, validation_view
from tilesat.cli import options
from tilesat.cli.console import deliver


@click.command("validate", cls=options.Command)
@click.option(
    "--target", "targets", multiple=True, metavar="TARGET", help=f"Only {', '.join(measurement_files())}"
)
@click.option(
    "--hold-out",
    type=click.Choice([each.value for each in HoldOut]),
    default=HoldOut.SHAPE.value,
    help="What each fit leaves out: some shapes (default), or a whole source and the priors read from it",
)
@click.option("--rows", is_flag=True, help="Each measurement with its prediction, in place of the summary")
@click.option("--families", is_flag=True, help="A row for each plan family and chip, in place of the summary")
@click.option("--datasets", is_flag=True, help="A row for each source and dataset, in place of the summary")
@options.output_options
def command(
    targets: tuple[str, ...], hold_out: str, rows: bool, families: bool, datasets: bool, **flags: Any
) -> int:
    """Score the cost models against published measurements. Each is predicted by a fit, run now, that has
    not seen its shape, or its source.

    \b
      tilesat validate --hold-out source
      tilesat validate --target ascend --rows -o predictions.csv
    """
    output = options.output_of(flags)
    predictions = held_out(targets, hold_out)
    if rows:
        return deliver(predictions_table(predictions), output, predictions_view)
    if datasets:
        return deliver(datasets_table(predictions), output, datasets_view)
    by_family = families_table(predictions)
    if families:
        return deliver(by_family, output, families_view)
    return deliver(summary_table(predictions), output, lambda table: validation_view(table, by_family))
