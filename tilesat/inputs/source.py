"""`Source`, which every reader returns, and the options that turn a model into rows."""

from dataclasses import dataclass
from pathlib import Path

from tilesat.hwprofiles.profile import Profile

Row = dict[str, object]

# Rows may carry these three keys, which are not columns.
# Why the reader knows the row to be malformed.
ROW_FAULT = "__fault__"
# The name of the chip that the row was made for, if there are several.
ROW_CHIP = "__chip__"
# For a logged row: its device's architecture (or "") and number of worker cores.
ROW_WORKERS = "__workers__"
DEFAULT_TOKENS = (512,)


@dataclass(frozen=True)
class Source:
    """Rows in the one table format, and what the user should know about how they were made."""

    rows: list[Row]
    notes: list[str]
    # The file that was read, if it was one.
    path: Path | None = None
    # True if the rows hold everything in the file, so that a result may safely overwrite it.
    is_plain_table: bool = False


@dataclass(frozen=True)
class ModelOptions:
    """How a model's weights become matmuls."""

    tokens: tuple[int, ...] = DEFAULT_TOKENS
    tp: int = 1
    fuse: bool = False
    head_rows: int | None = None
    # The number of devices that divide the routed experts. If it is set, they become a grouped matmul.
    ep: int | None = None
    # A TT-NN Preset, and the chips that it makes rows for.
    preset: int = 0
    chips: tuple[Profile, ...] = ()
    # Where the config was read from. A preset takes the model's name from it.
    path: Path | None = None

    @property
    def data_parallel_groups(self) -> int:
        """If the experts span more devices than `tp`, each group of `tp` devices runs its own tokens."""
        return max((self.ep or 1) // self.tp, 1)
