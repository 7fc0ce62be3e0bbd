"""The CP-SAT model of a DRAM-sharded config.

minimise    launch + a pipeline of K blocks through the banks, A's multicast and the workers
over        num_workers_per_dram_bank, in0_block_w, in0_shard_cores and per_core_N
subject to  L1, shards included; in0_block_w and A's shard divide Kt and one another;
            the workers divide a bank's width; and the user's pins and requirements
"""

import math

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.model import Domains, PlanModel, Variables


class Model(PlanModel):
    bounding_order = ("num_workers_per_dram_bank", "in0_block_w", "in0_shard_cores", "per_core_N")

    def domains(self) -> Domains:
        """Ties go to the most shards of A, and then to an output on as many cores, as a stack keeps it."""
        chip, work = self.problem.chip, Work.of(self.problem)
        cores = math.prod(chip.grid)
        # A wider shard on as many cores only adds padding.
        widths = sorted({ceil_div(work.nt, count) for count in range(1, cores + 1)}, reverse=True)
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

    def dominance(self, variables: Variables, plan: Plan) -> list[Value]:
        work, conditions = Work.of(self.problem), list[Value]()
        if not self.query.constrains("in0_shard_cores"):
            # Gathering a K block from several shards takes more time and L1 than one shard of its width.
            conditions.append(plan.in0_block_w <= plan.shard_k_tiles(work))
        if not self.query.constrains("per_core_N"):
            # It only takes L1, so if any width fits, the narrowest does.
            narrowest = ceil_div(work.nt, math.prod(self.problem.chip.grid))
            like_a = ceil_div(work.nt, plan.in0_shard_cores)
            conditions.append((plan.per_core_N == like_a) | (plan.per_core_N == narrowest))
        return conditions
