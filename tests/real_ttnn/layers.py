"""Runs exported layers on mock chips: each must pass, with exactly the conversions that its table priced."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import tilesat
from real_ttnn.__main__ import CHIPS, verdicts_of
from support.layers import DATA, QWEN3_8B, config_of, layer_rows, planned_rows, stack_data
from tilesat.costmodel.algebra import PS_PER_US, ceil_div
from tilesat.costmodel.tensix import TILE, TILE_BYTES
from tilesat.costmodel.ttnn.layer.l1 import setup_bytes
from tilesat.costmodel.ttnn.layouts import Cores, TensorLayout, conversion_ps
from tilesat.costmodel.ttnn.options import Layout
from tilesat.hwprofiles.loader import load_profile
from tilesat.joint_plans.layer_rows import layer_of

RELEASE = {"ttnn_release": "0.81.1"}
PERFORMANCE = {"preset": "tt-transformers-performance"}
PHI_3_MINI = DATA / "models" / "Phi-3-mini-128k.json"
USUAL_CHIPS = ("blackhole-p150a", "wormhole-n150")
# Between them they have every form of layer, both settings, both layouts of a weight, and several chips.
PLANS = (
    ("llama-3.1-8b", PERFORMANCE | RELEASE),
    (QWEN3_8B, RELEASE),
    ("qwen2.5-7b", {}),
    ("gemma-3-27b", PERFORMANCE),
    (PHI_3_MINI, {"in1_mem": "dram_interleaved"} | RELEASE),
    ("qwen3-32b", {"tp": 4}),
)
MORE_PLANS = [
    (model, preset | flags)
    for model in ("llama-3.1-8b", QWEN3_8B, "qwen2.5-7b", "gemma-3-27b", PHI_3_MINI, "minicpm5-1b")
    for preset in ({}, PERFORMANCE)
    for flags in ({}, RELEASE, {"in1_mem": "dram_interleaved"} | RELEASE)
]
_CALL_CELLS = (
    "m",
    "k",
    "n",
    "batch",
    "dtype",
    "b_dtype",
    "other_b_dtype",
    "out_dtype",
    "fidelity",
    "fp32_dest_acc",
    "op",
)


@dataclass
class Run:
    """One pass of a model, with the plan installed or with the stack's own configs."""

    label: str
    rows: list
    call: dict

    def disagreement(self, verdict):
        if "refused" in verdict:
            return f"refused: {verdict['refused']}"
        chip = load_profile(self.rows[0]["hw"]).chips["ttnn"]
        column = "reshard_us" if self.call["code"] else "baseline_reshard_us"
        priced_us, ran_us = Counter(), Counter()
        for row in self.rows:
            priced_us[row["preset_role"]] += row[column] * (
                row["count"] if row["preset_role"] == "lm_head" else 1
            )
        for each in verdict["conversions"]:
            ends = [_layout(*end) for end in each["ends"]]
            time_ps = conversion_ps(chip, *ends, ceil_div(each["columns"], TILE), TILE_BYTES[each["dtype"]])
            if len(each["ops"]) > 1 or not time_ps:
                return f"a conversion ran ops that have no price: {each}"
            ran_us[each["role"]] += (
                time_ps / PS_PER_US / (1 if each["role"] == "lm_head" else verdict["layers"])
            )
        if any(abs(priced_us[role] - ran_us[role]) > 1e-4 for role in priced_us):
            return f"conversions were priced at {dict(priced_us)} us, and those that ran take {dict(ran_us)}"
        return None


def _layout(kind, cores=0, row_length=0, shard_tiles=0):
    return TensorLayout(Layout[kind], Cores(cores, row_length) if cores else None, shard_tiles)


def runs_of(model, chip, flags, tokens, *, with_stack):
    table = planned_rows(model, chip, tokens, **flags)
    export, family = tilesat.export(table, "tt-transformers"), config_of(model)["model_type"]
    assert not export.refusals, export.refusals
    common = {
        "stack": stack_data(model, table),
        "setup_bytes": setup_bytes(load_profile(chip).chips["ttnn"]),
        "has_post_norms": family.startswith("gemma"),
        "has_qk_norms": family.startswith(("gemma3", "qwen3")),
        "has_qkv_bias": family == "qwen2",
    }
    # The stack's own grids do not fit every chip.
    layer = layer_of(layer_rows(table))
    with_stack &= all(cores.fits(layer.chip.grid) for cores in layer.stack_grids.values())
    for length in tokens:
        rows = [row for row in table if row["tokens"] == length]
        call = common | {
            "length": length,
            "calls": {row["preset_role"]: {name: row[name] for name in _CALL_CELLS} for row in rows},
            "head_pieces": [
                row["n"] for row in rows if row["preset_role"] == "lm_head" for _ in range(row["count"])
            ],
        }
        label = f"{getattr(model, 'stem', model)} on {chip}, {length} tokens, {flags}"
        yield Run(label, rows, call | {"code": export.content})
        if with_stack and length == TILE and all(row["baseline_us"] for row in rows):
            yield Run(f"{label}, the stack's own", rows, call | {"code": ""})


def main():
    parser = argparse.ArgumentParser(prog="real_ttnn.layers", description=__doc__)
    parser.add_argument("python", help="the interpreter that has ttnn")
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=USUAL_CHIPS)
    parser.add_argument("--tokens", nargs="+", type=int, default=[32, 128, 2048])
    parser.add_argument("--more", action="store_true", help="each model in each setting, release and layout")
    parser.add_argument("--jobs", type=int, default=2, help="chips that are judged at once")
    arguments = parser.parse_args()

    tried = differing = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        pending = []
        for chip in arguments.chips:
            runs = [
                run
                for model, flags in (MORE_PLANS if arguments.more else PLANS)
                for run in runs_of(model, chip, flags, arguments.tokens, with_stack="in1_mem" not in flags)
            ]
            pending.append((runs, pool.submit(verdicts_of, arguments.python, chip, runs, "decoder.py")))
        for runs, verdicts in pending:
            for run, verdict in zip(runs, verdicts.result(), strict=True):
                tried += 1
                if words := run.disagreement(verdict):
                    differing += 1
                    print(f"{run.label}\n    {words}")
    print(f"exported layers: {tried} passes tried, {differing} disagreements")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
