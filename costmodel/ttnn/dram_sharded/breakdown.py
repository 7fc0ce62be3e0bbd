"""A DRAM-sharded config in words."""

from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan, used_banks
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
    computed_tiles = plan.cores(work) * plan.padded_worker_tiles(work)
    padding = [f"the workers compute {computed_tiles} tiles of N for {work.nt}"] * (computed_tiles > work.nt)
    return {
        "cores": f"{plan.cores(work)} compute, {plan.num_workers_per_dram_bank} beside each of "
        f"{used_banks(work)} banks; A lies on {plan.in0_shard_cores} "
        f"and the output on {plan.output_cores(work)}",
        "blocks": f"each streams {plan.worker_tiles(work)} tiles of N in {work.k_blocks(plan.in0_block_w)} "
        "K block(s), and A's blocks are multicast to all",
        "padding": padding_note(problem, computed_tiles * work.kt, *padding),
    }
