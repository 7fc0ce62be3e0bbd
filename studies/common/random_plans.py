"""Seeded random Ascend plans, on a chip cut down to what the event simulation covers."""

import random
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from tilesat.costmodel.ascend.plan import Plan
from tilesat.costmodel.ascend.schedule import passes_of
from tilesat.costmodel.ascend.simulation import simulate
from tilesat.costmodel.query import Query
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_query

# No launch, no barrier, and a memory system that never holds a core up.
BARE_CORE = "@launch_us=0@streamk_sync_us=0@l2_mib=100000@l2_gb_s=1000000@hbm_gb_s=1000000"
OVERLAPS = {"neither": (1, 0), "UnitFlag": (1, 1), "two buffers": (2, 0), "both": (2, 1)}
CORES = 4
SOLVED = "the solver's best"

Row = dict[str, Any]


def _even(draw: random.Random) -> Row:
    """Whole rounds of equal blocks, with K in equal loads."""
    row: Row = {"hw": "ascend-950pr" + BARE_CORE, "l2": "warm", "strategy": "basic", "output": "direct"}
    row |= {"usedCoreNum": CORES, "mTailCnt": 1, "nTailCnt": 1, "l1BufferNum": draw.choice([2, 4])}
    row |= {"dtype": draw.choice(["bf16", "bf16", "hf32", "int8", "mxfp4"]), "trans_b": draw.randint(0, 1)}
    row |= {"baseM": draw.choice([32, 64, 128, 256]), "baseN": draw.choice([64, 128, 256])}
    row["baseK"], row["stepKa"] = draw.choice([32, 64, 128]), draw.choice([1, 2, 4])
    row["k"] = row["baseK"] * row["stepKa"] * draw.choice([1, 2, 3, 4, 8])
    row["m"], row["n"] = CORES * row["baseM"], draw.choice([1, 2, 4, 8]) * row["baseN"]
    return row | {"stepKb": row["stepKa"], "skSingleCoreK": row["k"]}


def _unequal_steps(draw: random.Random) -> Row:
    row: Row = _even(draw) | {"hw": "ascend-910b3" + BARE_CORE, "dtype": "fp16", "l1BufferNum": 2}
    row[draw.choice(["stepKa", "stepKb"])] *= 2
    return row | {"k": 2 * row["k"]}


def _full_load(draw: random.Random) -> Row:
    row = _even(draw)
    kept, streamed, strategy = draw.choice([("m", "n", "a_full_load"), ("n", "m", "b_full_load")])
    row[kept] = row[f"base{kept.upper()}"] * draw.choice([1, 2])
    row[streamed] = row[f"base{streamed.upper()}"] * CORES * draw.choice([1, 2, 4])
    return row | {"strategy": strategy}


def _short_last_round(draw: random.Random) -> Row:
    row = _even(draw)
    return row | {"m": row["baseM"], "n": row["baseN"] * (CORES * draw.choice([0, 1, 3, 7]) + 2)}


def _split_round(draw: random.Random) -> Row:
    return _short_last_round(draw) | {draw.choice(["mTailCnt", "nTailCnt"]): 2}


def _streamk(draw: random.Random) -> Row:
    row = _short_last_round(draw)
    return row | {"strategy": "streamk", "k": 2 * row["k"], "l1BufferNum": 2}


def _ragged_k(draw: random.Random) -> Row:
    return _even(draw) | {"k": draw.randint(16, 1500)}


def _ragged_edges(draw: random.Random) -> Row:
    row = _even(draw)
    return row | {
        size: draw.randint(row[base], 8 * row[base]) for size, base in (("m", "baseM"), ("n", "baseN"))
    }


def _open_plan(draw: random.Random) -> Row:
    """A shape with no plan. The solver finds plans that the formula underprices sooner than chance does."""
    sizes = {"m": draw.choice([16, 100, 512, 1024, 3000]), "n": draw.choice([576, 1000, 2048, 4096])}
    sizes["k"] = draw.choice([64, 128, 200, 512, 1536])
    return {"hw": "ascend-950pr" + BARE_CORE, "l2": "warm", "trans_b": draw.randint(0, 1), **sizes}


FAMILIES: dict[str, Callable[[random.Random], Row]] = {
    "even": _even,
    "unequal steps": _unequal_steps,
    "full load": _full_load,
    "split last round": _split_round,
    "StreamK": _streamk,
    "ragged K": _ragged_k,
    "ragged M and N": _ragged_edges,
    SOLVED: _open_plan,
}


def legal_queries(family: str, overlap: str) -> Iterator[Query]:
    """A seeded stream of queries that each pin a legal plan. It ends if the kernel lacks this overlap."""
    draw, (buffers, flag) = random.Random(f"{family} {overlap}"), OVERLAPS[overlap]
    refused_in_a_row = 0
    while refused_in_a_row < 100:
        query = _completed(FAMILIES[family](draw) | {"dbL0C": buffers, "unit_flag": flag})
        refused_in_a_row += 1
        if not query.target.breaches(query.problem, query.stated_plan):
            refused_in_a_row = 0
            yield query


def _completed(row: Row) -> Query:
    """The solver fills open fields as it would for a user: on the whole chip."""
    query = read_query(row)
    if query.stated_plan is not None:
        return query
    whole_chip = read_query(row | {"hw": row["hw"].removesuffix(BARE_CORE)})
    found = search_for(query.problem.kernel).best(Query(whole_chip.problem, query.pins))
    assert found is not None
    return Query(query.problem, asdict(found.plan))


def slowest_core_ps(query: Query) -> int:
    """Cores that have the same work are simulated once."""
    plan = Plan(**query.pins)
    cores = {tuple(passes_of(query.problem, plan, core)): core for core in range(plan.usedCoreNum)}
    return max(simulate(query.problem, plan, core=core).end_ps for core in cores.values())


def formula_ps(query: Query) -> int:
    return int(query.target.time_ps(query.problem, query.stated_plan))
