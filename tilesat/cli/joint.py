"""`tilesat joint`."""

from typing import Any

import click

from tilesat.cli import options
from tilesat.cli.console import Console, deliver_results, keeps_old_file
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.choosing import joint_tables
from tilesat.joint_plans.options import DEFAULT_LOSS_PERCENT, JointOptions
from tilesat.joint_plans.views import curve_view, ranges_view, summary_view
from tilesat.tables.output import Output
from tilesat.tables.views import brief_view, plain_view, result_page, result_view


@click.command("joint", cls=options.Command, epilog=options.SOURCE_HELP)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--max-configs", metavar="N", help="At most N kernel variants for all rows of a chip")
@click.option(
    "--token-weights", multiple=True, metavar="T=W,...", help="Count the rows of T tokens W times (default 1)"
)
@click.option("--curve", metavar="FILE", help="Write the total for each number of variants up to N")
@click.option(
    "--dispatch", metavar="FIRST-LAST", help="For each weight, the fewest ranges of m, a variant each"
)
@click.option(
    "--max-loss",
    metavar="PCT",
    help=f"What --dispatch may lose at a checked m (default {DEFAULT_LOSS_PERCENT})",
)
@click.option("--step", metavar="S", help="Check every S-th m (default: every 16th, fewer above 1024)")
@options.chip_options
@options.require_option
@options.source_options
@options.runner_options
@options.output_options
@options.column_options(without=["tokens"])
def command(sources: tuple[str, ...], **flags: Any) -> int:
    """Choose the plans of all rows together, for the least sum of count x time_us on each --hw.

    Rows share at most --max-configs kernel variants. With --in1-mem any, and on the cooperative kernel, each
    weight keeps one layout in DRAM for all token counts; on the latter, all of them must fit the banks.
    With --preset, a layer's configs and layouts are chosen so that they run together in that stack.

    \b
      tilesat joint llama-3.1-8b --hw ascend-950pr --tokens 1,32,512,4096 --max-configs 4
      tilesat joint llama-3.1-8b --hw ascend-950pr --dispatch 1-8192 --max-loss 5 -o ranges.csv
      tilesat joint minicpm5-1b --hw blackhole-p150a --tokens 1,32,2048 --token-weights 1=200
      tilesat joint llama-3.1-8b --hw blackhole-p150a --preset tt-transformers --tokens 32,2048 -o layer.csv
    """
    output = options.output_of(flags)
    asked = (flags[name] for name in ("max_configs", "token_weights", "dispatch", "max_loss", "step"))
    joint = JointOptions.read(*asked, needs_curve=flags["curve"] is not None)
    curve_output = Output.checked(flags["curve"]) if joint.needs_curve else None
    if curve_output and curve_output.path is output.path is None:
        raise InputError("--curve and -o need different files")
    inputs = options.inputs_of(sources, flags, None if joint.dispatch else output, replans=True)
    tables = joint_tables(*inputs, joint)
    if curve_output and not (tables.curve.is_empty and keeps_old_file(curve_output.path)):
        curve_output.write(tables.curve, curve_view)
    if output.path is None and output.format not in ("text", "markdown"):
        for remark in tables.remarks:
            Console().note(remark)
    view, page = (ranges_view, plain_view) if joint.dispatch else (result_view, result_page)
    summary = summary_view(tables)
    return deliver_results(
        tables.plans,
        output,
        lambda table: [*view(table), *summary],
        lambda table: [*page(table), *summary],
        lambda table: [*brief_view(table), *summary],
    )
