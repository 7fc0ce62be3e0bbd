"""The values that the Ascend model's variables may take, each list in the order of the tie-break.

A value is left out where an earlier one is always at least as good. widened_domains.py brings back those
that a user's requirement can tell apart.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, MAX_BLOCK, MAX_COUNT, Strategy
from tilesat.costmodel.ascend.rules import allows_flag
from tilesat.costmodel.problem import Pins
from tilesat.costmodel.query import Query
from tilesat.solver.engine.model import Domains, Variables

# Most measured plans have K steps of 128 B, four to a load of the larger operand.
USUAL_STEP_BYTES = 128
USUAL_STEPS = 4
STEP_FIELDS = ("stepKa", "stepKb")
# The last round is cut in the plane or along K, never both, so one variable, "cut", stands for these.
CUT_FIELDS = ("mTailCnt", "nTailCnt", "skSingleCoreK")


class TileDomains:
    def __init__(self, query: Query) -> None:
        self.query, self.problem, self.pins = query, query.problem, query.pins
        self.kernel = abilities(query.problem)
        self.has_streamk = Strategy.STREAMK in self.kernel.strategies

    def of_variables(self) -> Domains:
        chip, matmul, kernel = self.problem.chip, self.problem.matmul, self.kernel
        flags = (0, 1) if kernel.ignores_flag else (1, 0)
        domains: Domains = {
            "strategy": [strategy.value for strategy in kernel.strategies],
            "l1BufferNum": sorted({2, kernel.most_stages}),
            "dbL0C": (1, 2),
            "output": range(1 + kernel.writes_through_ub),
            "unit_flag": flags if allows_flag(self.problem, 1) else (0,),
            # An index into `cuts`.
            "cut": range(len(self.cuts)),
            "usedCoreNum": range(chip.cores, 0, -1),
            "baseM": self.block_sides("baseM", matmul.m, chip.usual_base_m),
            "baseN": self.block_sides("baseN", matmul.n, chip.usual_base_n),
            "baseK": self.block_depths(),
            **dict.fromkeys(STEP_FIELDS, nearest_first(range(1, self.most_steps() + 1), USUAL_STEPS)),
        }
        if not kernel.independent_steps:
            # A and B are loaded together.
            (unused,) = set(STEP_FIELDS) - {shared_step_variable(self.pins)}
            del domains[unused]
        return domains

    # The block

    def block_sides(self, name: str, size: int, usual: int) -> list[int]:
        multiple, base_k_multiple = self.kernel.block_multiple, self.kernel.base_k_multiple
        sides = nearest_first(self.edges(name, size, multiple, base_k_multiple), usual)
        if self.kernel.chooses_base_k:
            # A block larger than the matrix is then the only way to a shorter baseK.
            sides += range(max(sides) + multiple, self.longest_edge(base_k_multiple) + 1, multiple)
        return sides

    def block_depths(self) -> list[int]:
        matmul = self.problem.matmul
        depths = self.edges("baseK", matmul.k, self.kernel.base_k_multiple, self.least_side)
        return nearest_first(depths, USUAL_STEP_BYTES / INPUT_TYPES[matmul.dtype].data_bytes)

    def edges(self, name: str, size: int, multiple: int, least_other_edge: int) -> Sequence[int]:
        """The lengths of one edge of a block that fit L0, up to the first that covers the matrix."""
        return self.fitting_edges(multiple, least_other_edge)[: ceil_div(size, multiple)]

    def fitting_edges(self, multiple: int, least_other_edge: int) -> range:
        return range(multiple, max(multiple, self.longest_edge(least_other_edge)) + 1, multiple)

    def longest_edge(self, least_other_edge: int) -> int:
        half_bytes = max(self.problem.chip.l0a_bytes, self.problem.chip.l0b_bytes) // 2
        return min(half_bytes // INPUT_TYPES[self.problem.matmul.dtype].bytes_of(least_other_edge), MAX_BLOCK)

    @property
    def least_side(self) -> int:
        return int(min(self.pins.get("baseM", FRACTAL), self.pins.get("baseN", FRACTAL)))

    # The K steps of one L1 load

    def most_steps(self) -> int:
        """More steps than cover K change nothing."""
        covering = ceil_div(self.problem.matmul.k, self._least_base_k)
        return min(self.fitting_steps(), covering) if self.kernel.loads_many_steps else 1

    def fitting_steps(self) -> int:
        """Those that fill L1 with the narrowest operand."""
        load_bytes = INPUT_TYPES[self.problem.matmul.dtype].bytes_of(self.least_side * self._least_base_k)
        return max(1, min(self.problem.chip.l1_bytes // (2 * load_bytes), MAX_COUNT))

    @property
    def _least_base_k(self) -> int:
        return self.pins.get("baseK", self.kernel.base_k_multiple)

    # The cut of the last round

    @cached_property
    def cuts(self) -> list[tuple[int, int, int]]:
        """Values of CUT_FIELDS, fewest pieces first."""
        tails = self.tails()
        in_plane = [(*tail, length) for length in self.lengths_without_streamk() for tail in tails]
        along_k = [(1, 1, length) for length in self.slice_lengths()] if tails[0] == (1, 1) else []
        return list(dict.fromkeys([*in_plane, *along_k]))

    def tails(self) -> Sequence[tuple[int, int]]:
        """Values of mTailCnt and nTailCnt. Pins of too many pieces stay, for the rules to refuse."""
        most = self.problem.chip.cores if self.kernel.splits_last_round else 1
        return _tails(most, self.pins.get("mTailCnt"), self.pins.get("nTailCnt"))

    def lengths_without_streamk(self) -> list[int]:
        """Values of skSingleCoreK for the other strategies, on which it has no effect."""
        return [self.pins.get("skSingleCoreK", self.problem.matmul.k)]

    def slice_lengths(self) -> list[int]:
        """Values of skSingleCoreK for StreamK. Of those that give one count of slices, the least is best."""
        if "skSingleCoreK" in self.pins or not self.has_streamk:
            return []
        k, cores = self.problem.matmul.k, self.problem.chip.cores
        lengths = [ceil_div(k, count) for count in range(2, cores + 1)]
        return lengths and lengths + self.one_step_slices()

    def one_step_slices(self) -> list[int]:
        """An unaligned baseK is legal only where it is a whole slice."""
        return [self.pins["baseK"]] if "baseK" in self.pins else []


@lru_cache(maxsize=64)
def _tails(most_pieces: int, m_pin: int | None, n_pin: int | None) -> Sequence[tuple[int, int]]:
    m_counts = [m_pin] if m_pin else range(1, most_pieces + 1)
    tails = [(m, n) for m in m_counts for n in ([n_pin] if n_pin else range(1, max(1, most_pieces // m) + 1))]
    tails.sort(key=lambda tail: tail[0] * tail[1])
    return [(m, n) for m, n in tails if m * n <= most_pieces] or tails[:1]


def shared_step_variable(pins: Pins) -> str:
    """Where stepKa must equal stepKb, one variable stands for both. It is a pinned one, if there is any."""
    return "stepKb" if "stepKb" in pins and "stepKa" not in pins else "stepKa"


def step_fields(variables: Variables) -> dict[str, Value]:
    """Both fields, from the one or two variables that a model has."""
    steps = [variables[name] for name in STEP_FIELDS if name in variables]
    return {"stepKa": steps[0], "stepKb": steps[-1]}


def nearest_first(values: Iterable[int], usual: float) -> list[int]:
    return list(_nearest_first(values if isinstance(values, range) else tuple(values), usual))


# Most shapes have the same few ranges, of hundreds of values.
@lru_cache(maxsize=256)
def _nearest_first(values: Sequence[int], usual: float) -> tuple[int, ...]:
    return tuple(sorted(values, key=lambda value: (max(value / usual, usual / value), -value)))
