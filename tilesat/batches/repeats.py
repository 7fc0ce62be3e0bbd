"""Keeps each occurrence of a matmul counted once, also when flags move its rows or replace their plans."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from tilesat.batches.requests import Request
from tilesat.tables.alternatives import LABEL_COLUMNS, cell_texts, matmul_key, occurrences, rank_of
from tilesat.tables.cells import is_default
from tilesat.tables.columns import CHIP_COLUMNS, all_plan_names
from tilesat.tables.queries import MATMUL_PARSERS, Cells, is_empty

# A search drops these cells, but first they tell which rows are alternatives of one occurrence.
_MARKS = ("rank", "repeat_id", "measured_plan")
_NO_CHIP = ("", "")
_ANSWERED = ("optimal", "feasible", "legal")


def one_for_each_occurrence(requests: list[Request]) -> list[Request]:
    """Keeps one request for each occurrence, since a search replaces all its plans.

    The other rows become that request's `alternatives`.
    """
    if not _may_have_alternatives(requests):
        return requests
    by_chip = _occurrences_by_chip(requests)
    return [
        replace(requests[first], alternatives=tuple(requests[place] for place in others))
        for first, *others in sorted(_merged(by_chip, requests, with_options=False))
    ]


def mark_alternatives(requests: Sequence[Request]) -> list[str]:
    """Writes `rank` and `repeat_id` where the output needs them to count each occurrence once.

    It is for commands that keep the rows' plans. Returns the names of the columns that it filled.
    """
    if not _may_have_alternatives(requests):
        return []
    filled, rankings = [], []
    for places in _merged(_occurrences_by_chip(requests), requests, with_options=True):
        plans = [requests[place] for place in places if not is_default(requests[place].given)]
        if len(set(map(_former_chip, plans))) > 1 and not _has_own_ranks(plans):
            # The plans that were made for several chips are now alternatives on one.
            filled = ["rank"]
            for rank, request in enumerate(plans, 1):
                request.own["rank"] = rank
        if plans and rank_of(plans[0].own):
            rankings.append(plans)
    return filled + number_repeats(rankings)


def number_repeats(rankings: Sequence[Sequence[Request]]) -> list[str]:
    """Gives a `repeat_id` to otherwise equal occurrences, so that deleting rows cannot merge them.

    Each ranking has the alternative plans of one occurrence.
    """
    by_matmul: dict[Hashable, list[Sequence[Request]]] = defaultdict(list)
    for ranking in rankings:
        by_matmul[matmul_key(ranking[0].row), str(ranking[0].own.get("count"))].append(ranking)
    repeated = [repeats for repeats in by_matmul.values() if len(repeats) > 1]
    for repeats in repeated:
        stated_ids = [ranking[0].own.get("repeat_id") for ranking in repeats]
        keeps_ids = all(stated_ids) and len(set(map(str, stated_ids))) == len(repeats)
        for number, (ranking, stated_id) in enumerate(zip(repeats, stated_ids, strict=True), 1):
            for request in ranking:
                request.own["repeat_id"] = stated_id if keeps_ids else number
    return ["repeat_id"] if repeated else []


def is_our_ranking(rows: Sequence[Cells]) -> bool:
    """Whether `rank` comes from `--top`.

    A user's `rank` may be a device's, from 0, or a LoRA adapter's, above 1.
    """
    ranked = [row for row in rows if not is_empty(row.get("rank"))]
    ranks = set(map(rank_of, ranked))
    has_plans = all(row.get("version") or any(map(row.get, all_plan_names())) for row in ranked)
    return not ranked or (has_plans and 1 in ranks and None not in ranks)


def _may_have_alternatives(requests: Sequence[Request]) -> bool:
    if any(rank_of(each.given) or is_default(each.given) for each in requests):
        return True
    moves = {(each.cells.get("hw"), each.cells.get("kernel"), _former_chip(each)) for each in requests}
    return len({move[:2] for move in moves}) < len(moves)


def _former_chip(request: Request) -> tuple[str, ...]:
    return cell_texts(request.given, CHIP_COLUMNS)


def _has_own_ranks(requests: Sequence[Request]) -> bool:
    return any(not is_empty(each.own.get("rank")) and not rank_of(each.own) for each in requests)


def _occurrences_by_chip(requests: Sequence[Request]) -> dict[tuple[str, ...], list[list[int]]]:
    """The occurrences, under the chip and kernel that their rows named before any flag moved them."""
    by_chip: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, request in enumerate(requests):
        by_chip[_former_chip(request)].append(place)
    found = {}
    for chip, places in by_chip.items():
        own = [requests[place] for place in places]
        rows = [each.row | {name: each.given.get(name) for name in _MARKS} for each in own]
        plans = [_unranked_plan(each.given) for each in own]
        found[chip] = [[places[at] for at in each] for each in occurrences(rows, plans)]
    return found


def _unranked_plan(given: Cells) -> Hashable:
    """In a table that tilesat did not write, `rank` may be a device's. Its plans then do not differ."""
    is_ours = given.get("version") or given.get("repeat_id") or given.get("status") in _ANSWERED
    return None if is_ours or "rank" not in given else cell_texts(given, all_plan_names())


def _merged(
    by_chip: dict[tuple[str, ...], list[list[int]]], requests: Sequence[Request], *, with_options: bool
) -> Iterator[list[int]]:
    """A matmul that is listed for several chips occurs once on the chip that `--hw` moves them all to."""
    yield from by_chip.pop(_NO_CHIP, ())
    listings: dict[Hashable, dict[tuple[str, ...], list[list[int]]]] = defaultdict(dict)
    for chip, on_chip in sorted(by_chip.items()):
        for places in on_chip:
            row = requests[places[0]].row
            key = (matmul_key(row), str(row.get("count"))) if with_options else _listing(row)
            listings[key].setdefault(chip, []).append(places)
    for of_chip in listings.values():
        first_places = next(iter(of_chip.values()))[0]
        row = requests[first_places[0]].row
        new_chip = cell_texts(row, CHIP_COLUMNS)
        # The chip that lists the matmul most often says how often it occurs; the new chip wins a tie.
        chips = sorted(of_chip, key=lambda chip: chip != new_chip)
        if with_options or not _is_head_piece(row):
            chips.sort(key=lambda chip: -len(of_chip[chip]))
        # Each chip's first listing is the first occurrence, and so on.
        for repeat in range(len(of_chip[chips[0]])):
            yield [place for chip in chips if repeat < len(of_chip[chip]) for place in of_chip[chip][repeat]]


def _listing(row: Cells) -> Hashable:
    """Each kernel has its own options, and a preset cuts the LM head into other pieces on each chip."""
    if _is_head_piece(row):
        return cell_texts(row, (*CHIP_COLUMNS, "tokens", "k"))
    return cell_texts(row, (*CHIP_COLUMNS, *LABEL_COLUMNS, *MATMUL_PARSERS, "count"))


def _is_head_piece(row: Cells) -> bool:
    return row.get("preset_role") == "lm_head"
