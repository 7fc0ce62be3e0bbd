"""A plan for a whole decode pass, and what is asked of the search for one. Neither needs the solver."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from tilesat.costmodel.rule import broken
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.dram_sharded.family import DramSharded
from tilesat.costmodel.ttnn.layer import chain, l1, rules
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layouts import Cores, TensorLayout, start_ps
from tilesat.costmodel.ttnn.options import TtnnProblem

# A predicted gain of less is not worth leaving a config that is known to run.
LEAST_GAIN_PERCENT = 2


@dataclass(frozen=True)
class Config:
    """One way to run a step. Its problem says how the weight lies in DRAM."""

    problem: TtnnProblem
    plan: Any
    # The time of one call.
    time_ps: int
    # The cores that A must lie on, or None if A may lie on any that the plan can read.
    cores: Cores | None = None
    # The time it adds to prefill, for each decode pass. Prefill has the same weight, and the same LM head.
    prefill_ps: int = 0

    @classmethod
    def of_stack(cls, layer: Layer, step: Step) -> "Config":
        problem, plan = layer.problems[step], layer.stack_plans[step]
        time_ps = int(chain.family_of(plan).time_ps(problem, plan))
        return cls(problem, plan, time_ps, layer.stack_grids[step.input])

    def reads(self, cores: Cores) -> bool:
        return self.cores in (None, cores) and rules.reads(self.plan, cores)


@dataclass(frozen=True)
class LayerPlan:
    layer: Layer
    # The cores of the residual, and of each step's A.
    grids: Mapping[str, Cores]
    configs: Mapping[Step, Config]

    @classmethod
    def of_stack(cls, layer: Layer) -> "LayerPlan":
        return cls(layer, layer.stack_grids, {step: Config.of_stack(layer, step) for step in layer.problems})

    @cached_property
    def layouts(self) -> dict[str, TensorLayout]:
        return self.layer.layouts(self.grids, {step: config.plan for step, config in self.configs.items()})

    def keeps_stack(self, step: Step) -> bool:
        stacks = self.layer.stack_plans[step], self.layer.stack_grids[step.input]
        return self.keeps_weight(step) and (self.configs[step].plan, self.grids[step.input]) == stacks

    def keeps_weight(self, step: Step) -> bool:
        """Whether the step's weight keeps the DRAM layout that the stack gives it."""
        return self.configs[step].problem.options.in1_mem == self.layer.problems[step].options.in1_mem

    def one_worker_k_block(self, step: Step) -> int:
        """The fastest in0_block_w for a step's shards, on a library that has one worker for each bank."""
        config, family = self.configs[step], DramSharded()

        def is_legal(plan: Any) -> bool:
            configs = {**self.configs, step: replace(config, plan=plan)}
            return not broken(family.rules(config.problem, plan)) and not any(
                replace(self, configs=configs).faults()
            )

        k_blocks = divisors(self.layouts[step.input].shard_tiles)
        plans = [replace(config.plan, num_workers_per_dram_bank=1, in0_block_w=each) for each in k_blocks]
        best = min(filter(is_legal, plans), key=partial(family.time_ps, config.problem), default=plans[0])
        return int(best.in0_block_w)

    def step_ps(self, step: Step) -> int:
        """A step's calls in one decode pass, with the conversions beside them."""
        return self.layer.calls(step) * self.configs[step].time_ps + self.layer.reshard_ps(step, self.layouts)

    @property
    def pass_ps(self) -> int:
        return sum(map(self.step_ps, self.configs))

    def faults(self) -> Iterator[str]:
        """What keeps the configs from running together. Each config's own rules are its family's."""
        layer = self.layer
        for name, cores in self.grids.items():
            if cores not in rules.grid_choices(layer, name):
                yield f"{name} cannot lie on {cores}"
        shard_tiles = {name: layout.shard_tiles for name, layout in self.layouts.items()}
        for step, config in self.configs.items():
            if not config.reads(self.grids[step.input]):
                yield f"the config of {step} does not read an A on {self.grids[step.input]}"
            if not rules.allows_output(layer, step, self.layouts[step.output]):
                yield f"the op after {step} would be slowed by its output's layout"
            if rules.is_fixed(layer, step) and not self.keeps_stack(step):
                yield f"{step} is part of a fused op, whose config is the stack's"
            if l1.tensor_bytes(layer, step, shard_tiles) > l1.room_bytes(
                layer, step, config.problem, config.plan
            ):
                yield f"the buffers of {step} do not fit L1 beside the layer's tensors"
        for first, second in rules.steps_sharing_a_layout(layer):
            if len({self.configs[step].problem.options.in1_mem for step in (first, second)}) > 1:
                yield f"the weights of {first} and {second} are of one size, and so need one layout"


@dataclass(frozen=True)
class LayerQuery:
    layer: Layer
    # The candidates for each step. Each is legal by itself.
    configs: Mapping[Step, Sequence[Config]]
    # The stack's config, for the steps that may keep it. Any other config must then be a gain.
    baselines: Mapping[Step, Config]
    least_gain_percent: int = LEAST_GAIN_PERCENT

    def most_step_ps(self, step: Step) -> int:
        """The longest time, with its conversions, at which a step is worth changing."""
        return self._less_the_gain(self._baseline_step_ps(step))

    @property
    def most_pass_ps(self) -> int | None:
        """The longest time at which the whole pass is worth changing, or None if it must change."""
        if self.baselines.keys() != self.configs.keys():
            return None
        return self._less_the_gain(sum(map(self._baseline_step_ps, self.baselines)))

    def grid_change_ps(self, name: str, cores: Cores) -> int:
        """A charge that keeps a layout the stack's, unless moving it saves half of the shortest conversion.

        No reported time includes the charge. Of equal grids, it prefers the one with the fewest rows.
        """
        count = 1 if name == chain.HEAD_NORM else self.layer.layers
        is_moved = cores != self.layer.stack_grids[name]
        return is_moved * count * (start_ps(self.layer.chip) // 2 + cores.rows)

    def output_change_ps(self, step: Step, layout: TensorLayout) -> int:
        is_moved = layout != self.layer.stack_layouts[step.output]
        return is_moved * self.layer.calls(step) * (start_ps(self.layer.chip) // 2)

    def objective_ps(self, plan: LayerPlan) -> int:
        grids = sum(self.grid_change_ps(name, cores) for name, cores in plan.grids.items())
        outputs = sum(self.output_change_ps(step, plan.layouts[step.output]) for step in plan.configs)
        return plan.pass_ps + grids + outputs + sum(config.prefill_ps for config in plan.configs.values())

    def faults(self, plan: LayerPlan) -> Iterator[str]:
        yield from plan.faults()
        changed = [step for step in self.baselines if not plan.keeps_stack(step)]
        for step in changed:
            is_slower = plan.configs[step].time_ps > self.baselines[step].time_ps
            if is_slower or plan.step_ps(step) > self.most_step_ps(step):
                yield f"{step} gains too little"
        is_changed = changed or plan.grids != self.layer.stack_grids
        if is_changed and self.most_pass_ps is not None and plan.pass_ps > self.most_pass_ps:
            yield "the pass gains too little"

    def _baseline_step_ps(self, step: Step) -> int:
        layer = self.layer
        return layer.calls(step) * self.baselines[step].time_ps + layer.reshard_ps(step, layer.stack_layouts)

    def _less_the_gain(self, time_ps: int) -> int:
        return time_ps * (100 - self.least_gain_percent) // 100
