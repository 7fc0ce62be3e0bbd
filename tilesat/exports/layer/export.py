"""Turns the rows of a stored table into the module's text, with notes for the user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilesat.batches.requests import Request
from tilesat.costmodel.ttnn.layer import chain
from tilesat.exports.layer.module import NEW_CACHE, call_text, module_text, moves_weights
from tilesat.exports.layer.stored_layer import StoredLayer, stored_layer
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.layer_rows import LayerRow, NoLayerError, replaced_residual_grids, rows_by_chip
from tilesat.tables.cells import counted
from tilesat.tables.folders import folder_remover, without_folders
from tilesat.tables.queries import is_empty

_ADVICE = "make the table with `tilesat joint MODEL --preset tt-transformers`"


class LayerModule(NamedTuple):
    text: str
    # The reason for each row that was left out, by its number, counted from 1.
    refusals: dict[int, str]
    notes: tuple[str, ...]


def layer_module(requests: Sequence[Request], *, fastest: bool) -> LayerModule:
    """The module for a table. Raises InputError unless `joint` planned each chip's rows as a layer."""
    by_chip = rows_by_chip(requests)
    placed = {row.position for rows in by_chip.values() for row in rows}
    refusals = {
        position + 1: str(request.cells.get("reason") or "it is not a row of a preset")
        for position, request in enumerate(requests)
        if position not in placed
    }
    if fastest and not any(request.own.get("measured_us") for request in requests):
        raise InputError("--fastest has nothing to choose from: no row has a measured_us")
    try:
        layers = _layers(by_chip, fastest)
    except NoLayerError as error:
        unread = (f" (row {number} cannot be used: {reason})" for number, reason in refusals.items())
        raise InputError(f"{error}{next(unread, '')}") from None
    for each in layers.values():
        refusals |= each.refusals
    notes = [
        f"{hw}: {note}"
        for (hw, each), rows in zip(layers.items(), by_chip.values(), strict=True)
        for note in _notes(each, rows, fastest)
    ]
    too_large = {str(text) for request in requests if (text := request.given.get("memory_warning"))}
    notes += [f"Some plans cannot run as they are: {text}." for text in sorted(too_large)]
    if not fastest and any(request.own.get("measured_us") for request in requests):
        notes.append("The table has timings; --fastest keeps the stack's config wherever that was faster.")
    return LayerModule(module_text(layers), dict(sorted(refusals.items())), tuple(notes))


def _layers(by_chip: Mapping[str, Sequence[LayerRow]], fastest: bool) -> dict[str, StoredLayer]:
    if not by_chip:
        raise NoLayerError(f"tt-transformers needs the rows of a preset, and there are none: {_ADVICE}")
    layers, remover = {}, folder_remover(by_chip)
    for hw, rows in by_chip.items():
        if all(is_empty(row.request.own.get(name)) for row in rows for name in ("reshard_us", "in0_grid")):
            raise NoLayerError(f"the rows for {hw} were not planned as a layer: {_ADVICE}")
        try:
            layers[without_folders(hw, remover)] = stored_layer(rows, fastest=fastest)
        except NoLayerError as error:
            raise NoLayerError(f"the rows for {hw} do not form a layer: {error}") from None
    return layers


def _notes(stored: StoredLayer, rows: Sequence[LayerRow], fastest: bool) -> Iterator[str]:
    changed = sum(stored.change(call) is not None for call in stored.offers)
    yield f"the plan replaces {changed} of the stack's {counted(len(stored.offers), 'config')}."
    if fastest and (
        kept := [call for call, offer in stored.offers.items() if offer.is_timed and not offer.ours]
    ):
        yield f"no plan beat the stack's config on the device for {', '.join(map(call_text, kept))}."
    split = [call for call, offer in stored.offers.items() if len(offer.ours) + offer.holds_stack > 1]
    if split and not fastest:
        calls = ", ".join(map(call_text, split))
        yield f"rows that share one config differ for {calls}, so only one is used; edit them alike."
    if stored.dropped:
        calls = ", ".join(map(call_text, stored.dropped))
        yield f"the stack's config stays for {calls}: our plan does not fit or pay in this layer."
    residual = stored.plan.grids[chain.RESIDUAL]
    if replaced := replaced_residual_grids(rows, residual):
        yield f"residual_grid {replaced} is replaced by {residual}: it does not fit or pay in this layer."
    if moves_weights(stored):
        yield NEW_CACHE
