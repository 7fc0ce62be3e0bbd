"""Chooses every weight's layout: first for each weight alone, then under the banks' capacity."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tilesat.costmodel.cooperative.geometry import Endpoint, west_banks
from tilesat.costmodel.cooperative.plan import Mode, Placement, per_member
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.solver.cooperative.group import B
from tilesat.solver.joint.plans import JointPlans, JointRow
from tilesat.solver.joint.residency.arrangement import arranged
from tilesat.solver.joint.residency.storage import evenest_storage
from tilesat.solver.joint.residency.together import solve_together
from tilesat.solver.joint.residency.weight import Layout, Weight, total_ps
from tilesat.solver.search import Search

# In CP-SAT's deterministic seconds.
WEIGHT_WORK_LIMIT = 0.3
MODEL_WORK_LIMIT = 1.0
# The most pairs of a row and a member count in one model. Counts that are left out still enter the bound.
MAX_ROW_OPTIONS = 96


class _NoPlansError(Exception):
    """Its message is the reason."""


def resident_plans(search: Search, rows: Sequence[JointRow]) -> JointPlans:
    if not rows:
        return JointPlans((), 0.0, 0.0)
    chip = rows[0].query.problem.chip
    indices: dict[Any, list[int]] = {}
    for index, row in enumerate(rows):
        matmul = row.query.problem.matmul
        indices.setdefault((row.matrix_key or index, matmul.k, matmul.n, matmul.b_dtype), []).append(index)
    weights = [Weight(search, [rows[index] for index in of_weight]) for of_weight in indices.values()]
    try:
        _check_storable(chip, weights)
        bounds = {weight: _solve_alone(chip, weight) for weight in weights}
        layouts, bound_ps = _fit(chip, bounds)
    except _NoPlansError as error:
        return JointPlans((), 0.0, 0.0, str(error))
    plans = {
        index: plan
        for of_weight, layout in zip(indices.values(), layouts, strict=True)
        for index, plan in zip(of_weight, layout.plans, strict=True)
    }
    best_ps = total_ps(layouts)
    ordered = tuple(plans[index] for index in range(len(rows)))
    return JointPlans(ordered, best_ps, min(bound_ps, best_ps), notes=_notes(chip, weights, layouts))


def _size(size_bytes: int) -> str:
    return f"{size_bytes} B ({size_bytes / 2**30:.2f} GiB)" if size_bytes >= 2**24 else f"{size_bytes} B"


def _check_storable(chip: CooperativeChip, weights: Sequence[Weight]) -> None:
    needed, available = sum(w.column_bytes * w.work.columns for w in weights), chip.banks * chip.bank_bytes
    if needed > available:
        raise _NoPlansError(
            f"DRAM: the weights need {_size(needed)}; the card's {chip.banks} banks have {_size(available)}, "
            f"which is {_size(needed - available)} too little"
        )
    for weight in weights:
        if any(row.query.pins.get("mode") == Mode.INDEPENDENT for row in weight.rows):
            raise _NoPlansError("residency: mode=independent has no column split to keep")
        pinned = [row.query.pins[B] for row in weight.rows if B in row.query.pins]
        longest = max(map(len, pinned), default=1)
        banks = {tuple(end.bank for end in per_member(listed, longest)) for listed in pinned}
        if len(banks) > 1 or not weight.row_bounds_ps:
            raise _pins_disagree(weight)


def _pins_disagree(weight: Weight) -> _NoPlansError:
    return _NoPlansError(
        f"residency: pins and requirements leave the rows of {weight.rows[0].matrix_key!r} no common layout"
    )


def _solve_alone(chip: CooperativeChip, weight: Weight) -> dict[int, float]:
    """Find the weight's best layout on an empty card. Returns a bound for each member count."""
    weight.explore()
    bounds = {members: weight.bound_ps(members) for members in weight.row_bounds_ps}
    best_ps = weight.best.total_ps if weight.best else math.inf
    sizes = _most_promising(bounds, best_ps, MAX_ROW_OPTIONS // len(weight.rows))
    if sizes:
        result = solve_together(chip, {weight: sizes}, WEIGHT_WORK_LIMIT, with_capacity=False)
        for members in sizes:
            bounds[members] = max(bounds[members], result.bound_ps)
    if not weight.layouts:
        raise _pins_disagree(weight)
    return bounds


def _most_promising(bounds: dict[int, float], below_ps: float, count: int) -> list[int]:
    sizes = sorted((members for members in bounds if bounds[members] < below_ps), key=bounds.__getitem__)
    return sizes[: max(count, 1)]


def _fit(chip: CooperativeChip, bounds: dict[Weight, dict[int, float]]) -> tuple[list[Layout], float]:
    """Layouts that fit the banks, and a bound on the total of any that do."""
    weights = list(bounds)
    bound_ps = math.fsum(min(of_weight.values()) for of_weight in bounds.values())
    unconstrained = [weight.best for weight in weights if weight.best]
    if _fullest_bytes(weights, unconstrained) <= chip.bank_bytes:
        return unconstrained, bound_ps
    moved = arranged(chip, weights, unconstrained)
    if moved and total_ps(moved) <= total_ps(unconstrained):
        return moved, bound_ps
    evenest = [_evenest_layout(chip, weight) for weight in weights]
    fitting = [found for found in (moved, arranged(chip, weights, evenest)) if found]
    layouts = min(fitting, key=total_ps) if fitting else _any_fit(chip, weights)
    best_ps = total_ps(layouts) if layouts else math.inf
    if best_ps <= total_ps(unconstrained):
        return layouts, bound_ps

    # The least time of all other weights, which limits what this weight may take in a better total.
    others_ps = {weight: bound_ps - min(bounds[weight].values()) for weight in weights}
    count = MAX_ROW_OPTIONS // sum(len(weight.rows) for weight in weights)
    sizes = {w: _most_promising(bounds[w], best_ps - others_ps[w], count) for w in weights}
    if count and all(sizes.values()):
        result = solve_together(chip, sizes, MODEL_WORK_LIMIT, with_capacity=True)
        left_out = [
            others_ps[w] + bounds[w][size] for w in weights for size in bounds[w] if size not in sizes[w]
        ]
        bound_ps = max(bound_ps, min([result.bound_ps, *left_out]))
        if result.layouts and total_ps(result.layouts) < best_ps:
            layouts = result.layouts
    if not layouts:
        raise _NoPlansError("DRAM: no layouts were found that both fit the banks and meet the pins")
    return layouts, bound_ps


def _in_banks(chip: CooperativeChip, weight: Weight, banks: Sequence[int]) -> Layout | None:
    """The weight's layout with its panels in these banks, read through ports that share no NoC row."""
    has_port_1 = weight.placement(len(banks)) != Placement.SINGLE_PORT
    return weight.try_layout(
        tuple(Endpoint(bank, int(has_port_1 and bank >= west_banks(chip))) for bank in banks)
    )


def _evenest_layout(chip: CooperativeChip, weight: Weight) -> Layout:
    """Tries layouts that use more banks than speed needs, and returns the one that fills them most evenly."""
    fastest = weight.best.members if weight.best else 1
    for banks in sorted({(chip.banks * quarters + 3) // 4 for quarters in (2, 3, 4)}):
        even = [members for members in weight.row_bounds_ps if members >= fastest and members % banks == 0]
        for members in sorted({fastest, *even[:1]}):
            _in_banks(chip, weight, [member % banks for member in range(members)])
    return min(weight.layouts, key=lambda layout: (_fullest_bytes([weight], [layout]), layout.total_ps))


def _any_fit(chip: CooperativeChip, weights: Sequence[Weight]) -> list[Layout]:
    """Layouts that fit, however slow; empty if none were found, though there may be some."""
    storage = evenest_storage(chip, weights)
    if storage is None:
        return []
    if storage.fullest_bytes > chip.bank_bytes:
        verdict = "fits" if storage.bound_bytes > chip.bank_bytes else "that fits was found in the work limit"
        raise _NoPlansError(
            f"DRAM: no split into whole panels {verdict}; the best one found needs "
            f"{_size(storage.fullest_bytes)} of a bank that has {_size(chip.bank_bytes)}, "
            f"which is {_size(storage.fullest_bytes - chip.bank_bytes)} too little"
        )
    layouts = [_in_banks(chip, weight, banks) for weight, banks in zip(weights, storage.banks, strict=True)]
    start = [layout for layout in layouts if layout]
    return (arranged(chip, weights, start) or start) if len(start) == len(weights) else []


def _held_bytes(weights: Sequence[Weight], layouts: Sequence[Layout]) -> Counter[int]:
    pairs = zip(weights, layouts, strict=True)
    return sum((weight.bytes_by_bank(layout) for weight, layout in pairs), Counter())


def _fullest_bytes(weights: Sequence[Weight], layouts: Sequence[Layout]) -> int:
    return max(_held_bytes(weights, layouts).values())


def _notes(chip: CooperativeChip, weights: Sequence[Weight], layouts: Sequence[Layout]) -> tuple[str, ...]:
    held = _held_bytes(weights, layouts)
    shares = ", ".join(f"{held[bank] / chip.bank_bytes:.0%}" for bank in range(chip.banks))
    return (
        f"The weights take {_size(held.total())} of {_size(chip.banks * chip.bank_bytes)}.",
        f"Banks 0 to {chip.banks - 1} are this full: {shares}.",
    )
