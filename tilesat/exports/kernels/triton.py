"""Plans as one file of Triton-Ascend, whose `matmul` picks the plan for its operands."""

from typing import Any

from tilesat.costmodel.query import Result
from tilesat.exports.exporter import ExportRow
from tilesat.exports.kernels.whole import WholeKernelExporter, keywords


class TritonExporter(WholeKernelExporter):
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
        return f"PLANS.append(Plan(\n{keywords(arguments, '    ')}\n))\n"
