"""Reads the published measurements that ship in hwprofiles/measurements."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilesat.calibration.timings import Case, Timing, case_of, read_amount
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER, load_profile
from tilesat.tables.queries import Cells, read_query, read_time_us

CREDIT_COLUMNS = ("source_repo", "dataset", "source_path")


def measurement_files() -> dict[str, Path]:
    """One file for each target, by the target's name."""
    return {path.stem: path for path in sorted(MEASUREMENTS_FOLDER.glob("*.csv"))}


def read_measurements(path: Path) -> list[Timing]:
    """The `check` rows, on profiles that have seen no fit."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["use"] == "check"]
    priors = {hw: load_profile(hw, with_fitted=False) for hw in {row["hw"] for row in rows}}
    cases: dict[str, Case] = {}
    for row in rows:
        try:
            if row["id"] in cases:
                raise InputError("the id is used twice")
            cases[row["id"]] = case_of(read_query(row, priors[row["hw"]]))
        except InputError as error:
            raise InputError(f"{path.name}, row {row['id']}: {error}") from None
    references = {row["speedup_over"] for row in rows if row.get("measured_speedup")}
    if missing := sorted(references - cases.keys()):
        raise InputError(f"{path.name}: speedup_over names {missing[0]!r}, which is not a check row")
    return [timing for row in rows for timing in _timings(row, cases, row["id"] in references)]


def _timings(row: Cells, cases: Mapping[str, Case], is_reference: bool) -> Iterator[Timing]:
    name = row["id"]

    def timing(measured: float, group: str, reference: Case | None, host_us: float = 0.0) -> Timing:
        credit = {column: row.get(column, "") for column in CREDIT_COLUMNS}
        weight = read_amount(row, "weight", 1.0)
        unstated = tuple(str(row.get("unstated", "")).split())
        return Timing(name, cases[name], measured, group, reference, host_us, weight, unstated, credit)

    if measured_us := read_time_us(row.get("measured_us"), "measured_us"):
        yield timing(measured_us, row.get("group") or name, None, read_amount(row, "host_us", 0.0))
    speedup = read_time_us(row.get("measured_speedup"), "measured_speedup")
    if speedup and row["speedup_over"] != name:
        yield timing(1 / speedup, f"over {row['speedup_over']}", cases[row["speedup_over"]])
    if is_reference:
        yield timing(1.0, f"over {name}", cases[name])
