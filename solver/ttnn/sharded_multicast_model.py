"""The CP-SAT model of a 1D or 2D config whose A is sharded in L1.

It is the model of model.py with one more variable, the number of shards along K. in0_shard_cores follows
from that and the cores along M, unless the user constrains it. The grid also holds the shards.
"""

import math

from tilesat.costmodel.algebra import Value, maximum
from tilesat.costmodel.ttnn.multicast.plan import ShardedPlan
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.model import Domains, Variables
from tilesat.solver.ttnn import model
from tilesat.solver.ttnn.axes import even_cuts

_AFTER_K_BLOCK = model.Model.bounding_order.index("in0_block_w") + 1


class Model(model.Model):
    bounding_order = (
        *model.Model.bounding_order[:_AFTER_K_BLOCK],
        *("k_shards", "in0_shard_cores"),
        *model.Model.bounding_order[_AFTER_K_BLOCK:],
    )

    @property
    def _is_height_sharded(self) -> bool:
        return self.problem.options.in0_mem == Layout.L1_HEIGHT_SHARDED

    @property
    def _core_counts(self) -> range:
        return range(math.prod(self.problem.chip.grid), 0, -1)

    def domains(self) -> Domains:
        """Ties go to the most shards, which take the least of a core's L1."""
        if self.query.constrains("in0_shard_cores"):
            return {**super().domains(), "in0_shard_cores": self._core_counts}
        counts = even_cuts(Work.of(self.problem).kt, max(self._core_counts))[::-1]
        return {**super().domains(), "k_shards": [1] if self._is_height_sharded else counts}

    def plan(self, variables: Variables) -> ShardedPlan:
        shards_m, shards_k = self._shards(variables)
        cores = variables.get("in0_shard_cores", shards_m * shards_k)
        return ShardedPlan(**self._fields(variables), in0_shard_cores=cores)

    def _shards(self, variables: Variables) -> tuple[Value, Value]:
        """Along M and along K."""
        cores_m = self.axes[0].core_count(variables)
        if "k_shards" in variables:
            return cores_m, variables["k_shards"]
        cores = variables["in0_shard_cores"]
        k_shards = 1 if self._is_height_sharded else maximum(cores // cores_m, 1)
        return cores // k_shards, k_shards

    def _extent(self, variables: Variables) -> tuple[Value, Value]:
        cores_m, cores_n = super()._extent(variables)
        shards_m, shards_k = self._shards(variables)
        return maximum(cores_m, shards_m), maximum(cores_n, shards_k)

    def conflict_domains(self) -> dict[str, set[int]]:
        counts = {*self._core_counts, self.pins.get("in0_shard_cores", 1)}
        return {**super().conflict_domains(), "in0_shard_cores": counts}
