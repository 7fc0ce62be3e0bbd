"""Reads a consistent layer from a stored table, whose plans may have been edited or have lost a timing."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Query
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.costmodel.ttnn.layer import chain
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.layer.plan import Config, LayerPlan, LayerQuery
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.costmodel.ttnn.options import Role
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.tt_transformers import DECODE_ROWS
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.layer_rows import LayerRow, NoLayerError, has_decode, layer_of
from tilesat.joint_plans.layer_search import PREFILL_KINDS
from tilesat.tables.cells import PLAN_FAULTS, is_default, timing_status
from tilesat.tables.queries import is_empty

# A step of the layer, and the number of rows of A that it multiplies.
Call = tuple[Step, int]


@dataclass
class Candidates:
    """The configs that a table offers for one call: the stack's own, and tilesat's."""

    stack: Config
    stack_is_legal: bool
    # The plans that may replace the stack's, the fastest first.
    ours: list[Config] = field(default_factory=list)
    # True if a row has the stack's own config, or if that config was the fastest on the device.
    holds_stack: bool = False
    # Whether the times are measured ones.
    is_timed: bool = False

    def best(self, weight_layout: int) -> Config | None:
        return next((each for each in self.ours if each.problem.options.in1_mem == weight_layout), None)


@dataclass(frozen=True)
class StoredLayer:
    plan: LayerPlan
    offers: Mapping[Call, Candidates]
    # The reason for each row whose plan was not used, by its number, counted from 1.
    refusals: Mapping[int, str]

    def change(self, call: Call) -> Config | None:
        """The config that replaces the stack's for this call, or None if the stack's stays."""
        step, length = call
        config = self.plan.configs[step]
        if length > DECODE_ROWS:
            return self.offers[call].best(config.problem.options.in1_mem)
        return None if self.plan.keeps_stack(step) else config

    @property
    def dropped(self) -> list[Call]:
        """The calls whose plans were dropped because they do not fit the rest of the layer."""
        return [call for call, offer in self.offers.items() if offer.ours and not self.change(call)]


def stored_layer(rows: Sequence[LayerRow], *, fastest: bool) -> StoredLayer:
    """The stored plan if its parts fit together, or else the best mix of them. Raises NoLayerError."""
    layer, by_call, refusals = layer_of(rows), dict[Call, list[LayerRow]](), dict[int, str]()
    for row in rows:
        by_call.setdefault((row.step, row.length), []).append(row)
    offers = {call: _offer(layer, by_call[call], refusals, fastest) for call in sorted(by_call)}
    if not has_decode(rows):
        return StoredLayer(LayerPlan.of_stack(layer), offers, refusals)
    query = _query(layer, offers)
    stored = _stored_plan(query, rows)
    if stored and not any(query.faults(stored) if fastest else stored.faults()):
        return StoredLayer(stored, offers, refusals)
    from tilesat.solver.ttnn.layer.model import best_layer

    if answer := best_layer(query):
        return StoredLayer(answer.plan, offers, refusals)
    raise NoLayerError("neither their plans nor the stack's own fit together on this chip")


def _offer(layer: Layer, rows: Sequence[LayerRow], refusals: dict[int, str], fastest: bool) -> Candidates:
    problem, step = rows[0].stack_problem, rows[0].step
    query, plan = Query(problem), tt_transformers.baseline_plan(problem)
    cores = layer.stack_grids[step.input] if rows[0].length == DECODE_ROWS else None
    offer = Candidates(
        Config(problem, plan, query.target.time_ps(problem, plan), cores), not query.breaches(plan)
    )
    planned = [row for row in rows if not is_default(row.request.given)]
    failed = {row.query.stated_plan for row in planned if timing_status(row.request.given) in PLAN_FAULTS}
    by_config: dict[Config, list[LayerRow]] = {}
    for row in planned:
        try:
            if row.query.stated_plan not in failed:
                by_config.setdefault(_config(row), []).append(row)
            elif not fastest:
                raise InputError("its plan failed on the device")
        except InputError as error:
            refusals[row.position + 1] = f"{error}, so the stack's config stays"
    ours = {config: own for config, own in by_config.items() if not _is_same(config, offer.stack)}
    offer.holds_stack, offer.ours = len(ours) < len(by_config), list(ours)
    if fastest:
        _apply_timings(offer, ours, [row for row in rows if is_default(row.request.given)], refusals)
    offer.ours.sort(key=lambda config: (config.time_ps, str(config.plan), str(config.cores)))
    return offer


def _config(row: LayerRow) -> Config:
    """The config that a row states. Raises InputError if the stack cannot run it."""
    query, plan = row.query, row.query.stated_plan
    if plan is None:
        raise InputError("it does not state a complete plan")
    if breaches := query.breaches(plan):
        raise InputError(f"its plan is illegal ({'; '.join(breaches)})")
    problem, is_sharded = query.target.settled(query.problem, plan), row.length == DECODE_ROWS
    if plan.config_kind not in ((Kind.DRAM_SHARDED, Kind.MCAST_IN0) if is_sharded else PREFILL_KINDS):
        raise InputError("the stack cannot pass on its kind of config")
    cores = Cores.parse(row.request.own.get("in0_grid"), "in0_grid") if is_sharded else None
    return Config(problem, plan, query.target.time_ps(problem, plan), cores)


def _is_same(config: Config, other: Config) -> bool:
    def what_runs(each: Config) -> object:
        options = each.problem.options
        return each.plan, each.cores, options.in1_mem, each.problem.matmul.batch > 1 and options.fuse_batch

    return what_runs(config) == what_runs(other)


def _apply_timings(
    offer: Candidates,
    ours: Mapping[Config, Sequence[LayerRow]],
    defaults: Sequence[LayerRow],
    refusals: dict[int, str],
) -> None:
    """Keeps only the plans that beat the stack's config on the device, and gives them their measured times.

    Gate and up share one config, so the stack's stays if it wins or ties for either of them.
    """
    plan_times = {config: times for config, rows in ours.items() if (times := _times_us(rows))}
    default_times = _times_us(defaults)
    if not plan_times and not default_times:
        numbers = (row.position + 1 for rows in ours.values() for row in rows)
        refusals |= dict.fromkeys(
            numbers, "no row of this matmul has a measured_us, so the stack's config stays"
        )
    winners = {
        config: times
        for config, times in plan_times.items()
        if all(time_us < default_times.get(name, math.inf) for name, time_us in times.items())
    }
    offer.is_timed = bool(default_times)
    offer.holds_stack = not winners and (offer.holds_stack or bool(default_times))
    offer.ours = [_measured(config, times) if default_times else config for config, times in winners.items()]
    if default_times:
        offer.stack, offer.stack_is_legal = _measured(offer.stack, default_times), True


def _times_us(rows: Sequence[LayerRow]) -> dict[object, float]:
    """The least measured time of each matmul among the rows."""
    times_us: dict[object, float] = {}
    for own in (row.request.own for row in rows if row.request.own.get("measured_us")):
        matmul = own.get("name"), own["tokens"]
        times_us[matmul] = min(own["measured_us"], times_us.get(matmul, math.inf))
    return times_us


def _measured(config: Config, times_us: Mapping[object, float]) -> Config:
    return replace(config, time_ps=round(fmean(times_us.values()) * PS_PER_US))


def _query(layer: Layer, offers: Mapping[Call, Candidates]) -> LayerQuery:
    """A search among the table's configs. The stack's is always a choice, as it runs without a plan."""
    configs, baselines = {}, {}
    for step in layer.problems:
        offer = offers[step, DECODE_ROWS]
        prefill = [each for (own, length), each in offers.items() if own == step and length > DECODE_ROWS]
        configs[step] = list(_beside_prefill(layer, step, offer.ours, prefill))
        # If the stack's config is illegal, price it so that it is the last resort.
        slowest_ps = max(each.time_ps for each in (offer.stack, *offer.ours))
        stack = offer.stack if offer.stack_is_legal else replace(offer.stack, time_ps=2 * slowest_ps)
        (baselines[step],) = _beside_prefill(layer, step, [stack], prefill)
    return LayerQuery(layer, configs, baselines, least_gain_percent=0)


def _beside_prefill(
    layer: Layer, step: Step, configs: Sequence[Config], prefill: Sequence[Candidates]
) -> Iterator[Config]:
    """The decode configs, each with the time that prefill takes under its weight layout.

    If some prefill length keeps the stack's config, only the stack's weight layout is allowed.
    """
    for config in configs:
        layout = config.problem.options.in1_mem
        if layout == layer.problems[step].options.in1_mem or not any(each.holds_stack for each in prefill):
            calls_ps = sum((each.best(layout) or each.stack).time_ps for each in prefill)
            yield replace(config, prefill_ps=layer.calls(step) * calls_ps)


def _stored_plan(query: LayerQuery, rows: Sequence[LayerRow]) -> LayerPlan | None:
    """The plan exactly as the table states it, or None if the rows leave a choice or disagree."""
    residuals = {cell for row in rows if not is_empty(cell := row.request.own.get("residual_grid"))}
    configs = {step: ours or [query.baselines[step]] for step, ours in query.configs.items()}
    heads = {each.cores for step in configs if step.role == Role.LM_HEAD for each in configs[step]}
    if len(residuals) != 1 or len(heads) > 1 or any(len(each) > 1 for each in configs.values()):
        return None
    grids = {step.input: cores for step, (config,) in configs.items() if (cores := config.cores)}
    grids[chain.RESIDUAL] = Cores.parse(residuals.pop(), "residual_grid")
    return LayerPlan(query.layer, grids, {step: config for step, (config,) in configs.items()})
