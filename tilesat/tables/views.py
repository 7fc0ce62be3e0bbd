"""What a table shows when it is read rather than processed: the verdict, the main columns, and totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilesat.costmodel.evidence import UNMEASURED, is_extrapolation
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import (
    WITHIN_ERROR,
    counted,
    default_text,
    error_remark,
    has_failed,
    is_default,
    percent_text,
    time_text,
)
from tilesat.tables.columns import SHAPE_COLUMNS
from tilesat.tables.grids import (
    INTERVAL,
    Figure,
    fits,
    fitted_grid,
    grid,
    interval_columns,
    is_filled,
    leading_columns,
    naming_columns,
    types_text,
    varies,
)
from tilesat.tables.queries import Row, plan_text
from tilesat.tables.sections import Section
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.totals import Group, groups
from tilesat.tables.verdict import verdict_view

PREDICTED = "Times are predicted by a cost model, not measured. time_us is for one occurrence."
DISPATCH_TOTAL = "This is a dispatch table: its total is for the largest m of each weight."
WEIGHTS_ONLY = "A model's total holds its weight matmuls only: no attention products, norms or collectives."
# A plan this close to the memory roofline leaves a tiling little to win.
NEAR_ROOFLINE = 0.8
MOST_PAGE_COLUMNS = 20
# With more token counts than this, text shows only the verdict and the totals.
_MOST_TOKEN_COUNTS = 3
_MOST_TOTALS = 200
# The cooperative driver's ports are too long for a headline, and no plan is whole without them.
_ALSO_SHOWN = ("a_endpoints", "b_endpoints")


def plain_view(table: Table, columns: Sequence[str] | None = None, *, title: str = "") -> list[Section]:
    """Every row, and every column or those named."""
    return [grid(title, table.rows, table.columns if columns is None else columns)]


def shapes_view(table: Table) -> list[Section]:
    wanted = [*SHAPE_COLUMNS, "hw", "kernel", "measured_us", "status", "reason"]
    return plain_view(
        table, [name for name in wanted if name in ("m", "k", "n") or is_filled(table.rows, name)]
    )


def result_view(table: Table) -> list[Section]:
    found = groups(table.rows)
    if len({group.tokens for group in found}) > _MOST_TOKEN_COUNTS:
        return [*brief_view(table), Section(footer=["For the rows, give --columns, --format or -o."])]
    rows = (section for group in found for section in (_answers(group), *_plans(group)))
    return [*verdict_view(table), *rows, _closing(table, found)]


def brief_view(table: Table) -> list[Section]:
    """The verdict and the totals, for a table whose rows are too many to show or have gone to a file."""
    found = groups(table.rows)
    if len(found) == 1:
        totals = Section(_title(found[0]), footer=[*_group_footer(found[0]), *_closing_lines(table)])
        return [*verdict_view(table), totals]
    closing = _closing(table, found)
    remarks = dict.fromkeys(f"{group.hw}: {line}" for group in found for line in _memory_lines(group))
    remarks |= dict.fromkeys(_release_lines(max(found, key=_release_share), found))
    return [*verdict_view(table), replace(closing, footer=[*remarks, *closing.footer])]


def result_page(table: Table) -> list[Section]:
    """For Markdown: one table for each total, narrow enough for a document."""
    found = groups(table.rows)
    pages = (grid(_title(group), group.rows, _page_columns(group), _group_footer(group)) for group in found)
    return [*verdict_view(table), *pages, _closing(table, found)]


def _closing(table: Table, found: Sequence[Group]) -> Section:
    if not 1 < len(found) <= _MOST_TOTALS:
        return Section(footer=_closing_lines(table))
    rows = [group.summary() for group in found]
    for row in rows:
        if row["speedup"] is not None:
            row["speedup"] = Figure(f"{'~' * (row['speedup_verdict'] == WITHIN_ERROR)}{row['speedup']:.2f}x")
    left_out = ("speedup_verdict", "memory_warning")
    columns = [name for name in rows[0] if name not in left_out and any(row[name] for row in rows)]
    columns.sort(key=lambda name: name != "case")
    summed = "(time_us + reshard_us)" if "reshard_us" in table.columns else "time_us"
    section = fitted_grid(f"Totals (count x {summed})", rows, columns, ("lower_bound_us", "rows", "kernel"))
    key = ["~: within the model's error."] * any(row["speedup_verdict"] == WITHIN_ERROR for row in rows)
    return replace(section, footer=key + _closing_lines(table))


def _closing_lines(table: Table) -> list[str]:
    statuses = Counter(row["status"] for row in table.rows)
    searched = statuses["optimal"] + statuses["feasible"]
    proof = f"Proven optimal in the model: {statuses['optimal']} of {counted(searched, 'plan')}."
    # The status of a plan that was chosen with others is that of the whole choice, which `joint` tells.
    lines = [proof] if searched and "joint_loss" not in table.columns else []
    lines += _extrapolation_lines(table.rows)
    return [*lines, *[WEIGHTS_ONLY] * is_filled(table.rows, "tokens"), PREDICTED]


def _answers(group: Group) -> Section:
    leading, answers = leading_columns(group.rows), _answer_columns(group)
    answers[1:1] = interval_columns(group.rows)
    has_names = "m" not in naming_columns(group.rows)
    spare = ("limited_by", *("b_dtype", "dtype", "batch", "k", "n", "m") * has_names, INTERVAL)
    section = fitted_grid(_title(group), group.rows, [*leading, *answers], spare)
    section = _with_doubts_marked(replace(section, footer=list(_group_footer(group))), group)
    rows, width = list(section.rows), section.header.index("time_us")
    for position, row in enumerate(group.rows):
        if row["status"] in UNANSWERED:
            rows[position] = (*rows[position][:width], f"{row['status']}: {row['reason']}")
        elif is_default(row):
            rows[position] = (*rows[position][:width], default_text(row))
    return replace(section, rows=rows)


def _plans(group: Group) -> list[Section]:
    """The plans, with a column for each field if they fit the screen, and otherwise as name=value pairs."""
    rows = [row for row in group.rows if row.get("time_us") is not None and not is_default(row)]
    fields, naming = _headline_fields(group), naming_columns(rows)
    if not rows or not fields:
        return []
    if fits(section := grid("", rows, [*naming, *fields])):
        return [section]
    labelled = [row | {"plan": plan_text({name: row.get(name) for name in fields})} for row in rows]
    return [replace(grid("", labelled, [*naming, "plan"]), wrapped=True)]


def _with_doubts_marked(section: Section, group: Group) -> Section:
    is_small = [row.get("speedup_verdict") == WITHIN_ERROR for row in group.rows]
    at = section.header.index("speedup" if "speedup" in section.header else "time_us")
    shows_small = section.header[at] == "speedup" and any(is_small)
    marks = [
        "?" * is_extrapolation(row.get("evidence")) + "~" * (small and shows_small)
        for row, small in zip(group.rows, is_small, strict=True)
    ]
    rows = [
        (*cells[:at], mark + cells[at], *cells[at + 1 :])
        for cells, mark in zip(section.rows, marks, strict=True)
    ]
    key = f"~: within the model's error of {percent_text(group.model_error or 0)}, so time both plans first."
    return replace(section, rows=rows, footer=[*section.footer, *[key] * shows_small])


def _extrapolation_lines(rows: Sequence[Row]) -> Iterator[str]:
    answered = [row for row in rows if row.get("time_us") is not None]
    if found := [row for row in answered if is_extrapolation(row.get("evidence"))]:
        heaviest = max(found, key=lambda row: float(row.get("count") or 1) * float(row["time_us"] or 0))
        untimed = str(heaviest["evidence"]).partition(";")[0].removeprefix(UNMEASURED)
        yield (
            f"Extrapolated (?): {len(found)} of {counted(len(answered), 'plan')}; see `evidence`. "
            f"The one that takes most time has what nobody timed: {untimed}."
        )


def _page_columns(group: Group) -> list[str]:
    rows = group.rows
    switches = [name for name in ("trans_a", "trans_b", "bias") if any(row.get(name) for row in rows)]
    types = [
        name for name in ("b_dtype", "out_dtype") if any(row.get(name) != row.get("dtype") for row in rows)
    ]
    faults = ["status", "reason"] * any(row["status"] in UNANSWERED for row in rows)
    verdict = [name for name in ("speedup_verdict", "changes") if is_filled(rows, name)]
    main = dict.fromkeys(
        (*leading_columns(rows), "dtype", *types, *switches, *faults, *_answer_columns(group))
    )
    return [*main, *verdict, *_headline_fields(group)][:MOST_PAGE_COLUMNS]


def _title(group: Group) -> str:
    parts = [group.hw or "no chip", group.kernel]
    if isinstance(group.tokens, int):
        parts.append(counted(group.tokens, "token"))
    if len(types := {types_text(row) for row in group.answered}) == 1:
        parts += types
    return ", ".join(str(part) for part in (*parts, group.case) if part)


def _answer_columns(group: Group) -> list[str]:
    rows = group.answered
    reshards = ["reshard_us"] if is_filled(rows, "reshard_us") else []
    others = ["previous_us", "measured_us", "error", "best_us"]
    others += [] if reshards else ["variant_id", "joint_loss"]
    compared = [name for name in others if is_filled(rows, name)]
    unproven = ["gap"] if any(row["status"] == "feasible" for row in rows) else []
    failures = ["timing_status"] if any(map(has_failed, group.rows)) else []
    return ["time_us", *reshards, *unproven, *(compared or ["speedup", "limited_by"]), *failures]


def _headline_fields(group: Group) -> Sequence[str]:
    try:
        fields = target_for(str(group.kernel)).headline_fields
    except InputError:
        return ()
    layouts = [name for name in ("in1_mem", "op") if varies(group.answered, name)]
    return [name for name in (*fields, *_ALSO_SHOWN, *layouts) if is_filled(group.rows, name)]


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


def _release_share(group: Group) -> float:
    return group.later_release_saving_us / (group.total("time_us") or 1)


def _release_lines(group: Group, found: Sequence[Group] = ()) -> Iterator[str]:
    if share := _release_share(group):
        from tilesat.costmodel.ttnn.release import ALL_FIXES, release_text

        release, place = release_text(ALL_FIXES), group.place_among(found)
        saving = f"{time_text(group.later_release_saving_us)} us ({percent_text(share)})"
        total = f"the total with {place}" if place else "this total"
        yield f"If your ttnn is {release} or later, --ttnn-release {release} takes {saving} off {total}."


def _memory_lines(group: Group) -> Iterator[str]:
    if group.memory_warning:
        yield f"DOES NOT FIT: {group.memory_warning}."


def _group_footer(group: Group) -> Iterator[str]:
    yield _total_line(group)
    if is_filled(group.rows, "m_to"):
        yield DISPATCH_TOTAL
    yield from _release_lines(group)
    yield from _memory_lines(group)
    for row in group.counted:
        if str(row.get("baseline_plan")).startswith("none"):
            yield f"The baseline of {row.get('name') or 'a row'} is {row['baseline_plan']}"
    if any(row.get("interval_basis") and row.get("time_low_us") is None for row in group.answered):
        yield "A plan without a prediction interval is of a kernel that has been timed on too few shapes."
    if is_filled(group.answered, "measured_plan"):
        yield "Where a timing has no block sizes, time_us is of the solver's plan, not of the one timed."
    total_us, floor_us = group.total("time_us"), group.total("lower_bound_us")
    if total_us and floor_us and floor_us >= NEAR_ROOFLINE * total_us:
        room = percent_text(1 - floor_us / total_us)
        yield f"No tiling can take more than {room} off this predicted total: the rest is the roofline."
