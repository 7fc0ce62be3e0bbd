"""`tilesat evaluate`."""

from typing import Any

import click

from tilesat.batches.best_plans import check_states_plans, losses_over
from tilesat.batches.rows import evaluate_table
from tilesat.batches.settings import read_percent
from tilesat.cli import options
from tilesat.cli.console import deliver_results, report_faults


@click.command("evaluate", cls=options.Command)
@click.argument("table")
@click.option(
    "--best", is_flag=True, help="Add each row's best plan, and rank the rows by what it would save"
)
@click.option(
    "--max-loss",
    metavar="PCT",
    help="Exit with 1 if a plan is over PCT% slower than its best; implies --best",
)
@options.chip_options
@options.require_option
@options.runner_options
@options.output_options
@options.encoding_option
@options.column_options()
def command(table: str, best: bool, max_loss: str | None, **flags: Any) -> int:
    """Check and price the plans in TABLE (a table, a profiler log, or -). The solver fills empty plan cells.

    \b
      tilesat evaluate my-tilings.csv --best
      tilesat evaluate ops_perf_results.csv --best
      tilesat evaluate checked-in.csv --best --max-loss 5
    """
    output = options.output_of(flags)
    most_loss = None if max_loss is None else read_percent(max_loss, "max_loss")
    workload, settings, runner = options.inputs_of([table], flags, output)
    if most_loss is not None:
        check_states_plans(workload, settings)
    judged = evaluate_table(workload, settings, runner, best=best or most_loss is not None)
    status = deliver_results(judged, output)
    losses = [] if most_loss is None else list(losses_over(judged, most_loss))
    return report_faults(losses, len(judged.rows), "too large a loss") or status
