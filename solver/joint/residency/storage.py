"""Finds the most even way to store the weights in the banks, ignoring time."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, tabulate
from tilesat.costmodel.cooperative.plan import Mode, Placement
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.solver.cooperative.group import B
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering
from tilesat.solver.joint.residency.weight import Weight

WORK_LIMIT = 2.0


@dataclass(frozen=True)
class Storage:
    # For each weight, the bank of each member's panel.
    banks: list[list[int]]
    fullest_bytes: int
    # A lower bound on the fullest bank's bytes. It is never below the bank's capacity.
    bound_bytes: int


def evenest_storage(chip: CooperativeChip, weights: Sequence[Weight]) -> Storage | None:
    """Layouts that fit, or else those that come nearest to fitting. None if the pins allow no layout."""
    graph, lowering = Graph(), Lowering()
    panels = [_panels(chip, weight, graph, lowering) for weight in weights]
    total_bytes = sum(weight.column_bytes * weight.work.columns for weight in weights)
    least_bytes = max(chip.bank_bytes, ceil_div(total_bytes, chip.banks))
    fullest = lowering.model.new_int_var(least_bytes, max(least_bytes, total_bytes), "fullest")
    for bank in range(chip.banks):
        held = sum(
            weight.column_bytes * lowering.term(columns[bank])
            for weight, (columns, _) in zip(weights, panels, strict=True)
        )
        lowering.model.add(held <= fullest)
    lowering.model.minimize(fullest)
    solver = new_solver(WORK_LIMIT)
    solver.parameters.linearization_level = 1
    if not solve(solver, lowering.model):
        return None
    banks = [
        [
            bank
            for counts in kinds
            for bank, count in enumerate(counts)
            for _ in range(solver.value(lowering.term(count)))
        ]
        for _, kinds in panels
    ]
    return Storage(banks, solver.value(fullest), int(solver.best_objective_bound))


def _panels(
    chip: CooperativeChip, weight: Weight, graph: Graph, lowering: Lowering
) -> tuple[list[Value], list[list[Value]]]:
    """Each bank's columns, and its count of the longer and of the shorter panels."""
    # The most promising member counts come first, because the solver tries them in order.
    sizes, total = sorted(weight.row_bounds_ps, key=weight.bound_ps), weight.work.columns
    members = graph.field(f"members{len(graph.field_names)}", sizes)
    longer, shorter = ([graph.variable("panels", 0, max(sizes)) for _ in range(chip.banks)] for _ in range(2))
    lowering.require(sum(longer) == total % members)
    lowering.require(sum(shorter) == members - total % members)
    columns = [
        (long + short) * (total // members) + long for long, short in zip(longer, shorter, strict=True)
    ]
    # Implied, but the solver does not see it through the products.
    lowering.require(sum(columns) == total)
    may_shard = tabulate(lambda size: weight.placement(size) == Placement.SHARDED, members)
    lowering.require(may_shard | (sum(held > 0 for held in columns) == 1))
    for pinned in (query.pins[B] for query in weight.queries if B in query.pins):
        shares = weight.work.member_columns(Mode.SPLIT, len(pinned))
        for bank, held in enumerate(columns):
            lowering.require(
                held == sum(share for end, share in zip(pinned, shares, strict=True) if end.bank == bank)
            )
    return columns, [longer, shorter]
