"""Quick lower bounds on the time of the busiest port, row or bank, from each operand's reads alone."""

from collections.abc import Sequence
from itertools import accumulate

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cooperative.geometry import endpoint_row
from tilesat.costmodel.cooperative.plan import Mode
from tilesat.solver.cooperative.doors import Doors
from tilesat.solver.cooperative.group import A, B, Group, Kind, Request

# Rates are rounded to 17 bits when a plan is priced; this keeps a bound from the exact rates under that.
ROUNDING_MARGIN = 1 - 2**-15


class Floors:
    def __init__(self, request: Request, doors: Doors) -> None:
        self._request = request
        ps_per_byte = request.rates.wall_ps_per_byte
        port_rate = 1 / max(ps_per_byte["port"], ps_per_byte["row"])
        ports = sorted((bank.useful_ports for bank in doors.banks), reverse=True)
        rows = len({endpoint_row(request.chip, endpoint) for endpoint in doors.endpoints})
        rows_rate = min((rows + doors.max_collisions) * port_rate, rows / ps_per_byte["row"])
        # Both by how many banks an operand has, the best ones first; rates in bytes a picosecond.
        self._ports = [0, *accumulate(ports)]
        bank_rates = (min(1 / ps_per_byte["bank"], count * port_rate) for count in ports)
        self._rates = [0.0, *(min(rate, rows_rate) for rate in accumulate(bank_rates))]
        self.banks = len(ports)
        self._split_fluid_ps: dict[int, int] = {}
        self._b_banks = self.banks if request.may_shard else 1

    def fluid_ps(self, group: Group, a_banks: int) -> int:
        """As if reads could be cut anywhere. The same for every member count of a split."""
        if group.mode != Mode.SPLIT:
            return self._fluid_ps(group, a_banks)
        if a_banks not in self._split_fluid_ps:
            self._split_fluid_ps[a_banks] = self._fluid_ps(group, a_banks)
        return self._split_fluid_ps[a_banks]

    def _fluid_ps(self, group: Group, a_banks: int) -> int:
        a_load, b_load = (
            sum(kind.count * kind.load for kind in group.kinds if kind.operand == operand)
            for operand in (A, B)
        )
        both_rate = self._rates[min(self.banks, a_banks + self._b_banks)]
        step_ps = max(
            a_load / self._rates[a_banks], b_load / self._rates[self._b_banks], (a_load + b_load) / both_rate
        )
        return int(step_ps * self._request.work.steps * ROUNDING_MARGIN)

    def whole_ps(self, group: Group, a_banks: int) -> int:
        """With each member's reads of one operand kept whole."""
        rates = self._request.rates
        bank_load = port_load = 0
        for operand, banks in ((A, a_banks), (B, self._b_banks)):
            kinds = [kind for kind in group.kinds if kind.operand == operand]
            bank_load = max(bank_load, _fullest_bin(kinds, banks))
            port_load = max(port_load, _fullest_bin(kinds, self._ports[banks]))
        return max(rates.wall_ps("bank", bank_load), rates.wall_ps("port", port_load))


def _fullest_bin(kinds: Sequence[Kind], bins: int) -> int:
    """A floor for the fullest of some bins, when the items are of one size or two."""
    longer, shorter = kinds[0], kinds[-1]
    items = sum(kind.count for kind in kinds)
    most = ceil_div(items, bins)
    # Unless a bin takes one more still, this many hold the most, and the short items must go round them.
    crowded = items - (most - 1) * bins
    shorts = min(most, shorter.count // crowded)
    return min((most + 1) * shorter.load, shorts * shorter.load + (most - shorts) * longer.load)
