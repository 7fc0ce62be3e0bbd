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
    # The name of the template's file.
    template: str
    # The class in the timing script that runs this kernel.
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
    """The plan to time as the default. These kernels have no vendor's default, so it is the baseline."""
    if baseline := baseline_of(result.query.problem):
        return baseline
    raise RefusedError("the usual tiling is illegal here, so there is no default")


def keywords(arguments: Mapping[str, Any], indent: str) -> str:
    """Keyword arguments as source, with as many on a line as fit. No value may contain a space."""
    text = ", ".join(f"{name}={value!r}".replace(" ", "") for name, value in arguments.items()) + ","
    return textwrap.fill(text, _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent)
