"""The CP-SAT models of the two split-K kernels of the 910B's stock operator."""

from dataclasses import replace
from typing import Any

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.ascend.plan import MAX_COUNT
from tilesat.costmodel.ascend.single_core_split_k import MOST_K_STEPS, MOST_STEPS_ACROSS
from tilesat.costmodel.ascend.split_k import MOST_STEPS, SplitKPlan, fixed_block
from tilesat.solver.ascend.domains import STEP_FIELDS, shared_step_variable, step_fields
from tilesat.solver.engine.model import Domains, PlanModel, Variables


class ChunkModel(PlanModel):
    """The variables of both split-K kernels."""

    k_steps: range
    steps_across: range
    bounding_order = ("usedCoreNum", "stepN", "stepM", *STEP_FIELDS)

    def domains(self) -> Domains:
        return {
            "strategy": self.query.target.kinds_of(self.family),
            "unit_flag": (0,),
            "dbL0C": (2, 1),
            "usedCoreNum": range(self.problem.chip.cores, 0, -1),
            **{name: (size,) for name, size in fixed_block(self.problem).items()},
            # A chunk is one load of each operand.
            shared_step_variable(self.pins): self.k_steps,
            **dict.fromkeys(("stepN", "stepM"), self.steps_across),
        }

    def plan(self, variables: Variables) -> Any:
        return self.family.plan_type(**{**step_fields(variables), **self.pins, **variables})

    def conflict_domains(self) -> dict[str, set[int]]:
        unpinned = type(self)(replace(self.query, pins={}), self.family)
        domains = {name: set(values) for name, values in unpinned.domains().items()}
        domains["stepKb"] = domains["stepKa"]
        # With the numbers that a requirement names, the conflict can name the rule that forbids them.
        for each in self.query.requirements:
            named = {number + offset for number in each.integers for offset in (-1, 0, 1)}
            for name in (
                domains.keys() & each.fields & {*fixed_block(self.problem), *STEP_FIELDS, "stepM", "stepN"}
            ):
                domains[name] = domains[name] | {number for number in named if 0 < number <= MAX_COUNT}
        return {name: values | {self.pins.get(name, min(values))} for name, values in domains.items()}


class SingleCoreModel(ChunkModel):
    """Each core owns a rectangle of C.

    minimise    launch + a core's sweeps over its rectangle, chunk by chunk + the cast of the sums
    over        usedCoreNum, which decides the rectangle, the K steps of a chunk, stepM, stepN and dbL0C
    subject to  the fixed block and the steps that are known to work; the capacity of the buffers; two chunks
                or more; and the user's pins and requirements
    """

    k_steps = range(MOST_K_STEPS, 0, -1)
    steps_across = range(1, MOST_STEPS_ACROSS + 1)


class DeterministicModel(ChunkModel):
    """Each core takes its own chunks of K.

    minimise    launch + the busiest core's sweeps over C + the sum of the last slab
    over        usedCoreNum, the K steps of a chunk, stepM, stepN and dbL0C
    subject to  the kernel's fixed block and its three steps; the capacity of the buffers; a chunk for every
                core; and the user's pins and requirements
    """

    # Nearly every measured plan has the most steps.
    k_steps = steps_across = range(MOST_STEPS, 0, -1)

    # Constraints, beside the family's rules

    def dominance(self, variables: Variables, plan: SplitKPlan) -> list[Value]:
        """These cut plans with a step beyond the matrix. The same plan without that step is as fast."""
        matmul, constrains = self.problem.matmul, self.query.constrains
        conditions = []
        if not constrains(*STEP_FIELDS):
            conditions.append(plan.stepKa <= ceil_div(matmul.k, plan.baseK))
        if not constrains("stepM"):
            conditions.append(plan.stepM <= ceil_div(matmul.m, plan.baseM))
        if not constrains("stepN"):
            conditions.append((plan.stepN <= 2) | (plan.stepN <= ceil_div(matmul.n, plan.baseN)))
        return conditions
