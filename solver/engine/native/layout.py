"""What the interpreter's arguments hold.

A program has one instruction for each expression. Cell 2i + side is the low or the high bound of instruction
i, over a chunk of boxes. A step computes one cell, and a place is the memory that holds one.
"""

from tilesat.solver.engine.native.intervals import INTERVAL_RULES

# Boxes that go through the program together: enough to repay the dispatch, few enough to stay in cache.
CHUNK_BOXES = 64
SIDES = LOW, HIGH = 0, 1
OPCODES = {name: opcode for opcode, name in enumerate((*INTERVAL_RULES, "table", "check"))}
# The integers of one instruction. A table has its first item in `a`, and its field in `b`.
INSTRUCTION = ("opcode", "field_mask", "a", "b", "c")
# A step is its case, the place of its result, and those of both sides of three operands.
STEP_ITEMS = 8
# The 8-byte items of `memory` for one cell: a place, an entry in two lists of places, and two steps.
CELL_ITEMS = CHUNK_BOXES + 2 + 2 * STEP_ITEMS

# `ranges` has each cell's bound over all plans, and `index_starts` where each field's indices begin.
POINTERS = ("program", "ranges", "tables", "memory", "index_starts", "box_indices", "part_indices", "output")
INTEGERS = ("cell_count", "box_count", "part_count", "box_mask", "part_mask", "checked_mask", "result_cell")


def case_of(name: str, side: int) -> int:
    """A table's two sides are equal, so its side says instead whether its field is one of the parts'."""
    return 2 * OPCODES[name] + side
