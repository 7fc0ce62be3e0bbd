"""Reads a report's data as its scripts do."""

import base64
import json
import re
import zlib
from functools import cache

import tilesat
from tilesat.costmodel.query import Result
from tilesat.tables.queries import read_query

ASCEND = {"hw": "ascend-950pr"}
COOPERATIVE = {"hw": "blackhole-p150a-140"}
TTNN = {"hw": "blackhole-p150a-140", "kernel": "ttnn"}
# Ordinary and awkward plans of every target.
CALLS = {
    "ascend": {"m": 2048, "k": 1536, "n": 4608, **ASCEND},
    "one row": {"m": 1, "k": 1536, "n": 4608, **ASCEND},
    "one element": {"m": 1, "k": 1, "n": 1, **ASCEND},
    "streamk": {"m": 256, "k": 32768, "n": 512, "pins": "strategy=streamk", **ASCEND},
    "long streamk": {"m": 64, "k": 2**22, "n": 64, "pins": "strategy=streamk", **ASCEND},
    "full load": {"m": 20000, "k": 256, "n": 256, "pins": "strategy=b_full_load", **ASCEND},
    "both overlaps": {"m": 8192, "k": 128, "n": 4096, "pins": {"dbL0C": 2, "unit_flag": 1}, **ASCEND},
    "long k": {"m": 1024, "k": 2**20, "n": 1024, "hw": "ascend-910b3", "dtype": "int8"},
    "no flag": {"m": 999, "k": 512, "n": 777, "hw": "ascend-910b1", "template": "special-mdl", "bias": 1},
    "bank": {"m": 32, "k": 1024, "n": 1536, "hw": "ascend-910b3", "kernel": "matmul-v3"},
    "split-k": {
        **{"m": 300, "k": 14336, "n": 256, "hw": "ascend-910b3", "kernel": "matmul-v3"},
        "pins": "strategy=deterministic_split_k",
    },
    "single-core split-k": {
        **{"m": 2000, "k": 32768, "n": 1500, "hw": "ascend-910b3", "kernel": "matmul-v3"},
        "pins": "strategy=single_core_split_k",
    },
    "split": {"m": 32, "k": 1536, "n": 4608, **COOPERATIVE},
    "multicast": {
        "m": 32,
        "k": 1536,
        "n": 4608,
        "pins": {"mode": "cooperative", "members": 4},
        **COOPERATIVE,
    },
    "64 members": {"m": 32, "k": 1536, "n": 4608, "pins": {"members": 64}, **COOPERATIVE},
    "p100a": {"m": 1, "k": 512, "n": 2048, "hw": "blackhole-p100a@clock_mhz=800"},
    "2d": {"m": 2048, "k": 1536, "n": 4608, "pins": {"config_kind": "2d", "transpose_mcast": 0}, **TTNN},
    "transposed": {"m": 2048, "k": 1536, "n": 4608, "pins": {"transpose_mcast": 1}, **TTNN},
    "tall": {"m": 65536, "k": 64, "n": 32, "pins": "config_kind=1d_mcast_in1", **TTNN},
    "wormhole": {"m": 1, "k": 1536, "n": 4608, "hw": "wormhole-n150", "pins": "config_kind=1d_mcast_in0"},
}


@cache
def solved(name):
    return tilesat.solve(**CALLS[name])


def priced(name):
    query = read_query(solved(name).row)
    return Result.of(query, query.stated_plan)


def _unpacked(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))


class Report:
    def __init__(self, text):
        self.text = text
        packed = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', text, re.DOTALL)[1])
        self.data = _unpacked(packed["overview"])
        self.columns, self.groups = dict(self.data["cells"]) | self.data["derived"], self.data["groups"]
        self.items = [item for chunk in packed["chunks"] for item in _unpacked(chunk)]

    def cells(self, row):
        return {name: cells[row] for name, cells in self.data["cells"] if cells[row] is not None}

    def plan(self, row):
        return self.items[self.columns["breakdownAt"][row]]

    def code(self, row, column="codeAt"):
        code = self.items[self.columns[column][row]]
        return {**code, "preamble": self.items[code["preamble"]]}


def report_of(table, **keywords):
    return Report(tilesat.report(table, **keywords))
