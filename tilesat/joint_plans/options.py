"""The options that `joint` has beyond those of `batch`. A bad value raises InputError."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilesat.batches.settings import listed, read_percent
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.column import MAX_SIZE
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.queries import read_count

# A mapping, or texts such as "1=200,2048=1".
TokenWeights: TypeAlias = Mapping[int, float] | str | Iterable[str] | None
# A pair, a range, or a text such as "1-8192".
RangeLike: TypeAlias = tuple[int, int] | range | str | int | None

DEFAULT_LOSS_PERCENT = 5
LEAST_WEIGHT, MOST_WEIGHT = 1e-9, 1e9
# The rules are checked at every m of a dispatch table.
WIDEST_RANGE = 2**17
# By default the loss is checked at powers of two up to SMALLEST_STEP, and then at steps of at least that
# size, with at most CHECKS_PER_DOUBLING in each doubling of m.
SMALLEST_STEP = 16
CHECKS_PER_DOUBLING = 32


@dataclass(frozen=True)
class DispatchOptions:
    first_m: int
    last_m: int
    # The loss allowed at each checked m, as a fraction of that m's best time.
    max_loss: float
    step: int | None = None

    @property
    def grid(self) -> list[int]:
        """The values of m at which the loss is checked. Both ends are always among them."""
        grid = [self.first_m]
        while grid[-1] < self.last_m:
            octave = 1 << (grid[-1].bit_length() - 1)
            step = self.step or min(octave, max(SMALLEST_STEP, octave // CHECKS_PER_DOUBLING))
            grid.append(min(self.last_m, (grid[-1] // step + 1) * step))
        return grid


@dataclass(frozen=True)
class JointOptions:
    max_configs: int | None = None
    token_weights: Mapping[int, float] = field(default_factory=dict)
    dispatch: DispatchOptions | None = None
    # Work out the curve even where the rows' own plans are within the limit, and so are the answer.
    needs_curve: bool = False

    @classmethod
    def read(
        cls,
        max_configs: object = None,
        token_weights: TokenWeights = None,
        dispatch: RangeLike = None,
        max_loss: object = None,
        step: object = None,
        *,
        needs_curve: bool = False,
    ) -> "JointOptions":
        if needs_curve and max_configs is None:
            raise InputError("--curve needs --max-configs, the number of variants at which it ends")
        if dispatch is None:
            if max_loss is not None or step is not None:
                raise InputError(
                    "--max-loss and --step belong to a dispatch table: give --dispatch FIRST-LAST"
                )
            return cls(
                read_count(max_configs, "max_configs"), _read_weights(token_weights), None, needs_curve
            )
        if max_configs is not None or token_weights:
            raise InputError(
                "--dispatch limits the loss at each m, so it takes neither --max-configs nor --token-weights"
            )
        loss = read_percent(DEFAULT_LOSS_PERCENT if max_loss is None else max_loss, "max_loss")
        return cls(dispatch=DispatchOptions(*_read_range(dispatch), loss, read_count(step, "step")))


def _read_range(given: Any) -> tuple[int, int]:
    if isinstance(given, range):
        if given.step != 1:
            raise InputError("dispatch: give a range of consecutive values, and the spacing as `step`")
        given = (given.start, given.stop - 1)
    ends = re.split(r"-|:|\.\.", given) if isinstance(given, str) else listed(given)
    counts = [read_count(end, "dispatch") for end in ([1, *ends] if len(ends) == 1 else ends)]
    if len(counts) != 2 or counts[0] is None or counts[1] is None or counts[0] > counts[1]:
        raise InputError(f"dispatch: write the range of m as FIRST-LAST, such as 1-8192, not {given!r}")
    first, last = counts[0], counts[1]
    if last > MAX_SIZE or last - first >= WIDEST_RANGE:
        raise InputError(
            f"dispatch: a range has at most {WIDEST_RANGE} values, up to {MAX_SIZE}; not {first}-{last}"
        )
    return first, last


def _read_weights(given: TokenWeights) -> dict[int, float]:
    texts = (
        [f"{key}={value}" for key, value in given.items()] if isinstance(given, Mapping) else listed(given)
    )
    weights: dict[int, float] = {}
    for part in (part for text in texts for part in str(text).split(",")):
        key, equals, value = part.partition("=")
        tokens = read_count(key, "token_weights: a token count") if equals else None
        if tokens is None:
            raise InputError(f"write a token weight as TOKENS=WEIGHT, such as 1=200, not {part!r}")
        weight = parse_float(value, f"the weight of {tokens} tokens")
        if not LEAST_WEIGHT <= weight <= MOST_WEIGHT:
            raise InputError(
                f"the weight of {tokens} tokens must be from {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}, not {value}"
            )
        if weights.setdefault(tokens, weight) != weight:
            raise InputError(f"{tokens} tokens are weighted twice")
    return weights
