"""Late imports of optional packages."""

import importlib
from types import ModuleType

from tilesat.hwprofiles.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of tilesat brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package {module}, from tilesat's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of tilesat'
        ) from error
