"""What TT-NN's families share: the choice of op, the choice of B's layout, and the cost breakdown."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tilesat.costmodel.algebra import Value, all_of, minimum, where
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import PlanFamily, PlanT
from tilesat.costmodel.rule import Rule, broken, require
from tilesat.costmodel.ttnn.breakdown import cost_breakdown
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import Layout, Op, TtnnProblem, with_each_weight_layout, with_widest_b
from tilesat.costmodel.ttnn.rules import L1Use, layouts, tensors_fit
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.profile import Profile
from tilesat.hwprofiles.ttnn import TtnnChip

RecordT = TypeVar("RecordT")


class TtnnFamily(PlanFamily[PlanT]):
    """The abstract methods never see `in1_mem=any`.

    With that option, a plan runs with the faster of the layouts of B that it is legal with. Sharding B
    only adds rules, so the first layout that the family admits decides whether a plan is legal at all.
    """

    op = Op.MATMUL
    # The layouts of A that the family accepts.
    a_layouts: tuple[Layout, ...]
    # Whether the family has a config for one A against a batch of B.
    shares_a = False

    def work(self, problem: TtnnProblem) -> Work:
        return Work.of(problem)

    @abstractmethod
    def admission(self, problem: TtnnProblem, work: Work) -> list[Rule]: ...

    @abstractmethod
    def plan_rules(self, problem: TtnnProblem, work: Work, plan: PlanT) -> list[Rule]: ...

    @abstractmethod
    def l1_use(self, work: Work, plan: PlanT) -> L1Use: ...

    @abstractmethod
    def timing(self, chip: TtnnChip, work: Work, plan: PlanT) -> Timing: ...

    @abstractmethod
    def describe(self, problem: TtnnProblem, work: Work, plan: PlanT, timing: Timing) -> dict[str, str]:
        """Lines for `solve`, by their label. Empty ones are dropped."""

    def l1_shards(self, problem: TtnnProblem, plan: PlanT) -> Mapping[str, Shards]:
        """How the plan needs "a", "b" and "bias" to lie, if sharded in L1. The op shards its output."""
        return {}

    def is_meant_for(self, problem: TtnnProblem) -> bool:
        return problem.options.op in (self.op, Op.ANY) and problem.options.in0_mem in self.a_layouts

    def admission_rules(self, problem: TtnnProblem) -> list[Rule]:
        return self._admission(self._admitted(problem)[0])

    def rules(self, problem: TtnnProblem, plan: PlanT) -> list[Rule]:
        return self._rules(self._admitted(problem)[0], plan)

    def time_ps(self, problem: TtnnProblem, plan: PlanT) -> Value:
        first, *others = self._admitted(problem)
        time_ps = self._time_ps(first, plan)
        for other in others:
            is_legal = all_of(rule.holds for rule in self._rules(other, plan))
            time_ps = minimum(time_ps, where(is_legal, self._time_ps(other, plan), time_ps))
        return time_ps

    def settled(self, problem: TtnnProblem, plan: PlanT) -> TtnnProblem:
        """The problem with the layout of B that the plan runs with."""
        first, *others = self._admitted(problem)
        legal = [other for other in others if not broken(self._rules(other, plan))]
        return min([first, *legal], key=lambda each: self._time_ps(each, plan)) if legal else first

    def cost(self, problem: TtnnProblem, plan: PlanT) -> Cost:
        problem = self.settled(problem, plan)
        work = self.work(problem)
        timing = self.timing(problem.chip, work, plan)
        return cost_breakdown(
            problem, work, timing, self.l1_use(work, plan), self.describe(problem, work, plan, timing)
        )

    def pricer(self, cases: Sequence[tuple[TtnnProblem, PlanT]]) -> Callable[[Profile], Sequence[int]]:
        work = _stacked([self.work(self.settled(problem, plan)) for problem, plan in cases])
        plans = _stacked([plan for _, plan in cases])

        def price(profile: Profile) -> Sequence[int]:
            chip: Any = profile.chips["ttnn"]
            return self.timing(chip, work, plans).total_ps.tolist()

        return price

    def _admitted(self, problem: TtnnProblem) -> list[TtnnProblem]:
        """The problem with each layout of B that the family admits, or with the first if it admits none."""
        choices = with_each_weight_layout(problem)
        if len(choices) == 1:
            return choices
        return [each for each in choices if not broken(self._admission(each))] or choices[:1]

    def _admission(self, problem: TtnnProblem) -> list[Rule]:
        work, is_allowed = self.work(problem), problem.options.op in (self.op, Op.ANY)
        return [
            require("op", is_allowed, f"{self.name} needs op={self.op.name.lower()} or any"),
            require("shared A", self.shares_a, "only 1d_mcast_in1 takes a shared A", work.shared_a),
            tensors_fit(problem, work),
            *layouts(problem, self.name, {"in0_mem": self.a_layouts}),
            *self.admission(problem, work),
        ]

    def _rules(self, problem: TtnnProblem, plan: PlanT) -> list[Rule]:
        problem = with_widest_b(problem)
        return self.plan_rules(problem, self.work(problem), plan)

    def _time_ps(self, problem: TtnnProblem, plan: PlanT) -> Value:
        return self.timing(problem.chip, self.work(problem), plan).total_ps


def _stacked(records: Sequence[RecordT]) -> RecordT:
    """The records as one record whose fields are arrays."""
    columns = {name: np.array([getattr(record, name) for record in records]) for name in vars(records[0])}
    return type(records[0])(**columns)
