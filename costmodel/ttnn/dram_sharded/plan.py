"""A DRAM-sharded program config, and the sizes that the library derives from it."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.ttnn.work import Work


@dataclass(frozen=True)
class Plan:
    """Sizes are in tiles. per_core_N shapes the output's shards, and has no part in who computes."""

    config_kind: Value
    in0_block_w: Value
    per_core_M: Value
    per_core_N: Value
    num_workers_per_dram_bank: Value
    in0_shard_cores: Value

    def cores(self, work: Work) -> Value:
        return used_banks(work) * self.num_workers_per_dram_bank

    def shard_k_tiles(self, work: Work) -> Value:
        return ceil_div(work.kt, self.in0_shard_cores)

    def output_cores(self, work: Work) -> Value:
        return ceil_div(work.nt, self.per_core_N)

    def worker_tiles(self, work: Work) -> Value:
        """The columns of B that one worker streams."""
        return ceil_div(work.bank_tiles, self.num_workers_per_dram_bank)

    def subblocks(self, work: Work) -> Value:
        """The library takes the fewest that the registers allow, and pads the row to make them equal."""
        return ceil_div(self.worker_tiles(work), work.register_tiles)

    def subblock_tiles(self, work: Work) -> Value:
        return ceil_div(self.worker_tiles(work), self.subblocks(work))

    def padded_worker_tiles(self, work: Work) -> Value:
        return self.subblocks(work) * self.subblock_tiles(work)


def used_banks(work: Work) -> Value:
    """A bank that holds only padding has no workers."""
    return ceil_div(work.nt, work.bank_tiles)
