"""The rows of a grouped matmul whose true shares are not known."""

from tilesat.costmodel.ascend.plan import MAX_COUNT
from tilesat.inputs.source import Row


def even_groups(rows: int, groups: int) -> Row:
    """The `group_rows` cell. With more groups than it can hold, the row stays an even batch."""
    share, longer = divmod(rows, groups)
    counts = (share + (group < longer) for group in range(groups))
    return {"group_rows": ";".join(map(str, counts))} if groups <= MAX_COUNT else {}
