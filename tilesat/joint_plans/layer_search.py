"""Plans one chip's rows of a preset: prefill row by row, then decode and the weights' layouts together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal, Outcome
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.costmodel.ttnn.layer import chain, rules
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layer.plan import LEAST_GAIN_PERCENT, Config, LayerPlan, LayerQuery
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, Layout, Op, Role, with_options
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.tt_transformers import DECODE_ROWS
from tilesat.inputs.source import ROW_CHIP
from tilesat.joint_plans.layer_rows import LayerRow, NoLayerError, has_decode
from tilesat.solver.ttnn.layer.listing import best_configs

# The kinds of config that the stack's prefill ops accept.
PREFILL_KINDS = (Kind.MCAST_2D, Kind.MCAST_IN0, Kind.MCAST_IN1, Kind.MINIMAL)
# Extreme token weights must not overflow the solver's integers.
_MOST_PREFILL_PS = 2**44


@dataclass(frozen=True)
class LayerSearch:
    layer: Layer
    rows: Sequence[LayerRow]
    settings: Settings
    token_weights: Mapping[int, float]
    runner: Runner

    @cached_property
    def answer(self) -> tuple[LayerPlan, float]:
        """The plan, and the gap that its search left. Raises NoLayerError."""
        if has_decode(self.rows):
            from tilesat.solver.ttnn.layer.model import best_layer

            if answer := best_layer(self.query):
                return answer
            raise NoLayerError("their pins and requirements leave no plans that fit together")
        # The head's config and the weights' layouts also serve decode, so without it they stay the stack's.
        for row in self.rows:
            is_allowed = row.stack_problem.options.in1_mem in self._layouts(row.step)
            if not is_allowed or (row.length == DECODE_ROWS and not self._stack_result(row)):
                raise NoLayerError(f"{row.step} can change only with decode: add 32 to --tokens")
        return LayerPlan.of_stack(self.layer), 0.0

    @cached_property
    def query(self) -> LayerQuery:
        configs: dict[Step, list[Config]] = {}
        baselines: dict[Step, Config] = {}
        for step, row in {row.step: row for row in self.rows if row.length == DECODE_ROWS}.items():
            listed = {
                layout: best_configs(self.layer, step, self._with_layout(row, layout))
                for layout in self._layouts(step)
            }
            prefill_ps = self._prefill_ps(step, self._worthwhile_layouts(step, listed))
            configs[step] = [
                self._with_prefill(step, config, time_ps)
                for layout, time_ps in prefill_ps.items()
                for config in listed[layout]
            ]
            own_layout = Layout(row.stack_problem.options.in1_mem)
            if own_layout in prefill_ps and self._stack_result(row):
                stacks = Config.of_stack(self.layer, step)
                baselines[step] = self._with_prefill(step, stacks, prefill_ps[own_layout])
        return LayerQuery(self.layer, configs, baselines)

    def outcome(self, row: LayerRow) -> Outcome:
        """The row's part of the answer."""
        config = self.answer[0].configs[row.step]
        if row.length == DECODE_ROWS:
            return Outcome([Result.of(replace(row.query, problem=config.problem), config.plan)])
        return self._prefill_outcome(row, Layout(config.problem.options.in1_mem))

    def alone_ps(self, row: LayerRow, result: Result) -> int:
        """The time of the row's own best plan, given the weight layout that the layer chose."""
        queries = self._variants(row, Layout(result.query.problem.options.in1_mem))
        found = (self._outcomes[query].first for query in queries if query in self._outcomes)
        listed = self.query.configs[row.step] if row.length == DECODE_ROWS and has_decode(self.rows) else ()
        times_ps = [each.time_ps for each in listed if each.problem == result.query.problem]
        return min([result.time_ps, *times_ps, *(each.time_ps for each in found if each)])

    def _layouts(self, step: Step) -> list[Layout]:
        """The DRAM layouts that a weight may take. A flag fixes the layout, and so does a table's own row."""
        layouts = list(DRAM_LAYOUTS[:1] if rules.is_fixed(self.layer, step) else DRAM_LAYOUTS)
        for row in self.rows:
            stated = row.query.problem.options.in1_mem
            is_free = ROW_CHIP in row.request.given and "in1_mem" not in self.settings.options
            if row.step == step and stated != Layout.ANY and not is_free:
                layouts = [layout for layout in layouts if layout == stated]
        own = self.layer.problems[step].options.in1_mem
        return [layout for layout in layouts if layout == own or has_decode(self.rows)]

    def _with_layout(self, row: LayerRow, layout: Layout) -> Query:
        return replace(row.query, problem=with_options(row.query.problem, in1_mem=int(layout)))

    def _variants(self, row: LayerRow, layout: Layout) -> list[Query]:
        """The ways to run a row. The stack cuts a long prompt into a batch, which a config may fuse again."""
        query = self._with_layout(row, layout)
        is_cut = query.problem.matmul.batch > 1 and query.problem.options.op == Op.MATMUL
        if not is_cut or "fuse_batch" in self.settings.options:
            return [query]
        return [replace(query, problem=with_options(query.problem, fuse_batch=fused)) for fused in (1, 0)]

    @cached_property
    def _outcomes(self) -> dict[Query, Outcome]:
        """The search's outcome for each way to run each prefill row."""
        queries = [
            query
            for row in self.rows
            if row.length > DECODE_ROWS
            for layout in self._layouts(row.step)
            for query in self._variants(row, layout)
        ]
        return self.runner.solve(queries, Goal())

    def _stack_result(self, row: LayerRow) -> Result | None:
        """The stack's config as a result, or None if it is illegal or the user has ruled it out."""
        query, plan = (
            replace(row.query, problem=row.stack_problem),
            tt_transformers.baseline_plan(row.stack_problem),
        )
        calls = [each.problem for layout in self._layouts(row.step) for each in self._variants(row, layout)]
        is_pinned_apart = any(getattr(plan, name, None) != pin for name, pin in query.pins.items())
        fits = row.length > DECODE_ROWS or self.layer.stack_grids[row.step.input].fits(self.layer.chip.grid)
        is_allowed = query.problem in calls and fits and not is_pinned_apart
        return Result.of(query, plan) if is_allowed and not query.breaches(plan) else None

    def _prefill_outcome(self, row: LayerRow, layout: Layout) -> Outcome:
        """The best plan if it gains enough, or else the stack's config if that has this layout."""
        outcomes = [self._outcomes[query] for query in self._variants(row, layout)]
        found = [
            each.first for each in outcomes if each.first and each.first.plan.config_kind in PREFILL_KINDS
        ]
        best, stack = min(found, key=lambda result: result.time_ps, default=None), self._stack_result(row)
        if best and (not stack or 100 * best.time_ps <= (100 - LEAST_GAIN_PERCENT) * stack.time_ps):
            return Outcome([best])
        if stack and stack.query.problem.options.in1_mem == layout:
            return Outcome([stack])
        return Outcome(
            status=outcomes[-1].status or "infeasible", reason=outcomes[-1].reason or "no config fits"
        )

    def _worthwhile_layouts(self, step: Step, listed: Mapping[Layout, Sequence[Config]]) -> list[Layout]:
        """The layouts to offer the layer's search for one weight.

        Interleaving forces a new weight cache, so it must gain enough over the best sharded plans. It may
        not slow one token count to speed up another, unless the user has said how to weigh them.
        """
        rows = [row for row in self.rows if row.step == step]
        times_ps = {layout: [self._best_ps(row, layout, listed[layout]) for row in rows] for layout in listed}
        fewest = min((each.count(math.inf) for each in times_ps.values()), default=0)
        layouts = [layout for layout, each in times_ps.items() if each.count(math.inf) == fewest]
        if len(layouts) < len(DRAM_LAYOUTS):
            return layouts
        pairs = [
            (self._weight(row) * interleaved, self._weight(row) * sharded)
            for row, interleaved, sharded in zip(rows, *map(times_ps.__getitem__, DRAM_LAYOUTS), strict=True)
            if sharded < math.inf
        ]
        margin = LEAST_GAIN_PERCENT / 100
        gains = sum(ours for ours, _ in pairs) <= (1 - margin) * sum(theirs for _, theirs in pairs)
        may_trade = self.token_weights or rows[0].query.problem.options.in1_mem == Layout.ANY
        is_fair = may_trade or all(ours <= (1 + margin) * theirs for ours, theirs in pairs)
        return layouts if gains and is_fair else [Layout.DRAM_WIDTH_SHARDED]

    def _best_ps(self, row: LayerRow, layout: Layout, listed: Sequence[Config]) -> float:
        if row.length == DECODE_ROWS:
            return min((config.time_ps for config in listed), default=math.inf)
        result = self._prefill_outcome(row, layout).first
        return result.time_ps if result else math.inf

    def _prefill_ps(self, step: Step, layouts: Sequence[Layout]) -> dict[Layout, float]:
        """For each layout, how much longer the weight's prefill rows take than in their best layout."""
        rows = [row for row in self.rows if row.step == step and row.length > DECODE_ROWS]
        times_ps = dict.fromkeys(layouts, 0.0)
        for row, layout in product(rows, layouts):
            if result := self._prefill_outcome(row, layout).first:
                times_ps[layout] += self._weight(row) * result.time_ps
        return {layout: time_ps - min(times_ps.values()) for layout, time_ps in times_ps.items()}

    def _with_prefill(self, step: Step, config: Config, time_ps: float) -> Config:
        """The config with its cost to prefill. Prefill also runs the LM head, with its own conversions."""
        layer = self.layer
        if step.role == Role.LM_HEAD:
            grids = {chain.HEAD_NORM: Cores(config.plan.in0_shard_cores, layer.chip.grid[0])}
            reshard_ps = layer.reshard_ps(step, layer.layouts(grids, {step: config.plan}), is_decode=False)
            calls = sum(self._weight(row) for row in self.rows if row.step == step and not row.is_decode)
            time_ps += calls * (config.time_ps + reshard_ps / layer.calls(step))
        passes = sum(self._weight(row) for row in self.rows if row.step == chain.QKV and row.is_decode)
        return replace(config, prefill_ps=min(round(time_ps * layer.layers / passes), _MOST_PREFILL_PS))

    def _weight(self, row: LayerRow) -> float:
        return float(row.request.own["count"] * self.token_weights.get(row.request.own["tokens"], 1.0))
