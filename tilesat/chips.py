"""The tables of `hw`: the built-in profiles, and one profile's constants."""

from typing import Any

from tilesat.costmodel.column import Cell
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.names import cann_chips, profile_names
from tilesat.hwprofiles.profile import Profile
from tilesat.tables.queries import Row
from tilesat.tables.sections import Section
from tilesat.tables.table import Table


def profiles_table() -> Table:
    rows: list[Row] = [
        {"name": profile.name, "kernels": ";".join(profile.kernels), "description": profile.description}
        for profile in map(load_profile, profile_names())
    ]
    return Table(("name", "kernels", "description"), rows)


def constants_table(profile: Profile) -> Table:
    rows: list[Row] = [
        {
            "key": key,
            "value": _cell(_validated(profile, key)),
            "unit": constant.unit or None,
            "basis": constant.basis,
            "source": constant.source,
        }
        for key, constant in profile.constants.items()
    ]
    return Table(("key", "value", "unit", "basis", "source"), rows)


def profiles_view(table: Table) -> list[Section]:
    rows = [
        [str(row[name]).replace(";", ", ") for name in table.columns[:2]] + [str(row["description"])]
        for row in table.rows
    ]
    footer = [
        "The first kernel is the default. `tilesat hw NAME` shows a profile's constants and their sources.",
        f"CANN's names work too: {', '.join(cann_chips())}.",
    ]
    return [Section("", table.columns, rows, wrapped=True, footer=footer)]


def constants_view(profile: Profile, table: Table) -> list[Section]:
    rows = [(str(row["key"]), str(row["basis"]), _value_and_source(row)) for row in table.rows]
    title = f"{profile.name}: {profile.description}; kernels {', '.join(profile.kernels)}"
    footer = ["Override a constant as NAME@key=value."]
    return [Section(title, ("key", "basis", "value [source]"), rows, wrapped=True, footer=footer)]


def _value_and_source(row: Row) -> str:
    return " ".join(
        str(part) for part in (row["value"], row["unit"], f"[{row['source']}]") if part is not None
    )


def _validated(profile: Profile, key: str) -> Any:
    """The constant's value. An override is typed as text, so its validated number is shown instead."""
    stated = profile.constants[key].value
    value = profile.value_of(key)
    return value if isinstance(stated, str) and isinstance(value, int | float) else stated


def _cell(value: Any) -> Cell:
    if isinstance(value, list | tuple):
        return ";".join(map(str, value))
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value if isinstance(value, int | float) else str(value)
