"""From the rows of a stored table to the module, with what the user should know of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilesat.batches.requests import Request
from tilesat.exports.layer.module import NEW_CACHE, call_text, module_text, moves_weights
from tilesat.exports.layer.settling import SettledLayer, settled_layer
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.layer_rows import NoLayerError, rows_by_chip
from tilesat.tables.folders import folder_remover, without_folders
from tilesat.tables.numbers import counted
from tilesat.tables.queries import is_empty

_ADVICE = "make the table with `tilesat joint MODEL --preset tt-transformers`"


class LayerModule(NamedTuple):
    text: str
    # By the row's number, from 1.
    refusals: dict[int, str]
    notes: tuple[str, ...]


def layer_module(requests: Sequence[Request], *, fastest: bool) -> LayerModule:
    """Raises InputError unless each chip's rows of a preset are a layer that `joint` has planned."""
    by_chip, layers = rows_by_chip(requests), dict[str, SettledLayer]()
    if not by_chip:
        raise InputError(f"tt-transformers needs the rows of a preset, and there are none: {_ADVICE}")
    remover = folder_remover(by_chip)
    for hw, rows in by_chip.items():
        if all(is_empty(row.request.own.get(name)) for row in rows for name in ("reshard_us", "in0_grid")):
            raise InputError(
                f"the rows for {hw} were not planned as a layer, and may not run together: {_ADVICE}"
            )
        try:
            layers[without_folders(hw, remover)] = settled_layer(rows, fastest=fastest)
        except NoLayerError as error:
            raise InputError(f"the rows for {hw} make no layer: {error}") from None
    placed = {row.position for rows in by_chip.values() for row in rows}
    refusals = {
        position + 1: str(request.cells.get("reason") or "it is no row of a preset")
        for position, request in enumerate(requests)
        if position not in placed
    }
    for each in layers.values():
        refusals |= each.refusals
    notes = [f"{hw}: {note}" for hw, each in layers.items() for note in _notes(each, fastest)]
    too_large = {str(text) for request in requests if (text := request.given.get("memory_warning"))}
    notes += [f"Some plans cannot run as they are: {text}." for text in sorted(too_large)]
    if not fastest and any(request.own.get("measured_us") for request in requests):
        notes.append("The table has timings; --fastest keeps the stack's config wherever that was faster.")
    return LayerModule(module_text(layers), dict(sorted(refusals.items())), tuple(notes))


def _notes(settled: SettledLayer, fastest: bool) -> Iterator[str]:
    changed = sum(settled.change(call) is not None for call in settled.offers)
    yield f"the plan replaces {changed} of the stack's {counted(len(settled.offers), 'config')}."
    if fastest and (
        kept := [call for call, offer in settled.offers.items() if offer.is_timed and not offer.ours]
    ):
        yield f"no plan beat the stack's config on the device for {', '.join(map(call_text, kept))}."
    if settled.dropped:
        calls = ", ".join(map(call_text, settled.dropped))
        yield f"the stack's config stays for {calls}: our plan does not fit or pay in this layer."
    if moves_weights(settled):
        yield NEW_CACHE
