"""The domains of the Ascend model's variables, each in the order of the tie-break."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, MAX_BLOCK, MAX_COUNT, Strategy
from tilesat.costmodel.column import MAX_SIZE
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.model import PlanModel

# Most measured plans have K steps of 128 B, four to a load of the larger operand.
USUAL_STEP_BYTES = 128
USUAL_STEPS = 4
STEP_FIELDS = ("stepKa", "stepKb")
# The last round is cut in the plane or along K, never both, so one variable, "cut", stands for these.
CUT_FIELDS = ("mTailCnt", "nTailCnt", "skSingleCoreK")
MAX_CUTS = 2**13


class TileSpace(PlanModel):
    def block_sides(self, name: str, size: int, usual: int) -> list[int]:
        kernel = abilities(self.problem)
        sides = nearest_first(self._edges(name, size, kernel.block_multiple, kernel.base_k_multiple), usual)
        if kernel.chooses_base_k:
            # A block larger than the matrix is then the only way to a shorter baseK.
            longest = self._longest_edge(kernel.base_k_multiple)
            sides += range(max(sides) + kernel.block_multiple, longest + 1, kernel.block_multiple)
        return sides

    def _aligned_depths(self) -> list[int]:
        matmul, grain = self.problem.matmul, abilities(self.problem).base_k_multiple
        depths = self._edges("baseK", matmul.k, grain, self._least_side)
        return nearest_first(depths, USUAL_STEP_BYTES / INPUT_TYPES[matmul.dtype].data_bytes)

    def steps(self) -> list[int]:
        """Up to those that cover K, or that fill L1 with the narrowest operand."""
        matmul, kernel = self.problem.matmul, abilities(self.problem)
        base_k = self.pins.get("baseK", kernel.base_k_multiple)
        load_bytes = INPUT_TYPES[matmul.dtype].bytes_of(self._least_side * base_k)
        fitting = max(1, min(self.problem.chip.l1_bytes // (2 * load_bytes), MAX_COUNT))
        covering = ceil_div(matmul.k, base_k)
        is_required = not self.query.required_fields.isdisjoint(STEP_FIELDS)
        useful = min(fitting, covering) if kernel.loads_many_steps else 1
        return nearest_first(range(1, (fitting if is_required else useful) + 1), USUAL_STEPS)

    @property
    def _least_side(self) -> int:
        return int(min(self.pins.get("baseM", FRACTAL), self.pins.get("baseN", FRACTAL)))

    def _longest_edge(self, least_other_edge: int) -> int:
        half_bytes = max(self.problem.chip.l0a_bytes, self.problem.chip.l0b_bytes) // 2
        return min(half_bytes // INPUT_TYPES[self.problem.matmul.dtype].bytes_of(least_other_edge), MAX_BLOCK)

    def _edges(self, name: str, size: int, multiple: int, least_other_edge: int) -> Sequence[int]:
        """The lengths of one edge of a block that fit L0, up to the first that covers the matrix."""
        fitting = range(multiple, max(multiple, self._longest_edge(least_other_edge)) + 1, multiple)
        if name not in self.query.required_fields:
            return fitting[: ceil_div(size, multiple)]
        return self.representatives(name, fitting, np.minimum(fitting, round_up(size, multiple)))

    @cached_property
    def block_depths(self) -> list[int]:
        return [*self._aligned_depths(), *self._ragged_depths]

    @cached_property
    def cuts(self) -> list[tuple[int, int, int]]:
        """Values of CUT_FIELDS, fewest pieces first."""
        tails, unused = self._tails(), [self.problem.matmul.k]
        slices: list[int] = []
        if "skSingleCoreK" in self.pins:
            unused = [self.pins["skSingleCoreK"]]
        elif "skSingleCoreK" in self.query.required_fields:
            unused, slices = self._required_slices()
        elif self._has_streamk and tails[0] == (1, 1):
            # Of the slices that give one count, the shortest is best.
            k, cores = self.problem.matmul.k, self.problem.chip.cores
            slices = [ceil_div(k, count) for count in range(2, cores + 1)]
        if slices and tails[0] == (1, 1):
            # A baseK off its grain is legal only as a whole slice.
            slices += [self.pins["baseK"]] if "baseK" in self.pins else self._ragged_depths
        in_plane = [(*tail, length) for length in unused for tail in tails]
        along_k = [(1, 1, length) for length in slices if tails[0] == (1, 1)]
        return list(dict.fromkeys([*in_plane, *along_k]))

    def conflict_domains(self) -> dict[str, set[int]]:
        unpinned = type(self)(replace(self.query, pins={}), self.family)
        pins, k = self.pins, self.problem.matmul.k
        domains = {name: set(values) for name, values in unpinned.domains().items() if name != "cut"}
        # A finer cut, or more steps than any pin asks for, makes a plan legal only for a requirement or
        # for a scheduler that insists on it.
        steps = range(1, max(pins.get(name, 1) for name in STEP_FIELDS) + 1)
        domains |= {"mTailCnt": {1}, "nTailCnt": {1}, "skSingleCoreK": {k, pins.get("baseK", k)}}
        domains |= {name: set(steps) for name in STEP_FIELDS}
        required = unpinned.query.required_fields
        if not required.isdisjoint(STEP_FIELDS):
            domains |= {name: {*steps, *unpinned.steps()} for name in STEP_FIELDS}
        if abilities(self.problem).computes_split or not required.isdisjoint(("baseK", *CUT_FIELDS)):
            for name, column in zip(CUT_FIELDS, zip(*unpinned.cuts, strict=True), strict=True):
                domains[name].update(column)
        kernel = abilities(self.problem)
        if not (kernel.independent_steps or kernel.chooses_base_k or "baseK" in required):
            domains["baseK"] = {min(domains["baseK"])}
        return {name: values | ({pins[name]} if name in pins else set()) for name, values in domains.items()}

    @property
    def _has_streamk(self) -> bool:
        return Strategy.STREAMK in abilities(self.problem).strategies

    @cached_property
    def _ragged_depths(self) -> list[int]:
        """A StreamK slice of one step may have any baseK. It runs like the next on the grain."""
        if not self._has_streamk or "baseK" not in self.query.required_fields:
            return []
        grain, shortest = abilities(self.problem).base_k_multiple, self._shortest_slice
        longest = round_up(self._longest_edge(self._least_side), grain)
        depths = np.arange(longest, min(shortest, longest) - 1, -1)
        distinct = self.representatives("baseK", depths, round_up(depths, grain))
        twinless = {round_up(depth, grain) for depth in distinct if depth % grain}
        return [
            depth
            for depth in reversed(depths.tolist())
            if depth % grain and round_up(depth, grain) in twinless
        ]

    @property
    def _shortest_slice(self) -> int:
        return int(ceil_div(self.problem.matmul.k, self.problem.chip.cores))

    def _required_slices(self) -> tuple[list[int], list[int]]:
        """The lengths that stand for all others where they have no effect, and for StreamK."""
        k, name = self.problem.matmul.k, "skSingleCoreK"
        named = [number for each in self.query.requirements for number in each.integers]
        lengths = np.arange(1, min(max([k, *named]), MAX_SIZE) + MAX_BLOCK // FRACTAL + 1)
        unused = self.representatives(name, np.r_[k, lengths], 0)
        lengths = lengths[self._shortest_slice - 1 :] if self._has_streamk else lengths[:1]
        slices = self.representatives(name, lengths, ceil_div(k, lengths))
        if len(unused) * len(self._tails()) > MAX_CUTS:
            raise InputError(f"require: with k={k}, {name} can be compared with numbers but not with fields")
        return unused, slices

    def _tails(self) -> list[tuple[int, int]]:
        """Never empty: pins that ask for too many pieces stay, for the rules to refuse."""
        most = self.problem.chip.cores if abilities(self.problem).splits_last_round else 1
        m_pin, n_pin = self.pins.get("mTailCnt"), self.pins.get("nTailCnt")
        m_counts = [m_pin] if m_pin else range(1, most + 1)
        tails = [(m, n) for m in m_counts for n in ([n_pin] if n_pin else range(1, max(1, most // m) + 1))]
        tails.sort(key=lambda tail: tail[0] * tail[1])
        return [(m, n) for m, n in tails if m * n <= most] or tails[:1]


def nearest_first(values: Iterable[int], usual: float) -> list[int]:
    return list(_nearest_first(values if isinstance(values, range) else tuple(values), usual))


# Most shapes have the same few ranges, of hundreds of values.
@lru_cache(maxsize=256)
def _nearest_first(values: Sequence[int], usual: float) -> tuple[int, ...]:
    return tuple(sorted(values, key=lambda value: (max(value / usual, usual / value), -value)))
