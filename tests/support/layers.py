"""A preset's table as the layer that it states, and as the data of a stand-in ModelArgs."""

import json
from pathlib import Path

import tilesat
from tilesat.batches.batch import batch_to_judge
from tilesat.batches.reading import SourceFlags, read_workload
from tilesat.batches.run import Listener
from tilesat.batches.settings import Settings
from tilesat.costmodel.ttnn import tt_transformers
from tilesat.exports.ttnn import config_call
from tilesat.exports.ttnn_values import as_json
from tilesat.inputs.locate import locate
from tilesat.joint_plans.layer_rows import layer_of, rows_by_chip

DATA = Path(__file__).parents[1] / "data"
QWEN3_8B = DATA / "tt_transformers" / "Qwen3-8B.json"


def records(frame):
    frame = frame.astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def planned_rows(model, hw, tokens=32, preset="tt-transformers", **flags):
    return records(tilesat.joint(model, hw=hw, tokens=tokens, preset=preset, **flags))


def layer_rows(rows):
    workload = read_workload([rows], Listener(), Settings(), SourceFlags())
    (found,) = rows_by_chip(batch_to_judge(workload, Settings(), Listener()).requests).values()
    return found


def config_of(model):
    config = model if isinstance(model, dict) else json.loads(locate(model).read_text(encoding="utf-8"))
    return config.get("text_config", config)


def stack_data(model, rows):
    """What model_args_class takes. The attributes come from the model's config, and not from the rows."""
    config, found = config_of(model), layer_rows(rows)
    layer, heads = layer_of(found), config["num_attention_heads"]
    attributes = {
        "dim": config["hidden_size"],
        # The stack pads this one.
        "hidden_dim": next(row["n"] for row in rows if row["preset_role"] == "gate_up") * layer.chips,
        "n_heads": heads,
        "n_kv_heads": config.get("num_key_value_heads", heads),
        "head_dim": config.get("head_dim", config["hidden_size"] // heads),
        "vocab_size": config.get("vocab_size", 262208),
        "num_devices": layer.chips,
    }
    configs = {}
    for row in found:
        arguments = as_json(config_call(row.stack_problem, tt_transformers.baseline_plan(row.stack_problem)))
        if isinstance(grid := arguments.get("compute_with_storage_grid_size"), dict):
            arguments["compute_with_storage_grid_size"] = [grid["x"], grid["y"]]
        configs[f"{row.step.role.name.lower()} {row.step.piece or row.length}"] = arguments
    grids = {
        name: [cores.count, cores.row_length, layer.stack_layouts[name].shard_tiles]
        for name, cores in layer.stack_grids.items()
    }
    return {"attributes": attributes, "configs": configs, "grids": grids}
