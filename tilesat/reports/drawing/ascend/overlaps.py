"""What the second L0C buffer and UnitFlag are credited with, over the whole matmul."""

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.ascend.plan import AscendProblem, BlockPlan
from tilesat.costmodel.cost import Cost
from tilesat.reports.drawing.marks import WIDTH, Box, Mark, Picture, legend, us_text
from tilesat.reports.drawing.palette import BLUE, TEAL, VIOLET


def draw(problem: AscendProblem, plan: BlockPlan, cost: Cost) -> Picture:
    buffer_ps, flag_ps = (
        float(cost.cells[name] or 0) * PS_PER_US for name in ("db_credit_us", "unit_flag_credit_us")
    )
    parts = (
        (BLUE, cost.time_ps, f"this plan: {us_text(cost.time_ps)}"),
        (TEAL, flag_ps, _credit("UnitFlag", plan.unit_flag, flag_ps)),
        (VIOLET, buffer_ps, _credit("the second L0C buffer", plan.dbL0C == 2, buffer_ps)),
    )
    total_ps = cost.time_ps + flag_ps + buffer_ps
    marks: list[Mark] = legend(0, 36, ((color, label) for color, _, label in parts))
    left, drawn_ps = 0.0, 0.0
    for color, time_ps, label in parts:
        drawn_ps += time_ps
        right = round(WIDTH * drawn_ps / total_ps, 1)
        if right > left:
            marks.append(Box(left, 2, round(right - left, 1), 20, color, tip=label))
        left = right
    caption = (
        f"The whole bar is this plan with one L0C buffer and no UnitFlag: {us_text(total_ps)} by the cost "
        "formula, launch and memory included. The buffer is credited first, and UnitFlag with the rest."
    )
    return Picture("What the overlaps save (predicted)", caption, 46, [marks])


def _credit(name: str, is_used: bool, time_ps: float) -> str:
    return f"{name} hides {us_text(time_ps)} of the whole matmul" if is_used else f"{name} is not used"
