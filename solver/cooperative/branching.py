"""Best-first branch and bound over subproblems, each of which CP-SAT solves. Imports OR-Tools.

A subproblem is a mode, a member count, a number of banks for A and a collision limit. Its time only grows
with that of its busiest wall, so each is searched along that one axis, from an admissible bound upwards.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from tilesat.costmodel.cooperative.plan import Mode, Plan
from tilesat.costmodel.cooperative.time import launch_time_ps
from tilesat.solver.cooperative.doors import Doors, door_choices
from tilesat.solver.cooperative.floors import Floors
from tilesat.solver.cooperative.group import Group, Request
from tilesat.solver.cooperative.packing import Packing
from tilesat.solver.cooperative.probe import probe

# Probes start at the bound, then this far above it, and three times as far after each failure.
FIRST_STRIDE = 0.001
# CP-SAT's deterministic seconds for one search, and what building one model counts for.
WORK_LIMIT = 0.25
MODEL_WORK = 0.003
# Past the limit, only subproblems that might gain this much are pursued, up to twice the limit.
LAST_GAIN = 0.005
# With this much work done and still no plan, each failure lengthens the stride of every subproblem.
PATIENT_WORK = WORK_LIMIT / 4

# Among equal times: fewer members, then fewer collisions, then split before cooperative.
Rank = tuple[int, int, bool]


@dataclass
class Subproblem:
    group: Group
    doors: Doors
    a_banks: int
    # No plan that is still unexplored has a faster busiest wall.
    wall_ps: int
    # Two ever tighter and dearer bounds, each applied when the subproblem comes to the front.
    unapplied_floors: Floors | None
    packing: Packing | None = None
    stride: float = 0.0
    has_plan: bool = False

    @property
    def bound_ps(self) -> int:
        return self.group.time.total_ps(self.wall_ps, self.a_banks)

    @property
    def rank(self) -> Rank:
        return self.group.members, self.doors.max_collisions, self.group.mode == Mode.COOPERATIVE


@dataclass(frozen=True)
class Answer:
    """Times are of one launch."""

    plan: Plan
    time_ps: int
    bound_ps: int


class BranchAndBound:
    def __init__(self, request: Request, deadline_ps: int | None = None) -> None:
        """Plans that take longer than `deadline_ps` a launch are of no interest."""
        self.request, self.deadline_ps = request, deadline_ps
        self._choices = [(doors, Floors(request, doors)) for doors in door_choices(request)]
        self._packings: dict[tuple[Group, Doors], Packing] = {}
        self._queue: list[tuple[int, Rank, int, Subproblem]] = []
        self._serial = count()
        self._best: tuple[int, Rank, Plan] | None = None
        self._least_reads_ps: int | None = None
        # The bounds of subproblems that a work limit left open.
        self._open_bounds: list[int] = []
        self._work = 0.0
        self._planless_stride = 0.0

    def best(self, classes: Iterable[tuple[int, int]]) -> Answer | None:
        """The best plan of these modes and member counts, which rise within a mode."""
        splits = []
        for mode, members in classes:
            if mode == Mode.SPLIT:
                splits.append(members)
            else:
                for group in self.request.groups(mode, members):
                    self._add(group)
        for members in splits:
            for group in self.request.groups(Mode.SPLIT.value, members):
                floor_ps = self._larger_splits_ps(group)
                self._explore_below(floor_ps)
                if not self._may_win(floor_ps, (members, 0, False)):
                    return self._finish()
                self._add(group)
        return self._finish()

    def floor_ps(self, groups: Iterable[Group]) -> int | None:
        """A quick bound on one launch of any of these groups; None if there are none."""
        for group in groups:
            self._add(group)
        return self._queue[0][0] if self._queue else None

    def _larger_splits_ps(self, group: Group) -> int:
        """A bound for all splits this large or larger: they read the same bytes, and launch no faster."""
        time = group.time
        if self._least_reads_ps is None:
            self._least_reads_ps = min(
                max(time.card_ps, floors.fluid_ps(group, a_banks)) + time.rates.copies_ps(a_banks)
                for _, floors in self._choices
                for a_banks in range(1, (floors.banks if self.request.may_shard else 1) + 1)
            )
        return self._least_reads_ps + time.serial_ps

    def _finish(self) -> Answer | None:
        self._explore_below(None)
        if self._best is None:
            return None
        time_ps, _, plan = self._best
        return Answer(plan, time_ps, min([time_ps, *self._open_bounds]))

    def _add(self, group: Group) -> None:
        # A wall this fast is already hidden behind the members and the card.
        hidden_ps = group.time.floor_ps - group.time.stall_ps
        for doors, floors in self._choices:
            for a_banks in group.a_bank_counts:
                if a_banks > floors.banks:
                    break
                self._push(
                    Subproblem(group, doors, a_banks, max(floors.fluid_ps(group, a_banks), hidden_ps), floors)
                )

    def _push(self, subproblem: Subproblem) -> None:
        heapq.heappush(self._queue, (subproblem.bound_ps, subproblem.rank, next(self._serial), subproblem))

    def _limit_ps(self, rank: Rank) -> int | None:
        """The longest time at which a plan of this rank would be the best so far."""
        if self._best is None:
            return self.deadline_ps
        time_ps, best_rank, _ = self._best
        return time_ps if rank < best_rank else time_ps - 1

    def _may_win(self, bound_ps: int, rank: Rank) -> bool:
        limit_ps = self._limit_ps(rank)
        return limit_ps is None or bound_ps <= limit_ps

    def _explore_below(self, horizon_ps: int | None) -> None:
        while self._queue and (horizon_ps is None or self._queue[0][0] <= horizon_ps):
            bound_ps, rank, _, subproblem = heapq.heappop(self._queue)
            if not self._may_win(bound_ps, rank):
                continue
            if floors := subproblem.unapplied_floors:
                subproblem.wall_ps = max(
                    subproblem.wall_ps, floors.whole_ps(subproblem.group, subproblem.a_banks)
                )
                subproblem.unapplied_floors = None
                self._push(subproblem)
            elif subproblem.packing is None:
                self._tighten(subproblem)
            elif self._is_worth_work(bound_ps):
                self._probe(subproblem, subproblem.packing)
            else:
                self._open_bounds.append(bound_ps)

    def _is_worth_work(self, bound_ps: int) -> bool:
        if self._best is None or self._work < WORK_LIMIT:
            return True
        return self._work < 2 * WORK_LIMIT and bound_ps < self._best[0] * (1 - LAST_GAIN)

    def _ceiling_ps(self, subproblem: Subproblem) -> int | None:
        """The slowest wall with which the subproblem would give the best plan so far."""
        limit_ps = self._limit_ps(subproblem.rank)
        return None if limit_ps is None else subproblem.wall_ps + limit_ps - subproblem.bound_ps

    def _tighten(self, subproblem: Subproblem) -> None:
        if not subproblem.group.is_legal:
            return
        key = subproblem.group, subproblem.doors
        if key not in self._packings:
            self._packings[key] = Packing(*key)
        packing = subproblem.packing = self._packings[key]
        wall_ps = packing.least_wall_ps(subproblem.a_banks, subproblem.wall_ps, self._ceiling_ps(subproblem))
        if wall_ps is not None:
            subproblem.wall_ps = wall_ps
            self._push(subproblem)

    def _probe(self, subproblem: Subproblem, packing: Packing) -> None:
        if self._best is None and self._work >= PATIENT_WORK:
            self._planless_stride = min(max(2 * self._planless_stride, FIRST_STRIDE), 1.0)
            subproblem.stride = max(subproblem.stride, self._planless_stride)
        elif self._work >= WORK_LIMIT:
            subproblem.stride = max(subproblem.stride, LAST_GAIN / 2)
        low_ps, ceiling_ps = subproblem.wall_ps, self._ceiling_ps(subproblem)
        wall_ps = low_ps + int(low_ps * subproblem.stride)
        if ceiling_ps is not None:
            wall_ps = min(wall_ps, (low_ps + ceiling_ps) // 2 if subproblem.has_plan else ceiling_ps)
        outcome = probe(subproblem.group, subproblem.doors, packing, subproblem.a_banks, wall_ps)
        self._work += outcome.work + MODEL_WORK
        if outcome.plan is not None:
            self._best = launch_time_ps(self.request.rates, outcome.plan), subproblem.rank, outcome.plan
            subproblem.has_plan = True
            self._push(subproblem)
            return
        if not outcome.decided:
            self._open_bounds.append(subproblem.bound_ps)
        longer_ps = packing.next_wall_ps(wall_ps)
        if longer_ps is not None:
            subproblem.wall_ps, subproblem.stride = longer_ps, max(3 * subproblem.stride, FIRST_STRIDE)
            self._push(subproblem)
