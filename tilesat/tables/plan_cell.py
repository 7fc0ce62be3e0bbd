"""A plan's main fields in one cell, for a table that has no room for their names."""

from collections.abc import Sequence
from dataclasses import replace

from tilesat.costmodel.registry import target_for
from tilesat.tables.queries import Cells
from tilesat.tables.sections import Section


def with_plan_cell(section: Section, title: str, kernel: str, plans: Sequence[Cells]) -> Section:
    """Adds a last column. Each family has its own fields there, which the footer names."""
    target = target_for(kernel)
    values = [
        tuple((name, str(plan[name])) for name in target.headline_fields if plan.get(name) is not None)
        for plan in plans
    ]
    by_fields: dict[tuple[str, ...], list[tuple[tuple[str, str], ...]]] = {}
    for plan in dict.fromkeys(filter(None, values)):
        by_fields.setdefault(tuple(dict(plan)), []).append(plan)
    texts: dict[tuple[tuple[str, str], ...], str] = {}
    keys = []
    for fields, alike in by_fields.items():
        widths = {name: max(len(dict(plan)[name]) for plan in alike) for name in fields}
        texts |= {plan: " ".join(_aligned(cell, widths[name]) for name, cell in plan) for plan in alike}
        kinds = " or ".join(dict.fromkeys(plan[0][1] for plan in alike))
        keys.append(f"{title}: {' '.join(fields if len(by_fields) == 1 else (kinds, *fields[1:]))}")
    rows = [(*row, texts.get(plan, "")) for row, plan in zip(section.rows, values, strict=True)]
    return replace(section, header=[*section.header, title], rows=rows, footer=[*keys, *section.footer])


def _aligned(cell: str, width: int) -> str:
    return cell.rjust(width) if cell.isdecimal() else cell.ljust(width)
