"""The Ascend target."""

from collections.abc import Mapping
from typing import Any, TypeVar

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ascend import single_core_split_k, single_core_time, split_k, split_k_time
from tilesat.costmodel.ascend.baseline import baseline_plan, published_time_ps
from tilesat.costmodel.ascend.block_names import BLOCK_COLUMNS, FIELDS_OF_BLOCK, restated
from tilesat.costmodel.ascend.breakdown import breakdown, single_core_breakdown, split_k_breakdown
from tilesat.costmodel.ascend.dtypes import with_types
from tilesat.costmodel.ascend.groups import with_groups
from tilesat.costmodel.ascend.kernels import KERNELS, abilities
from tilesat.costmodel.ascend.plan import (
    OPTION_COLUMNS,
    PLAN_COLUMNS,
    STRATEGY_LABELS,
    AscendProblem,
    BlockPlan,
    Options,
    Output,
    Plan,
)
from tilesat.costmodel.ascend.rules import rules
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan
from tilesat.costmodel.ascend.split_k import ChunkPlan, SplitKPlan
from tilesat.costmodel.ascend.time import time_ps
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import PlanFamily
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Pins, Problem, UnsupportedError
from tilesat.costmodel.rule import Rule
from tilesat.costmodel.target import Restated, Target
from tilesat.hwprofiles.profile import Profile

ChunkPlanT = TypeVar("ChunkPlanT", bound=ChunkPlan)


class Tiled(PlanFamily[Plan]):
    """The output is cut into tiles, which the cores take round by round."""

    name = "tiled"
    kinds = STRATEGY_LABELS
    plan_type = Plan
    columns = PLAN_COLUMNS
    headline_fields = ("strategy", "usedCoreNum", "baseM", "baseN", "baseK", "dbL0C", "unit_flag")
    distinct_fields = ("strategy", "baseM", "baseN")
    block_fields = ("baseM", "baseN", "baseK")
    variant_fields = (
        "strategy",
        *block_fields,
        "stepKa",
        "stepKb",
        "l1BufferNum",
        "dbL0C",
        "unit_flag",
        "output",
    )
    implied_fields = (("stepM", 1), ("stepN", 1))

    def rules(self, problem: AscendProblem, plan: Plan) -> list[Rule]:
        return rules(problem, plan)

    def time_ps(self, problem: AscendProblem, plan: Plan) -> Value:
        return time_ps(problem, plan)

    def cores(self, problem: AscendProblem, plan: Plan) -> Value:
        return plan.usedCoreNum

    def cost(self, problem: AscendProblem, plan: Plan) -> Cost:
        return breakdown(problem, plan)


class Chunked(PlanFamily[ChunkPlanT]):
    """What the two split-K kernels share."""

    columns = split_k.COLUMNS
    headline_fields = (*Tiled.headline_fields, "stepM", "stepN")
    # The steps say which operand is held, and timings of the two choices differ more than the model can tell.
    distinct_fields = (*Tiled.distinct_fields, "stepM", "stepN")
    block_fields = Tiled.block_fields
    variant_fields = ("strategy", *block_fields, "stepKa", "stepKb", "dbL0C", "unit_flag", "stepM", "stepN")
    implied_fields = (("l1BufferNum", 2), ("mTailCnt", 1), ("nTailCnt", 1), ("output", Output.DIRECT.value))

    def admission_rules(self, problem: AscendProblem) -> list[Rule]:
        return split_k.admission_rules(problem)

    def cores(self, problem: AscendProblem, plan: ChunkPlanT) -> Value:
        return plan.usedCoreNum


class SplitK(Chunked[SplitKPlan]):
    """K is cut into chunks, and every core computes all of the output for its own."""

    name = "split_k"
    kinds = (split_k.LABEL,)
    plan_type = SplitKPlan

    def rules(self, problem: AscendProblem, plan: SplitKPlan) -> list[Rule]:
        return split_k.rules(problem, plan)

    def time_ps(self, problem: AscendProblem, plan: SplitKPlan) -> Value:
        return split_k_time.time_ps(problem, plan)

    def cost(self, problem: AscendProblem, plan: SplitKPlan) -> Cost:
        return split_k_breakdown(problem, plan)


class SingleCoreSplitK(Chunked[SingleCorePlan]):
    """Every core takes all the chunks of K, for its own rectangle of the output."""

    name = "single_core_split_k"
    kinds = (single_core_split_k.LABEL,)
    plan_type = SingleCorePlan

    def rules(self, problem: AscendProblem, plan: SingleCorePlan) -> list[Rule]:
        return single_core_split_k.rules(problem, plan)

    def time_ps(self, problem: AscendProblem, plan: SingleCorePlan) -> Value:
        return single_core_time.time_ps(problem, plan)

    def cost(self, problem: AscendProblem, plan: SingleCorePlan) -> Cost:
        return single_core_breakdown(problem, plan)


class AscendTarget(Target):
    name = "ascend"
    kernels = KERNELS
    option_columns = OPTION_COLUMNS
    kind_field, kind_help = "strategy", "how the work is dealt to the cores"
    families = (Tiled(), SplitK(), SingleCoreSplitK())
    alias_columns, alias_fields = BLOCK_COLUMNS, FIELDS_OF_BLOCK
    cost_columns = (
        "cube_us",
        "mte1_us",
        "mte2_us",
        "fixpipe_us",
        "db_credit_us",
        "unit_flag_credit_us",
        "padded_m",
        "padded_k",
        "padded_n",
        "warning",
    )

    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> AscendProblem:
        chip: Any = profile.chips[kernel]
        chosen = Options(**options)
        typed = with_types(with_groups(matmul, chosen.group_rows), chip)
        problem: AscendProblem = Problem(typed, profile, kernel, chosen)
        if lacks := abilities(problem).lacks:
            raise UnsupportedError(lacks)
        return problem

    def restated(self, problem: AscendProblem, pins: Pins, aliases: Mapping[str, Any]) -> Restated:
        return restated(problem, pins, aliases)

    def published_time_ps(self, problem: AscendProblem, plan: BlockPlan) -> int:
        return published_time_ps(problem, plan)

    def baseline(self, problem: AscendProblem) -> Pins:
        return vars(baseline_plan(problem))
