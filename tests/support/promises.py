"""Checks the floors that formulas promise with `known_at_least`."""

import sys

import numpy as np

from tilesat.costmodel.algebra import known_at_least


def watch_promises(monkeypatch):
    """A list that gains, for each promise made from now on, whether any of its plans breaks it."""
    broken = []

    def checked(value, floor):
        broken.append(bool(np.any(value < floor)))
        return value

    for name, module in list(sys.modules.items()):
        if (
            name.startswith("tilesat.costmodel.")
            and getattr(module, "known_at_least", None) is known_at_least
        ):
            monkeypatch.setattr(module, "known_at_least", checked)
    return broken
