"""Runs CP-SAT the same way every time. Importing it imports OR-Tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.graph import Expression
from tilesat.solver.engine.lowering import Lowering, Term, TooLargeError

# In CP-SAT's deterministic seconds, which count work and not the clock.
WORK_LIMIT = 0.25
# CP-SAT reports objectives as doubles.
MAX_OBJECTIVE = 2**52


def new_solver(work_limit: float, *, presolve: bool = True) -> cp_model.CpSolver:
    """Presolve pays on Boolean models. On arithmetic ones it can spend seconds multiplying domains."""
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers = 1
    parameters.max_deterministic_time = work_limit
    # On these small non-linear models, probing, LPs and symmetry detection cost more than they save.
    parameters.cp_model_probing_level = 0
    parameters.linearization_level = 0
    parameters.symmetry_level = 0
    parameters.cp_model_presolve = presolve
    # Avoids a wrong optimum reported against 9.15 (google/or-tools#5293).
    parameters.presolve_inclusion_work_limit = 0
    parameters.catch_sigint_signal = False
    return solver


def solve(solver: cp_model.CpSolver, model: cp_model.CpModel) -> bool | None:
    """Whether the model has a solution, or None if the work limit came first."""
    status = solver.solve(model)
    if status == cp_model.INFEASIBLE and solver.parameters.cp_model_presolve:
        # Presolve in 9.15 can refuse a feasible model (google/or-tools#5274), so a solve without it may
        # overrule it. If that runs out of work, the refusal stands: presolve proves much that search cannot.
        solver.parameters.cp_model_presolve = False
        repeated = solver.solve(model)
        solver.parameters.cp_model_presolve = True
        status = status if repeated == cp_model.UNKNOWN else repeated
    if status == cp_model.MODEL_INVALID:
        raise TooLargeError(model.validate())
    return None if status == cp_model.UNKNOWN else status != cp_model.INFEASIBLE


@dataclass(frozen=True)
class Minimum:
    """`indices` is None if no solution was found. `proven` then says that there is none."""

    indices: dict[str, int] | None
    proven: bool
    # A lower bound on the objective.
    bound: int
    # That of the solution.
    objective: int | None = None


def minimize(lowering: Lowering, objective: Value, bounds: tuple[int, int], sizes: dict[str, int]) -> Minimum:
    """The least objective within `bounds`, and among equals the least index of each field in turn."""
    if isinstance(objective, Expression):
        least, most = objective.bounds
    else:
        least = most = objective
    low, high = max(bounds[0], least), min(bounds[1], most)
    if low > high:
        return Minimum(None, True, low)
    model = lowering.model
    excess = model.new_int_var(0, high - low, "excess")
    model.add(excess + low == lowering.term(objective))
    indices = {name: lowering.index(name, size) for name, size in sizes.items()}
    keys = [(excess, high - low + 1), *((indices[name], size) for name, size in sizes.items())]
    model.add_decision_strategy(list(indices.values()), cp_model.CHOOSE_FIRST, cp_model.SELECT_MIN_VALUE)
    best = Minimum(None, False, low)
    for step, (packed, first_weight) in enumerate(_packed(keys)):
        model.minimize(packed)
        solver = new_solver(WORK_LIMIT, presolve=False)
        solver.parameters.search_branching = cp_model.FIXED_SEARCH
        solved = solve(solver, model)
        if not solved:
            return Minimum(None, solved is False, low) if step == 0 else best
        found = {name: solver.value(index) for name, index in indices.items()}
        if step == 0:
            bound = low + int(solver.best_objective_bound) // first_weight
            reached = low + solver.value(excess)
            best = Minimum(found, bound >= reached, bound, reached)
        best = replace(best, indices=found)
        model.add(packed == solver.value(packed))
    return best


def _packed(keys: Sequence[tuple[Term, int]]) -> list[tuple[Term, int]]:
    """Keys with their ranges, as few mixed-radix objectives as fit, each with the weight of its first key."""
    packs: list[tuple[Term, int]] = []
    (packed, span), first_weight = keys[0], 1
    for key, size in keys[1:]:
        if span * size > MAX_OBJECTIVE:
            packs.append((packed, first_weight))
            packed, span, first_weight = key, size, 1
        else:
            packed, span, first_weight = packed * size + key, span * size, first_weight * size
    return [*packs, (packed, first_weight)]
