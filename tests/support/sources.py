"""Reading sources as the commands do, with their cells parsed."""

import csv
from pathlib import Path

from tilesat.costmodel.cells import parse_dtype, parse_flag, parse_int
from tilesat.inputs.read import read_source
from tilesat.inputs.source import ModelOptions

DATA = Path(__file__).parents[1] / "data"
MODELS, SAMPLES = DATA / "models", DATA / "samples"
COLUMNS = (
    *("name", "m", "k", "n", "batch", "dtype", "b_dtype", "out_dtype"),
    *("trans_a", "trans_b", "bias", "count", "tokens", "measured_us", "baseM"),
)


def read(source, **options):
    return read_source(source, ModelOptions(**options), COLUMNS)


def sizes(source):
    return [tuple(parse_int(row[size], size) for size in "mkn") for row in source.rows]


def said(source):
    return "\n".join(source.notes)


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_expected(row):
    """A row in the columns of a sample's expected file."""
    dtypes = dict.fromkeys(parse_dtype(row[name], name) for name in ("dtype", "b_dtype") if row.get(name))
    return {
        **{name: str(parse_int(row.get(name) or 1, name)) for name in ("m", "k", "n", "batch", "count")},
        **{
            name: "" if row.get(name) is None else str(int(parse_flag(row[name], name)))
            for name in ("trans_a", "trans_b")
        },
        "dtype": "/".join(dtypes),
    }
