"""Which pictures each family of plans has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilesat.costmodel.ascend.plan import Plan as AscendPlan
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.cooperative.plan import Plan as CooperativePlan
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Result
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan as DramShardedPlan
from tilesat.costmodel.ttnn.minimal.plan import Plan as MinimalPlan
from tilesat.costmodel.ttnn.multicast.plan import Plan as MulticastPlan
from tilesat.costmodel.ttnn.multicast.plan import ShardedPlan
from tilesat.costmodel.ttnn.reuse.plan import Plan as ReusePlan
from tilesat.reports.drawing import cooperative
from tilesat.reports.drawing.ascend import cost_map, overlaps, split_k, timeline
from tilesat.reports.drawing.marks import Picture
from tilesat.reports.drawing.ttnn import dram_sharded, minimal, multicast, reuse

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


def _no_picture(problem: AnyProblem, plan: Any, cost: Cost) -> Picture:
    family = target_for(problem.kernel).family_of(plan).name
    return Picture("No picture", f"There is no picture for {family} plans on {problem.kernel}.", 0, [])


_BY_PLAN_TYPE: Mapping[type, Drawings] = {
    AscendPlan: Drawings(
        (overlaps.draw,), (timeline.draw, cost_map.draw), "pipeline timeline and cost map", _ascend_effort
    ),
    SplitKPlan: Drawings((split_k.draw, overlaps.draw)),
    SingleCorePlan: Drawings((split_k.draw_single_core, overlaps.draw)),
    CooperativePlan: Drawings((cooperative.draw,)),
    MulticastPlan: Drawings((multicast.draw,)),
    ShardedPlan: Drawings((multicast.draw,)),
    DramShardedPlan: Drawings((dram_sharded.draw,)),
    ReusePlan: Drawings((reuse.draw,)),
    MinimalPlan: Drawings((minimal.draw,)),
}


def drawings_of(result: Result) -> Drawings:
    return _BY_PLAN_TYPE.get(result.family.plan_type, Drawings((_no_picture,)))


def pictures_of(result: Result, *, with_slow: bool = True) -> list[Picture]:
    drawings = drawings_of(result)
    wanted = (*drawings.quick, *(drawings.slow if with_slow else ()))
    return [draw(result.settled_problem, result.plan, result.cost) for draw in wanted]
