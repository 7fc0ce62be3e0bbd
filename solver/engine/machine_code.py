"""The interpreter of bound programs, compiled once a process. Importing it imports LLVM.

A search bounds a few hundred boxes at a time, some thirty times. With a NumPy call for each operation, the
calls cost far more than the arithmetic. A cell holds one bound, low or high, of one instruction's value, for
a chunk of boxes. In Python, the interpreter would read:

    for cell in reversed(cells):
        if cell is the result, or a check on one of `checked_mask`, or read by a cell that is scheduled:
            if its field_mask & part_mask:   schedule it in part_steps
            elif its field_mask & box_mask:  schedule it in box_steps
            else:                            fill it with its bound over all plans
    for start in range(0, box_count, CHUNK_BOXES):
        alive = execute(box_steps, every box of the chunk)
        bounds[start : start + CHUNK_BOXES] = the result's cell
        for part in range(part_count):
            survivors[part, chunk] = execute(part_steps, alive)

`execute` computes each cell in turn, drops each box that fails a check, and stops when none is left.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir

from tilesat.solver.engine.intervals import INTERVAL_RULES, VECTOR, VECTOR_LANES, Interval, Lanes
from tilesat.solver.engine.ir_writer import FLOAT, INTEGER, FunctionWriter

# Boxes that go through the program together: enough to repay the dispatch, few enough to stay in cache.
CHUNK_BOXES = 32
OPCODES = {name: opcode for opcode, name in enumerate((*INTERVAL_RULES, "table", "check"))}
# The integers of one instruction. A table has its first item in `a`, and its field in `b`.
INSTRUCTION = ("opcode", "field_mask", "a", "b", "c")
# The 8-byte items of `memory` that an instruction needs: two cells, each with a place in the three lists.
MEMORY_ITEMS = 2 * (CHUNK_BOXES + 3)

# `ranges` has each cell's bound over all plans, and `index_starts` where each field's indices begin.
_POINTERS = ("program", "ranges", "tables", "memory", "index_starts", "box_indices", "part_indices", "output")
_INTEGERS = ("cell_count", "box_count", "part_count", "box_mask", "part_mask", "checked_mask", "result_cell")
_ALIVE = ir.IntType(CHUNK_BOXES)
_SIDES = _LOW, _HIGH = 0, 1


@cache
def interpreter() -> Callable[..., None]:
    """Takes `_POINTERS`, then `_INTEGERS`. It keeps the GIL, so threads may share one `memory`.

    `output` gets the bounds if there are no parts, and else the survivors.
    """
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=1
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_Interpreter().module())), machine)
    engine.finalize_object()
    signature = ctypes.PYFUNCTYPE(
        None, *[ctypes.c_void_p] * len(_POINTERS), *[ctypes.c_int64] * len(_INTEGERS)
    )
    function: Any = signature(engine.get_function_address("interpret"))
    # The code lives only as long as its engine.
    function.engine = engine
    return function


class _Interpreter(FunctionWriter):
    def __init__(self) -> None:
        super().__init__("interpret", _POINTERS, _INTEGERS)
        builder, cells = self.builder, self.arguments["cell_count"]
        # Three lists follow the cells in memory.
        self._is_read, self._box_steps, self._part_steps = (
            self.address("memory", builder.mul(cells, INTEGER(CHUNK_BOXES + position)))
            for position in range(3)
        )
        # The steps are found last first, so each list grows down from its end.
        self._first_box_step, self._first_part_step = self.variable(cells), self.variable(cells)
        self._alive, self._alive_boxes = self.variable(_ALIVE(0)), self.variable(_ALIVE(0))

    def module(self) -> ir.Module:
        builder, arguments = self.builder, self.arguments
        self._schedule()
        # Pass 0 runs the box steps, and pass 1 + i those of part i: one copy of `execute` serves both.
        with (
            self.loop(arguments["box_count"], CHUNK_BOXES) as start,
            self.loop(builder.add(arguments["part_count"], INTEGER(1))) as turn,
        ):
            is_box_pass, part = self.is_zero(turn), builder.sub(turn, INTEGER(1))
            builder.store(
                builder.select(is_box_pass, _ALIVE(-1), builder.load(self._alive_boxes)), self._alive
            )
            first = builder.load(
                builder.select(is_box_pass, self._first_box_step, self._first_part_step), typ=INTEGER
            )
            self._execute(builder.select(is_box_pass, self._box_steps, self._part_steps), first, start, part)
            with builder.if_else(is_box_pass) as (after_boxes, after_part):
                with after_boxes:
                    builder.store(builder.load(self._alive), self._alive_boxes)
                    with builder.if_then(self.is_zero(arguments["part_count"])):
                        self._write_bounds(start)
                with after_part:
                    self._write_survivors(start, part)
        builder.ret_void()
        return builder.module

    # Scheduling

    def _schedule(self) -> None:
        builder, arguments, cells = self.builder, self.arguments, self.arguments["cell_count"]
        with self.loop(cells) as cell:
            is_result = builder.icmp_signed("==", cell, arguments["result_cell"])
            builder.store(builder.zext(is_result, INTEGER), self.address(self._is_read, cell))
        reads = self.constants("reads", [_cells_read(name, side) for name in OPCODES for side in _SIDES])
        with self.loop(cells) as count:
            cell = builder.sub(builder.sub(cells, INTEGER(1)), count)
            case, fields = self._case(cell), self._item(cell, "field_mask")
            is_check = builder.icmp_signed("==", case, INTEGER(2 * OPCODES["check"] + _HIGH))
            is_wanted = builder.or_(
                builder.not_(self.is_zero(self.item(self._is_read, cell))),
                builder.and_(is_check, self.overlaps(fields, "checked_mask")),
            )
            of_part = self.overlaps(fields, "part_mask")
            varies = builder.or_(builder.or_(of_part, is_check), self.overlaps(fields, "box_mask"))
            with builder.if_then(is_wanted), builder.if_else(varies) as (if_varying, otherwise):
                with if_varying:
                    self._mark_operands(cell, self.item(reads, case))
                    first = builder.select(of_part, self._first_part_step, self._first_box_step)
                    builder.store(
                        position := builder.sub(builder.load(first, typ=INTEGER), INTEGER(1)), first
                    )
                    steps = builder.select(of_part, self._part_steps, self._box_steps)
                    builder.store(cell, self.address(steps, position))
                with otherwise:
                    self._fill(cell, self.item("ranges", cell, FLOAT))

    def _mark_operands(self, cell: ir.Value, cells_read: ir.Value) -> None:
        builder = self.builder
        for bit, (operand, side) in enumerate((operand, side) for operand in "abc" for side in _SIDES):
            with builder.if_then(builder.trunc(builder.lshr(cells_read, INTEGER(bit)), ir.IntType(1))):
                builder.store(
                    INTEGER(1), self.address(self._is_read, self._operand_cell(cell, operand, side))
                )

    # Executing

    def _execute(self, steps: ir.Value, first: ir.Value, start: ir.Value, part: ir.Value) -> None:
        builder, count = self.builder, self.builder.sub(self.arguments["cell_count"], first)
        stopped = builder.append_basic_block()
        with builder.if_then(builder.not_(self.is_zero(count))), self.loop(count) as position:
            cell, done = self.item(steps, builder.add(first, position)), builder.append_basic_block()
            switch = builder.switch(self._case(cell), done)
            for name, side in ((name, side) for name in OPCODES for side in _SIDES):
                switch.add_case(2 * OPCODES[name] + side, case := builder.append_basic_block())
                builder.position_at_end(case)
                if name == "check":
                    builder.cbranch(self._none_passes(cell), stopped, done)
                    continue
                if name == "table":
                    self._look_up(cell, start, part)
                else:
                    self._apply(INTERVAL_RULES[name], cell, side)
                builder.branch(done)
            builder.position_at_end(done)
        builder.branch(stopped)
        builder.position_at_end(stopped)

    def _none_passes(self, cell: ir.Value) -> ir.Value:
        builder, chunk = self.builder, ir.VectorType(FLOAT, CHUNK_BOXES)
        highs = builder.load(self._lane(self._operand_cell(cell, "a", _HIGH), INTEGER(0)), typ=chunk, align=8)
        may_hold = builder.bitcast(builder.fcmp_ordered(">", highs, chunk(None)), _ALIVE)
        builder.store(alive := builder.and_(builder.load(self._alive), may_hold), self._alive)
        return self.is_zero(alive)

    def _look_up(self, cell: ir.Value, start: ir.Value, part: ir.Value) -> None:
        builder = self.builder
        table, first = (
            self.address("tables", self._item(cell, "a")),
            self.item("index_starts", self._item(cell, "b")),
        )
        with builder.if_else(self.overlaps(self._item(cell, "field_mask"), "part_mask")) as (of_part, of_box):
            with of_part:
                self._fill(cell, self.item(table, self.item("part_indices", builder.add(first, part)), FLOAT))
            with of_box:
                # The last chunk repeats the last box in its spare lanes.
                last_box = builder.sub(self.arguments["box_count"], INTEGER(1))
                with self.loop(CHUNK_BOXES) as lane:
                    box = builder.add(start, lane)
                    box = builder.select(builder.icmp_signed("<", box, last_box), box, last_box)
                    index = self.item("box_indices", builder.add(first, box))
                    builder.store(self.item(table, index, FLOAT), self._lane(cell, lane))

    def _apply(self, rule: Callable[..., Interval], cell: ir.Value, side: int) -> None:
        builder = self.builder
        operands = [
            [self._lane(self._operand_cell(cell, operand, each), INTEGER(0)) for each in _SIDES]
            for operand in "abc"[: _arity(rule)]
        ]
        with self.loop(CHUNK_BOXES, VECTOR_LANES) as lane:

            def read(operand: ir.Value) -> Lanes:
                return Lanes(builder, builder.load(self.address(operand, lane), typ=VECTOR, align=8))

            result = rule(*(Interval(read(low), read(high)) for low, high in operands))
            builder.store(result[side].value, self._lane(cell, lane), align=8)

    def _fill(self, cell: ir.Value, value: ir.Value) -> None:
        builder, zeros = self.builder, ir.Constant(ir.VectorType(ir.IntType(32), CHUNK_BOXES), None)
        first = builder.insert_element(ir.VectorType(FLOAT, CHUNK_BOXES)(None), value, INTEGER(0))
        builder.store(builder.shuffle_vector(first, first, zeros), self._lane(cell, INTEGER(0)), align=8)

    def _write_bounds(self, start: ir.Value) -> None:
        result, chunk = (
            self._lane(self.arguments["result_cell"], INTEGER(0)),
            ir.VectorType(FLOAT, CHUNK_BOXES),
        )
        self.builder.store(
            self.builder.load(result, typ=chunk, align=8), self.address("output", start), align=8
        )

    def _write_survivors(self, start: ir.Value, part: ir.Value) -> None:
        builder, chunk_boxes = self.builder, INTEGER(CHUNK_BOXES)
        chunks = builder.udiv(builder.add(self.arguments["box_count"], INTEGER(CHUNK_BOXES - 1)), chunk_boxes)
        position = builder.add(builder.mul(part, chunks), builder.udiv(start, chunk_boxes))
        word = builder.gep(self.arguments["output"], [position], source_etype=_ALIVE)
        builder.store(builder.load(self._alive), word)

    # Cell 2i + side belongs to instruction i.

    def _item(self, cell: ir.Value, name: str) -> ir.Value:
        builder = self.builder
        first = builder.mul(builder.lshr(cell, INTEGER(1)), INTEGER(len(INSTRUCTION)))
        return self.item("program", builder.add(first, INTEGER(INSTRUCTION.index(name))))

    def _case(self, cell: ir.Value) -> ir.Value:
        builder = self.builder
        return builder.add(
            builder.shl(self._item(cell, "opcode"), INTEGER(1)), builder.and_(cell, INTEGER(1))
        )

    def _operand_cell(self, cell: ir.Value, operand: str, side: int) -> ir.Value:
        return self.builder.add(self.builder.shl(self._item(cell, operand), INTEGER(1)), INTEGER(side))

    def _lane(self, cell: ir.Value, lane: ir.Value) -> ir.Value:
        return self.address("memory", self.builder.add(self.builder.mul(cell, INTEGER(CHUNK_BOXES)), lane))


def _arity(rule: Callable[..., Interval]) -> int:
    return len(inspect.signature(rule).parameters)


def _cells_read(name: str, side: int) -> int:
    """Bit 2i + s says that this side of the result depends on side s of operand i."""
    if name not in INTERVAL_RULES:
        return (name == "check") << _HIGH
    rule = INTERVAL_RULES[name]
    function = ir.Function(ir.Module(), ir.FunctionType(VECTOR, [VECTOR] * 2 * _arity(rule)), "rule")
    builder = ir.IRBuilder(function.append_basic_block())
    cells = [Lanes(builder, argument) for argument in function.args]
    pending, bits = [rule(*map(Interval, cells[::2], cells[1::2]))[side].value], 0
    while pending:
        if isinstance(value := pending.pop(), ir.Argument):
            bits |= 1 << function.args.index(value)
        pending += getattr(value, "operands", ())
    return bits
