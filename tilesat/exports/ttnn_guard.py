"""The lines with which a Python export refuses a ttnn that is older than its plans need."""

import inspect
from collections.abc import Callable

from tilesat.costmodel.ttnn.release import Release, release_text
from tilesat.exports.ttnn_version import require_ttnn, ttnn_is_older, ttnn_version

_FUNCTIONS: tuple[Callable[..., object], ...] = (ttnn_version, ttnn_is_older, require_ttnn)


def version_functions() -> str:
    return "\n\n".join(inspect.getsource(each) for each in _FUNCTIONS)


def release_guard(release: Release) -> str:
    """For a module that has imported ttnn, and holds `version_functions`."""
    return f'require_ttnn(ttnn, "{release_text(release)}")'
