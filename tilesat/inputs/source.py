"""What a source is asked for, and what it gives."""

from dataclasses import dataclass
from numbers import Integral

from tilesat.hwprofiles.errors import InputError

Row = dict[str, object]

# The key under which a row that its reader knows to be malformed holds the reason.
ROW_FAULT = "__fault__"
DEFAULT_TOKENS = (512,)


@dataclass(frozen=True)
class Source:
    """Rows in the one table format, and what the user should know about how they were made."""

    rows: list[Row]
    notes: list[str]


@dataclass(frozen=True)
class ModelOptions:
    """How a model's weights become matmuls."""

    tokens: tuple[int, ...] = DEFAULT_TOKENS
    tp: int = 1
    fuse: bool = False
    head_rows: int | None = None

    def __post_init__(self) -> None:
        tokens = tuple(dict.fromkeys(_positive("tokens", count) for count in self.tokens))
        if not tokens:
            raise InputError("tokens: give at least one token count")
        object.__setattr__(self, "tokens", tokens)
        object.__setattr__(self, "tp", _positive("tp", self.tp))
        if self.head_rows is not None:
            object.__setattr__(self, "head_rows", _positive("head_rows", self.head_rows))


def _positive(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)
