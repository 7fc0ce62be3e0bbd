"""Finds the file that a SOURCE names: a path, a model's folder, a built-in model or a Hugging Face id."""

import difflib
import os
import re
from pathlib import Path

from tilesat.extras import import_extra
from tilesat.hwprofiles.errors import InputError

_BUILTIN_FOLDER = Path(__file__).parent / "models" / "builtin"
_CONFIG = "config.json"
_HUB_PREFIX = "hf:"
_HUB_ID = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
_FILE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".txt", ".json", ".jsonl", ".md", ".xlsx", ".xls", ".parquet", ".gz", ".log", ".toml"}
    | {".onnx", ".db"}
)
# What the folders of profilers and of model hubs hold, the most useful first.
_LIKELY_FILES = (
    *("kernel_details.csv", "op_summary*.csv", "ops_perf_results*.csv", "*.pt.trace.json*"),
    *(f"transformer/{_CONFIG}", f"unet/{_CONFIG}", _CONFIG, "*.onnx"),
)
_LIKELY_DEPTH = 4


def builtin_models() -> list[str]:
    return sorted(path.stem for path in _BUILTIN_FOLDER.glob("*.json"))


def locate(source: str | os.PathLike[str]) -> Path:
    name = os.fspath(source)
    if not name:
        raise InputError("the source's name is empty")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if (path / _CONFIG).is_file():
        return path / _CONFIG
    if path.exists() and not path.is_dir():
        return path
    if name.lower() in builtin_models():
        return _BUILTIN_FOLDER / f"{name.lower()}.json"
    if path.is_dir():
        raise InputError(f"this folder has no {_CONFIG}; name a file in it{_likely_file(path)}")
    if isinstance(source, str) and (name.startswith(_HUB_PREFIX) or _is_hub_id(name)):
        return _download_config(name.removeprefix(_HUB_PREFIX))
    raise _not_found(path)


def _likely_file(folder: Path) -> str:
    patterns = ("*/" * depth + name for name in _LIKELY_FILES for depth in range(_LIKELY_DEPTH))
    found = (min(files) for pattern in patterns if (files := list(folder.glob(pattern))))
    return next((f", such as {str(file)!r}" for file in found), "")


def _is_hub_id(name: str) -> bool:
    """Whether this is owner/model, rather than a mistyped relative path."""
    if not _HUB_ID.fullmatch(name):
        return False
    path = Path(name)
    if path.suffix.lower() in _FILE_SUFFIXES or path.parent.exists():
        return False
    return not any(Path().glob(f"*/{path.name}/{_CONFIG}"))


def _download_config(model_id: str) -> Path:
    hub, errors = import_extra("huggingface_hub", "hub"), import_extra("huggingface_hub.utils", "hub")
    try:
        return Path(hub.hf_hub_download(model_id, _CONFIG))
    except errors.GatedRepoError as error:
        raise InputError(
            "this model is gated: accept its licence on its Hugging Face page, then log in or set HF_TOKEN; "
            f"or give the path of its {_CONFIG}"
        ) from error
    except Exception as error:  # The client's errors change with its version and its HTTP library.
        cause = next((line for line in str(error).splitlines() if line.strip()), "")
        raise InputError(
            f"no such file, and Hugging Face gave no {_CONFIG} for it ({type(error).__name__}: {cause})"
        ) from error


def _not_found(path: Path) -> InputError:
    neighbours = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    candidates = {each.name.lower(): str(each) for each in neighbours}
    is_bare_name = len(path.parts) == 1 and path.suffix.lower() not in _FILE_SUFFIXES
    if is_bare_name:
        candidates |= {name: name for name in builtin_models()}
    problem = "no such file or built-in model" if is_bare_name else "no such file"
    if nearest := difflib.get_close_matches(path.name.lower(), candidates, n=1, cutoff=0.75):
        return InputError(f"{problem}; did you mean {candidates[nearest[0]]!r}?")
    return InputError(f"{problem} (built in: {', '.join(builtin_models())})" if is_bare_name else problem)
