"""The CP-SAT model of a deterministic split-K plan.

minimise    launch + the busiest core's sweeps over C + the sum of the last slab
over        usedCoreNum, baseM, baseN, baseK, the K steps of a chunk, stepM, stepN and dbL0C
subject to  the capacity of L0A, L0B, L0C, L1 and the bias table; alignment; a chunk for every core;
            and the user's pins and requirements
"""

from dataclasses import replace

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, MAX_COUNT
from tilesat.costmodel.ascend.split_k import STRATEGY, SplitKPlan
from tilesat.solver.ascend.space import STEP_FIELDS, BlockSpace, nearest_first
from tilesat.solver.engine.model import Domains, Variables

# Every measured plan has this block, and nearly all have these steps, along K and across.
USUAL_SIDE, USUAL_STEP_BYTES, USUAL_STEPS = 128, 256, 3


class Model(BlockSpace):
    bounding_order = ("baseM", "baseN", "usedCoreNum", "stepN", "stepM", "dbL0C", "baseK", *STEP_FIELDS)

    # Variables

    def domains(self) -> Domains:
        matmul = self.problem.matmul
        # A chunk is one load of each operand, so one variable stands for both steps.
        steps_field = "stepKb" if "stepKb" in self.pins and "stepKa" not in self.pins else "stepKa"
        return {
            "strategy": (STRATEGY,),
            "unit_flag": (0,),
            "dbL0C": (2, 1),
            "usedCoreNum": range(self.problem.chip.cores, 0, -1),
            "baseM": self.block_sides("baseM", matmul.m, USUAL_SIDE),
            "baseN": self.block_sides("baseN", matmul.n, USUAL_SIDE),
            "baseK": self.aligned_depths(USUAL_STEP_BYTES),
            steps_field: self.steps(USUAL_STEPS),
            "stepN": self._held_blocks("stepN", matmul.n),
            "stepM": self._held_blocks("stepM", matmul.m),
        }

    def _held_blocks(self, name: str, size: int) -> list[int]:
        """Up to those that cover the matrix or fill L1. Two always, since stepN=1 means that A is held."""
        kernel = abilities(self.problem)
        least_bytes = INPUT_TYPES[self.problem.matmul.dtype].bytes_of(FRACTAL * kernel.base_k_multiple)
        fitting = min(self.problem.chip.l1_bytes // least_bytes, MAX_COUNT)
        most = fitting if name in self.query.required_fields else min(fitting, ceil_div(size, FRACTAL))
        return nearest_first(range(1, max(2, most) + 1), USUAL_STEPS)

    def plan(self, variables: Variables) -> SplitKPlan:
        steps = variables["stepKa" if "stepKa" in variables else "stepKb"]
        return SplitKPlan(**{**dict.fromkeys(STEP_FIELDS, steps), **self.pins, **variables})

    def conflict_domains(self) -> dict[str, set[int]]:
        """Fewer steps only make a plan more legal, so the others matter only to pins and requirements."""
        unpinned = type(self)(replace(self.query, pins={}), self.family)
        domains = {name: set(values) for name, values in unpinned.domains().items()}
        domains["stepKb"] = domains["stepKa"]
        for names in (STEP_FIELDS, ("stepM",), ("stepN",)):
            stated = {1, 2, *(self.pins[name] for name in names if name in self.pins)}
            is_required = not unpinned.query.required_fields.isdisjoint(names)
            domains |= {name: stated | domains[name] if is_required else stated for name in names}
        return {name: values | {self.pins.get(name, min(values))} for name, values in domains.items()}

    # Constraints: the family's rules, and these

    def dominance(self, variables: Variables, plan: SplitKPlan) -> list[Value]:
        """Each plan that these cut has a twin of the same time, with no step beyond the matrix."""
        matmul, constrains = self.problem.matmul, self.query.constrains
        conditions = []
        if not constrains(*STEP_FIELDS):
            conditions.append(plan.stepKa <= ceil_div(matmul.k, plan.baseK))
        if not constrains("stepM"):
            conditions.append(plan.stepM <= ceil_div(matmul.m, plan.baseM))
        if not constrains("stepN"):
            conditions.append((plan.stepN <= 2) | (plan.stepN <= ceil_div(matmul.n, plan.baseN)))
        return conditions

    # Objective: the family's time
