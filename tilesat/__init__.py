"""Proven-best matmul tilings for Ascend NPUs and Tenstorrent cards."""

import importlib
from typing import TYPE_CHECKING, Any

from tilesat.version import __version__

if TYPE_CHECKING:
    from tilesat.api import batch, compare, evaluate, export, hw, joint, report, shapes
    from tilesat.calibration.api import calibrate, validate
    from tilesat.calibration.calibration import Calibration
    from tilesat.exports.routing import Export
    from tilesat.hwprofiles.errors import InputError
    from tilesat.pruning import early_config_prune, prune
    from tilesat.solution import Solution, solve

__all__ = [
    "Calibration",
    "Export",
    "InputError",
    "Solution",
    "__version__",
    "batch",
    "calibrate",
    "compare",
    "early_config_prune",
    "evaluate",
    "export",
    "hw",
    "joint",
    "prune",
    "report",
    "shapes",
    "solve",
    "validate",
]

# Each name is imported on first use, so that the command line starts at once. The rest are in `api`.
_MODULE_OF = {
    "Calibration": "calibration.calibration",
    "InputError": "hwprofiles.errors",
    "Solution": "solution",
    "calibrate": "calibration.api",
    "early_config_prune": "pruning",
    "prune": "pruning",
    "solve": "solution",
    "validate": "calibration.api",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'tilesat' has no attribute {name!r}")
        return getattr(importlib.import_module(f"tilesat.{_MODULE_OF.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
