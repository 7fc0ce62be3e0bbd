"""What a legal plan is predicted to cost, in the form that tables, explanations and pictures share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilesat.costmodel.column import Cell


@dataclass(frozen=True)
class Buffer:
    name: str
    used_bytes: int
    available_bytes: int


@dataclass(frozen=True)
class Roofline:
    """Two floors that no plan goes under: the work, and the least traffic, each at its peak rate."""

    compute_ps: int
    memory_ps: int
    # The traffic behind `memory_ps`.
    memory_bytes: int

    @property
    def lower_bound_ps(self) -> int:
        return max(self.compute_ps, self.memory_ps)


@dataclass(frozen=True)
class Cost:
    time_ps: int
    roofline: Roofline
    # Unpadded work over what the whole chip could do in `time_ps`.
    utilization: float
    # The pipe or bandwidth limit that sets the time: a key of `busy_ps`.
    limited_by: str
    # Time by pipe or bandwidth limit, and fixed costs. They overlap, so they do not add up to `time_ps`.
    busy_ps: Mapping[str, int]
    buffers: tuple[Buffer, ...]
    # The target's own cost columns.
    cells: Mapping[str, Cell]
    # Further lines for `solve`, as label and text: the plan in words, padded sizes, credits, warnings.
    notes: tuple[tuple[str, str], ...] = ()
    # What bears on the time and shows in no field of the plan. Timings are counted by these too.
    counts: Mapping[str, int] = field(default_factory=dict)
