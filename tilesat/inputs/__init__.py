"""Turns whatever users have (a model, a table, a profiler log) into rows of the one table format."""

from tilesat.inputs.locate import builtin_models
from tilesat.inputs.read import read_source
from tilesat.inputs.source import DEFAULT_TOKENS, ROW_CHIP, ROW_FAULT, ROW_WORKERS, ModelOptions, Source

__all__ = [
    "DEFAULT_TOKENS",
    "ROW_CHIP",
    "ROW_FAULT",
    "ROW_WORKERS",
    "ModelOptions",
    "Source",
    "builtin_models",
    "read_source",
]
