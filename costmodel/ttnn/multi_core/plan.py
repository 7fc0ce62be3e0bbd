"""How the MultiCore kernel deals out its tiles."""

import math

from tilesat.costmodel.algebra import Value, ceil_div, minimum
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def output_tiles(work: Work) -> Value:
    return work.batch * work.mt * work.nt


def busy_cores(chip: TtnnChip, work: Work) -> Value:
    return minimum(output_tiles(work), math.prod(chip.grid))


def core_tiles(chip: TtnnChip, work: Work) -> Value:
    """The output tiles of the busiest core. They are dealt evenly over the whole chip."""
    return ceil_div(output_tiles(work), math.prod(chip.grid))
