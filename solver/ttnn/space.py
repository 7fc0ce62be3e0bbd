"""The search for a TT-NN program config. docs/ttnn.md says why the plans left out cannot win.

It chooses how many cores share M and N, and derives per_core_M, per_core_N and the grid from that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tilesat.costmodel.algebra import Value, ceil_div, maximum, minimum, negate, round_up, where
from tilesat.costmodel.target import Pins
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.buffers import Buffers
from tilesat.costmodel.ttnn.plan import Kind, Plan, TtnnProblem
from tilesat.costmodel.ttnn.rules import columns_and_rows
from tilesat.costmodel.ttnn.target import TtnnTarget
from tilesat.costmodel.ttnn.work import Work, longest_subblock
from tilesat.solver.engine.space import Space
from tilesat.solver.field_search import FieldSearch
from tilesat.solver.search import Query

# More tiles than any axis has, with a fused batch and padding.
UNCAPPED = 2**40


@dataclass(frozen=True)
class _Axis:
    """The fields that cut the output along M, or along N."""

    cores: str
    per_core: str
    block: str
    subblock: str
    # The kind that gives every core the whole axis.
    unshared_by: Kind
    tiles: int
    # A block this long reaches every DRAM bank.
    bank_period: int

    def core_counts(self, most: int, pins: Pins) -> list[int]:
        """Those at which a core's share shrinks."""
        if self.per_core in pins:
            return [ceil_div(self.tiles, pins[self.per_core])]
        return sorted({ceil_div(self.tiles, ceil_div(self.tiles, cores)) for cores in range(1, most + 1)})

    def subblocks(self, register_tiles: int, pins: Pins) -> Sequence[int]:
        return [pins[self.subblock]] if self.subblock in pins else range(register_tiles, 0, -1)

    def blocks(self, longest: int, register_tiles: int, pins: Pins) -> Sequence[int]:
        """Even shares of the axis, padded to whole subblocks."""
        if self.per_core in pins:
            return divisors(pins[self.per_core])
        shares = [
            share
            for share in range(1, min(longest, self.tiles) + 1)
            if share <= self.bank_period or ceil_div(self.tiles, ceil_div(self.tiles, share)) == share
        ]
        return sorted(
            {round_up(share, unit) for share in shares for unit in self.subblocks(register_tiles, pins)}
        )

    def per_core_tiles(self, values: Mapping[str, Value], pins: Pins) -> Value:
        if self.per_core in pins:
            return pins[self.per_core]
        # The reductions rule out a share that leaves a core idle. The cap tells the bounds so.
        others = values[self.cores] - 1
        return minimum(
            self._share(values), where(others > 0, (self.tiles - 1) // maximum(others, 1), UNCAPPED)
        )

    def _share(self, values: Mapping[str, Value]) -> Value:
        return round_up(ceil_div(self.tiles, values[self.cores]), values[self.block])

    def reductions(self, values: Mapping[str, Value], pins: Pins) -> list[Value]:
        if self.per_core in pins:
            return []
        cores, block, per_core = values[self.cores], values[self.block], self._share(values)
        conditions = [
            (values["config_kind"] != int(self.unshared_by)) | (cores == 1),
            # Otherwise this is the same plan as one of fewer cores.
            (cores - 1) * per_core < self.tiles,
        ]
        if self.block not in pins:
            shorter = block - minimum(values[self.subblock], longest_subblock(block))
            blocks = cores * ceil_div(per_core, block)
            conditions.append((shorter < self.bank_period) | (shorter * blocks < self.tiles))
        return conditions

    def conflict_domains(self, pins: Pins) -> dict[str, set[int]]:
        """The smallest blocks, on the fewest cores."""
        subblocks = {1, pins.get(self.subblock, 1)}
        blocks = {*subblocks, pins.get(self.block, 1), *divisors(pins.get(self.per_core, 1))}
        blocks |= {round_up(self.tiles, subblock) for subblock in subblocks}
        per_core = {pins.get(self.per_core, self.tiles)}
        for block in blocks:
            per_core |= {round_up(self.tiles, block), max(self.tiles // block, 1) * block}
        return {self.subblock: subblocks, self.block: blocks, self.per_core: per_core}


def _axes(problem: TtnnProblem) -> tuple[_Axis, _Axis]:
    work, banks = Work.of(problem), problem.chip.banks
    period_m, period_n = math.gcd(banks, work.mt) if work.trans_a else 1, math.gcd(banks, work.nt)
    return (
        _Axis("cores_m", "per_core_M", "out_block_h", "out_subblock_h", Kind.MCAST_IN0, work.mt, period_m),
        _Axis("cores_n", "per_core_N", "out_block_w", "out_subblock_w", Kind.MCAST_IN1, work.nt, period_n),
    )


def _usable_grid(problem: TtnnProblem, pins: Pins) -> tuple[int, int]:
    columns, rows = problem.chip.grid
    return pins.get("grid_x", columns), pins.get("grid_y", rows)


class TtnnSearch(FieldSearch):
    target = TtnnTarget()
    # The subblock is always left to CP-SAT.
    bounding_order = (
        "config_kind",
        "transpose_mcast",
        "cores_m",
        "cores_n",
        "in0_block_w",
        "out_block_w",
        "out_block_h",
    )

    def candidates(self, problem: TtnnProblem, pins: Pins) -> dict[str, Sequence[int]]:
        work, axes = Work.of(problem), _axes(problem)
        most_cores = math.prod(problem.chip.grid)
        # A single K block has the smallest partial sums, and a narrow one the smallest inputs.
        extremes = [Buffers.of(work, in0_block_w) for in0_block_w in (1, work.kt)]
        tallest = max(buffers.tallest(1, work.free_l1_bytes) for buffers in extremes)
        widest = max(buffers.widest(1, work.free_l1_bytes) for buffers in extremes)
        return {
            "config_kind": [int(kind) for kind in Kind],
            "transpose_mcast": (0, 1),
            **{axis.cores: axis.core_counts(most_cores, pins) for axis in axes},
            "in0_block_w": divisors(work.kt),
            **{
                axis.block: axis.blocks(longest, work.register_tiles, pins)
                for axis, longest in zip(axes, (tallest, widest), strict=True)
            },
            **{axis.subblock: axis.subblocks(work.register_tiles, pins) for axis in axes},
        }

    def plan_of(self, problem: TtnnProblem, pins: Pins, values: Mapping[str, Value]) -> Plan:
        """The grid is the least that holds the cores: it has no other effect."""
        m, n = _axes(problem)
        cores_m, cores_n = values[m.cores], values[n.cores]
        two_d = values["config_kind"] == int(Kind.MCAST_2D)
        columns, rows = columns_and_rows(values["transpose_mcast"], cores_m, cores_n)
        row_length = minimum(cores_m * cores_n, _usable_grid(problem, pins)[0])
        return Plan(
            grid_x=pins.get("grid_x", where(two_d, columns, row_length)),
            grid_y=pins.get("grid_y", where(two_d, rows, ceil_div(cores_m * cores_n, row_length))),
            per_core_M=m.per_core_tiles(values, pins),
            per_core_N=n.per_core_tiles(values, pins),
            **{name: values[name] for name in self.target.variant_fields},
        )

    def space(self, query: Query) -> Space:
        """The reductions are on the core counts, which a plan does not show."""
        space = super().space(query)
        if "cores_m" not in space.candidates:
            return space
        return space.requiring(partial(_reductions, query.problem, query.pins))

    def variant_domains(self, queries: Sequence[Query]) -> dict[str, Sequence[int]]:
        """A shared block may be an even share of no row's axis, so every length up to the longest is open."""
        domains = super().variant_domains(queries)
        for block in ("out_block_h", "out_block_w"):
            domains[block] = range(1, max(domains[block]) + 1)
        return domains

    def conflict_domains(self, problem: TtnnProblem, pins: Pins) -> dict[str, set[int]]:
        m, n = _axes(problem)
        columns, rows = problem.chip.grid
        domains = {
            "config_kind": {int(kind) for kind in Kind},
            "transpose_mcast": {0, 1},
            "grid_x": {columns},
            "grid_y": {rows},
            # A single K block needs no second buffer.
            "in0_block_w": {1, Work.of(problem).kt},
            **m.conflict_domains(pins),
            **n.conflict_domains(pins),
        }
        for name, value in pins.items():
            domains[name].add(value)
        return domains


def _reductions(problem: TtnnProblem, pins: Pins, values: Mapping[str, Value]) -> list[Value]:
    m, n = _axes(problem)
    conditions = [*m.reductions(values, pins), *n.reductions(values, pins)]
    if "transpose_mcast" not in pins:
        columns, rows = _usable_grid(problem, pins)
        fits_upright = (values[m.cores] <= rows) & (values[n.cores] <= columns)
        conditions.append((values["transpose_mcast"] == 0) | negate(fits_upright))
    return conditions
