"""Row names and notes from the paths of a model's layers."""

import re
from collections.abc import Iterable
from typing import Any

_MAX_IN_A_NOTE = 8


def pattern(path: str) -> str:
    """The path with * for each layer's index, so that it is the same for every layer."""
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", path)


def is_layer(path: str) -> bool:
    return ".*." in pattern(path)


def shortened(model: Any, paths: Iterable[str]) -> dict[str, str]:
    """A short name for each path: its pattern without the leading modules, if the names stay distinct."""
    patterns = {path: pattern(path) for path in paths}
    stacks = {each.partition(".*.")[0] for each in patterns.values() if is_layer(each)}
    prefixes = [f"{stack}.*" for stack in stacks if len(stacks) == 1]
    prefixes += [getattr(model, "base_model_prefix", "model"), "language_model"]
    start = re.compile(rf"^(({'|'.join(map(re.escape, prefixes))})\.)+")
    short = {path: start.sub("", each) for path, each in patterns.items()}
    return short if len(set(short.values())) == len(set(patterns.values())) else patterns


def parts(chosen: Iterable[str], others: Iterable[str]) -> list[str]:
    """The largest parts of the model that hold the chosen paths and none of the others."""
    shared = {prefix for path in others for prefix in _prefixes(path)}
    return [next((each for each in _prefixes(path) if each not in shared), pattern(path)) for path in chosen]


def _prefixes(path: str) -> list[str]:
    steps = pattern(path).split(".")
    return [".".join(steps[: depth + 1]) for depth in range(len(steps))]


def in_a_note(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MAX_IN_A_NOTE
    return ", ".join(distinct[:_MAX_IN_A_NOTE]) + (f" and {rest} more" if rest > 0 else "")
