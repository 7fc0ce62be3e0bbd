"""The flags that commands share. Values stay text here: the library reads them, for Python callers too."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any, TypeAlias

import click

from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import SourceFlags, Workload, read_workload
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.cli import dashed
from tilesat.cli.console import Console
from tilesat.costmodel.cells import parse_flag
from tilesat.costmodel.column import Column
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.chip import TARGET_OF_KERNEL
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.columns import SHAPE_COLUMNS
from tilesat.tables.output import Output
from tilesat.tables.queries import MATMUL_PARSERS, SIZES
from tilesat.tables.table import Table
from tilesat.tables.writers import check_fits_xlsx

Decorator: TypeAlias = Callable[[Any], Any]
# A command's flags, by keyword.
Flags: TypeAlias = dict[str, Any]

SOURCE_HELP = (
    "A SOURCE names a model (built in, or by its config.json, folder or Hugging Face id), an ONNX file, "
    "a table or a profiler log. Write - to read standard input."
)
_NEEDS_OPTIONS = "tilesat.needs_option_flags"
_KEYWORD_PREFIX = "column_"


class ColumnOption(click.Option):
    """A flag that replaces a column."""


class Switch(ColumnOption):
    """A flag for a column of 0 and 1. Alone it means 1."""


class Command(click.Command):
    """A command that refuses a second value for a flag.

    If it has flags for the shape columns, it also has one for each option column of any target. Listing those
    imports every target, so they are left out of a call that can be parsed without them.
    """

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        params = super().get_params(ctx)
        has_columns = any(isinstance(each, ColumnOption) for each in params)
        return [*params, *_option_flags()] if has_columns and ctx.meta.get(_NEEDS_OPTIONS, True) else params

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_flags = {name for option in self.params for name in option.opts}
        given = (dashed(word.partition("=")[0]) for word in args if word.startswith("-") and word != "-")
        ctx.meta[_NEEDS_OPTIONS] = not own_flags.issuperset(given)
        # click would take the source in `--bias shapes.csv` for the flag's value.
        switches = {
            name for option in self.get_params(ctx) if isinstance(option, Switch) for name in option.opts
        }
        spelled = [
            f"{word}=1" if dashed(word) in switches and not _is_switch_value(following) else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        self._refuse_repeats(ctx, spelled)
        return super().parse_args(ctx, spelled)

    def _refuse_repeats(self, ctx: click.Context, args: list[str]) -> None:
        """click would keep the last value, though a repeated --hw gives rows for each."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise InputError(f"{option.opts[0]} is given {times} times, but takes one value")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [item for item in self.get_params(ctx) if isinstance(item, click.Option)]
        for title, of_columns in (("Options", False), ("Columns (a flag replaces the column)", True)):
            options = [item for item in flags if isinstance(item, ColumnOption) == of_columns]
            if records := [record for item in options if (record := item.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


output_options = together(
    click.option("--format", metavar="FORMAT", help="text, csv, tsv, json or markdown"),
    click.option(
        "-o", "--output", metavar="FILE", help="Write to FILE, in its suffix's format (also .parquet, .xlsx)"
    ),
    click.option("--columns", metavar="A,B,...", help="Write only these columns, or all"),
)
chip_options = together(
    click.option(
        "--hw",
        multiple=True,
        metavar="HW",
        help="A chip (see `tilesat hw`) or a TOML file, then any @key=value",
    ),
    click.option(
        "--kernel",
        multiple=True,
        metavar="KERNEL",
        help=f"{', '.join(TARGET_OF_KERNEL)} (default: the chip's first)",
    ),
    click.option(
        "--pin", "pins", multiple=True, metavar="FIELD=VALUE", help="Hold a plan field fixed; repeatable"
    ),
)
require_option = click.option(
    "--require",
    multiple=True,
    metavar="EXPR",
    help='A condition on the plan, as "baseN % 128 == 0"; repeatable',
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="Of text sources (default: by their content)"
)
goal_options = together(
    click.option("--top", metavar="N", help="The N best plans that differ, with a rank column"),
    click.option(
        "--within", metavar="PCT", help="Give up at most PCT% in time, to use as few cores as possible"
    ),
    click.option("--search", metavar="NAME", help="bounds (default), or cp-sat for CP-SAT alone: far slower"),
)
source_options = together(
    click.option(
        "--tokens", multiple=True, metavar="T,...", help="A model's token counts, such as 1,32,2048"
    ),
    click.option("--tp", metavar="N", help="One device's shapes under N-way tensor parallelism"),
    click.option("--ep", metavar="N", help="One device's experts under N-way expert parallelism, as groups"),
    click.option("--fuse", is_flag=True, help="Join q, k and v, and gate and up"),
    click.option("--head-rows", metavar="N", help="Rows of the output head (default: one a token)"),
    encoding_option,
)
runner_options = together(
    click.option("-j", "--jobs", metavar="N", help="Solve in N processes"),
    click.option("--cache", metavar="FILE", help="Keep answers in this SQLite file, and reuse them"),
    click.option("--scheduler", metavar="ADDRESS", help="Solve on this Dask cluster"),
)


def column_options(without: Collection[str] = ()) -> Decorator:
    """A flag for each shape column. `Command` adds those of the targets' option columns."""
    flags = []
    for name, text in SHAPE_COLUMNS.items():
        if name not in without:
            kind, metavar = _kind_and_metavar(name, is_switch=MATMUL_PARSERS.get(name) is parse_flag)
            flags.append(click.option(*_declarations(name), cls=kind, metavar=metavar, help=text))
    return together(*flags)


def settings_of(flags: Flags) -> Settings:
    keywords = (keyword for keyword in flags if keyword.startswith(_KEYWORD_PREFIX))
    columns = {keyword.removeprefix(_KEYWORD_PREFIX): flags[keyword] for keyword in keywords}
    return Settings.read(
        flags.get("hw"), flags.get("kernel"), flags.get("pins"), columns, flags.get("require")
    )


def source_flags_of(flags: Flags) -> SourceFlags:
    return SourceFlags(*(flags.get(name) or None for name in SourceFlags._fields))


def output_of(flags: Flags, default: str = "text") -> Output:
    return Output.checked(flags["output"], flags["format"], default, flags["columns"])


def inputs_of(
    sources: Iterable[str],
    flags: Flags,
    output: Output | None = None,
    *,
    replans: bool = False,
    refits: bool = False,
) -> tuple[Workload, Settings, Runner]:
    """Reads the sources, and checks that no output would destroy one.

    `output` is where their rows will go.
    """
    settings = settings_of(flags)
    runner = Runner(flags.get("jobs") or 1, flags.get("cache"), flags.get("scheduler"), Console())
    workload = read_workload(sources, runner.listener, settings, source_flags_of(flags))
    refreshed = output.path if output and output.is_whole else None
    check_overwrites(
        [flags["output"], flags.get("curve")],
        workload,
        settings,
        runner.cache,
        refreshed=refreshed,
        replans=replans,
        reranks=bool(flags.get("top")),
        refits=refits,
    )
    if output:
        Table(workload.columns, []).with_columns(output.columns)
    if output and output.format == "xlsx":
        check_fits_xlsx(len(workload.rows) * (len(settings.profiles) or 1), len(workload.columns))
    return workload, settings, runner


@cache
def _option_flags() -> list[click.Option]:
    """A flag for each option column. Targets may share one."""
    owned: dict[str, dict[str, Column]] = {}
    for target in all_targets():
        for column in target.option_columns:
            owned.setdefault(column.name, {})[target.name] = column
    flags: list[click.Option] = []
    for name, by_target in owned.items():
        texts = dict.fromkeys(column.help for column in by_target.values())
        kind, metavar = _kind_and_metavar(name, is_switch=all(map(_is_switch, by_target.values())))
        help = f"({', '.join(by_target)}) {' / '.join(texts)}"
        flags.append(kind(_declarations(name), metavar=metavar, help=help))
    return flags


def _declarations(column: str) -> list[str]:
    """The flag's spellings, and then its keyword."""
    return [*([f"-{column}"] if column in SIZES else []), dashed(f"--{column}"), _KEYWORD_PREFIX + column]


def _kind_and_metavar(column: str, *, is_switch: bool) -> tuple[type[ColumnOption], str]:
    return (Switch, "[0|1]") if is_switch else (ColumnOption, "SIZE" if column in SIZES else "VALUE")


def _is_switch(column: Column) -> bool:
    try:
        return column.show(column.parse("true")) == 1
    except InputError:
        return False


def _is_switch_value(word: str) -> bool:
    try:
        parse_flag(word, "")
    except InputError:
        return word.isdecimal()
    return word not in ("", "-")
