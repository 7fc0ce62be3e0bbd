"""The cost terms of one launch, in picoseconds."""

from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.algebra import PS_PER_US, Value, integer_ratio, maximum, ps_per_byte, scale, where
from tilesat.costmodel.cooperative.outline import Usage
from tilesat.costmodel.cooperative.plan import CooperativeProblem, Mode, Plan
from tilesat.costmodel.cooperative.traffic import RESOURCES, loads_by_resource, streams_of
from tilesat.costmodel.cooperative.work import Work, work_of
from tilesat.costmodel.tensix import phases_of


class Rates:
    """The chip's speeds, as time for the matmul at hand."""

    def __init__(self, problem: CooperativeProblem) -> None:
        chip = self.chip = problem.chip
        self.work = work_of(problem.matmul)
        self.cycle_ps = PS_PER_US / chip.clock_mhz
        self.phases = phases_of(problem.options.fidelity)
        self.ps_per_byte = {
            "port": self.cycle_ps / chip.port_bytes_per_cycle,
            "row": self.cycle_ps / chip.row_bytes_per_cycle,
            "bank": ps_per_byte(chip.bank_gb_s),
            "card": ps_per_byte(chip.card_read_gb_s),
        }

    def transfer_ps(self, resource: str, load: Value) -> Value:
        """The time that a load, in bytes a step, takes through a port, a row, a bank or the card."""
        return scale(load * self.work.steps, self.ps_per_byte[resource])

    def capacity(self, resource: str, time_ps: int) -> int:
        """The greatest load that `transfer_ps` prices at this time or less."""
        numerator, denominator = integer_ratio(self.ps_per_byte[resource])
        return time_ps * denominator // (numerator * self.work.steps)

    def write_ps(self, size_bytes: Value) -> Value:
        return scale(size_bytes, ps_per_byte(self.chip.card_write_gb_s))

    def copies_ps(self, a_banks: Value) -> Value:
        """Every bank of A after the first must be written a copy."""
        return (a_banks - 1) * self.write_ps(self.work.a_bytes)


@dataclass(frozen=True)
class GroupTime:
    """The terms that a group's mode, size and depth settle before any endpoint is chosen."""

    rates: Rates
    mode: Value
    members: Value
    depth: Value

    @property
    def _work(self) -> Work:
        return self.rates.work

    @cached_property
    def _products(self) -> Value:
        """The tile products of the member with the most columns."""
        return self._work.steps * self._work.most_columns(self.mode, self.members)

    @cached_property
    def _blocks(self) -> Value:
        return self._products // self.depth

    @cached_property
    def reader_ps(self) -> Value:
        """A reader asks for a block only when the previous one has arrived, so each pays the latency."""
        chip, cycle_ps = self.rates.chip, self.rates.cycle_ps
        read_bytes = self._products * (self._work.a_tile_bytes + self._work.b_tile_bytes)
        latency_ps = scale(self._blocks, chip.block_latency_cycles * cycle_ps)
        return latency_ps + scale(read_bytes, cycle_ps / chip.reader_bytes_per_cycle)

    @cached_property
    def compute_ps(self) -> Value:
        rates = self.rates
        return scale(self._products, rates.phases * rates.chip.tile_phase_cycles * rates.cycle_ps)

    @cached_property
    def member_ps(self) -> Value:
        """Each buffer holds two blocks, so reading and compute overlap."""
        return maximum(self.reader_ps, self.compute_ps)

    @cached_property
    def stagger_ps(self) -> Value:
        """The host starts the members one by one, so the last begins this much after the first."""
        return scale(self.members - 1, self.rates.chip.member_start_us * PS_PER_US)

    @cached_property
    def stall_ps(self) -> Value:
        """A port idles while its members wait for their other operand; less so with more members queued."""
        return scale(self.member_ps, self.rates.chip.stall_share)

    @cached_property
    def _repeats(self) -> Value:
        """How many times the whole matmul is computed."""
        return where(self.mode == Mode.INDEPENDENT, self.members, 1)

    @cached_property
    def card_ps(self) -> Value:
        """The reads at the whole card's rate.

        That rate was measured under a running matmul, so it includes stalls.
        """
        work = self._work
        b_columns = work.columns * self._repeats
        a_columns = where(
            self.mode == Mode.COOPERATIVE, work.most_columns(self.mode, self.members), b_columns
        )
        return self.rates.transfer_ps("card", a_columns * work.a_tile_bytes + b_columns * work.b_tile_bytes)

    @cached_property
    def multicast_ps(self) -> Value:
        """Every block has a rendezvous and then a multicast of A, and no member reads meanwhile."""
        if isinstance(self.mode, int) and self.mode != Mode.COOPERATIVE:
            return 0
        chip, cycle_ps = self.rates.chip, self.rates.cycle_ps
        sent_bytes = self._products * self._work.a_tile_bytes
        return (self.mode == Mode.COOPERATIVE) * (
            scale(self._blocks, chip.rendezvous_cycles * cycle_ps)
            + scale(sent_bytes, cycle_ps / chip.multicast_bytes_per_cycle)
            + scale(sent_bytes * maximum(self.members - 2, 0), cycle_ps / chip.fanout_bytes_per_cycle)
        )

    @cached_property
    def output_ps(self) -> Value:
        return self.rates.write_ps(self._work.out_bytes * self._repeats)

    @cached_property
    def launch_ps(self) -> Value:
        """The host sets up the group, starts its first member, and in the end polls each one."""
        chip = self.rates.chip
        once_ps = scale(PS_PER_US, chip.group_launch_us + chip.member_start_us)
        return once_ps + scale(self.members, chip.member_poll_us * PS_PER_US)

    @cached_property
    def least_reads_ps(self) -> Value:
        """What the reads take however well their endpoints are chosen."""
        return maximum(self.member_ps + self.stagger_ps, self.card_ps)

    @cached_property
    def serial_ps(self) -> Value:
        """The terms that overlap with no other."""
        return self.multicast_ps + self.output_ps + self.launch_ps

    def total_ps(self, busiest_ps: Value, a_banks: Value) -> Value:
        """One launch, given the time of the busiest port, row or bank, and the banks that hold A."""
        reads_ps = maximum(self.least_reads_ps, busiest_ps + self.stall_ps)
        return reads_ps + self.serial_ps + self.rates.copies_ps(a_banks)


def busiest_by_resource(rates: Rates, plan: Plan) -> dict[str, int]:
    loads = loads_by_resource(rates.chip, streams_of(rates.work, plan))
    return {resource: rates.transfer_ps(resource, max(loads[resource].values())) for resource in RESOURCES}


def launch_time_ps(rates: Rates, plan: Plan) -> int:
    group = GroupTime(rates, plan.mode, plan.members, plan.depth)
    return group.total_ps(
        max(busiest_by_resource(rates, plan).values()), Usage.of(plan.a_endpoints).bank_count
    )


def time_ps(problem: CooperativeProblem, plan: Plan) -> int:
    """The driver has no batch, so a batch is that many launches."""
    return problem.matmul.batch * launch_time_ps(Rates(problem), plan)
