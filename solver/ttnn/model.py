"""The CP-SAT model of a 1D or 2D multicast program config.

    minimise    launch + the busiest core's output blocks, each a pipeline of reads, compute and writes
    over        config_kind, transpose_mcast, the cores along M and N, in0_block_w, the output block
                and the subblock

The hard constraints are `plan_rules` in costmodel/ttnn/multicast/rules.py. The main ones, under the names
that an illegal row gives:

    [L1]                                 the circular buffers and the tensors in L1 <= a core's L1
    [K block]                            in0_block_w divides the tiles of K
    [block height], [block width]        the output block divides per_core_M x per_core_N
    [subblock height], [subblock width]  the subblock divides the output block
    [registers]                          the subblock's tiles <= those of the destination registers
    [grid width], [grid height]          the grid lies within the chip's
    [core rows], [core columns]          a 2D config's rectangle of cores lies within the grid
    [whole M], [whole N], [cores]        a 1D config cuts one axis only, over no more cores than the grid has

The user's pins and requirements are constraints too. The objective is `timing` in time.py, beside the rules.
per_core_M, per_core_N and the grid follow from the numbers of cores, unless the user constrains them.
"""

from collections.abc import Sequence
from functools import cached_property

from tilesat.costmodel.algebra import Value, ceil_div, minimum, negate, where
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.multicast.plan import MULTICAST_KINDS, Plan, columns_and_rows
from tilesat.costmodel.ttnn.options import INTERLEAVED, Layout
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.model import Domains, PlanModel, Variables
from tilesat.solver.ttnn.axes import Axis, axes_of

GRID_FIELDS = ("grid_x", "grid_y")


class Model(PlanModel):
    # The subblock is always left to CP-SAT.
    bounding_order: tuple[str, ...] = (
        "config_kind",
        "transpose_mcast",
        *("cores_m", "per_core_M"),
        *("cores_n", "per_core_N"),
        *GRID_FIELDS,
        "in0_block_w",
        "out_block_w",
        "out_block_h",
    )

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        return axes_of(self.query)

    # Variables

    def domains(self) -> Domains:
        m, n = self.axes
        grid = zip(GRID_FIELDS, self.problem.chip.grid, strict=True)
        return {
            "config_kind": [int(kind) for kind in MULTICAST_KINDS],
            "transpose_mcast": (0, 1),
            **m.share_domain(),
            **n.share_domain(),
            "in0_block_w": divisors(Work.of(self.problem).kt),
            "out_block_h": m.blocks(),
            "out_block_w": n.blocks(),
            "out_subblock_h": m.subblocks(),
            "out_subblock_w": n.subblocks(),
            **{name: range(1, size + 1) for name, size in grid if self.query.constrains(name)},
        }

    def plan(self, variables: Variables) -> Plan:
        return Plan(**self._fields(variables))

    def _extent(self, variables: Variables) -> tuple[Value, Value]:
        """The cores along M and along N that the grid must hold."""
        m, n = self.axes
        return m.core_count(variables), n.core_count(variables)

    def _fields(self, variables: Variables) -> dict[str, Value]:
        """The grid is the least that holds the cores: it has no other effect."""
        (m, n), (cores_m, cores_n) = self.axes, self._extent(variables)
        two_d = variables["config_kind"] == int(Kind.MCAST_2D)
        columns, rows = columns_and_rows(variables["transpose_mcast"], cores_m, cores_n)
        row_length = minimum(cores_m * cores_n, self._usable_grid(variables)[0])
        return {
            "grid_x": variables.get("grid_x", where(two_d, columns, row_length)),
            "grid_y": variables.get("grid_y", where(two_d, rows, ceil_div(cores_m * cores_n, row_length))),
            "per_core_M": m.per_core_tiles(variables),
            "per_core_N": n.per_core_tiles(variables),
            **{name: variables[name] for name in self.family.variant_fields},
        }

    # Constraints, beside the family's rules

    def dominance(self, variables: Variables, plan: Plan) -> list[Value]:
        m, n = self.axes
        conditions = [*m.dominance(variables), *n.dominance(variables)]
        if not self.query.constrains("transpose_mcast"):
            columns, rows = self._usable_grid(variables)
            cores_m, cores_n = self._extent(variables)
            fits_upright = (cores_m <= rows) & (cores_n <= columns)
            conditions.append((variables["transpose_mcast"] == 0) | negate(fits_upright))
        return conditions

    # Domains for other questions

    @classmethod
    def variant_domains(cls, models: Sequence[PlanModel]) -> Domains:
        """A shared block may be an even share of no row's axis, so every length up to the longest is open."""
        domains = super().variant_domains(models)
        for block in ("out_block_h", "out_block_w"):
            domains[block] = range(1, max(domains[block]) + 1)
        return domains

    def conflict_domains(self) -> dict[str, set[int]]:
        m, n = self.axes
        kt, required = (
            Work.of(self.problem).kt,
            {name for each in self.query.requirements for name in each.fields},
        )
        grid = zip(GRID_FIELDS, self.problem.chip.grid, strict=True)
        domains = {
            "config_kind": {int(kind) for kind in MULTICAST_KINDS},
            "transpose_mcast": {0, 1},
            **{name: set(range(1, size + 1)) if name in required else {size} for name, size in grid},
            # A single K block needs no second buffer.
            "in0_block_w": set(divisors(kt)) if "in0_block_w" in required else {1, kt},
            **m.conflict_domains(),
            **n.conflict_domains(),
        }
        if self._has_shards:
            # Shards take L1 and tie the fields to one another, so the extremes are not enough.
            domains["in0_block_w"].update(divisors(kt))
            for axis in self.axes:
                for name, values in axis.sharded_conflict_domains().items():
                    domains[name].update(values)
        for name in domains.keys() & self.pins.keys():
            domains[name].add(self.pins[name])
        return domains

    @property
    def _has_shards(self) -> bool:
        options = self.problem.options
        return not {options.in0_mem, options.in1_mem, options.out_mem} <= {*INTERLEAVED, Layout.ANY}

    def _usable_grid(self, variables: Variables) -> tuple[Value, Value]:
        columns, rows = self.problem.chip.grid
        return variables.get("grid_x", columns), variables.get("grid_y", rows)
