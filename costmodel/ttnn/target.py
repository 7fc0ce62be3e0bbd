"""TT-NN behind the target protocol."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.column import Cell, Column
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Pins, Problem, UnsupportedError
from tilesat.costmodel.rule import broken
from tilesat.costmodel.target import Target, WhatIf
from tilesat.costmodel.tensix import PADDED_COLUMNS, TILE, with_tile_types
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.costmodel.ttnn.default import baseline as default
from tilesat.costmodel.ttnn.default.sharded import SHARD_FIELDS, ways_to_shard
from tilesat.costmodel.ttnn.dram_sharded.family import DramSharded
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.kernel_config import kernel_config
from tilesat.costmodel.ttnn.minimal.family import Minimal
from tilesat.costmodel.ttnn.multi_core.family import MultiCore
from tilesat.costmodel.ttnn.multicast.family import Multicast, ShardedMulticast
from tilesat.costmodel.ttnn.options import (
    L1_SHARDED,
    OPTION_COLUMNS,
    Layout,
    Op,
    Options,
    TtnnProblem,
    check_layouts,
    with_options,
)
from tilesat.costmodel.ttnn.plan import DEFAULT_KIND, Kind
from tilesat.costmodel.ttnn.release import ALL_FIXES, parse_release, release_text
from tilesat.costmodel.ttnn.reuse.family import Reuse
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

# K blocks of about this many tiles hide their latency, so K is worth padding to a multiple of it.
GOOD_K_BLOCK = 8
# Kinds that the library has and no family models, by a word of their names.
_UNMODELLED_KINDS = {
    "gather": "gather_in0, the 1D config that passes A round a ring of cores",
    "batched": "the batched DRAM-sharded config",
}


class TtnnTarget(Target):
    name = "ttnn"
    kernels = ("ttnn",)
    option_columns = OPTION_COLUMNS
    kind_field, kind_help = "config_kind", "the program config"
    families = (Multicast(), ShardedMulticast(), DramSharded(), Reuse(), Minimal(), MultiCore())
    cost_columns = (
        "l1_bytes",
        "l1_tensor_bytes",
        "device_grid",
        "dram_banks",
        *PADDED_COLUMNS,
        "warning",
        "baseline_plan",
    )

    @cached_property
    def kind_column(self) -> Column:
        column = super().kind_column

        def parse(cell: object) -> int:
            for word, config in _UNMODELLED_KINDS.items():
                if word in str(cell).lower():
                    raise UnsupportedError(f"config_kind {cell} is {config}, which is not modelled")
            return int(column.parse(cell))

        return replace(column, parse=parse)

    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> TtnnProblem:
        matmul = with_tile_types(matmul, "TT-NN")
        chip: Any = profile.chips[kernel]
        filled = {"l1_reserved": chip.l1_reserved, **options, **kernel_config(matmul, chip, options)}
        if chip.ttnn_release:
            filled.setdefault("ttnn_release", parse_release(chip.ttnn_release))
        if options.get("fuse_batch"):
            filled["shared_b"] = 1
        if filled.get("shared_a") and filled.get("shared_b") and matmul.batch > 1:
            raise InputError(
                "with shared_a, each product needs a B of its own: clear shared_b and fuse_batch"
            )
        problem: TtnnProblem = Problem(matmul, profile, kernel, Options(**filled))
        check_layouts(problem)
        return problem

    def options_under(self, options: Mapping[str, Any], pins: Pins) -> Mapping[str, Any]:
        if pins.get("config_kind") == Kind.MINIMAL and options.get("op") != Op.ANY:
            return {**options, "op": int(Op.MINIMAL)}
        return options

    def settled(self, problem: TtnnProblem, plan: Any) -> TtnnProblem:
        family = self.family_of(plan)
        return family.settled(problem, plan) if isinstance(family, TtnnFamily) else problem

    def baseline_problem(self, problem: TtnnProblem) -> TtnnProblem:
        return (tt_transformers if problem.options.preset else default).baseline_problem(problem)

    def baseline(self, problem: TtnnProblem) -> Pins | None:
        return self.baseline_under(problem, {})

    def tensor_pins(self, problem: TtnnProblem, pins: Pins) -> Pins:
        is_sharded = problem.options.in0_mem in L1_SHARDED
        return {name: pins[name] for name in SHARD_FIELDS if is_sharded and name in pins}

    def baseline_under(self, problem: TtnnProblem, tensor_pins: Pins) -> Pins | None:
        try:
            if problem.options.preset:
                return asdict(tt_transformers.baseline_plan(problem))
            return asdict(self._default_plan(default.baseline_problem(problem), tensor_pins))
        except UnsupportedError:
            return None

    def names_default(self, kind_cell: object) -> bool:
        return str(kind_cell).strip().lower() == DEFAULT_KIND

    def left_to_vendor(self, problem: TtnnProblem, pins: Pins) -> tuple[TtnnProblem, Pins]:
        """A stated grid is the call's `core_grid`. If we know of no legal choice, the plan stays open."""
        core_grid = (pins["grid_x"], pins["grid_y"]) if pins.keys() >= {"grid_x", "grid_y"} else None
        # A row is one op. Had a second op added the bias, a log would show this one without it.
        run = with_options(default.as_run(problem, core_grid), bias_apart=0)
        for tensor_pins in (self.tensor_pins(run, pins), {}):
            with suppress(UnsupportedError):
                plan = self._default_plan(run, tensor_pins, core_grid)
                if not self.breaches(run, plan, has_run=True):
                    return run, asdict(plan)
        return problem, {}

    def _default_plan(self, problem: TtnnProblem, pins: Pins, core_grid: default.Grid | None = None) -> Any:
        """Where A's shards are open, the default gets those that suit it best, as the solver's plan does."""
        plans = [default.default_plan(problem, each, core_grid) for each in ways_to_shard(problem, pins)]
        legal = [plan for plan in plans if not self.breaches(problem, plan)] if len(plans) > 1 else []
        return min(legal, key=lambda plan: self.time_ps(problem, plan), default=plans[0])

    def baseline_cells(self, problem: TtnnProblem) -> Mapping[str, Cell]:
        if not problem.options.preset:
            return {}
        try:
            plan = tt_transformers.baseline_plan(problem)
        except UnsupportedError as error:
            return {"baseline_plan": f"none: {error}"}
        if breaches := self.breaches(self.baseline_problem(problem), plan):
            return {"baseline_plan": f"none: the preset's config is illegal here: {'; '.join(breaches)}"}
        return {"baseline_plan": " ".join(f"{name}={cell}" for name, cell in self.plan_cells(plan).items())}

    def on_later_release(self, problem: TtnnProblem) -> TtnnProblem | None:
        options = problem.options
        has_shards = bool({options.in0_mem, options.out_mem} & set(L1_SHARDED))
        could_gain = options.in1_mem in (Layout.DRAM_WIDTH_SHARDED, Layout.ANY) or has_shards
        if options.ttnn_release or not (could_gain or Work.of(problem).batched_b):
            return None
        return with_options(problem, ttnn_release=ALL_FIXES)

    def what_ifs(self, problem: TtnnProblem, plan: Any) -> list[WhatIf]:
        """A few tiles of zeros can open up better K blocks, or a second worker for each bank."""
        work, sizes = Work.of(problem), dict[str, Any]()
        if work.kt > GOOD_K_BLOCK and work.kt % GOOD_K_BLOCK and plan.config_kind != Kind.MINIMAL:
            sizes["k"] = round_up(work.kt, GOOD_K_BLOCK) * TILE
        is_decode = not broken(DramSharded().admission_rules(problem))
        if is_decode and problem.chip.ttnn_bank_workers > 1 and work.bank_tiles % 2:
            sizes["n"] = round_up(work.nt, 2 * problem.chip.banks) * TILE
        later = self.on_later_release(problem)
        what_ifs = [WhatIf(f"stating --ttnn-release {release_text(ALL_FIXES)}", later)] if later else []
        for name, size in sizes.items():
            with suppress(InputError):  # Padding may pass the size limit.
                padded = replace(problem, matmul=replace(problem.matmul, **{name: size}))
                what_ifs.append(WhatIf(f"padding {name} to {size}", padded))
        return what_ifs
