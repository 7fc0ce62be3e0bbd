"""The interpreter of bound programs, compiled once a process. Importing it imports LLVM.

A search bounds a few hundred boxes at a time, some thirty times. With a NumPy call for each operation, the
calls cost far more than the arithmetic. In Python, the interpreter would read:

    for start in range(0, box_count, CHUNK_BOXES):
        for part in range(part_count):
            for slot, (opcode, field_mask, a, b, c, low, high) in enumerate(program):
                if field_mask & part_mask or (field_mask & box_mask and part == 0):
                    memory[slot] = RULES[opcode](memory[a], memory[b], memory[c])  # Or a table's items.
                    if opcode == CONSTRAINT and it fails in every box and part > 0:
                        break
                elif start == part == 0:
                    memory[slot] = low, high
            bounds[part, start : start + CHUNK_BOXES] = memory[slot][side]
"""

import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding, ir

from tilesat.solver.engine.intervals import INTERVAL_RULES, VECTOR, VECTOR_LANES, Interval, Lanes

# Boxes that go through the program together: enough to repay the dispatch, few enough to stay in cache.
CHUNK_BOXES = 32
OPCODES = {name: opcode for opcode, name in enumerate((*INTERVAL_RULES, "table"))}
# The floats of one instruction.
INSTRUCTION = ("opcode", "field_mask", "a", "b", "c", "low", "high")

_INTEGER, _FLOAT = ir.IntType(64), ir.DoubleType()
_POINTERS = ("program", "tables", "indices", "index_starts", "bounds", "memory")
_INTEGERS = ("program_length", "box_count", "part_count", "box_mask", "part_mask", "side")


@cache
def interpreter() -> Callable[..., None]:
    """Takes `_POINTERS`, then `_INTEGERS`. It keeps the GIL, so threads may share one `memory`."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=1
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_Writer().module())), machine)
    engine.finalize_object()
    signature = ctypes.PYFUNCTYPE(
        None, *[ctypes.c_void_p] * len(_POINTERS), *[ctypes.c_int64] * len(_INTEGERS)
    )
    function: Any = signature(engine.get_function_address("interpret"))
    # The code lives only as long as its engine.
    function.engine = engine
    return function


class _Writer:
    def __init__(self) -> None:
        types = [*[ir.PointerType()] * len(_POINTERS), *[_INTEGER] * len(_INTEGERS)]
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), types), "interpret")
        self._arguments = dict(zip((*_POINTERS, *_INTEGERS), function.args, strict=True))
        self._builder = ir.IRBuilder(function.append_basic_block())

    def module(self) -> ir.Module:
        builder, arguments = self._builder, self._arguments
        last_slot = builder.alloca(_INTEGER)
        with (
            self._loop(arguments["box_count"], CHUNK_BOXES) as start,
            self._loop(arguments["part_count"]) as part,
        ):
            stopped = builder.append_basic_block()
            with self._loop(arguments["program_length"]) as slot:
                builder.store(slot, last_slot)
                self._step(slot, start, part, stopped)
            builder.branch(stopped)
            builder.position_at_end(stopped)
            first, last = (
                builder.add(builder.mul(part, arguments["box_count"]), start),
                builder.load(last_slot),
            )
            with self._loop(CHUNK_BOXES, VECTOR_LANES) as lane:
                bound = builder.load(self._cell(last, arguments["side"], lane), typ=VECTOR, align=8)
                builder.store(bound, self._address("bounds", builder.add(first, lane)), align=8)
        builder.ret_void()
        return builder.module

    def _step(self, slot: ir.Value, start: ir.Value, part: ir.Value, stopped: ir.Block) -> None:
        builder, arguments = self._builder, self._arguments
        fields, is_first_part = self._item(slot, "field_mask"), self._is_zero(part)
        changed = builder.or_(
            arguments["part_mask"], builder.select(is_first_part, arguments["box_mask"], _INTEGER(0))
        )
        with builder.if_else(self._is_zero(builder.and_(fields, changed))) as (is_unchanged, otherwise):
            with is_unchanged, builder.if_then(self._is_zero(builder.or_(start, part))):
                self._fill(slot, self._item(slot, "low", _FLOAT), self._item(slot, "high", _FLOAT))
            with otherwise:
                operands, done = [self._item(slot, name) for name in "abc"], builder.append_basic_block()
                switch = builder.switch(self._item(slot, "opcode"), done)
                for name, opcode in OPCODES.items():
                    switch.add_case(opcode, case := builder.append_basic_block())
                    builder.position_at_end(case)
                    if name == "table":
                        self._look_up(slot, operands[0], operands[1], start, part)
                    else:
                        self._apply(INTERVAL_RULES[name], slot, operands)
                    if name == "constraint":
                        # The first part runs to the end: the others reuse what depends on the box alone.
                        builder.cbranch(builder.or_(is_first_part, self._may_hold(slot)), done, stopped)
                    else:
                        builder.branch(done)
                builder.position_at_end(done)

    def _may_hold(self, slot: ir.Value) -> ir.Value:
        builder, chunk = self._builder, ir.VectorType(_FLOAT, CHUNK_BOXES)
        highs = builder.load(self._cell(slot, 1, _INTEGER(0)), typ=chunk, align=8)
        bits = builder.bitcast(builder.fcmp_ordered(">", highs, chunk(None)), ir.IntType(CHUNK_BOXES))
        return builder.not_(self._is_zero(bits))

    def _fill(self, slot: ir.Value, *sides: ir.Value) -> None:
        builder, zeros = self._builder, ir.Constant(ir.VectorType(ir.IntType(32), VECTOR_LANES), None)
        with self._loop(CHUNK_BOXES, VECTOR_LANES) as lane:
            for side, value in enumerate(sides):
                first = builder.insert_element(VECTOR(None), value, _INTEGER(0))
                builder.store(
                    builder.shuffle_vector(first, first, zeros), self._cell(slot, side, lane), align=8
                )

    def _look_up(
        self, slot: ir.Value, table: ir.Value, field: ir.Value, start: ir.Value, part: ir.Value
    ) -> None:
        builder = self._builder
        first = builder.load(self._address("index_starts", field), typ=_INTEGER)

        def item(position: ir.Value) -> ir.Value:
            index = builder.load(self._address("indices", builder.add(first, position)), typ=_INTEGER)
            return builder.load(self._address("tables", builder.add(table, index)), typ=_FLOAT)

        of_part = builder.and_(self._item(slot, "field_mask"), self._arguments["part_mask"])
        with builder.if_else(self._is_zero(of_part)) as (is_of_box, otherwise):
            with is_of_box, self._loop(CHUNK_BOXES) as lane:
                value = item(builder.add(start, lane))
                for side in range(2):
                    builder.store(value, self._cell(slot, side, lane))
            with otherwise:
                self._fill(slot, *[item(part)] * 2)

    def _is_zero(self, value: ir.Value) -> ir.Value:
        return self._builder.icmp_signed("==", value, value.type(0))

    def _apply(self, rule: Callable[..., Interval], slot: ir.Value, operands: list[ir.Value]) -> None:
        builder, arity = self._builder, len(inspect.signature(rule).parameters)
        with self._loop(CHUNK_BOXES, VECTOR_LANES) as lane:

            def read(operand: ir.Value, side: int) -> Lanes:
                return Lanes(builder, builder.load(self._cell(operand, side, lane), typ=VECTOR, align=8))

            result = rule(*(Interval(read(operand, 0), read(operand, 1)) for operand in operands[:arity]))
            for side, bound in enumerate(result):
                builder.store(bound.value, self._cell(slot, side, lane), align=8)

    @contextmanager
    def _loop(self, stop: Any, step: int = 1) -> Iterator[ir.Value]:
        """`for counter in range(0, stop, step)`, for a `stop` above 0."""
        builder = self._builder
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        counter = builder.phi(_INTEGER)
        counter.add_incoming(_INTEGER(0), before)
        yield counter
        following = builder.add(counter, _INTEGER(step))
        counter.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, _integer(stop)), body, after)
        builder.position_at_end(after)

    def _address(self, array: str, position: ir.Value) -> ir.Value:
        """Every array has items of 8 bytes."""
        return self._builder.gep(self._arguments[array], [position], source_etype=_FLOAT)

    def _cell(self, slot: ir.Value, side: Any, lane: ir.Value) -> ir.Value:
        builder = self._builder
        row = builder.add(builder.mul(slot, _INTEGER(2)), _integer(side))
        return self._address("memory", builder.add(builder.mul(row, _INTEGER(CHUNK_BOXES)), lane))

    def _item(self, slot: ir.Value, name: str, kind: ir.Type = _INTEGER) -> ir.Value:
        builder = self._builder
        position = builder.add(
            builder.mul(slot, _INTEGER(len(INSTRUCTION))), _INTEGER(INSTRUCTION.index(name))
        )
        value = builder.load(self._address("program", position), typ=_FLOAT)
        return value if kind is _FLOAT else builder.fptosi(value, _INTEGER)


def _integer(value: Any) -> ir.Value:
    return _INTEGER(value) if isinstance(value, int) else value
