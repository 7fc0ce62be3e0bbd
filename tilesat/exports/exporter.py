"""The interface of a kernel's exporter, and helpers that keep users' text harmless in generated code."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tilesat.costmodel.column import Cell
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Result
from tilesat.hwprofiles.errors import InputError

Language: TypeAlias = Literal["json", "c", "cpp", "python", "bin", "bank", "timing", "tt-transformers"]
# One exported row: a mapping of JSON values for "json" and "bank", bytes for "bin", and otherwise text.
Piece: TypeAlias = Mapping[str, Any] | bytes | str

_LONGEST_IDENTIFIER = 48


class RefusedError(InputError):
    """The plan is legal, but the kernel cannot be told to run it. Only this row is left out."""


@dataclass(frozen=True)
class ExportRow:
    """A row whose plan is complete and has been checked against the rules."""

    # The user's own text: it goes into code only through `comment`.
    name: str
    # Valid in C and Python, never a keyword, and unique within one export.
    identifier: str
    result: Result
    # In a dispatch table, the values of m that the plan is for.
    m_range: range = range(0)

    @property
    def problem(self) -> AnyProblem:
        return self.result.query.problem

    @property
    def plan(self) -> Any:
        return self.result.plan

    @property
    def cells(self) -> Mapping[str, Cell]:
        """The options, the plan and the cost as table cells, where a choice is a name and not a number."""
        options = self.result.query.target.option_cells(self.problem)
        return {**options, **self.result.plan_cells, **self.result.cost.cells}


class Exporter(ABC):
    """Writes one kernel's plans. The caller heads each with the row's name, shape, chip and time."""

    # The first is the default. Every exporter offers "json", so that a table of mixed kernels has one.
    languages: tuple[Language, ...]
    # The names of the plan families that the exporter can write.
    families: tuple[str, ...]
    # True if the generated code finds a plan by its shape alone, and so cannot hold plans for two chips.
    is_for_one_chip = False
    # True if the generated code chooses among the ranges of a dispatch table by itself.
    dispatches = False

    def languages_for(self, problem: AnyProblem) -> tuple[Language, ...]:
        """The languages for one problem. Override this if they depend on the chip."""
        return self.languages

    @abstractmethod
    def render(self, row: ExportRow, language: Language) -> Piece:
        """The row's plan in one of the exporter's languages. Raises RefusedError."""

    def render_default(self, row: ExportRow, language: Language) -> Piece | None:
        """The row's matmul as it runs without a plan from tilesat, or None if that needs no code."""
        return None

    def preamble(self, language: Language) -> str:
        """What a source file needs once, before its rows: imports, types, how to apply them."""
        return ""


def comment(text: str, language: Language) -> str:
    """`text` as a one-line comment that it cannot escape from."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    if language == "python":
        # Python reads "coding: x" in a file's first two lines as its encoding.
        return f"# {re.sub(r'coding(?=[:=])', 'coding ', printable)}".rstrip()
    # A final backslash, or the trigraph for one, would join the next line of C to the comment.
    return f"// {re.sub(r'[?](?=[?])', '? ', printable)}".rstrip("\\ ")


def identifier(text: str) -> str:
    """`text` as lower-case ASCII words joined by underscores. The prefix keeps it clear of keywords."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return "_".join(["mm", *words])[:_LONGEST_IDENTIFIER].rstrip("_")
