"""Turns a table row into the query that it states, and a problem back into cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from tilesat.costmodel.cells import parse_dtype, parse_flag, parse_float, parse_int
from tilesat.costmodel.column import Cell, Column
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import AnyProblem, UnsupportedError
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.profile import Profile

Row: TypeAlias = dict[str, Cell]
Cells: TypeAlias = Mapping[str, Any]

MAX_COUNT = 2**40
UNKNOWN_PLAN = "unknown"
SIZES = ("m", "k", "n")
EXTENTS = (*SIZES, "batch")
MATMUL_PARSERS: Mapping[str, Callable[[object, str], Any]] = {
    "m": parse_int,
    "k": parse_int,
    "n": parse_int,
    "batch": parse_int,
    "dtype": parse_dtype,
    "b_dtype": parse_dtype,
    "out_dtype": parse_dtype,
    "trans_a": parse_flag,
    "trans_b": parse_flag,
    "bias": parse_flag,
}


def is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def read_matmul(row: Cells) -> Matmul:
    for name in SIZES:
        if is_empty(row.get(name)):
            raise InputError(f"{name} is missing")
    return Matmul(
        **{
            name: parse(row[name], name)
            for name, parse in MATMUL_PARSERS.items()
            if not is_empty(row.get(name))
        }
    )


def read_columns(row: Cells, columns: Iterable[Column]) -> dict[str, Any]:
    """The values of those of `columns` that the row fills."""
    return {
        column.name: column.parse(row[column.name])
        for column in columns
        if not is_empty(row.get(column.name))
    }


def read_kernel(row: Cells, profile: Profile) -> str:
    cell = row.get("kernel")
    return profile.kernel(None if is_empty(cell) else kernel_name(str(cell)))


def kernel_name(text: str) -> str:
    return text.strip().lower().replace("_", "-")


def read_query(row: Cells, profile: Profile | None = None) -> Query:
    """The row's problem, with its plan columns as pins. `profile` stands in for the `hw` column.

    Raises UnsupportedError for what the target lacks, and InputError for a malformed row.
    """
    matmul = read_matmul(row)
    if profile is None:
        if is_empty(row.get("hw")):
            raise InputError("hw is missing: fill the hw column or give --hw")
        profile = load_profile(str(row["hw"]))
    kernel = read_kernel(row, profile)
    target = target_for(kernel)
    is_default = target.names_default(row.get(target.kind_field))
    options = read_columns(row, target.option_columns)
    pins = read_columns({**row, target.kind_field: None} if is_default else row, target.plan_columns)
    problem = target.problem(matmul, profile, kernel, target.options_under(options, pins))
    if is_default:
        return Query(*target.left_to_vendor(problem, pins))
    query = Query(problem, target.without_implied(pins))
    aliases = read_columns(row, target.alias_columns)
    return with_block_names(query, aliases) if aliases else query


def with_block_names(query: Query, aliases: Mapping[str, Any]) -> Query:
    """The query with what the values of its target's `alias_columns` state."""
    restated = query.target.restated(query.problem, query.pins, aliases)
    problem = replace(query.problem, options=replace(query.problem.options, **restated.options))
    return Query(problem, restated.pins, tuple(map(Requirement.parse, restated.requirements)))


def read_time_us(cell: object, column: str) -> float | None:
    """A measured time, if the cell has one."""
    if is_empty(cell):
        return None
    time_us = parse_float(cell, column)
    if time_us <= 0:
        raise InputError(f"{column} must be above 0, not {cell!r}")
    return time_us


def read_count(cell: object, column: str, most: int = MAX_COUNT) -> int | None:
    """How many of something there are, if the cell says."""
    if is_empty(cell):
        return None
    count = parse_int(cell, column)
    if not 1 <= count <= most:
        raise InputError(f"{column} must be from 1 to {most}, not {count}")
    return count


def matmul_cells(matmul: Matmul) -> Row:
    values = {name: getattr(matmul, name) for name in MATMUL_PARSERS}
    return {name: int(value) if isinstance(value, bool) else value or None for name, value in values.items()}


def problem_cells(problem: AnyProblem) -> Row:
    """The shape, chip and option columns, with every default spelled out."""
    return {
        **matmul_cells(problem.matmul),
        "hw": problem.profile.name,
        "kernel": problem.kernel,
        **target_for(problem.kernel).option_cells(problem),
    }


def fault_cells(error: InputError) -> dict[str, Any]:
    status = "unsupported" if isinstance(error, UnsupportedError) else "invalid"
    return {"status": status, "reason": str(error)}


def plan_text(cells: Cells) -> str:
    """A plan in one cell, each field as `--pin` takes it."""
    return " ".join(f"{name}={cell}" for name, cell in cells.items() if cell not in (None, ""))


def headline_text(result: Result) -> str:
    cells = result.plan_cells
    return plan_text({name: cells[name] for name in result.family.headline_fields})


def matmul_text(row: Cells) -> str:
    """A row's matmul, and where it runs."""
    return f"{shape_text(row)} on {row.get('hw')} ({row.get('kernel')})"


def weight_text(row: Cells) -> str:
    """Names the weight that a dispatch table is for: its matmul with any m."""
    return with_name(row, matmul_text({**row, "m": "any"}))


def with_name(row: Cells, text: str) -> str:
    return text if row.get("name") is None else f"{row['name']}: {text}"


def shape_text(row: Cells) -> str:
    """A row's matmul in words, with every size named."""
    sizes = [f"{name}={row.get(name)}" for name in SIZES]
    if row.get("batch") not in (1, None):
        sizes.append(f"batch={row['batch']}")
    types = [row.get("dtype"), row.get("b_dtype"), row.get("out_dtype")]
    mixed = all(types) and len(set(types)) > 1
    switches = [name for name in ("trans_a", "trans_b", "bias") if row.get(name)]
    parts = [" ".join(sizes), "{} x {} -> {}".format(*types) if mixed else types[0], *switches]
    return ", ".join(str(part) for part in parts if part)
