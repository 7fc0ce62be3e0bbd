"""The cooperative driver as a target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilesat.costmodel.cooperative import breakdown, time
from tilesat.costmodel.cooperative.geometry import Endpoint, endpoint_row, first_cores
from tilesat.costmodel.cooperative.outline import Outline
from tilesat.costmodel.cooperative.plan import (
    MODES,
    OPTION_COLUMNS,
    PLAN_COLUMNS,
    CooperativeProblem,
    Mode,
    Options,
    Placement,
    Plan,
)
from tilesat.costmodel.cooperative.rules import legal_depths, rules
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import PlanFamily
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Pins, Problem, UnsupportedError
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.rule import Rule
from tilesat.costmodel.target import Target, WhatIf
from tilesat.costmodel.tensix import TILE, with_tile_types
from tilesat.hwprofiles.cooperative import PORTS_PER_BANK
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

# Below this depth the latency of a block is a large share of its time, so a padded K is worth a try.
SHALLOW_DEPTH = 16


class MemberGroup(PlanFamily[Plan]):
    """A group of cores, each reading DRAM through a port of its own choice."""

    name = "group"
    kinds = MODES
    plan_type = Plan
    columns = PLAN_COLUMNS
    headline_fields = ("mode", "members", "depth", "placement")
    distinct_fields = ("mode", "members")
    block_fields = ("mode", "members", "depth")

    def rules(self, problem: CooperativeProblem, plan: Plan) -> list[Rule]:
        return rules(problem, Outline.of(problem.chip, plan))

    def time_ps(self, problem: CooperativeProblem, plan: Plan) -> int:
        return time.time_ps(problem, plan)

    def cores(self, problem: CooperativeProblem, plan: Plan) -> int:
        return plan.members

    def cost(self, problem: CooperativeProblem, plan: Plan) -> Cost:
        return breakdown.cost(problem, plan)


class CooperativeTarget(Target):
    name = "cooperative"
    kernels = ("cooperative",)
    option_columns = OPTION_COLUMNS
    kind_field, kind_help = "mode", "how the members share the work"
    families = (MemberGroup(),)
    cost_columns = breakdown.COST_COLUMNS

    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> CooperativeProblem:
        matmul = with_tile_types(matmul, "the cooperative driver")
        # A weight is cut into tiles before it is uploaded, so `trans_b` costs nothing.
        if matmul.trans_a:
            raise UnsupportedError("the cooperative driver cannot read a transposed A")
        return Problem(matmul, profile, kernel, Options(**options))

    def baseline(self, problem: CooperativeProblem) -> Pins:
        """The best plan of one core on port 0: the deepest reads, with A on a NoC row of its own."""
        chip, b_endpoint = problem.chip, Endpoint(0, 0)
        ports = (Endpoint(bank, 0) for bank in range(chip.banks))
        apart = (port for port in ports if endpoint_row(chip, port) != endpoint_row(chip, b_endpoint))
        return {
            "mode": Mode.SPLIT.value,
            "members": 1,
            "depth": max(legal_depths(chip, work_of(problem.matmul)), default=1),
            "placement": Placement.SINGLE_PORT.value,
            "a_endpoints": (next(apart, b_endpoint),),
            "b_endpoints": (b_endpoint,),
            "cores": first_cores(chip, 1),
            "leader": 0,
        }

    def what_ifs(self, problem: CooperativeProblem, plan: Plan) -> list[WhatIf]:
        return [*_with_collisions(problem), *_with_padded_k(problem, plan), *_with_ttnn(problem)]


def _with_ttnn(problem: CooperativeProblem) -> list[WhatIf]:
    """TT-NN reuses tiles from L1, which this driver never does, so it is often several times faster."""
    if "ttnn" not in problem.profile.kernels:
        return []
    try:
        other = target_for("ttnn").problem(problem.matmul, problem.profile, "ttnn", {})
    except UnsupportedError:
        return []
    return [WhatIf("TT-NN on this card (--kernel ttnn)", other, always_told=True)]


def _with_collisions(problem: CooperativeProblem) -> list[WhatIf]:
    every_row = len(problem.chip.port_y) * PORTS_PER_BANK
    if problem.options.max_row_collisions >= every_row:
        return []
    allowed = replace(problem, options=replace(problem.options, max_row_collisions=every_row))
    return [WhatIf("allowing row collisions", allowed, always_told=True)]


def _with_padded_k(problem: CooperativeProblem, plan: Plan) -> list[WhatIf]:
    """The nearby K on which this plan is fastest, when Kt has no good divisor that fits the arena."""
    inner = work_of(problem.matmul).inner
    deepest = legal_depths(problem.chip, work_of(problem.matmul))[-1]
    if deepest >= min(inner, SHALLOW_DEPTH):
        return []
    padded = []
    for tiles in range(inner + 1, inner + SHALLOW_DEPTH + 1):
        try:
            padded.append(replace(problem, matmul=replace(problem.matmul, k=tiles * TILE)))
        except InputError:
            break

    def time_ps(other: CooperativeProblem) -> int:
        depth = legal_depths(other.chip, work_of(other.matmul))[-1]
        return time.time_ps(other, replace(plan, depth=depth))

    return [
        WhatIf(f"padding k to {other.matmul.k} (Kt={inner} forces depth {deepest})", other)
        for other in sorted(padded, key=time_ps)[:1]
    ]
