"""The first half of the interpreter: which cells a run needs, and where each lies. In Python it would read:

    for cell in reversed(cells):
        if cell has a place, because a later step reads it, or is a check on one of `checked_mask`:
            if its field_mask & part_mask:   add a step to part_steps, and give its operands places
            elif its field_mask & box_mask:  the same, in box_steps
            else:                            fill its place with its bound over all plans

A place is used again before the step that writes it, which keeps a run within the first-level cache.
"""

from llvmlite import ir

from tilesat.solver.engine.native.intervals import INTERVAL_RULES, operand_sides_read
from tilesat.solver.engine.native.ir_writer import FLOAT, INTEGER, POINTER, FunctionWriter
from tilesat.solver.engine.native.layout import (
    CHUNK_BOXES,
    HIGH,
    INSTRUCTION,
    INTEGERS,
    OPCODES,
    POINTERS,
    SIDES,
    STEP_ITEMS,
    case_of,
)

CHUNK = ir.VectorType(FLOAT, CHUNK_BOXES)


class Scheduler(FunctionWriter):
    def __init__(self, name: str) -> None:
        super().__init__(name, POINTERS, INTEGERS, returns=INTEGER)

        def after(cell_items: int) -> ir.Value:
            return self.address("memory", self.builder.mul(self.arguments["cell_count"], INTEGER(cell_items)))

        self._places, self._free_places = after(CHUNK_BOXES), after(CHUNK_BOXES + 1)
        self._free_count, self._new_place = self.variable(INTEGER(0)), self.variable(self.arguments["memory"])
        # The steps are found last first, so each list grows down from its end.
        self.box_steps_end, self.part_steps_end = (after(CHUNK_BOXES + 2 + n * STEP_ITEMS) for n in (1, 2))
        self.first_box_step = self.variable(self.box_steps_end)
        self.first_part_step = self.variable(self.part_steps_end)
        self.result_place = self.arguments["memory"]

    def schedule(self) -> None:
        builder, cells = self.builder, self.arguments["cell_count"]
        with self.loop(cells) as cell:
            builder.store(POINTER(None), self.address(self._places, cell))
        with builder.if_then(self.is_zero(self.arguments["part_count"])):
            self._place_of(self.arguments["result_cell"])
        reads = self.constants("reads", [_cells_read(name, side) for name in OPCODES for side in SIDES])
        with self.loop(cells) as count:
            cell = builder.sub(builder.sub(cells, INTEGER(1)), count)
            place, fields = self.item(self._places, cell, POINTER), self._item(cell, "field_mask")
            case = builder.add(builder.shl(self._item(cell, "opcode"), INTEGER(1)), self._side(cell))
            is_check = builder.icmp_signed("==", case, INTEGER(case_of("check", HIGH)))
            is_read = builder.icmp_unsigned("!=", place, POINTER(None))
            is_wanted = builder.or_(is_read, builder.and_(is_check, self.overlaps(fields, "checked_mask")))
            of_part = self.overlaps(fields, "part_mask")
            varies = builder.or_(builder.or_(of_part, is_check), self.overlaps(fields, "box_mask"))
            with builder.if_then(is_wanted), builder.if_else(varies) as (if_varying, otherwise):
                with if_varying:
                    with builder.if_then(builder.and_(is_read, self._shares_its_place(cell))):
                        builder.store(
                            place, self.address(self._free_places, self.add_to(self._free_count, 1))
                        )
                    self._add_step(cell, case, place, self.item(reads, case), of_part)
                with otherwise:
                    self.fill(place, self.item("ranges", cell, FLOAT))

    def fill(self, place: ir.Value, value: ir.Value) -> None:
        builder, zeros = self.builder, ir.Constant(ir.VectorType(ir.IntType(32), CHUNK_BOXES), None)
        first = builder.insert_element(CHUNK(None), value, INTEGER(0))
        builder.store(builder.shuffle_vector(first, first, zeros), place, align=8)

    def _add_step(
        self, cell: ir.Value, case: ir.Value, place: ir.Value, cells_read: ir.Value, of_part: ir.Value
    ) -> None:
        builder = self.builder
        first = builder.select(of_part, self.first_part_step, self.first_box_step)
        builder.store(step := self.address(builder.load(first, typ=POINTER), INTEGER(-STEP_ITEMS)), first)
        self.set_items(step, case, place)
        with builder.if_then(
            builder.icmp_signed("==", self._item(cell, "opcode"), INTEGER(OPCODES["table"]))
        ):
            indices = builder.select(of_part, self.arguments["part_indices"], self.arguments["box_indices"])
            indices = self.address(indices, self.item("index_starts", self._item(cell, "b")))
            case = builder.add(INTEGER(case_of("table", 0)), builder.zext(of_part, INTEGER))
            self.set_items(step, case, place, self.address("tables", self._item(cell, "a")), indices)
        with self.loop(6) as bit, builder.if_then(self.has_bit(cells_read, bit)):
            operand = self._item(cell, "a", builder.lshr(bit, INTEGER(1)))
            operand_place = self._place_of(self._cell_of(operand, self._side(bit)))
            builder.store(operand_place, self.address(step, builder.add(bit, INTEGER(2))))

    def _cell_of(self, instruction: ir.Value, side: ir.Value) -> ir.Value:
        """Where all of its fields are decided a value is exact, and its low cell serves for both."""
        builder, low = self.builder, self.builder.shl(instruction, INTEGER(1))
        decided = builder.or_(self.arguments["box_mask"], self.arguments["part_mask"])
        is_exact = self.is_zero(builder.and_(self._item(low, "field_mask"), builder.not_(decided)))
        return builder.select(is_exact, low, builder.add(low, side))

    def _place_of(self, cell: ir.Value) -> ir.Value:
        builder, entry = self.builder, self.address(self._places, cell)
        with builder.if_then(builder.icmp_unsigned("==", builder.load(entry, typ=POINTER), POINTER(None))):
            has_free = builder.not_(self.is_zero(builder.load(self._free_count)))
            with builder.if_else(builder.and_(has_free, self._shares_its_place(cell))) as (
                if_free,
                otherwise,
            ):
                with if_free:
                    last = builder.sub(self.add_to(self._free_count, -1), INTEGER(1))
                    builder.store(self.item(self._free_places, last, POINTER), entry)
                with otherwise:
                    builder.store(place := builder.load(self._new_place, typ=POINTER), entry)
                    builder.store(self.address(place, INTEGER(CHUNK_BOXES)), self._new_place)
        return builder.load(entry, typ=POINTER)

    def _shares_its_place(self, cell: ir.Value) -> ir.Value:
        """Only in the innermost loop: any other cell must outlast many runs of that."""
        fields, has_parts = (
            self._item(cell, "field_mask"),
            self.builder.not_(self.is_zero(self.arguments["part_mask"])),
        )
        return self.builder.select(
            has_parts, self.overlaps(fields, "part_mask"), self.overlaps(fields, "box_mask")
        )

    def _side(self, cell: ir.Value) -> ir.Value:
        return self.builder.and_(cell, INTEGER(1))

    def _item(self, cell: ir.Value, name: str, further: ir.Value | None = None) -> ir.Value:
        """Of the cell's instruction."""
        builder = self.builder
        first = builder.mul(builder.lshr(cell, INTEGER(1)), INTEGER(len(INSTRUCTION)))
        position = builder.add(first, INTEGER(INSTRUCTION.index(name)))
        return self.item("program", position if further is None else builder.add(position, further))


def _cells_read(name: str, side: int) -> int:
    """Bit 2i + s says that this side of the result depends on side s of operand i."""
    if name in INTERVAL_RULES:
        return sum(1 << position for position in operand_sides_read(INTERVAL_RULES[name], side))
    return (name == "check") << HIGH
