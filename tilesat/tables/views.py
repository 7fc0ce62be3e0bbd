"""What a table shows when it is read rather than processed: the main columns, in sections, with totals."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from tilesat.costmodel.registry import target_for
from tilesat.costmodel.ttnn.release import MENDED, release_text
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.columns import SHAPE_COLUMNS
from tilesat.tables.numbers import cell_text, counted, percent_text, range_text, time_text
from tilesat.tables.plan_cell import with_plan_cell
from tilesat.tables.queries import Row
from tilesat.tables.sections import WIDTH, Section, text_width
from tilesat.tables.speedups import WITHIN_ERROR, error_remark
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.timed import default_text, has_failed, is_default
from tilesat.tables.totals import Group, groups, totals

PREDICTED = "Times are predicted by a cost model, not measured. time_us is for one occurrence."
DISPATCH_TOTAL = "This is a dispatch table: its total is for the largest m of each weight."
# A plan this close to the memory roofline leaves a tiling little to win.
NEAR_ROOFLINE = 0.8
LEAST_GAIN = 0.01
_MOST_TO_RETUNE = 20
# In text, time_low_us and time_high_us share a cell, which keeps the lines short.
_INTERVAL = "80% interval"


def plain_view(table: Table, columns: Sequence[str] | None = None, *, title: str = "") -> list[Section]:
    """Every row, and every column or those named."""
    return [_section(title, table.rows, table.columns if columns is None else columns)]


def interval_columns(rows: Sequence[Row]) -> list[str]:
    """What follows `time_us` in a table for reading."""
    return [_INTERVAL] if _filled(rows, "time_low_us") else []


def shapes_view(table: Table) -> list[Section]:
    wanted = [*SHAPE_COLUMNS, "hw", "kernel", "measured_us", "status", "reason"]
    return plain_view(
        table, [name for name in wanted if name in ("m", "k", "n") or _filled(table.rows, name)]
    )


def result_view(table: Table) -> list[Section]:
    return _with_totals(table, lambda group: [_group_section(group), *_preset_section(group)])


def result_page(table: Table) -> list[Section]:
    """For Markdown. A page can scroll, so the other columns follow the main ones, and it can be read back."""
    return _with_totals(table, lambda group: [_complete_section(table.columns, group)])


def _with_totals(table: Table, sections_of: Callable[[Group], list[Section]]) -> list[Section]:
    found = groups(table.rows)
    sections = [section for group in found for section in sections_of(group)]
    if "best_us" in table.columns:
        sections.append(_retuning_section(found))
    return [*sections, *(totals_view(table) if len(found) > 1 else [Section(footer=_closing_lines(table))])]


def _closing_lines(table: Table) -> list[str]:
    statuses = Counter(row["status"] for row in table.rows)
    searched = statuses["optimal"] + statuses["feasible"]
    proof = f"Proven optimal in the model: {statuses['optimal']} of {counted(searched, 'plan')}."
    # The status of a plan that was chosen with others is that of the whole choice, which `joint` tells.
    return [proof, PREDICTED] if searched and "joint_loss" not in table.columns else [PREDICTED]


def totals_view(table: Table, most_rows: int | None = None) -> list[Section]:
    summary = totals(table)
    if most_rows is not None and len(summary.rows) > most_rows:
        return []
    columns = [name for name in summary.columns if any(row[name] for row in summary.rows)]
    summed = "(time_us + reshard_us)" if "reshard_us" in table.columns else "time_us"
    return [_section(f"Totals (count x {summed})", summary.rows, columns, _closing_lines(table))]


def _group_section(group: Group) -> Section:
    leading, answers, fields = _leading_columns(group.rows), _answer_columns(group), _headline_fields(group)
    answers[1:1] = interval_columns(group.rows)
    section = _section(_title(group), group.rows, [*leading, *answers, *fields], _group_footer(group))
    if fields and text_width(section.header, section.rows) > WIDTH:
        section = _section(_title(group), group.rows, [*leading, *answers], _group_footer(group))
        section = with_plan_cell(section, "plan", str(group.kernel), group.rows)
    section = _with_small_gains_marked(section, group)
    rows = list(section.rows)
    for position, row in enumerate(group.rows):
        if row["status"] in UNANSWERED:
            rows[position] = (*rows[position][: len(leading)], f"{row['status']}: {row['reason']}")
        elif is_default(row):
            rows[position] = (*rows[position][: len(leading)], default_text(row))
    return replace(section, rows=rows)


def _with_small_gains_marked(section: Section, group: Group) -> Section:
    marked = [row.get("speedup_verdict") == WITHIN_ERROR for row in group.rows]
    if "speedup" not in section.header or not any(marked):
        return section
    at = section.header.index("speedup")
    rows = [
        (*cells[:at], "~" * is_marked + cells[at], *cells[at + 1 :])
        for cells, is_marked in zip(section.rows, marked, strict=True)
    ]
    key = f"~: within the model's error of {percent_text(group.model_error or 0)}, so time both plans first."
    return replace(section, rows=rows, footer=[*section.footer, key])


def _preset_section(group: Group) -> list[Section]:
    """The baseline's own configs, and where the tensors lie."""
    rows = [row for row in group.counted if row.get("baseline_plan")]
    if not rows or group.kernel != "ttnn":
        return []
    columns = ["name" if _filled(rows, "name") else "n", "in0_mem", "in1_mem", "out_mem", "baseline_us"]
    texts = [str(row["baseline_plan"]) for row in rows]
    reasons = [
        f"{row.get(columns[0])} has {text}"
        for row, text in zip(rows, texts, strict=True)
        if text.startswith("none")
    ]
    section = _section(f"Each row's memory, and the config of {rows[0]['preset']}", rows, columns, reasons)
    plans = [
        {} if text.startswith("none") else dict(pin.split("=") for pin in text.split()) for text in texts
    ]
    return [with_plan_cell(section, "baseline_plan", str(group.kernel), plans)]


def _complete_section(all_columns: Sequence[str], group: Group) -> Section:
    main = [*_leading_columns(group.rows), *_answer_columns(group), *_headline_fields(group)]
    columns = list(dict.fromkeys((*main, *(name for name in all_columns if _filled(group.rows, name)))))
    return _section(_title(group), group.rows, columns, _group_footer(group))


def _title(group: Group) -> str:
    parts = [group.hw or "no chip", group.kernel]
    if isinstance(group.tokens, int):
        parts.append(counted(group.tokens, "token"))
    if len(types := {_types(row) for row in group.answered}) == 1:
        parts += types
    return ", ".join(str(part) for part in parts if part)


def _types(row: Row) -> str:
    return str(row["dtype"]) if row["dtype"] == row["b_dtype"] else f"{row['dtype']} x {row['b_dtype']}"


def _leading_columns(rows: Sequence[Row]) -> list[str]:
    shown = {
        "name": _filled(rows, "name"),
        "rank": _filled(rows, "rank"),
        **dict.fromkeys(("m", "k", "n"), True),
        "batch": any(row.get("batch") not in (1, None) for row in rows),
        "dtype": len({row.get("dtype") for row in rows}) > 1,
        "b_dtype": len({_types(row) for row in rows if row["status"] not in UNANSWERED}) > 1
        and any(row.get("b_dtype") not in (row.get("dtype"), None) for row in rows),
        "count": any(row.get("count") not in (1, None) for row in rows),
    }
    return [name for name, is_shown in shown.items() if is_shown]


def _answer_columns(group: Group) -> list[str]:
    rows = group.answered
    reshards = ["reshard_us"] if _filled(rows, "reshard_us") else []
    others = ["previous_us", "measured_us", "error", "best_us"]
    others += [] if reshards else ["variant_id", "joint_loss"]
    compared = [name for name in others if _filled(rows, name)]
    unproven = ["gap"] if any(row["status"] == "feasible" for row in rows) else []
    failures = ["timing_status"] if any(map(has_failed, group.rows)) else []
    return ["time_us", *reshards, *unproven, *(compared or ["speedup", "limited_by"]), *failures]


def _headline_fields(group: Group) -> Sequence[str]:
    try:
        fields = target_for(str(group.kernel)).headline_fields
    except InputError:
        return ()
    return [name for name in fields if _filled(group.rows, name)]


def _total_line(group: Group) -> str:
    total_us, missing = group.total("time_us"), len(group.counted) - len(group.answered)
    if total_us is None:
        return "Total: none, since no row has an answer."
    line = f"Total (predicted): {time_text(total_us)} us"
    if missing:
        line += f", INCOMPLETE: it lacks {missing} of {len(group.counted)} rows"
    if baseline_us := group.total("baseline_us"):
        speedup = baseline_us / total_us
        remark = error_remark(speedup, group.model_error)
        line += f"; baseline {time_text(baseline_us)} us ({speedup:.2f}x{remark})"
    if floor_us := group.total("lower_bound_us"):
        line += f"; roofline {time_text(floor_us)} us"
    if best_us := group.total("best_us"):
        line += f"; best plans {time_text(best_us)} us"
    return line


def _group_footer(group: Group) -> Iterator[str]:
    yield _total_line(group)
    if _filled(group.rows, "m_to"):
        yield DISPATCH_TOTAL
    if (saving_us := group.later_release_saving_us) and (whole_us := group.total("time_us")):
        release = release_text(MENDED)
        yield (
            f"If your ttnn is {release} or later, --ttnn-release {release} takes {time_text(saving_us)} us "
            f"({percent_text(saving_us / whole_us)}) off this total."
        )
    if group.memory_warning:
        yield f"DOES NOT FIT: {group.memory_warning}."
    if any(row.get("interval_basis") and row.get("time_low_us") is None for row in group.answered):
        yield "A plan without a prediction interval is of a kernel that has been timed on too few shapes."
    if _filled(group.answered, "measured_plan"):
        yield "Where a timing has no block sizes, time_us is of the solver's plan, not of the one timed."
    total_us, floor_us = group.total("time_us"), group.total("lower_bound_us")
    if total_us and floor_us and floor_us >= NEAR_ROOFLINE * total_us:
        room = percent_text(1 - floor_us / total_us)
        yield f"No tiling can take more than {room} off this predicted total: the rest is the roofline."


def rows_to_retune(found: Sequence[Group]) -> list[Row]:
    """Illegal plans, and then the others by what their best plans would save."""
    # Every range of a dispatch table runs, though only one is in the total.
    running = (group.rows if _filled(group.rows, "m_to") else group.counted for group in found)
    rows: list[Any] = [row for each in running for row in each if _is_worth_retuning(row)]
    return sorted(rows, key=lambda row: (row["status"] != "illegal", -(row.get("saving_us") or 0)))


def _retuning_section(found: Sequence[Group]) -> Section:
    rows = rows_to_retune(found)
    if not rows:
        return Section(footer=[f"Nothing to retune: no row is {LEAST_GAIN:.0%} slower than its best plan."])
    shown = rows[:_MOST_TO_RETUNE]
    columns = [*(["hw"] if len({group.hw for group in found}) > 1 else []), *_leading_columns(shown)]
    columns += ["best_us", "saving_us", "best_plan"]
    footer = ["saving_us is count x (time_us - best_us), as predicted."]
    if any(row["status"] == "illegal" for row in shown):
        footer.append("Illegal plans come first, since they do not run at all.")
    if any(row.get("measured_plan") for row in shown):
        footer.append("Where a row states no block sizes, its measured_us stands in for time_us.")
    if len(rows) > len(shown):
        footer.append(f"{len(rows) - len(shown)} more rows would gain; --format csv has them all.")
    return replace(_section("Retune first", shown, columns, footer), wrapped=True)


def _is_worth_retuning(row: Any) -> bool:
    if row["status"] == "illegal":
        return bool(row.get("best_plan"))
    return bool(row.get("saving_us")) and row["saving_us"] >= LEAST_GAIN * row["count"] * row["best_us"]


def _filled(rows: Sequence[Row], column: str) -> bool:
    return any(row.get(column) is not None for row in rows)


def _interval_cell(row: Any) -> str | None:
    return row.get("time_low_us") and range_text(row["time_low_us"], row["time_high_us"])


def _section(title: str, rows: Sequence[Row], columns: Sequence[str], footer: Iterable[str] = ()) -> Section:
    by_column = [
        [_interval_cell(row) if name == _INTERVAL else row.get(name) for row in rows] for name in columns
    ]
    texts = [
        map(cache(partial(cell_text, name)), cells) for name, cells in zip(columns, by_column, strict=True)
    ]
    numeric = frozenset(at for at, cells in enumerate(by_column) if {int, float} & set(map(type, cells)))
    return Section(title, columns, list(zip(*texts, strict=True)), numeric, footer=list(footer))
