"""Notes for calls that are valid, but may not do what the user meant."""

from collections.abc import Iterable, Iterator

from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.settings import DERIVED_TYPES, Settings, is_same_type
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.profile import Profile
from tilesat.inputs.source import ROW_CHIP, ROW_WORKERS
from tilesat.tables.queries import is_empty


def flag_cautions(workload: Workload, settings: Settings, chips: Iterable[Profile]) -> Iterator[str]:
    for profile in chips:
        if settings.kernels and not set(settings.kernels) & set(profile.kernels):
            yield f"--kernel does not apply to {profile.name}, which has {', '.join(profile.kernels)}."
    yield from _kept_types(workload, settings)
    if settings.profiles:
        moved = (row for row in workload.rows if ROW_CHIP not in row and ROW_WORKERS not in row)
        yield from _replaced_chips({str(row["hw"]) for row in moved if not is_empty(row.get("hw"))}, settings)


def ignored_plans(requests: Iterable[Request]) -> Iterator[str]:
    distinct = {id(request.cells): request for request in requests if request.query}.values()
    for target in all_targets():
        blocks = [set(family.block_fields) for family in target.families]
        for request in distinct:
            if request.target is not target and any(fields <= request.cells.keys() for fields in blocks):
                yield (
                    f"Rows on {request.cells['kernel']} hold a {target.name} plan, which is ignored; "
                    f"give --kernel {target.kernels[0]} and a chip that has it."
                )
                break


def _replaced_chips(former: set[str], settings: Settings) -> Iterator[str]:
    for profile in settings.profiles:
        if overridden := sorted(spec for spec in former if spec.startswith(f"{profile.name}@")):
            yield f"--hw {profile.name} drops the overrides of {overridden[0]}: a plan may not fit that card."


def _kept_types(workload: Workload, settings: Settings) -> Iterator[str]:
    dtype = settings.shape.get("dtype")
    for name in DERIVED_TYPES:
        if dtype is None or name in settings.shape:
            continue
        stated = {(row.get("dtype"), row[name]) for row in workload.rows if not is_empty(row.get(name))}
        if any(not is_same_type(cell, own) and not is_same_type(cell, dtype) for own, cell in stated):
            yield f"--dtype leaves a {name} that a row sets apart; --{name.replace('_', '-')} replaces it."
