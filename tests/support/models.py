"""The weights that transformers and diffusers build for the models of tests/data/models/more."""

from collections import Counter

from support.sources import MODELS, csv_rows

MORE_MODELS = MODELS / "more"
WEIGHTS = csv_rows(MORE_MODELS / "weight-matmuls.csv")


def expected_weights(model):
    return Counter(
        (weight["name"], *(int(weight[column]) for column in ("k", "n", "count", "experts")))
        for weight in WEIGHTS
        if weight["model"] == model
    )


def listed_weights(rows, model):
    """Rows in that file's terms: under their whole path, counting weights rather than their uses."""
    paths = sorted({name for name, *_ in expected_weights(model)}, key=len)
    return Counter(
        (
            next((path for path in paths if f".{path}".endswith(f".{row['name']}")), row["name"]),
            row["k"],
            row["n"],
            row["weight_copies"] // row["batch"] if "weight_copies" in row else row["count"],
            row["batch"],
        )
        for row in rows
    )
