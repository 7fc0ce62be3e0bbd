"""The CP-SAT model, narrowed to a few regions and a ceiling on the time. Imports OR-Tools."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from tilesat.costmodel.cooperative.outline import row_collisions
from tilesat.costmodel.cooperative.plan import Placement
from tilesat.solver.cooperative.bounds import Bounds, Region
from tilesat.solver.cooperative.group import A, B, pinned_endpoints
from tilesat.solver.cooperative.model import IN_USE, Model, domains_of
from tilesat.solver.engine.lowering import Term


class RegionModel(Model):
    """The regions share one set of ports. CP-SAT picks a region, and a port for every reader."""

    def __init__(self, bounds: Bounds, regions: Sequence[Region], ceiling_ps: int) -> None:
        super().__init__(regions[0].group.query, _domains(regions))
        self._bounds, self._regions, self._ceiling_ps = bounds, regions, ceiling_ps
        self._banks = regions[0].ports.banks
        self._items_by_bank = [self._items_in(bank.number) for bank in self._banks]
        # For each region, the literals under which its constraints hold.
        self._only_if: list[list[Term]] = [[]]
        if len(regions) > 1:
            self._only_if = [[self.model.new_bool_var("")] for _ in regions]
            self.model.add_exactly_one(literal for (literal,) in self._only_if)
        self.require(self.launch_ps <= ceiling_ps)
        for region, only_if in zip(regions, self._only_if, strict=True):
            self._add(self._inside(region), only_if)
            self._add(self._banks_in_order(region), only_if)

    def add_packing_cuts(self) -> None:
        """They remove no plan, and shorten a hard proof."""
        for region, only_if in zip(self._regions, self._only_if, strict=True):
            self._add(self._packing_cuts(region), only_if)

    def _add(self, relations: Iterable[Term], only_if: list[Term]) -> None:
        for relation in relations:
            if relation is not True:
                constraint = self.model.add(relation)
                if only_if:
                    constraint.only_enforce_if(only_if)

    def _items_in(self, bank: int) -> list[Term]:
        """The bank's unpinned readers, counted as a cut counts them: A's longer and shorter, then B's."""
        pins = self.query.pins
        return [
            count for name in (A, B) for count in ((0, 0) if name in pins else self.in_bank(name, bank)[:2])
        ]

    def _inside(self, region: Region) -> Iterator[Term]:
        outline, term = self.outline, self.term
        yield term(outline.mode) == region.group.mode
        yield term(outline.members) == region.group.members
        yield term(outline.a_endpoints.bank_count) == region.a_banks
        yield term(self.launch_ps) >= region.bound_ps
        if A in self._domains[IN_USE] and A not in self.query.pins:
            yield from (readers.longer + readers.shorter >= 1 for readers in self.readers[A].values())

    def _banks_in_order(self, region: Region) -> Iterator[Term]:
        """Symmetry breaking: interchangeable banks come in falling order of A's readers, and then of B's."""
        by_size: dict[int, list[Term]] = {}
        for bank, (a_longer, a_shorter, b_longer, b_shorter) in zip(
            self._banks, self._items_by_bank, strict=True
        ):
            if bank.is_private:
                readers = (region.group.members + 1) * (a_longer + a_shorter) + (b_longer + b_shorter)
                by_size.setdefault(len(bank.ports), []).append(readers)
        for alike in by_size.values():
            yield from (earlier >= later for earlier, later in pairwise(alike) if not isinstance(later, int))

    def _packing_cuts(self, region: Region) -> Iterator[Term]:
        holds_a = self.outline.a_endpoints.banks_used
        for cut in self._bounds.packing(region).cuts(region.a_banks, region.busiest_ps(self._ceiling_ps)):
            for bank, counts, (without_a, with_a) in zip(
                self._banks, self._items_by_bank, cut.most_by_bank, strict=True
            ):
                held = sum(value * count for value, count in zip(cut.values, counts, strict=True) if value)
                if with_a > without_a:
                    # Not `-=`, with which OR-Tools changes a sum in place.
                    held = held - (with_a - without_a) * self.term(holds_a.get(bank.number, 0))
                yield held <= without_a
                # No bank can leave more room than all have to spare.
                if cut.slack < with_a:
                    yield held >= without_a - cut.slack


def _domains(regions: Sequence[Region]) -> dict[str, Sequence[Any]]:
    """The domains that hold a best plan of each of these regions, once the banks are in order."""
    group, ports = regions[0].group, regions[0].ports
    a_banks = [region.a_banks for region in regions]
    domains = domains_of([region.group for region in regions])
    domains["endpoints"] = ports.first_endpoints(max(each.a_banks + each.group.members for each in regions))
    domains[A] = ports.first_endpoints(max(a_banks))
    in_use = []
    if len(domains[A]) == min(a_banks):
        in_use.append(A)
    if min(a_banks) > 1:
        domains["placement"] = [Placement.SHARDED]
        # The only rule left that reads B's endpoints is the one on row collisions.
        endpoints = {*ports.endpoints, *pinned_endpoints(group.query)}
        if not row_collisions(group.rates.chip, dict.fromkeys(endpoints, 1)):
            in_use.append(B)
    return domains | {IN_USE: in_use}
