"""What the exporters of whole kernel files share."""

import textwrap
from abc import abstractmethod
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from tilesat.batches.solving import baseline_of
from tilesat.costmodel.ascend.plan import FRACTAL
from tilesat.costmodel.ascend.tiles import WINDOW_ROWS
from tilesat.costmodel.query import Result
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, RefusedError

_LINE_WIDTH = 100


class WholeKernelExporter(Exporter):
    languages = ("python", "json")
    families = ("tiled",)
    # The template's file.
    template: str
    # The class of the timing script that runs it.
    timing_stack: str

    @abstractmethod
    def arguments(self, result: Result) -> dict[str, Any]:
        """The plan as the template takes it."""

    @abstractmethod
    def source(self, row: ExportRow) -> str: ...

    def preamble(self, language: Language) -> str:
        text = files(__package__).joinpath(self.template).read_text(encoding="utf-8")
        return Template(text).substitute(window_rows=WINDOW_ROWS, bias_depth=FRACTAL)

    def render(self, row: ExportRow, language: Language) -> Piece:
        return self.arguments(row.result) if language == "json" else self.source(row)

    def render_default(self, row: ExportRow, language: Language) -> Piece:
        return self.render(ExportRow(row.name, row.identifier, default_of(row.result)), language)


def default_of(result: Result) -> Result:
    """A kernel of the user's own has no default, so the baseline's tiling stands for one."""
    if baseline := baseline_of(result.query.problem):
        return baseline
    raise RefusedError("the usual tiling is illegal here, so there is no default")


def keywords(arguments: Mapping[str, Any], indent: str) -> str:
    """As many on a line as fit. No value holds a space."""
    text = ", ".join(f"{name}={value!r}".replace(" ", "") for name, value in arguments.items()) + ","
    return textwrap.fill(text, _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent)
