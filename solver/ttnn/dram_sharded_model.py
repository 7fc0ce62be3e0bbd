"""The CP-SAT model of a DRAM-sharded config.

minimise    launch + a pipeline of K blocks through the banks, A's multicast and the workers
over        num_workers_per_dram_bank, in0_block_w, in0_shard_cores and per_core_N
subject to  L1, shards included; in0_block_w and A's shard divide Kt and one another;
            the workers divide a bank's width; and the user's pins and requirements
"""

import math

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.model import Domains, PlanModel


class Model(PlanModel):
    bounding_order = ("num_workers_per_dram_bank", "in0_block_w", "in0_shard_cores", "per_core_N")

    def domains(self) -> Domains:
        """Ties go to the most shards of A and of the output, which take the least of a core's L1."""
        chip, work = self.problem.chip, Work.of(self.problem)
        cores = math.prod(chip.grid)
        # A wider shard on as many cores only adds padding.
        widths = sorted({ceil_div(work.nt, count) for count in range(1, cores + 1)})
        if "per_core_N" in self.query.required_fields:
            widths = sorted({*widths, *range(1, work.free_l1_bytes // work.out_tile_bytes + 1)})
        return {
            "config_kind": [int(Kind.DRAM_SHARDED)],
            "num_workers_per_dram_bank": range(1, chip.ttnn_bank_workers + 1),
            "in0_block_w": divisors(work.kt),
            "in0_shard_cores": [count for count in reversed(divisors(work.kt)) if count <= cores],
            "per_core_M": [1],
            "per_core_N": widths,
        }
