"""The installed ttnn's release. Exports copy these functions' source, so each makes its own imports."""

from __future__ import annotations


def ttnn_version(ttnn: object) -> str:
    """The installed ttnn's version, or empty if the installation does not say."""
    from importlib.metadata import distributions

    own = getattr(ttnn, "__version__", None)
    return own if isinstance(own, str) else next((each.version for each in distributions(name="ttnn")), "")


def ttnn_is_older(ttnn: object, release: str) -> bool:
    """A pre-release comes before its release."""
    import re

    found = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?([.-]?(?:a|b|rc|dev))?", ttnn_version(ttnn))
    if not found:
        return False
    installed = [int(part or 0) for part in found.groups()[:3]]
    return (installed, not found[4]) < ([int(part) for part in release.split(".")], True)


def require_ttnn(ttnn: object, release: str) -> None:
    version = ttnn_version(ttnn)
    if not version[:1].isdigit() or ttnn_is_older(ttnn, release):
        raise RuntimeError(
            f"These plans are for ttnn {release} or later, and this is {version or 'of no known release'}. "
            "An older one may compute wrong numbers. Upgrade ttnn, or solve again without --ttnn-release."
        )
