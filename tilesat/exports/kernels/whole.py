"""Exporters of whole kernel files. Each writes its language's template, and then a few lines for each row."""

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


class TritonExporter(WholeKernelExporter):
    """Plans as one file of Triton-Ascend, whose `matmul` picks the plan for its operands."""

    template = "triton.py.in"
    timing_stack = "TritonStack"
    is_for_one_chip = True
    dispatches = True

    def arguments(self, result: Result) -> dict[str, Any]:
        problem, plan = result.query.problem, result.plan
        return {
            **{name: getattr(problem.matmul, name) for name in ("m", "k", "n", "batch", "dtype")},
            "trans_b": bool(problem.matmul.trans_b),
            "bias": bool(problem.matmul.bias),
            "cores": plan.usedCoreNum,
            "BLOCK_M": plan.baseM,
            "BLOCK_N": plan.baseN,
            "BLOCK_K": plan.baseK * plan.stepKa,
            "l0c_buffers": plan.dbL0C,
            "unit_flag": bool(plan.unit_flag),
            "chip_cores": problem.chip.cores,
            "predicted_us": round(result.time_us, 3),
        }

    def source(self, row: ExportRow) -> str:
        arguments = self.arguments(row.result) | ({"m_range": row.m_range} if row.m_range else {})
        return f"PLANS.append(Plan(\n{_keywords(arguments, '    ')}\n))\n"


class CannbotExporter(WholeKernelExporter):
    """Plans as one file of the CANNBot DSL, with a function that compiles each."""

    template = "cannbot.py.in"
    timing_stack = "CannbotStack"

    def arguments(self, result: Result) -> dict[str, Any]:
        matmul, plan = result.query.problem.matmul, result.plan
        return {
            **{name: getattr(matmul, name) for name in ("m", "k", "n", "batch", "dtype", "out_dtype")},
            "trans_b": bool(matmul.trans_b),
            "bias": bool(matmul.bias),
            **{name: getattr(plan, name) for name in ("usedCoreNum", "baseM", "baseN", "baseK")},
            "stepK": plan.stepKa,
            "l1BufferNum": plan.l1BufferNum,
            "dbL0C": plan.dbL0C,
            "unit_flag": bool(plan.unit_flag),
        }

    def source(self, row: ExportRow) -> str:
        listed = _keywords(self.arguments(row.result), " " * 8)
        return f"@row\ndef {row.identifier}():\n    return build(\n{listed}\n    )\n"


def default_of(result: Result) -> Result:
    """The plan to time as the default. These kernels have no vendor's default, so it is the baseline."""
    if baseline := baseline_of(result.query.problem):
        return baseline
    raise RefusedError("the usual tiling is illegal here, so there is no default")


def _keywords(arguments: Mapping[str, Any], indent: str) -> str:
    """Keyword arguments as source, with as many on a line as fit. No value may contain a space."""
    text = ", ".join(f"{name}={value!r}".replace(" ", "") for name, value in arguments.items()) + ","
    return textwrap.fill(text, _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent)
