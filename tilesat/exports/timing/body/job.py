"""The jobs that the script times, and the interface to a vendor's software stack."""

from __future__ import annotations

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WARM_UP_CALLS = 5
CALLS_A_ROUND = 20
ROUNDS = 7


@dataclass
class Job:
    """One row of the table: a plan, or a matmul's default."""

    # Rows that make the same call have the same id, and are timed once.
    id: str
    label: str
    # The kind of device that the plan is for; empty if any will do.
    chip: str
    # The most that a tile of the result may differ from the reference, as a fraction of the reference's RMS.
    tolerance: float
    # What to run, in a form that each subclass of Stack defines.
    call: Any
    # Copied to the output. The plan that runs is in `call`, not here.
    cells: dict[str, Any]


@dataclass
class Samples:
    """Times of one call, and how they were taken."""

    times_us: list[float]
    method: str
    note: str = ""


class RowError(Exception):
    """Stops work on a row. Its arguments are the `timing_status` and a note."""


class Stack(ABC):
    """A vendor's software. The main process uses only the class. A worker's instance opens the device."""

    packages: tuple[str, ...]
    # The first is the default.
    methods: tuple[str, ...]
    # The kind of device, to compare with `Job.chip`, and the text for the `timed_on` column.
    chip: str
    description: str

    def __init__(self, options: Namespace) -> None:
        self.options = options

    @staticmethod
    def is_mock() -> bool:
        return False

    @classmethod
    @abstractmethod
    def environment(cls, job: Job, scratch: Path) -> dict[str, str]:
        """The variables that the job's worker starts with. `scratch` is its own empty folder."""

    @abstractmethod
    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        """Puts the operands on the device. `random(shape)` returns an array of random numbers."""

    @abstractmethod
    def result(self) -> Any:
        """Makes the call once, and gives its result as an array."""

    @abstractmethod
    def reference(self) -> Any:
        """The result by NumPy, from the operands as their types round them."""

    @abstractmethod
    def time(self) -> Samples:
        """Warms up, and then times the call."""

    @abstractmethod
    def close(self) -> None: ...
