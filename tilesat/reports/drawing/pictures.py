"""Which pictures each target has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilesat.costmodel.cost import Cost
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.registry import target_for
from tilesat.reports.drawing import cooperative, ttnn
from tilesat.reports.drawing.ascend import cost_map, overlaps, timeline
from tilesat.reports.drawing.marks import Picture

Draw: TypeAlias = Callable[[AnyProblem, Any, Cost], Picture]

_COST_MAP_EFFORT = 12
_STEPS_IN_ONE_EFFORT = 40


@dataclass(frozen=True)
class Drawings:
    # A report has these for every row.
    quick: tuple[Draw, ...] = ()
    # These take milliseconds, so a large report has them for its heaviest rows only.
    slow: tuple[Draw, ...] = ()
    slow_names: str = ""
    # A rough count of the work in the slow ones, where pricing a plan counts as 1.
    slow_effort: Callable[[AnyProblem, Any], float] = lambda problem, plan: 0


def _ascend_effort(problem: AnyProblem, plan: Any) -> float:
    return _COST_MAP_EFFORT + timeline.steps_simulated(problem, plan) / _STEPS_IN_ONE_EFFORT


_BY_TARGET: Mapping[str, Drawings] = {
    "ascend": Drawings(
        (overlaps.draw,), (timeline.draw, cost_map.draw), "pipeline timeline and cost map", _ascend_effort
    ),
    "cooperative": Drawings((cooperative.draw,)),
    "ttnn": Drawings((ttnn.draw,)),
}


def drawings_of(problem: AnyProblem) -> Drawings:
    return _BY_TARGET.get(target_for(problem.kernel).name, Drawings())


def pictures_of(problem: AnyProblem, plan: Any, cost: Cost, *, with_slow: bool = True) -> list[Picture]:
    """Of a legal plan."""
    drawings = drawings_of(problem)
    return [draw(problem, plan, cost) for draw in (*drawings.quick, *(drawings.slow if with_slow else ()))]
