"""Proven-best matmul tilings for Ascend NPUs and Tenstorrent cards."""

import importlib
from typing import TYPE_CHECKING, Any

from tilesat.version import __version__

if TYPE_CHECKING:
    from tilesat.api import batch, evaluate, export, hw, joint, shapes, solve
    from tilesat.calibration.api import calibrate, validate
    from tilesat.calibration.calibration import Calibration
    from tilesat.exports.routing import Export
    from tilesat.hwprofiles.errors import InputError
    from tilesat.reports.api import report
    from tilesat.solution import Solution

__all__ = [
    "Calibration",
    "Export",
    "InputError",
    "Solution",
    "__version__",
    "batch",
    "calibrate",
    "evaluate",
    "export",
    "hw",
    "joint",
    "report",
    "shapes",
    "solve",
    "validate",
]

# Each name is imported on first use, so that the command line starts at once.
_MODULE_OF = {
    "Calibration": "tilesat.calibration.calibration",
    "Export": "tilesat.exports.routing",
    "InputError": "tilesat.hwprofiles.errors",
    "Solution": "tilesat.solution",
    "batch": "tilesat.api",
    "calibrate": "tilesat.calibration.api",
    "evaluate": "tilesat.api",
    "export": "tilesat.api",
    "hw": "tilesat.api",
    "joint": "tilesat.api",
    "report": "tilesat.reports.api",
    "shapes": "tilesat.api",
    "solve": "tilesat.api",
    "validate": "tilesat.calibration.api",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'tilesat' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
