"""A cooperative plan as the request, cores and leader that the driver's planner takes."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from importlib.resources import files
from typing import Any

from tilesat.costmodel.cooperative.breakdown import driver_warning
from tilesat.costmodel.cooperative.geometry import Endpoint, endpoint_row, endpoint_x
from tilesat.costmodel.cooperative.plan import Mode, per_member
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.tensix import FIDELITIES
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, comment
from tilesat.hwprofiles.cooperative import PORTS_PER_BANK, CooperativeChip

_APPLY = (
    "Copy the sizes, operands and mode of `request` into the driver's request, and plan it with `cores` "
    "(translated coordinates), `member_count` and `leader`. Do not copy endpoints: for each, call "
    "ft_tt_dram_port_set_build for its `bank` and take the entry for its `port`, which has the driver's own "
    "`coord` and `noc_row`. The `x` and `y` here are on NoC 0, for checking: `y` must equal `noc_row`. "
    "A wrong DRAM coordinate hangs the chip. Addresses, the output's bank and spin_limit are yours to set: a "
    "shard's address is its `offset` plus the operand's base in that bank. Store the weight N-major, and a "
    "whole copy of the activation in every bank that it is read from. Build the compute kernel for "
    "`fidelity`, and run the plan `launches` times."
)
_LINE_WIDTH = 100


class CooperativeExporter(Exporter):
    languages = ("c", "json")
    families = ("group",)

    def preamble(self, language: Language) -> str:
        return _comments(_APPLY, language) + (files(__package__) / "cooperative_types.h").read_text(
            encoding="utf-8"
        )

    def render(self, row: ExportRow, language: Language) -> Piece:
        launch = _launch(row)
        warning = ". ".join(filter(None, (driver_warning(row.problem.chip), _missing_bank(row.problem.chip))))
        if language == "json":
            notes = {"apply": _APPLY} | ({"warning": warning} if warning else {})
            return {**launch, "mode": Mode(row.plan.mode).name.lower(), **notes}
        launch["request"]["mode"] = Mode(row.plan.mode)
        declared = f"static const tilesat_coop_launch {row.identifier} TILESAT_MAYBE_UNUSED"
        return f"{_comments(warning, language)}{declared} = {_c(launch)};\n"


def _missing_bank(chip: CooperativeChip) -> str:
    if chip.banks == 2 * len(chip.port_y):
        return ""
    return (
        f"These endpoints assume that DRAM bank {chip.missing_bank} is the one that this card lacks. "
        "Cards differ: solve with @missing_bank=N for yours."
    )


def _comments(text: str, language: Language) -> str:
    return "".join(f"{comment(line, language)}\n" for line in textwrap.wrap(text, _LINE_WIDTH))


def _launch(row: ExportRow) -> dict[str, Any]:
    """The fields of a `tilesat_coop_launch`, in the order of their C declarations."""
    plan, chip, work = row.plan, row.problem.chip, work_of(row.problem.matmul)
    a_endpoints, b_endpoints = (
        per_member(listed, plan.members) for listed in (plan.a_endpoints, plan.b_endpoints)
    )
    columns = work.member_columns(plan.mode, plan.members)
    # In independent mode every member reads the whole weight, so the members on one bank share a copy.
    panel_bytes = [0 if plan.mode == Mode.INDEPENDENT else share * work.b_column_bytes for share in columns]
    a_ports, a_shards = _reads(chip, a_endpoints, [0] * plan.members)
    b_ports, b_shards = _reads(chip, b_endpoints, panel_bytes)
    return {
        "request": {
            "tile_rows": work.rows,
            "tile_inner": work.inner,
            "tile_cols": work.columns,
            "prefetch_tiles": plan.depth,
            "weight_n_major": 1,
            "activation": {"tile_bytes": work.a_tile_bytes},
            "weight": {"tile_bytes": work.b_tile_bytes},
            "output": {"tile_bytes": work.out_tile_bytes},
            "activation_ports": a_ports,
            "weight_ports": b_ports,
            "activation_shards": a_shards,
            "activation_shard_count": len(a_shards),
            "weight_shards": b_shards,
            "weight_shard_count": len(b_shards),
            "mode": int(plan.mode),
        },
        "cores": [core._asdict() for core in plan.cores],
        "member_count": plan.members,
        "leader": plan.leader,
        "member_columns": columns,
        "fidelity": FIDELITIES[row.problem.options.fidelity],
        "launches": row.problem.matmul.batch,
    }


def _reads(
    chip: CooperativeChip, endpoints: Sequence[Endpoint], stored_bytes: Sequence[int]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """An operand's port set and its shards, of which one is empty.

    The port set is used if the driver's own rotation over a bank's ports gives exactly these endpoints.
    """
    described = {
        end: {**end._asdict(), "x": endpoint_x(chip, end), "y": endpoint_row(chip, end)}
        for end in dict.fromkeys(endpoints)
    }

    rotation = list(described)[:PORTS_PER_BANK]
    bank = rotation[0].bank
    if all(
        end.bank == bank and end == rotation[member % len(rotation)] for member, end in enumerate(endpoints)
    ):
        return {
            "bank": bank,
            "port_count": len(rotation),
            "endpoints": list(map(described.get, rotation)),
        }, []
    filled: Counter[int] = Counter()
    shards = []
    for endpoint, size in zip(endpoints, stored_bytes, strict=True):
        shards.append({"endpoint": described[endpoint], "offset": filled[endpoint.bank]})
        filled[endpoint.bank] += size
    return {"bank": 0, "port_count": 0, "endpoints": []}, shards


def _c(value: Any, indent: str = "") -> str:
    """A C initializer, on one line if it fits. An empty list is left out, so C fills it with zeros."""
    # Plain integers are nearly all of a large launch, and skip the slower checks.
    if type(value) is int:
        return str(value)
    if isinstance(value, IntEnum):
        return f"TILESAT_COOP_{value.name}"
    if not isinstance(value, dict | list):
        return f'"{value}"' if isinstance(value, str) else str(value)
    inner = indent + "    "
    if isinstance(value, dict):
        items = [f".{name} = {_c(item, inner)}" for name, item in value.items() if item != []]
    else:
        items = [_c(item, inner) for item in value]
    line = ", ".join(items)
    if len(inner + line) <= _LINE_WIDTH and "\n" not in line:
        return f"{{{line}}}"
    return "{\n" + "".join(f"{inner}{item},\n" for item in items) + indent + "}"
