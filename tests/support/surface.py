"""tilesat's public surface, as data. `python tests/support/surface.py` prints it for a new release."""

import importlib
import inspect
import json

import click

import tilesat
from tilesat.cli import COMMANDS
from tilesat.tables.columns import known_columns


def _members(public):
    """A function's parameters, or a class's public attributes."""
    if inspect.isfunction(public):
        return [
            str(parameter.replace(annotation=parameter.empty))
            for parameter in inspect.signature(public).parameters.values()
        ]
    if inspect.isclass(public):
        names = {*vars(public), *getattr(public, "__annotations__", {})}
        return sorted(name for name in names if not name.startswith("_"))
    return []


def _flags(name):
    command = importlib.import_module(f"tilesat.cli.{name}").command
    parameters = command.get_params(click.Context(command, help_option_names=[]))
    return sorted(flag for parameter in parameters for flag in parameter.opts if flag.startswith("-"))


def surface():
    return {
        **{f"tilesat.{name}": _members(getattr(tilesat, name)) for name in tilesat.__all__},
        **{f"command {name}": _flags(name) for name in COMMANDS},
        "columns": list(known_columns()),
        "chips": sorted(tilesat.hw().iloc[:, 0]),
    }


if __name__ == "__main__":
    print(
        "{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in surface().items())
        + "\n}"
    )
