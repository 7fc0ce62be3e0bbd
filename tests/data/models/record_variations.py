"""Fills in the `weights` of each line of variations.jsonl, by building its config with transformers.

Needs torch and transformers, which tilesat does not. A new case is a line with a name and a config.
A weight is [name, k, n, experts, stored as [n,k], bias, count].
"""

import copy
import json
import re
from collections import Counter
from pathlib import Path

import torch
import transformers

VARIATIONS = Path(__file__).with_name("variations.jsonl")
STORED_KN = ("Conv1D", "GptOssExperts", "Llama4TextExperts")


def weights(config):
    keys = copy.deepcopy(config)
    built_config = transformers.AutoConfig.for_model(keys.pop("model_type"), **keys)
    with torch.device("meta"):
        model = getattr(transformers, config["architectures"][0])(built_config)
    parameters = dict(model.named_parameters(remove_duplicate=False))
    counts = Counter()
    for path, parameter in parameters.items():
        module = model.get_submodule(path.rpartition(".")[0])
        is_other = re.search("visual|vision|multi_modal|conv1d|_bias$", path)
        if parameter.ndim < 2 or is_other or isinstance(module, torch.nn.Embedding):
            continue
        stored_nk = type(module).__name__ not in STORED_KN
        rows, columns = parameter.shape[-2:]
        k, n = (columns, rows) if stored_nk else (rows, columns)
        layer = path.removesuffix(".weight")
        bias = f"{layer}.bias" in parameters or f"{layer}_bias" in parameters
        name = re.sub(r".*\.\d+\.|^(bert|language_model)\.", "", layer)
        counts[name, k, n, parameter.shape[0] if parameter.ndim == 3 else 1, int(stored_nk), int(bias)] += 1
    return sorted([*weight, count] for weight, count in counts.items())


if __name__ == "__main__":
    cases = [json.loads(line) for line in VARIATIONS.read_text().splitlines()]
    VARIATIONS.write_text("".join(json.dumps(c | {"weights": weights(c["config"])}) + "\n" for c in cases))
