"""Ascend domains with more values than a plain search needs: for `--require`, and to name a conflict.

The plain domains leave out baseM=512 for m=100, since 112 is as good. Under `--require "baseM >= 256"` it
no longer is. So a field that a requirement names keeps a value for each way in which the requirements can
judge it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilesat.costmodel.algebra import Value, ceil_div, round_up
from tilesat.costmodel.ascend.plan import FRACTAL, MAX_BLOCK
from tilesat.costmodel.column import MAX_SIZE
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.ascend.domains import CUT_FIELDS, STEP_FIELDS, TileDomains

MAX_CUTS = 2**13
_SLICE = "skSingleCoreK"


class RequiredDomains(TileDomains):
    def _is_required(self, *names: str) -> bool:
        return not self.query.required_fields.isdisjoint(names)

    def edges(self, name: str, size: int, multiple: int, least_other_edge: int) -> Sequence[int]:
        if not self._is_required(name):
            return super().edges(name, size, multiple, least_other_edge)
        fitting = self.fitting_edges(multiple, least_other_edge)
        return self._representatives(name, fitting, np.minimum(fitting, round_up(size, multiple)))

    def block_depths(self) -> list[int]:
        return [*super().block_depths(), *self._unaligned_depths]

    def most_steps(self) -> int:
        return self.fitting_steps() if self._is_required(*STEP_FIELDS) else super().most_steps()

    def lengths_without_streamk(self) -> list[int]:
        if not self._is_required(_SLICE):
            return super().lengths_without_streamk()
        k = self.problem.matmul.k
        lengths = self._representatives(_SLICE, np.r_[k, self._all_lengths()], 0)
        if len(lengths) * len(self.tails()) > MAX_CUTS:
            raise InputError(
                f"require: with k={k}, {_SLICE} can be compared with numbers but not with fields"
            )
        return lengths

    def slice_lengths(self) -> list[int]:
        if not self._is_required(_SLICE):
            return super().slice_lengths()
        lengths = self._all_lengths()
        lengths = lengths[self._shortest_slice - 1 :] if self.has_streamk else lengths[:1]
        slice_counts = ceil_div(self.problem.matmul.k, lengths)
        return self._representatives(_SLICE, lengths, slice_counts) + self.one_step_slices()

    def one_step_slices(self) -> list[int]:
        return super().one_step_slices() or self._unaligned_depths

    def _all_lengths(self) -> NDArray[np.int64]:
        """Up to a little past K, and past every number in a requirement."""
        named = [number for each in self.query.requirements for number in each.integers]
        return np.arange(1, min(max([self.problem.matmul.k, *named]), MAX_SIZE) + MAX_BLOCK // FRACTAL + 1)

    @property
    def _shortest_slice(self) -> int:
        return int(ceil_div(self.problem.matmul.k, self.problem.chip.cores))

    @cached_property
    def _unaligned_depths(self) -> list[int]:
        """A StreamK slice of one step may have any baseK, which costs the same as the next aligned one.

        So unaligned values are needed only below an aligned one that the requirements judge differently.
        """
        if not (self.has_streamk and self._is_required("baseK")):
            return []
        alignment = self.kernel.base_k_multiple
        longest = round_up(self.longest_edge(self.least_side), alignment)
        depths = np.arange(longest, min(self._shortest_slice, longest) - 1, -1)
        distinct = self._representatives("baseK", depths, round_up(depths, alignment))
        told_apart = {round_up(depth, alignment) for depth in distinct if depth % alignment}
        unaligned = [depth for depth in reversed(depths.tolist()) if depth % alignment]
        return [depth for depth in unaligned if round_up(depth, alignment) in told_apart]

    def _representatives(self, name: str, values: ArrayLike, groups: Value) -> list[int]:
        """The first of each set of a field's values that share a group and are the same to every requirement.

        `groups` has a label for each value. Of the values with one label, the earliest is at least as good.
        """
        target, numbers = self.query.target, np.asarray(values, dtype=np.int64)
        tests = [test for each in self.query.requirements for test in each.tests_of(target, name, numbers)]
        labels = np.broadcast_arrays(numbers, groups, *tests)[1:]
        # A range may hold millions of values. Only one that differs from the one before can be a first.
        starts = np.flatnonzero(
            np.r_[len(numbers) > 0, np.any([each[1:] != each[:-1] for each in labels], 0)]
        )
        _, first = np.unique([each[starts] for each in labels], axis=1, return_index=True)
        return numbers[starts[np.sort(first)]].tolist()


def conflict_domains(query: Query) -> dict[str, set[int]]:
    """Values of each plan field, enough for a legal plan under any subset of the pins and requirements."""
    unpinned = RequiredDomains(replace(query, pins={}))
    pins, k, kernel = query.pins, query.problem.matmul.k, unpinned.kernel
    required = unpinned.query.required_fields
    domains = {name: set(values) for name, values in unpinned.of_variables().items() if name != "cut"}
    # A finer cut, or more steps than any pin asks for, makes a plan legal only for a requirement or
    # for a scheduler that insists on it.
    most_steps = max(pins.get(name, 1) for name in STEP_FIELDS)
    if not required.isdisjoint(STEP_FIELDS):
        most_steps = max(most_steps, unpinned.most_steps())
    domains |= {name: set(range(1, most_steps + 1)) for name in STEP_FIELDS}
    domains |= {"mTailCnt": {1}, "nTailCnt": {1}, _SLICE: {k, pins.get("baseK", k)}}
    if kernel.computes_split or not required.isdisjoint(("baseK", *CUT_FIELDS)):
        for name, column in zip(CUT_FIELDS, zip(*unpinned.cuts, strict=True), strict=True):
            domains[name].update(column)
    if not (kernel.independent_steps or kernel.chooses_base_k or "baseK" in required):
        domains["baseK"] = {min(domains["baseK"])}
    return {name: values | ({pins[name]} if name in pins else set()) for name, values in domains.items()}
