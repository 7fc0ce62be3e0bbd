"""How the library cuts a core's share into blocks and subblocks."""

from collections.abc import Iterator, Sequence

from tilesat.costmodel.tensix import TILE_BYTES, divisors
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import Layout, TtnnProblem, with_options
from tilesat.costmodel.ttnn.work import Work, spread_bytes

# Height and width, in the library's order of preference.
SUBBLOCKS = (
    *((4, 2), (2, 4), (8, 1), (1, 8), (7, 1), (1, 7), (3, 2), (2, 3), (6, 1), (1, 6)),
    *((5, 1), (1, 5), (2, 2), (4, 1), (1, 4), (3, 1), (1, 3), (2, 1), (1, 2), (1, 1)),
)
NARROW_RATIO = 8


class L1Estimate:
    """The library's guess at whether a block fits. The real allocation differs."""

    def __init__(self, problem: TtnnProblem, a_shards: Shards | None = None) -> None:
        self.work = work = Work.of(problem)
        self._shard_row_bytes = a_shards.width * work.a_tile_bytes if a_shards else 0
        # The library chooses before it allocates the output, so only the inputs take up room.
        inputs = with_options(problem, out_mem=int(Layout.DRAM_INTERLEAVED))
        self._free_bytes = work.l1_capacity_bytes - spread_bytes(inputs, (Layout.L1_INTERLEAVED,))
        self._free_bytes -= a_shards.height * self._shard_row_bytes if a_shards else 0

    def fits(self, height: int, width: int, k_width: int) -> bool:
        work = self.work
        partial = TILE_BYTES["fp32"] if work.fp32_dest_acc else max(TILE_BYTES["bf16"], work.out_tile_bytes)
        a_buffers = 2 if work.trans_a else 1
        inputs = 2 * k_width * (a_buffers * height * work.a_tile_bytes + width * work.b_tile_bytes)
        outputs = height * width * (work.a_tile_bytes + partial) + width * work.bias_tile_bytes
        return bool(inputs + outputs + height * self._shard_row_bytes < self._free_bytes)

    def largest_block(self, share: tuple[int, int], k_widths: Sequence[int]) -> tuple[int, int, int]:
        """The height, the width and the in0_block_w of the largest block that fits."""
        blocks = ((*block, k_width) for block in _blocks(*share) for k_width in k_widths)
        return next((block for block in blocks if self.fits(*block)), (1, 1, 1))


def is_narrow(work: Work) -> bool:
    return bool(max(work.mt, work.nt) // min(work.mt, work.nt) > NARROW_RATIO)


def subblocks(work: Work, height: int, width: int, *, wide_first: bool = False) -> Iterator[tuple[int, int]]:
    """The subblocks that divide the block and fit the registers, in the library's order."""
    for sides in SUBBLOCKS:
        sub_h, sub_w = sides[::-1] if wide_first else sides
        if height % sub_h == 0 and width % sub_w == 0 and sub_h * sub_w <= work.register_tiles:
            yield sub_h, sub_w


def _blocks(per_core_m: int, per_core_n: int) -> Iterator[tuple[int, int]]:
    """The squarest block of each area, largest first. In a tie, the library keeps the later."""
    squarest: dict[int, tuple[int, int]] = {}
    widths = _in_library_order(per_core_n)
    for height in _in_library_order(per_core_m):
        for width in widths:
            area = height * width
            if area not in squarest or height + width <= sum(squarest[area]):
                squarest[area] = (height, width)
    return (squarest[area] for area in sorted(squarest, reverse=True))


def _in_library_order(size: int) -> list[int]:
    return [size, 1, *divisors(size)[-2:0:-1]]
