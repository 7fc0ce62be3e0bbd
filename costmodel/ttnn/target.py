"""TT-NN behind the target protocol."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tilesat.costmodel.algebra import Value, round_up
from tilesat.costmodel.column import Column
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import PlanFamily
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Pins, Problem, UnsupportedError
from tilesat.costmodel.rule import Rule
from tilesat.costmodel.target import Target, WhatIf
from tilesat.costmodel.tensix import PADDED_COLUMNS, TILE, with_tile_types
from tilesat.costmodel.ttnn.breakdown import account
from tilesat.costmodel.ttnn.default import default_plan
from tilesat.costmodel.ttnn.kernel_config import kernel_config
from tilesat.costmodel.ttnn.plan import (
    KINDS,
    LAYOUT_OPTIONS,
    LAYOUTS,
    OPS,
    OPTION_COLUMNS,
    PLAN_COLUMNS,
    Options,
    Plan,
    TtnnProblem,
)
from tilesat.costmodel.ttnn.rules import fused_transpose, rules
from tilesat.costmodel.ttnn.time import timing
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

RecordT = TypeVar("RecordT", Work, Plan)

# K blocks of about this many tiles hide their latency, so K is worth padding to a multiple of it.
GOOD_K_BLOCK = 8
_BLOCK_FIELDS = ("in0_block_w", "per_core_M", "per_core_N", "out_block_h", "out_block_w")


class Multicast(PlanFamily[Plan]):
    """The 1D and 2D configs: one core reads each block of an operand, and multicasts it."""

    name = "multicast"
    kinds = KINDS
    plan_type = Plan
    columns = PLAN_COLUMNS
    headline_fields = ("config_kind", "grid_x", "grid_y", *_BLOCK_FIELDS)
    distinct_fields = ("config_kind", *_BLOCK_FIELDS)
    block_fields = ("config_kind", "in0_block_w", "per_core_M", "per_core_N")
    variant_fields = (
        "config_kind",
        "transpose_mcast",
        "in0_block_w",
        "out_block_h",
        "out_block_w",
        "out_subblock_h",
        "out_subblock_w",
    )

    def admission_rules(self, problem: TtnnProblem) -> list[Rule]:
        return [fused_transpose(problem)]

    def rules(self, problem: TtnnProblem, plan: Plan) -> list[Rule]:
        return rules(problem, plan)

    def time_ps(self, problem: TtnnProblem, plan: Plan) -> Value:
        return timing(problem.chip, Work.of(problem), plan).total

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return Work.of(problem).cores(plan)

    def cost(self, problem: TtnnProblem, plan: Plan) -> Cost:
        return account(problem, plan)

    def pricer(self, cases: Sequence[tuple[TtnnProblem, Plan]]) -> Callable[[Profile], Sequence[int]]:
        work = _stacked([Work.of(problem) for problem, _ in cases])
        plans = _stacked([plan for _, plan in cases])

        def price(profile: Profile) -> Sequence[int]:
            chip: Any = profile.chips["ttnn"]
            return timing(chip, work, plans).total.tolist()

        return price


class TtnnTarget(Target):
    name = "ttnn"
    kernels = ("ttnn",)
    option_columns = OPTION_COLUMNS
    kind_field, kind_help = "config_kind", "which operands are multicast"
    families = (Multicast(),)
    cost_columns: Mapping[str, str] = {
        "l1_bytes": "circular buffers on one core",
        "device_grid": "the columns and rows of cores that TT-NN may use",
        "dram_banks": "the card's DRAM banks",
        **PADDED_COLUMNS,
        "warning": "a setting of the row that is known to compute wrongly",
    }

    @cached_property
    def kind_column(self) -> Column:
        column = super().kind_column

        def parse(cell: object) -> int:
            if "sharded" in str(cell).lower():
                raise UnsupportedError(f"config_kind {cell} needs sharded tensors, which are not modelled")
            return int(column.parse(cell))

        return replace(column, parse=parse)

    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> TtnnProblem:
        matmul = with_tile_types(matmul, "TT-NN")
        _refuse_other_layouts(options)
        chip: Any = profile.chips[kernel]
        if OPS[options.get("op", 0)] == "minimal":
            raise UnsupportedError("minimal_matmul is another op, which is not modelled")
        filled = {"l1_reserved": chip.l1_reserved, **options, **kernel_config(matmul, chip, options)}
        if options.get("fuse_batch"):
            filled["shared_b"] = 1
        return Problem(matmul, profile, kernel, Options(**filled))

    def baseline_problem(self, problem: TtnnProblem) -> TtnnProblem:
        """The library's default never fuses a batch."""
        return replace(problem, options=replace(problem.options, fuse_batch=0))

    def baseline(self, problem: TtnnProblem) -> Pins:
        return asdict(default_plan(self.baseline_problem(problem)))

    def what_ifs(self, problem: TtnnProblem, plan: Plan) -> list[WhatIf]:
        """in0_block_w must divide K's tiles, so a few tiles of zeros can open up better K blocks."""
        kt = Work.of(problem).kt
        if kt > GOOD_K_BLOCK and kt % GOOD_K_BLOCK:
            padded_k = round_up(kt, GOOD_K_BLOCK) * TILE
            with suppress(InputError):  # Padding may pass the size limit.
                padded = replace(problem, matmul=replace(problem.matmul, k=padded_k))
                return [WhatIf(f"padding k to {padded_k}", padded)]
        return []


def _stacked(records: Sequence[RecordT]) -> RecordT:
    """One record of arrays."""
    columns = {name: np.array([getattr(record, name) for record in records]) for name in vars(records[0])}
    return type(records[0])(**columns)


def _refuse_other_layouts(options: Mapping[str, Any]) -> None:
    for column in LAYOUT_OPTIONS:
        if options.get(column):
            raise UnsupportedError(f"{column} is {LAYOUTS[options[column]]}; only {LAYOUTS[0]} is modelled")
