"""The CP-SAT model of a single-core split-K plan.

minimise    launch + a core's sweeps over its rectangle of C, chunk by chunk + the cast of the sums
over        usedCoreNum, which decides the rectangle, the K steps of a chunk, stepM, stepN and dbL0C
subject to  the fixed block and the steps that are known to work; the capacity of the buffers; two chunks or
            more; and the user's pins and requirements
"""

from tilesat.costmodel.ascend.single_core_split_k import MOST_K_STEPS, MOST_STEPS_ACROSS
from tilesat.solver.ascend.split_k_model import ChunkModel


class Model(ChunkModel):
    k_steps = range(MOST_K_STEPS, 0, -1)
    steps_across = range(1, MOST_STEPS_ACROSS + 1)
