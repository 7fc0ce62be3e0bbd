"""The CP-SAT model of an Ascend plan that cuts the output into tiles.

    minimise    launch + the rounds of the busiest core + the last block's way out
    over        strategy, usedCoreNum, baseM, baseN, baseK, the L1 steps and stages, dbL0C, unit_flag,
                the cut of the last round and the output path

The hard constraints are `rules` in costmodel/ascend/rules.py. The main ones, under the names that an illegal
row gives:

    [L0C]                 baseM * baseN * 4 B * dbL0C <= the capacity of L0C
    [L0A], [L0B]          baseM (or baseN) * baseK * element size * 2 halves <= the buffer's capacity
    [L1]                  (baseM * stepKa + baseN * stepKb) * baseK * element size * l1BufferNum, with the
                          bias and scales, <= the capacity of L1
    [UB], [bias table]    the block's output and its bias fit their buffers
    [baseM alignment]     baseM, and likewise baseN and baseK, is a whole number of the cube's fractals
    [cores]               usedCoreNum <= the chip's cube cores
    [last round]          the pieces of a cut last round have a core each
    [UnitFlag and dbL0C]  unit_flag = 1 excludes dbL0C = 2, unless the kernel can stack them

The kernel adds rules for what it can run, and the user's pins and requirements are constraints too.

The objective is `time_ps` in costmodel/ascend/time.py. Between two blocks the cube stalls while Fixpipe
empties L0C. `cube_stall_ps` gives the two ways to hide that stall a credit each:

    double buffering      dbL0C = 2 removes the stall, but leaves a block half of L0C
    UnitFlag              unit_flag = 1 hides as much as the last MMAD and the next block's first one take
"""

from dataclasses import replace
from functools import cached_property

from tilesat.costmodel.algebra import Value, all_of, ceil_div, negate, tabulate
from tilesat.costmodel.ascend.kernel_rules import scheduler_rules
from tilesat.costmodel.ascend.operands import footprint_of
from tilesat.costmodel.ascend.plan import Plan
from tilesat.costmodel.ascend.tiles import walk_of
from tilesat.solver.ascend.domains import CUT_FIELDS, STEP_FIELDS, TileDomains, step_fields
from tilesat.solver.ascend.widened_domains import RequiredDomains, conflict_domains
from tilesat.solver.engine.model import Domains, PlanModel, Variables


class Model(PlanModel):
    @cached_property
    def bounding_order(self) -> tuple[str, ...]:  # type: ignore[override]
        """dbL0C and unit_flag are not here, so CP-SAT gets them with both their values."""
        # The steps of the larger operand decide the time. Those of the other leave thousands of near ties.
        steps = STEP_FIELDS if self.problem.matmul.m > self.problem.matmul.n else STEP_FIELDS[::-1]
        coarse = ("strategy", "baseM", "baseN", "usedCoreNum", "cut", "baseK")
        return (*coarse, *steps, "output", "l1BufferNum")

    # Variables

    @cached_property
    def values(self) -> TileDomains:
        return (RequiredDomains if self.query.required_fields else TileDomains)(self.query)

    def domains(self) -> Domains:
        return self.values.of_variables()

    def conflict_domains(self) -> dict[str, set[int]]:
        return conflict_domains(self.query)

    def plan(self, variables: Variables) -> Plan:
        fields = {**step_fields(variables), **self.pins, **variables}
        cut = fields.pop("cut")
        for position, name in enumerate(CUT_FIELDS):
            fields[name] = tabulate(_field_of_cut, cut, self.this_model, position)
        return Plan(**fields)

    # Constraints, beside the family's rules

    def dominance(self, variables: Variables, plan: Plan) -> list[Value]:
        """These cut plans with an idle core or a step beyond K. The same plan without that is as fast."""
        k, constrains = self.problem.matmul.k, self.query.constrains
        # A core with no tile still helps to convert an operand.
        may_idle = footprint_of(self.problem).converted_bytes > 0
        conditions = (
            [] if "usedCoreNum" in self.pins else [may_idle | each for each in self._no_idle_core(plan)]
        )
        if not constrains("skSingleCoreK"):
            conditions.append(plan.is_streamk | (plan.skSingleCoreK == k))
        if not constrains(*STEP_FIELDS):
            conditions += [steps <= ceil_div(k, plan.baseK) for steps in (plan.stepKa, plan.stepKb)]
        return conditions

    def _no_idle_core(self, plan: Plan) -> list[Value]:
        walk = walk_of(self.problem, plan)
        pieces = plan.mTailCnt * plan.nTailCnt * walk.k_slices
        # StreamK needs a partial round, and so one idle core if it has a single slice.
        busy_cores = walk.tiles * pieces + (plan.is_streamk & (pieces == 1))
        leaner = replace(plan, usedCoreNum=busy_cores)
        # With fewer cores the plan may get another split from its scheduler, or miss a requirement.
        leaner_conditions = [rule.holds for rule in scheduler_rules(self.problem, leaner)]
        if self.query.constrains("usedCoreNum", "cores_used"):
            leaner_conditions += self.query.requirements_met(leaner).values()
        if leaner_conditions:
            return [(plan.usedCoreNum <= busy_cores) | negate(all_of(leaner_conditions))]
        return [
            plan.usedCoreNum <= busy_cores,
            # This follows from the line above and the rules, but is known before the pieces are.
            (plan.usedCoreNum <= walk.tiles + 1) | (plan.usedCoreNum % walk.tiles == 0),
        ]


def _field_of_cut(cut: int, model: Model, position: int) -> int:
    return model.values.cuts[cut][position]
