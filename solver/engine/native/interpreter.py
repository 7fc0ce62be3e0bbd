"""The interpreter of bound programs, compiled once a process.

A search bounds a few hundred boxes at a time, some thirty times. With a NumPy call for each operation, the
calls cost far more than the arithmetic. In Python, the interpreter would read:

    box_steps, part_steps = schedule()
    for start in range(0, box_count, CHUNK_BOXES):
        alive = execute(box_steps, every box of the chunk)
        if part_count == 0:
            output[start : start + CHUNK_BOXES] = the result's cell
        for part in range(part_count):
            output += [(box, part) for box in execute(part_steps, alive)]

`execute` computes each cell in turn, drops each box that fails a check, and stops when none is left.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir

from tilesat.solver.engine.native.intervals import (
    INTERVAL_RULES,
    VECTOR,
    VECTOR_LANES,
    Interval,
    Lanes,
    arity,
)
from tilesat.solver.engine.native.ir_writer import FLOAT, INTEGER, POINTER
from tilesat.solver.engine.native.layout import (
    CHUNK_BOXES,
    HIGH,
    INTEGERS,
    POINTERS,
    SIDES,
    STEP_ITEMS,
    case_of,
)
from tilesat.solver.engine.native.schedule import CHUNK, Scheduler

# One bit for each box of a chunk.
_ALIVE = ir.IntType(CHUNK_BOXES)


@cache
def interpreter() -> Callable[..., int]:
    """Takes `POINTERS`, then `INTEGERS`, and gives the number of pairs that it wrote.

    It keeps the GIL, so threads may share one `memory`.
    """
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=1
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_Interpreter().module())), machine)
    engine.finalize_object()
    signature = ctypes.PYFUNCTYPE(
        ctypes.c_int64, *[ctypes.c_void_p] * len(POINTERS), *[ctypes.c_int64] * len(INTEGERS)
    )
    function: Any = signature(engine.get_function_address("interpret"))
    # The code lives only as long as its engine.
    function.engine = engine
    return function


class _Interpreter(Scheduler):
    def __init__(self) -> None:
        super().__init__("interpret")
        self._alive, self._alive_boxes = self.variable(_ALIVE(0)), self.variable(_ALIVE(0))
        self._step, self._pair_count = self.variable(POINTER(None)), self.variable(INTEGER(0))

    def module(self) -> ir.Module:
        builder, arguments = self.builder, self.arguments
        self.schedule()
        # Turn 0 runs the box steps, and turn 1 + i those of part i: one copy of `execute` serves both.
        with (
            self.loop(arguments["box_count"], CHUNK_BOXES) as start,
            self.loop(builder.add(arguments["part_count"], INTEGER(1))) as turn,
        ):
            is_box_turn, part = self.is_zero(turn), builder.sub(turn, INTEGER(1))
            alive = builder.select(is_box_turn, self._boxes_from(start), builder.load(self._alive_boxes))
            builder.store(alive, self._alive)
            first = builder.select(is_box_turn, self.first_box_step, self.first_part_step)
            end = builder.select(is_box_turn, self.box_steps_end, self.part_steps_end)
            self._execute(builder.load(first, typ=POINTER), end, start, part)
            with builder.if_else(is_box_turn) as (after_boxes, after_part):
                with after_boxes:
                    builder.store(builder.load(self._alive), self._alive_boxes)
                    with builder.if_then(self.is_zero(arguments["part_count"])):
                        bounds = builder.load(self.result_place, typ=CHUNK, align=8)
                        builder.store(bounds, self.address("output", start), align=8)
                with after_part:
                    self._write_survivors(start, part)
        builder.ret(builder.load(self._pair_count))
        return builder.module

    def _boxes_from(self, start: ir.Value) -> ir.Value:
        """The bits of the chunk's boxes. The last chunk has spare lanes."""
        builder = self.builder
        spare = builder.sub(builder.add(start, INTEGER(CHUNK_BOXES)), self.arguments["box_count"])
        spare = builder.select(builder.icmp_signed(">", spare, INTEGER(0)), spare, INTEGER(0))
        return builder.lshr(_ALIVE(-1), builder.trunc(spare, _ALIVE))

    def _execute(self, first: ir.Value, end: ir.Value, start: ir.Value, part: ir.Value) -> None:
        builder = self.builder
        builder.store(first, self._step)
        following, dispatch, stopped = (builder.append_basic_block() for _ in range(3))
        builder.branch(following)
        builder.position_at_end(following)
        step = builder.load(self._step, typ=POINTER)
        builder.cbranch(builder.icmp_unsigned("==", step, end), stopped, dispatch)
        builder.position_at_end(dispatch)
        builder.store(self.address(step, INTEGER(STEP_ITEMS)), self._step)
        switch = builder.switch(self.item(step, INTEGER(0)), stopped)

        def places(name: str, side: int, count: int) -> list[ir.Value]:
            """Starts the code of a case. The first place is the result's."""
            switch.add_case(case_of(name, side), case := builder.append_basic_block())
            builder.position_at_end(case)
            return [self.item(step, INTEGER(1 + position), POINTER) for position in range(count)]

        builder.cbranch(self._none_passes(places("check", HIGH, 3)[1 + HIGH]), stopped, following)
        self._look_up(*places("table", 0, 3), start=start)
        builder.branch(following)
        result, table, indices = places("table", 1, 3)
        self.fill(result, self.item(table, self.item(indices, part), FLOAT))
        builder.branch(following)
        for name, rule in INTERVAL_RULES.items():
            for side in SIDES:
                result, *operands = places(name, side, 1 + 2 * arity(rule))
                self._apply(rule, side, result, operands)
                builder.branch(following)
        builder.position_at_end(stopped)

    def _none_passes(self, highs: ir.Value) -> ir.Value:
        builder = self.builder
        may_hold = builder.fcmp_ordered(">", builder.load(highs, typ=CHUNK, align=8), CHUNK(None))
        alive = builder.and_(builder.load(self._alive), builder.bitcast(may_hold, _ALIVE))
        builder.store(alive, self._alive)
        return self.is_zero(alive)

    def _look_up(self, result: ir.Value, table: ir.Value, indices: ir.Value, *, start: ir.Value) -> None:
        """Spare lanes repeat the first, since stale memory may read as subnormal floats, which are slow."""
        builder = self.builder
        left = builder.sub(self.arguments["box_count"], start)
        lanes = builder.select(
            builder.icmp_signed("<", left, INTEGER(CHUNK_BOXES)), left, INTEGER(CHUNK_BOXES)
        )
        indices = self.address(indices, start)
        self.fill(result, self.item(table, self.item(indices, INTEGER(0)), FLOAT))
        with self.loop(lanes) as lane:
            builder.store(self.item(table, self.item(indices, lane), FLOAT), self.address(result, lane))

    def _apply(
        self, rule: Callable[..., Interval], side: int, result: ir.Value, operands: list[ir.Value]
    ) -> None:
        builder = self.builder
        with self.loop(CHUNK_BOXES, VECTOR_LANES) as lane:
            # The loads of the sides that the rule does not use are dead code, and never run.
            cells = [
                Lanes(builder, builder.load(self.address(place, lane), typ=VECTOR, align=8))
                for place in operands
            ]
            value = rule(*map(Interval, cells[::2], cells[1::2]))[side].value
            builder.store(value, self.address(result, lane), align=8)

    def _write_survivors(self, start: ir.Value, part: ir.Value) -> None:
        builder = self.builder
        with self.while_loop(lambda: builder.not_(self.is_zero(builder.load(self._alive)))):
            alive = builder.load(self._alive)
            builder.store(builder.and_(alive, builder.sub(alive, _ALIVE(1))), self._alive)
            box = builder.add(start, builder.zext(builder.cttz(alive, ir.IntType(1)(1)), INTEGER))
            pair = self.address("output", builder.shl(self.add_to(self._pair_count, 1), INTEGER(1)))
            self.set_items(pair, box, part)
