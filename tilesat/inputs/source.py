"""What a source is asked for, and what it gives."""

from dataclasses import dataclass
from pathlib import Path

from tilesat.hwprofiles.profile import Profile

Row = dict[str, object]

# The key under which a row that its reader knows to be malformed holds the reason.
ROW_FAULT = "__fault__"
# The key of a row that is meant for one of several chips. It holds the chip's name, and is no column.
ROW_CHIP = "__chip__"
# The key of a logged row whose device had so many worker cores: (its architecture or "", the count).
ROW_WORKERS = "__workers__"
DEFAULT_TOKENS = (512,)


@dataclass(frozen=True)
class Source:
    """Rows in the one table format, and what the user should know about how they were made."""

    rows: list[Row]
    notes: list[str]
    # The file that was read, if it was one.
    path: Path | None = None
    # The rows hold all that the file does, so that a result may replace it.
    is_plain_table: bool = False


@dataclass(frozen=True)
class ModelOptions:
    """How a model's weights become matmuls."""

    tokens: tuple[int, ...] = DEFAULT_TOKENS
    tp: int = 1
    fuse: bool = False
    head_rows: int | None = None
    # The devices that share out the routed experts. If it is set, those are a grouped matmul.
    ep: int | None = None
    # A TT-NN Preset, and the chips that it makes rows for.
    preset: int = 0
    chips: tuple[Profile, ...] = ()
    # Where the config was read from. A preset takes the model's name from it.
    path: Path | None = None

    @property
    def data_parallel_groups(self) -> int:
        """Where the experts span more devices than `tp`, each `tp` of them run tokens of their own."""
        return max((self.ep or 1) // self.tp, 1)
