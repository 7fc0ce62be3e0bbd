"""The Ascend plan space: each field's candidates, in the order of the tie-break, and what is left out."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from tilesat.costmodel.algebra import Value, ceil_div, round_up, tabulate
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, MAX_BLOCK, MAX_COUNT, AscendProblem, Plan, Strategy
from tilesat.costmodel.ascend.rules import allows_flag
from tilesat.costmodel.ascend.target import AscendTarget
from tilesat.costmodel.ascend.tiles import walk_of
from tilesat.costmodel.target import Pins
from tilesat.solver.field_search import FieldSearch

# Most measured plans have K steps of 128 B, four to a load of the larger operand.
USUAL_STEP_BYTES = 128
USUAL_STEPS = 4
STEP_FIELDS = ("stepKa", "stepKb")
# The last round is cut in the plane or along K, never both, so these are searched as one field, "cut".
CUT_FIELDS = ("mTailCnt", "nTailCnt", "skSingleCoreK")


class AscendSearch(FieldSearch):
    target = AscendTarget()
    bounding_order = (
        "strategy",
        "baseM",
        "baseN",
        "usedCoreNum",
        "cut",
        "baseK",
        *STEP_FIELDS,
        "output",
        "l1BufferNum",
        "dbL0C",
    )

    def candidates(self, problem: AscendProblem, pins: Pins) -> dict[str, Sequence[int]]:
        chip, matmul, kernel = problem.chip, problem.matmul, abilities(problem)
        side, grain, steps = kernel.block_multiple, kernel.base_k_multiple, _steps(problem, pins)
        usual_base_k = USUAL_STEP_BYTES / INPUT_TYPES[matmul.dtype].data_bytes
        fields: dict[str, Sequence[int]] = {
            "strategy": [strategy.value for strategy in kernel.strategies],
            "l1BufferNum": sorted({2, kernel.most_stages}),
            "dbL0C": (1, 2),
            "output": range(1 + kernel.writes_through_ub),
            "unit_flag": (1, 0) if allows_flag(problem, 1) else (0,),
            "cut": range(len(_cuts(problem, pins))),
            "usedCoreNum": range(chip.cores, 0, -1),
            "baseM": _nearest_first(_edges(problem, matmul.m, side, grain), chip.usual_base_m),
            "baseN": _nearest_first(_edges(problem, matmul.n, side, grain), chip.usual_base_n),
            "baseK": _nearest_first(_edges(problem, matmul.k, grain, _least_edge(pins)), usual_base_k),
            "stepKa": steps,
            "stepKb": steps,
        }
        if not kernel.independent_steps:
            del fields["stepKa" if "stepKb" in pins and "stepKa" not in pins else "stepKb"]
        return fields

    def plan_of(self, problem: AscendProblem, pins: Pins, values: Mapping[str, Value]) -> Plan:
        steps = values["stepKa" if "stepKa" in values else "stepKb"]
        fields = {**dict.fromkeys(STEP_FIELDS, steps), **pins, **values}
        cut = fields.pop("cut")
        for name, column in zip(CUT_FIELDS, zip(*_cuts(problem, pins), strict=True), strict=True):
            fields[name] = tabulate(column.__getitem__, cut)
        return Plan(**fields)

    def reductions(self, problem: AscendProblem, plan: Plan, pins: Pins) -> list[Value]:
        """Each plan that these cut has a twin of the same time, with no idle core or no step beyond K."""
        walk, k = walk_of(problem.matmul, plan), problem.matmul.k
        conditions = []
        if "skSingleCoreK" not in pins:
            conditions.append(plan.is_streamk | (plan.skSingleCoreK == k))
        if "usedCoreNum" not in pins:
            pieces = plan.mTailCnt * plan.nTailCnt * walk.k_slices
            # StreamK needs a partial round, and so one idle core if it has a single slice.
            conditions.append(plan.usedCoreNum <= walk.tiles * pieces + (plan.is_streamk & (pieces == 1)))
            # This follows from the line above and the rules, but is known before the pieces are.
            conditions.append((plan.usedCoreNum <= walk.tiles + 1) | (plan.usedCoreNum % walk.tiles == 0))
        if pins.keys().isdisjoint(STEP_FIELDS):
            conditions += [steps <= ceil_div(k, plan.baseK) for steps in (plan.stepKa, plan.stepKb)]
        return conditions

    def conflict_domains(self, problem: AscendProblem, pins: Pins) -> dict[str, set[int]]:
        domains = {name: set(values) for name, values in self.candidates(problem, {}).items()}
        del domains["cut"]
        slices = {problem.matmul.k, pins.get("baseK", problem.matmul.k)}
        # A finer cut, or more steps than any pin asks for, never makes a plan legal.
        steps = range(1, max(pins.get(name, 1) for name in STEP_FIELDS) + 1)
        domains |= {"mTailCnt": {1}, "nTailCnt": {1}, "skSingleCoreK": slices}
        domains |= {name: set(steps) for name in STEP_FIELDS}
        if not abilities(problem).independent_steps:
            domains["baseK"] = {min(domains["baseK"])}
        return {name: values | ({pins[name]} if name in pins else set()) for name, values in domains.items()}


def _nearest_first(values: Iterable[int], usual: float) -> list[int]:
    return sorted(values, key=lambda value: (max(value / usual, usual / value), -value))


def _least_edge(pins: Pins) -> int:
    return int(min(pins.get("baseM", FRACTAL), pins.get("baseN", FRACTAL)))


def _edges(problem: AscendProblem, size: int, multiple: int, least_other_edge: int) -> range:
    """The lengths of one edge of a block, up to the first that covers the matrix or the last that fits L0."""
    half_bytes = max(problem.chip.l0a_bytes, problem.chip.l0b_bytes) // 2
    fitting = half_bytes // INPUT_TYPES[problem.matmul.dtype].bytes_of(least_other_edge)
    return range(multiple, max(multiple, min(round_up(size, multiple), fitting, MAX_BLOCK)) + 1, multiple)


def _steps(problem: AscendProblem, pins: Pins) -> list[int]:
    """Up to those that cover K, or that fill L1 with the narrowest operand."""
    base_k = pins.get("baseK", abilities(problem).base_k_multiple)
    load_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(_least_edge(pins) * base_k)
    fitting = problem.chip.l1_bytes // (2 * load_bytes)
    most = min(ceil_div(problem.matmul.k, base_k), fitting, MAX_COUNT)
    return _nearest_first(range(1, max(1, most) + 1), USUAL_STEPS)


def _cuts(problem: AscendProblem, pins: Pins) -> list[tuple[int, int, int]]:
    """Values of CUT_FIELDS, fewest pieces first. Of the slices that give one count, the shortest is best."""
    kernel, k, cores = abilities(problem), problem.matmul.k, problem.chip.cores
    tails = _tails(cores if kernel.splits_last_round else 1, pins.get("mTailCnt"), pins.get("nTailCnt"))
    if "skSingleCoreK" in pins:
        return [(*tail, pins["skSingleCoreK"]) for tail in tails]
    slices = []
    if Strategy.STREAMK in kernel.strategies and tails[0] == (1, 1):
        # A baseK off its grain is legal only as a whole slice.
        slices = [*(ceil_div(k, count) for count in range(2, cores + 1)), pins.get("baseK", k)]
    return list(dict.fromkeys([*((*tail, k) for tail in tails), *((1, 1, length) for length in slices)]))


@lru_cache(maxsize=64)
def _tails(most_pieces: int, m_pin: int | None, n_pin: int | None) -> list[tuple[int, int]]:
    """Never empty: pins that ask for too many pieces stay, for the rules to refuse."""
    m_counts, n_counts = ([pin] if pin else range(1, most_pieces + 1) for pin in (m_pin, n_pin))
    tails = sorted(((m, n) for m in m_counts for n in n_counts), key=lambda tail: tail[0] * tail[1])
    return [(m, n) for m, n in tails if m * n <= most_pieces] or tails[:1]
