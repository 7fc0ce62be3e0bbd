"""An event simulation of one cube core.

The simulation shares each instruction's duration with the cost formula, and nothing else. How instructions
overlap follows from the buffers alone.

Each pipe runs its instructions in program order, and an instruction waits only for earlier ones. So one walk
through the program gives every start time, with no queue of events.
"""

import itertools
from collections import deque
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, INPUT_TYPES, ps_of
from tilesat.costmodel.ascend.kernels import as_run
from tilesat.costmodel.ascend.operands import Operand, footprint_of
from tilesat.costmodel.ascend.pipes import (
    UNIT_BYTES,
    dequantisation_ps,
    fixpipe_ps,
    handshake_ps,
    issue_ps,
    load_ps,
    mac_ps,
    mmad_head_ps,
    mte1_ps,
)
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.ascend.schedule import Pass, passes_of
from tilesat.costmodel.ascend.tiles import Extent

L0_SLOTS = 2


class Pipe(StrEnum):
    MTE2 = "MTE2"
    MTE1 = "MTE1"
    MMAD = "MMAD"
    FIXPIPE = "Fixpipe"


@dataclass(frozen=True)
class Event:
    pipe: Pipe
    # Blocks and K steps count from 0. A load carries the number of the first step that it feeds.
    block: int
    step: int
    start_ps: int
    end_ps: int
    # The part of that span which a flagged instruction spends waiting for units.
    stalled_ps: int = 0
    # "A" or "B", for a load.
    operand: str = ""


@dataclass(frozen=True)
class Timeline:
    # In program order, which within one pipe is also the order in time.
    events: tuple[Event, ...]
    # When the last result is out, counted from the first load.
    end_ps: int
    # False if the simulation was stopped before the core's work was done.
    is_complete: bool

    def busy_ps(self, pipe: Pipe) -> int:
        return sum(each.end_ps - each.start_ps - each.stalled_ps for each in self.events if each.pipe == pipe)


def simulate(
    problem: AscendProblem, plan: Plan, *, core: int = 0, most_blocks: int | None = None
) -> Timeline:
    """A legal plan on one core whose loads all hit L2. The work grows with the K steps simulated."""
    machine, passes = _Core(problem, as_run(problem, plan)), passes_of(problem, plan, core)
    for block, work in enumerate(itertools.islice(passes, most_blocks)):
        machine.run(block, work)
    end_ps = machine.finished_ps
    if plan.through_ub and machine.events:
        end_ps += ps_of(problem.chip.ub_latency_us)
    return Timeline(tuple(machine.events), end_ps, next(passes, None) is None)


@dataclass
class _Stream:
    """One operand's way through L1."""

    name: str
    operand: Operand
    steps_per_load: int
    is_resident: bool
    # When each slot can be filled again, oldest first. The last one holds the current load.
    slots_free_ps: deque[int]
    loaded_ps: int = 0
    # The matrix of the batch that a resident operand belongs to.
    matrix: int | None = None


class _Core:
    def __init__(self, problem: AscendProblem, plan: Plan) -> None:
        self.problem, self.plan, self.kind = problem, plan, INPUT_TYPES[problem.matmul.dtype]
        self.events: list[Event] = []
        self.free_ps = dict.fromkeys(Pipe, 0)
        self.a = self._stream("A", footprint_of(problem).a, plan.stepKa, plan.keeps_a)
        self.b = self._stream("B", footprint_of(problem).b, plan.stepKb, plan.keeps_b)
        # When the last block is out, and dequantised if the vector cores do that.
        self.finished_ps = 0
        # The scalar unit runs ahead of the pipes, and no instruction starts before the unit has issued it.
        self.issued_ps = 0
        self.l0_free_ps = deque([0] * L0_SLOTS)
        # For each L0C buffer, when Fixpipe last emptied each of its units.
        units = plan.baseM * plan.baseN * ACCUMULATOR_BYTES // UNIT_BYTES
        self.emptied_ps = np.zeros((plan.dbL0C, units), np.int64)

    def _stream(self, name: str, operand: Operand, steps: int, is_resident: bool) -> _Stream:
        slots = 1 if is_resident else self.plan.l1BufferNum
        return _Stream(name, operand, steps, is_resident, deque([0] * slots))

    def run(self, block: int, work: Pass) -> None:
        matmul, plan, chip = self.problem.matmul, self.plan, self.problem.chip
        padded = round_up(work.height, FRACTAL), round_up(work.width, FRACTAL)
        extent, area = Extent(work.height, work.width, work.depth, *padded), padded[0] * padded[1]
        emptied_ps = self.emptied_ps[block % plan.dbL0C, : area * ACCUMULATOR_BYTES // UNIT_BYTES]
        for stream, outer in ((self.a, matmul.m), (self.b, matmul.n)):
            if stream.is_resident and stream.matrix != work.matrix:
                stream.matrix = work.matrix
                self._load(stream, outer, matmul.k, block, 0)
        # Of two loads for one step, the one of more steps has had its slot for longer, and is issued first.
        streams = [(self.a, work.height), (self.b, work.width)][:: 1 if plan.stepKa >= plan.stepKb else -1]
        for step in range(ceil_div(work.depth, plan.baseK)):
            left_k = work.depth - step * plan.baseK
            for stream, outer in streams:
                if not stream.is_resident and step % stream.steps_per_load == 0:
                    self._load(stream, outer, min(left_k, stream.steps_per_load * plan.baseK), block, step)
            is_first_or_last = step == 0 or left_k <= plan.baseK
            if is_first_or_last:
                padded_k = round_up(min(left_k, plan.baseK), self.kind.k_alignment)
                feed_ps = mte1_ps(chip, self.kind, *padded, padded_k, 1)
                mmad_ps = mac_ps(chip, self.kind, area * padded_k) + mmad_head_ps(chip, area)
            fed_ps = self._feed(feed_ps, block, step)
            if is_first_or_last:
                filled_ps = self._sweep(Pipe.MMAD, mmad_ps, fed_ps, emptied_ps, block, step)
            else:
                # A middle MMAD lasts as long as the first, which has already waited for every unit.
                start_ps = max(self.free_ps[Pipe.MMAD], fed_ps)
                self._record(Event(Pipe.MMAD, block, step, start_ps, start_ps + mmad_ps))
            self.l0_free_ps.append(self.free_ps[Pipe.MMAD] + handshake_ps(chip, area))
        # Only the last MMAD sets the units' bits to full.
        output_ps = fixpipe_ps(self.problem, plan, extent, work.stride, work.is_partial)
        emptied_ps[:] = self._sweep(Pipe.FIXPIPE, output_ps, 0, filled_ps, block, step)
        vector_ps = dequantisation_ps(self.problem, work.height * work.width)
        self.finished_ps = max(self.finished_ps, self.free_ps[Pipe.FIXPIPE]) + vector_ps

    def _issue(self, steps: int, loads: int) -> int:
        """Issues these K steps and loads, and returns the time at which the scalar unit starts on them."""
        start_ps = self.issued_ps
        self.issued_ps += issue_ps(self.problem, steps, loads)
        return start_ps

    def _load(self, stream: _Stream, outer: int, depth: int, block: int, step: int) -> None:
        start_ps = max(self.free_ps[Pipe.MTE2], stream.slots_free_ps.popleft(), self._issue(0, 1))
        stream.loaded_ps = start_ps + load_ps(self.problem, stream.operand, outer, depth, 1)
        stream.slots_free_ps.append(stream.loaded_ps)
        self._record(Event(Pipe.MTE2, block, step, start_ps, stream.loaded_ps, operand=stream.name))

    def _feed(self, duration_ps: int, block: int, step: int) -> int:
        """One K step of A and B, from their L1 slots into a free slot of L0A and L0B."""
        loaded_ps = max(self.a.loaded_ps, self.b.loaded_ps)
        start_ps = max(self.free_ps[Pipe.MTE1], self.l0_free_ps.popleft(), loaded_ps, self._issue(1, 0))
        end_ps = self.a.slots_free_ps[-1] = self.b.slots_free_ps[-1] = start_ps + duration_ps
        self._record(Event(Pipe.MTE1, block, step, start_ps, end_ps))
        return end_ps

    def _sweep(
        self, pipe: Pipe, duration_ps: int, ready_ps: int, units_ready_ps: np.ndarray, block: int, step: int
    ) -> np.ndarray:
        """An instruction that passes over L0C at an even speed. Returns when it is done with each unit.

        With UnitFlag the instruction waits at each unit for that unit's bit. Without, it waits for all first.
        """
        awaited_ps = units_ready_ps[0] if self.plan.unit_flag else units_ready_ps.max()
        start_ps = max(self.free_ps[pipe], ready_ps, int(awaited_ps))
        count = len(units_ready_ps)
        progress_ps = duration_ps * np.arange(count + 1) // count
        stalled_ps = np.maximum.accumulate(np.maximum(0, units_ready_ps - start_ps - progress_ps[:-1]))
        done_ps: np.ndarray = start_ps + stalled_ps + progress_ps[1:]
        self._record(Event(pipe, block, step, start_ps, int(done_ps[-1]), int(stalled_ps[-1])))
        return done_ps

    def _record(self, event: Event) -> None:
        self.events.append(event)
        self.free_ps[event.pipe] = event.end_ps
