"""The domains of the 1D and 2D model's variables. docs/ttnn.md says why the values left out cannot win."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, maximum, minimum, round_up, shape_term, where
from tilesat.costmodel.query import Query
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.multicast.buffers import Buffers
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work, longest_subblock
from tilesat.solver.engine.model import Domains, Variables

# More tiles than any axis has, with a fused batch and padding.
UNCAPPED = 2**40
# A requirement may ask for a share of the axis that is longer than the axis, up to this many tiles.
MAX_REQUIRED_SHARE = 2**12

_gcd = shape_term(math.gcd)


@dataclass(frozen=True)
class Axis:
    """The variables that cut the output along M, or along N."""

    query: Query
    cores: str
    per_core: str
    block: str
    subblock: str
    # The kind that gives every core the whole axis.
    unshared_by: Kind
    tiles: int
    # A block this long reaches every DRAM bank.
    bank_period: int
    # No longer block fits L1.
    longest_block: int
    register_tiles: int

    @property
    def _share_is_free(self) -> bool:
        """A core's share then follows from the number of cores, which is the variable."""
        return not self.query.constrains(self.per_core)

    def share_domain(self) -> Domains:
        if self._share_is_free:
            return {self.cores: even_cuts(self.tiles, math.prod(self.query.problem.chip.grid))}
        if self.per_core in self.query.pins:
            return {self.per_core: [self.query.pins[self.per_core]]}
        return {self.per_core: self._required_shares()}

    def _required_shares(self) -> range:
        named = [number for each in self.query.requirements for number in each.integers]
        longest = max([self.tiles, *(number for number in named if number <= MAX_REQUIRED_SHARE)])
        return range(1, longest + self.longest_block + 1)

    def subblocks(self) -> Sequence[int]:
        pin = self.query.pins.get(self.subblock)
        return [pin] if pin else range(self.register_tiles, 0, -1)

    def blocks(self) -> Sequence[int]:
        """Even shares of the axis, padded to whole subblocks."""
        if self.per_core in self.query.pins:
            return divisors(self.query.pins[self.per_core])
        if self.query.constrains(self.per_core, self.block):
            return range(1, self.longest_block + 1)
        longest = min(self.longest_block, self.tiles)
        shares = {*range(1, min(self.bank_period, longest) + 1), *even_cuts(self.tiles, longest)}
        return sorted({round_up(share, unit) for unit in self.subblocks() for share in shares})

    def core_count(self, variables: Variables) -> Value:
        return (
            variables[self.cores] if self._share_is_free else ceil_div(self.tiles, variables[self.per_core])
        )

    def per_core_tiles(self, variables: Variables) -> Value:
        if not self._share_is_free:
            return variables[self.per_core]
        # `dominance` rules out a share that leaves a core idle. The cap tells the bounds so.
        others = variables[self.cores] - 1
        cap = where(others > 0, (self.tiles - 1) // maximum(others, 1), UNCAPPED)
        return minimum(self._share(variables), cap)

    def _share(self, variables: Variables) -> Value:
        return round_up(ceil_div(self.tiles, variables[self.cores]), variables[self.block])

    def dominance(self, variables: Variables) -> list[Value]:
        if not self._share_is_free:
            return []
        cores, block, per_core = variables[self.cores], variables[self.block], self._share(variables)
        conditions = [
            (variables["config_kind"] != int(self.unshared_by)) | (cores == 1),
            # Otherwise this is the same plan as one of fewer cores.
            (cores - 1) * per_core < self.tiles,
        ]
        if not self.query.constrains(self.block):
            shorter = block - minimum(variables[self.subblock], longest_subblock(block))
            blocks = cores * ceil_div(per_core, block)
            conditions.append((shorter < self.bank_period) | (shorter * blocks < self.tiles))
        return conditions

    def conflict_domains(self) -> dict[str, set[int]]:
        """The smallest blocks on the fewest cores, and all values of what a requirement names."""
        pins, required = self.query.pins, {name for each in self.query.requirements for name in each.fields}
        subblocks = {1, pins.get(self.subblock, 1)}
        if self.subblock in required:
            subblocks.update(range(1, self.register_tiles + 1))
        blocks = {*subblocks, pins.get(self.block, 1), *divisors(pins.get(self.per_core, 1))}
        blocks |= {round_up(self.tiles, subblock) for subblock in subblocks}
        if required & {self.block, self.per_core}:
            # One too long for L1, so that a conflict can name that rule.
            blocks.update(range(1, self.longest_block + 2))
        per_core = {pins.get(self.per_core, self.tiles)}
        for block in blocks:
            per_core |= {round_up(self.tiles, block), max(self.tiles // block, 1) * block}
        if required & {self.per_core, "cores_used"}:
            per_core.update(self._required_shares())
        return {self.subblock: subblocks, self.block: blocks, self.per_core: per_core}

    def sharded_conflict_domains(self) -> dict[str, set[int]]:
        """Every even share of the axis, in whole pinned blocks, and as a single block."""
        counts = range(1, math.prod(self.query.problem.chip.grid) + 1)
        units = {1, self.query.pins.get(self.block, 1), self.query.pins.get(self.subblock, 1)}
        shares = {round_up(ceil_div(self.tiles, count), unit) for count in counts for unit in units}
        return {
            self.per_core: shares,
            self.block: shares,
            self.subblock: set(range(1, self.register_tiles + 1)),
        }


def even_cuts(tiles: int, most: int) -> list[int]:
    """The numbers up to `most` that are ceil(tiles / x) for some x: sizes, or counts, of even pieces."""
    cuts, divisor = [], tiles
    while divisor and (cut := ceil_div(tiles, divisor)) <= most:
        cuts.append(cut)
        divisor = (tiles - 1) // cut
    return cuts


def axes_of(query: Query) -> tuple[Axis, Axis]:
    work, banks = Work.of(query.problem), query.problem.chip.banks
    # A single K block has the smallest partial sums, and a narrow one the smallest inputs.
    extremes = [Buffers.least(work, in0_block_w) for in0_block_w in (1, work.kt)]
    along_m = Axis(
        query,
        *("cores_m", "per_core_M", "out_block_h", "out_subblock_h"),
        unshared_by=Kind.MCAST_IN0,
        tiles=work.mt,
        bank_period=_gcd(banks, work.mt) if work.trans_a else 1,
        longest_block=maximum(*(buffers.tallest(1, work.free_l1_bytes) for buffers in extremes)),
        register_tiles=work.register_tiles,
    )
    along_n = Axis(
        query,
        *("cores_n", "per_core_N", "out_block_w", "out_subblock_w"),
        unshared_by=Kind.MCAST_IN1,
        tiles=work.nt,
        bank_period=_gcd(banks, work.nt),
        longest_block=maximum(*(buffers.widest(1, work.free_l1_bytes) for buffers in extremes)),
        register_tiles=work.register_tiles,
    )
    return along_m, along_n
