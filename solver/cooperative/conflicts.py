"""Why no cooperative plan meets some pins and requirements. Imports OR-Tools."""

from collections.abc import Callable
from dataclasses import astuple, fields

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value, all_of
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.outline import Footprint, Outline, Usage
from tilesat.costmodel.cooperative.plan import CooperativeProblem, Mode, Placement
from tilesat.costmodel.cooperative.rules import rules
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.query import Conflict, Query
from tilesat.costmodel.tensix import divisors
from tilesat.solver.cooperative.group import SCALAR_FIELDS, A, B, modes_of, requirements_met
from tilesat.solver.engine.conflicts import name_conflict
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering

# Up to this size, the numbers in a requirement are tried as values, to name the rule that they break.
MAX_NAMED = 2**12


def find_conflict(query: Query) -> Conflict:
    """Every field is a variable here, and every rule, pin and requirement an assumption."""
    target, problem, pins = query.target, query.problem, query.pins
    lowering = Lowering()
    outline = _free_outline(query)
    for usage in (outline.a_endpoints, outline.b_endpoints):
        lowering.require(sum(usage.used.values()) >= 1)
    _mapped(outline, lowering.term)

    def breach_of(name: str, solver: cp_model.CpSolver) -> str:
        nearest = _mapped(outline, lambda value: solver.value(lowering.term(value)))
        cells = target.pin_cells({field: getattr(nearest, field) for field in SCALAR_FIELDS})
        return next(rule for rule in rules(problem, nearest) if rule.name == name).reason(cells)

    pin_holds = {name: _pin_holds(problem, outline, name, value) for name, value in pins.items()}
    met = requirements_met(query, vars(outline))
    return name_conflict(lowering, rules(problem, outline), pin_holds, target.pin_cells(pins), breach_of, met)


def _free_outline(query: Query) -> Outline:
    """Domains are wide enough for any legal plan, for the pins, and for what the pins imply."""
    chip, work, pins, graph = query.problem.chip, work_of(query.problem.matmul), query.pins, Graph()
    named = {near for each in query.requirements for value in each.integers for near in (value, value + 1)}
    named = {value for value in named if 0 < value <= MAX_NAMED}
    implied = {len(pins[name]) for name in (A, B, "cores") if name in pins}
    implied |= {pins.get("members", 1), pins.get("leader", 0) + 1}
    if "cores" in pins:
        width, height = geometry.bounding_size(pins["cores"])
        implied |= {width, height, width * height}
    sizes = sorted({*range(1, chip.max_members + 2), *divisors(work.columns)[:2], *implied, *named})

    def usage(name: str) -> Usage:
        endpoints = sorted({*geometry.endpoints(chip), *pins.get(name, ())})
        used = {endpoint: graph.variable("used", 0, 1) for endpoint in endpoints}
        return Usage(graph.variable("listed", 1, sizes[-1]), used)

    roomiest = Footprint.placed(chip, 1, 1, 1)
    return Outline(
        mode=graph.field("mode", sorted({Mode.COOPERATIVE, Mode.SPLIT, *modes_of(query)})),
        members=graph.field("members", sizes),
        depth=graph.field("depth", sorted({*divisors(work.inner), pins.get("depth", 1), *named})),
        placement=graph.field("placement", list(Placement)),
        a_endpoints=usage(A),
        b_endpoints=usage(B),
        cores=Footprint(
            listed=graph.variable("listed", 1, sizes[-1]),
            distinct_live=graph.variable("distinct_live", 0, roomiest.distinct_live),
            width=graph.variable("width", 1, sizes[-1]),
            height=graph.variable("height", 1, sizes[-1]),
            room=graph.variable("room", 0, roomiest.room),
        ),
        leader=graph.variable("leader", 0, sizes[-1] - 1),
    )


def _pin_holds(problem: CooperativeProblem, outline: Outline, name: str, value: Value) -> Value:
    field = getattr(outline, name)
    if name in (A, B):
        same_endpoints = all_of(used == int(endpoint in value) for endpoint, used in field.used.items())
        return same_endpoints & (field.listed == len(value))
    if name == "cores":
        pinned = astuple(Footprint.of(problem.chip, value))
        return all_of(part == figure for part, figure in zip(_parts(field), pinned, strict=True))
    return field == value


def _parts(footprint: Footprint) -> list[Value]:
    return [getattr(footprint, part.name) for part in fields(footprint)]


def _mapped(outline: Outline, function: Callable[[Value], Value]) -> Outline:
    def usage(one: Usage) -> Usage:
        return Usage(function(one.listed), {endpoint: function(used) for endpoint, used in one.used.items()})

    return Outline(
        **{name: function(getattr(outline, name)) for name in SCALAR_FIELDS},
        a_endpoints=usage(outline.a_endpoints),
        b_endpoints=usage(outline.b_endpoints),
        cores=Footprint(*map(function, _parts(outline.cores))),
    )
