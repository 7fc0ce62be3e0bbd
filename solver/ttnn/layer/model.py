"""The CP-SAT model of a decode pass. Importing it imports OR-Tools.

minimise    the matmuls' times + the conversions' times + what the weights' layouts cost prefill
over        a config for each step, and a grid for the residual and for each step's A
subject to  each config reads its A's grid; weights of one size have one layout; each config's buffers fit L1
            beside the layer's tensors; and whatever leaves the stack's choice gains enough
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from ortools.sat.python import cp_model

from tilesat.costmodel.ttnn.layer import l1, rules
from tilesat.costmodel.ttnn.layer.chain import RESIDUAL, Conversion, Step
from tilesat.costmodel.ttnn.layer.plan import Config, LayerPlan, LayerQuery
from tilesat.costmodel.ttnn.layouts import TensorLayout, moving_ps
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.errors import SearchError

ValueT = TypeVar("ValueT")

# In CP-SAT's deterministic seconds.
_WORK_LIMIT = 20


class LayerAnswer(NamedTuple):
    plan: LayerPlan
    # The part of the objective that the search could not prove to be needed.
    gap: float


class _OneOf(Generic[ValueT]):
    """A variable over a list of values, with a Boolean for each."""

    def __init__(self, values: Sequence[ValueT], literals: Sequence[Any]) -> None:
        self.values, self.literals = values, literals

    @classmethod
    def new(cls, model: cp_model.CpModel, name: str, values: Sequence[ValueT]) -> "_OneOf[ValueT]":
        literals = [model.new_bool_var(f"{name} {index}") for index in range(len(values))]
        model.add_exactly_one(literals)
        return cls(values, literals)

    def term(self, function: Callable[[ValueT], int]) -> Any:
        """The function of the chosen value, as a linear expression."""
        return cp_model.LinearExpr.weighted_sum(self.literals, [int(function(each)) for each in self.values])

    def chosen(self, solver: cp_model.CpSolver) -> ValueT:
        return next(each for each, on in zip(self.values, self.literals, strict=True) if solver.value(on))


def best_layer(query: LayerQuery) -> LayerAnswer | None:
    """None if no configs fit together. The answer is checked and priced again without the solver."""
    model = _Model(query)
    solver = new_solver(_WORK_LIMIT)
    # Unlike a single plan's, this model is linear, and its relaxation is nearly exact.
    solver.parameters.linearization_level = 2
    is_solved = solve(solver, model.model)
    if is_solved is None:
        raise SearchError("the layer's search reached its work limit with no plan")
    if not is_solved:
        return None
    plan = model.plan(solver)
    objective_ps, bound_ps = query.objective_ps(plan), round(solver.best_objective_bound)
    faults = list(query.faults(plan))
    if faults or not bound_ps <= objective_ps <= solver.value(model.objective):
        raise SearchError(f"the layer's plan fails its check: {'; '.join(faults) or 'its time differs'}")
    return LayerAnswer(plan, 1 - bound_ps / objective_ps)


class _Model:
    def __init__(self, query: LayerQuery) -> None:
        self.query, self.layer, self.model = query, query.layer, cp_model.CpModel()
        self.grids = {
            name: _OneOf.new(self.model, name, rules.grid_choices(self.layer, name))
            for name in self.layer.stack_grids
        }
        self.configs = {
            step: _OneOf.new(self.model, str(step), self._configs(step)) for step in query.configs
        }
        self.layouts = self._layouts()
        self.step_ps = {step: self._step_ps(step) for step in self.configs}
        self._read_their_grids()
        self._share_weight_layouts()
        self._fit_l1()
        self._gain_enough()
        self.objective = sum(self.step_ps.values()) + self._other_costs_ps()
        self.model.minimize(self.objective)

    def plan(self, solver: cp_model.CpSolver) -> LayerPlan:
        grids = {name: grid.chosen(solver) for name, grid in self.grids.items()}
        return LayerPlan(
            self.layer, grids, {step: each.chosen(solver) for step, each in self.configs.items()}
        )

    def _configs(self, step: Step) -> list[Config]:
        """The stack's comes first."""
        layer, baseline = self.layer, self.query.baselines.get(step)
        others = [
            config
            for config in ([] if rules.is_fixed(layer, step) else self.query.configs[step])
            if rules.allows_output(layer, step, layer.output_layout(step, config.plan))
        ]
        if baseline is None:
            return others
        most_ps = min(baseline.time_ps, self.query.most_step_ps(step) // layer.calls(step))
        return [baseline, *(config for config in others if config.time_ps <= most_ps)]

    def _layouts(self) -> Mapping[str, _OneOf[TensorLayout]]:
        layer = self.layer
        layouts = {
            name: _OneOf.new(self.model, name, [layout]) for name, layout in layer.fixed_layouts.items()
        }
        for name, grid in self.grids.items():
            spread = [TensorLayout.spread_over(cores, layer.tiles[name]) for cores in grid.values]
            layouts[name] = _OneOf(spread, grid.literals)
        for step, configs in self.configs.items():
            outputs = [layer.output_layout(step, config.plan) for config in configs.values]
            layouts[step.output] = _OneOf(outputs, configs.literals)
        return layouts

    def _step_ps(self, step: Step) -> Any:
        matmuls_ps = self.layer.calls(step) * self.configs[step].term(lambda config: config.time_ps)
        beside = (each for each in self.layer.conversions() if each.step == step)
        return matmuls_ps + sum(each.calls * self._conversion_ps(each) for each in beside)

    def _conversion_ps(self, conversion: Conversion) -> Any:
        """Skipped if both ends have one layout. Otherwise, the wider of their shards sets its time."""
        model, ends = self.model, (self.layouts[conversion.source], self.layouts[conversion.destination])
        if not all(end.values for end in ends):
            return 0
        kinds, (tiles, tile_bytes) = (
            (ends[0].values[0].kind, ends[1].values[0].kind),
            self.layer.moved(conversion),
        )

        def time_ps(layout: TensorLayout) -> int:
            return moving_ps(self.layer.chip, kinds, tiles * tile_bytes, layout.shard_tiles * tile_bytes)

        common = [layout for layout in dict.fromkeys(ends[0].values) if layout in ends[1].values]
        both_have = {layout: model.new_bool_var("") for layout in common}
        taken = model.new_int_var(0, max(time_ps(layout) for end in ends for layout in end.values), "")
        for end in ends:
            for layout, literal in both_have.items():
                model.add(literal <= end.term(layout.__eq__))
            saved_ps = sum(time_ps(layout) * literal for layout, literal in both_have.items())
            model.add(taken >= end.term(time_ps) - saved_ps)
        return taken

    def _read_their_grids(self) -> None:
        for step, configs in self.configs.items():
            grid = self.grids[step.input]
            # Configs that read the same grids share a constraint, which keeps the relaxation tight.
            readable = [frozenset(filter(config.reads, grid.values)) for config in configs.values]
            for grids in dict.fromkeys(readable):
                readers = _OneOf(readable, configs.literals).term(grids.issuperset)
                self.model.add(readers <= grid.term(grids.__contains__))

    def _share_weight_layouts(self) -> None:
        for pair in rules.steps_sharing_a_layout(self.layer):
            first, second = (
                self.configs[step].term(lambda each: each.problem.options.in1_mem) for step in pair
            )
            self.model.add(first == second)

    def _fit_l1(self) -> None:
        shard_tiles = {
            name: each.term(lambda layout: layout.shard_tiles) for name, each in self.layouts.items()
        }
        for step, configs in self.configs.items():
            rooms = [l1.room_bytes(self.layer, step, each.problem, each.plan) for each in configs.values]
            room = _OneOf(rooms, configs.literals).term(int)
            self.model.add(l1.tensor_bytes(self.layer, step, shard_tiles) <= room)

    def _gain_enough(self) -> None:
        keeps = {step: self.configs[step].literals[0] for step in self.query.baselines}
        for step, literal in keeps.items():
            self.model.add(self.step_ps[step] <= self.query.most_step_ps(step)).only_enforce_if(~literal)
        if (most_ps := self.query.most_pass_ps) is not None:
            keeps_all = self.model.new_bool_var("keeps all")
            own_residual = self.grids[RESIDUAL].term(self.layer.stack_grids[RESIDUAL].__eq__)
            for is_kept in (*keeps.values(), own_residual):
                self.model.add(keeps_all <= is_kept)
            self.model.add(sum(self.step_ps.values()) <= most_ps).only_enforce_if(~keeps_all)

    def _other_costs_ps(self) -> Any:
        query, terms = self.query, []
        for name, grid in self.grids.items():
            terms.append(grid.term(partial(query.grid_change_ps, name)))
        for step, configs in self.configs.items():
            terms.append(self.layouts[step.output].term(partial(query.output_change_ps, step)))
            terms.append(configs.term(lambda config: config.prefill_ps))
        return sum(terms)
