"""The targets that tilesat knows. Each is imported on first use, so that a run pays only for its own."""

import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache

from tilesat.costmodel.target import Target
from tilesat.hwprofiles.chip import target_name

# In the order of their columns in a table.
TARGET_CLASSES = {
    "ascend": "tilesat.costmodel.ascend.target:AscendTarget",
    "cooperative": "tilesat.costmodel.cooperative.target:CooperativeTarget",
    "ttnn": "tilesat.costmodel.ttnn.target:TtnnTarget",
}
# The kernels that have been asked for so far.
_TARGET_OF_KERNEL: dict[str, Target] = {}


def target_for(kernel: str) -> Target:
    if kernel not in _TARGET_OF_KERNEL:
        _TARGET_OF_KERNEL[kernel] = _target_named(target_name(kernel))
    return _TARGET_OF_KERNEL[kernel]


@cache
def all_targets() -> tuple[Target, ...]:
    return tuple(map(_target_named, TARGET_CLASSES))


def targets_starting_with(kernels: Iterable[str]) -> Iterator[Target]:
    """Every target, those of `kernels` first. A search that stops early does not import the rest."""
    return map(_target_named, dict.fromkeys((*map(target_name, kernels), *TARGET_CLASSES)))


@cache
def _target_named(name: str) -> Target:
    target: Target = pkgutil.resolve_name(TARGET_CLASSES[name])()
    return target
