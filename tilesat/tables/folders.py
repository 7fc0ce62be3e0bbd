"""Keeps the folders of profile files out of pages and exports, which are made to be shared."""

import json
import re
from collections.abc import Callable, Iterable

_PROFILE_FILE = re.compile(r"(.*?)([^/\\]*)(\.toml)(?=@|$)", re.IGNORECASE)


def folder_remover(chips: Iterable[object]) -> Callable[[str], str]:
    """A function that removes the folders of these chips' files from JSON text, wherever they occur in it."""
    matches = (_PROFILE_FILE.match(str(chip).strip()) for chip in dict.fromkeys(chips))
    files = sorted({match.groups() for match in matches if match})
    names: dict[str, str] = {}
    for folder, stem, suffix in files:
        # Files of one name in two folders are two chips.
        name, number = _escaped(stem + suffix), 1
        while name in names.values():
            number += 1
            name = _escaped(f"{stem}.{number}{suffix}")
        names[_escaped(folder + stem + suffix)] = name
    folders = sorted({_escaped(folder) for folder, _, _ in files if len(folder) > 1}, key=len, reverse=True)
    if not folders:
        return str
    # A message may also name a file beside the profile, which that extends.
    beside = (rf"{re.escape(folder)}(?=[\w./-]{{1,200}}\.toml)" for folder in folders)
    paths = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), *beside])
    pattern = re.compile(rf"(?<!\\)(?:{paths})")
    return lambda text: pattern.sub(lambda match: names.get(match[0], ""), text)


def without_folders(text: str, remover: Callable[[str], str]) -> str:
    """Plain text, as a `folder_remover` leaves it."""
    return str(json.loads(f'"{remover(_escaped(text))}"'))


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
