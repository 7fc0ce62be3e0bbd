"""Plans as one file of the CANNBot DSL, with a function that compiles each."""

from typing import Any

from tilesat.costmodel.query import Result
from tilesat.exports.exporter import ExportRow
from tilesat.exports.kernels.whole import WholeKernelExporter, keywords


class CannbotExporter(WholeKernelExporter):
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
        listed = keywords(self.arguments(row.result), " " * 8)
        return f"@row\ndef {row.identifier}():\n    return build(\n{listed}\n    )\n"
