"""Loops, variables and arrays for writing one LLVM function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

INTEGER, FLOAT, POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()


class FunctionWriter:
    """Every array has items of 8 bytes, and is given as a pointer or by the name of an argument."""

    def __init__(self, name: str, pointers: Sequence[str], integers: Sequence[str], returns: ir.Type) -> None:
        types = [*[POINTER] * len(pointers), *[INTEGER] * len(integers)]
        function = ir.Function(ir.Module(), ir.FunctionType(returns, types), name)
        self.arguments = dict(zip((*pointers, *integers), function.args, strict=True))
        self.builder = ir.IRBuilder(function.append_basic_block())

    @contextmanager
    def loop(self, stop: ir.Value | int, step: int = 1) -> Iterator[ir.Value]:
        """`for counter in range(0, stop, step)`, for a `stop` above 0."""
        builder = self.builder
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        counter = builder.phi(INTEGER)
        counter.add_incoming(INTEGER(0), before)
        yield counter
        following = builder.add(counter, INTEGER(step))
        counter.add_incoming(following, builder.block)
        is_more = builder.icmp_signed("<", following, INTEGER(stop) if isinstance(stop, int) else stop)
        builder.cbranch(is_more, body, after)
        builder.position_at_end(after)

    @contextmanager
    def while_loop(self, condition: Callable[[], ir.Value]) -> Iterator[None]:
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition(), body, after)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(after)

    def add_to(self, variable: ir.Value, amount: int) -> ir.Value:
        """Gives the value from before."""
        before = self.builder.load(variable)
        self.builder.store(self.builder.add(before, INTEGER(amount)), variable)
        return before

    def variable(self, first_value: ir.Value) -> ir.Value:
        place = self.builder.alloca(first_value.type)
        self.builder.store(first_value, place)
        return place

    def constants(self, name: str, values: Sequence[int]) -> ir.Value:
        array = ir.GlobalVariable(self.builder.module, ir.ArrayType(INTEGER, len(values)), name)
        array.initializer = array.value_type(values)
        return array

    def address(self, array: ir.Value | str, position: ir.Value) -> ir.Value:
        pointer = self.arguments[array] if isinstance(array, str) else array
        return self.builder.gep(pointer, [position], source_etype=FLOAT)

    def item(self, array: ir.Value | str, position: ir.Value, kind: ir.Type = INTEGER) -> ir.Value:
        return self.builder.load(self.address(array, position), typ=kind)

    def set_items(self, array: ir.Value, *values: ir.Value) -> None:
        for position, value in enumerate(values):
            self.builder.store(value, self.address(array, INTEGER(position)))

    def has_bit(self, bits: ir.Value, position: ir.Value) -> ir.Value:
        return self.builder.trunc(self.builder.lshr(bits, position), ir.IntType(1))

    def is_zero(self, value: ir.Value) -> ir.Value:
        return self.builder.icmp_signed("==", value, value.type(0))

    def overlaps(self, bits: ir.Value, argument: str) -> ir.Value:
        return self.builder.not_(self.is_zero(self.builder.and_(bits, self.arguments[argument])))
