"""The text and Markdown views of `joint`'s tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilesat.costmodel.registry import target_for
from tilesat.joint_plans.tables import JointTables
from tilesat.tables.grids import interval_columns
from tilesat.tables.queries import Row, plan_text, read_columns, weight_text
from tilesat.tables.sections import WIDTH, Section, text_width
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.verdict import verdict_view
from tilesat.tables.views import PREDICTED, plain_view

_GREEDY = "greedy_us is for adding the rows' own best variants one at a time, the most helpful first."


def summary_view(tables: JointTables) -> list[Section]:
    """The sections that follow the rows: the variants, the curve and the remarks."""
    curve = curve_view(tables.curve) if tables.curve.rows else []
    remarks = [Section(footer=tables.remarks)] if tables.remarks else []
    return [*_variant_sections(tables.plans), *curve, *remarks]


def curve_view(curve: Table) -> list[Section]:
    return [replace(plain_view(curve, title="Total against the number of variants")[0], footer=[_GREEDY])]


def ranges_view(table: Table) -> list[Section]:
    weights: dict[str, list[Row]] = {}
    for row in table.rows:
        weights.setdefault(weight_text(row), []).append(row)
    sections = (_weight_section(title, rows) for title, rows in weights.items())
    return [*verdict_view(table), *sections, Section(footer=[PREDICTED])]


def _weight_section(title: str, rows: Sequence[Row]) -> Section:
    if rows[0]["status"] in UNANSWERED:
        return Section(title, footer=[f"{row['status']}: {row['reason']}" for row in rows])
    columns = ("m_from", "m_to", "variant_id", "time_us", *interval_columns(rows), "joint_loss", "checked_m")
    least = round(len(rows) * (1 - float(rows[0]["gap"] or 0)))
    proof = "No table has fewer ranges." if least == len(rows) else f"No table has fewer than {least} ranges."
    return replace(plain_view(Table(columns, rows), title=title)[0], footer=[proof])


def _variant_cells(row: Row) -> Row:
    """The row's variant. Which fields belong to it depends on the row's family."""
    target = target_for(str(row["kernel"]))
    family = target.families_under(read_columns(row, target.plan_columns))[0]
    return {name: row[name] for name in ("variant_id", *family.variant_fields)}


def _variant_sections(table: Table) -> Iterator[Section]:
    by_kernel: dict[tuple[object, object], dict[object, list[Row]]] = {}
    for row in table.rows:
        if row.get("variant_id") and row.get("reshard_us") is None:
            by_kernel.setdefault((row["hw"], row["kernel"]), {}).setdefault(row["variant_id"], []).append(row)
    for (hw, kernel), variants in by_kernel.items():
        rows = [{**_variant_cells(served[0]), "rows": len(served)} for served in variants.values()]
        fields = [name for name in target_for(str(kernel)).variant_fields if any(name in row for row in rows)]
        title = f"Variants for {hw}, {kernel}"
        (section,) = plain_view(Table(("variant_id", "rows", *fields), rows), title=title)
        if text_width(section.header, section.rows) > WIDTH:
            texts = [
                (*cells[:2], plan_text(dict(zip(fields, cells[2:], strict=True)))) for cells in section.rows
            ]
            section = Section(
                title, ("variant_id", "rows", "variant"), texts, frozenset({0, 1}), wrapped=True
            )
        yield section
