"""The one error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message is one line and names the cause."""


def unknown(kind: str, given: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not in `known`, with the nearest one or else all of them."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(given.lower(), by_lower_case, n=1)
    if nearest:
        return InputError(f"unknown {kind} {given!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"unknown {kind} {given!r}; choose from {', '.join(by_lower_case.values())}")
