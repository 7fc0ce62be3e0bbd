"""One chip's bank as a file. CANN fixes its name, so an export is merged into what is already there."""

import codecs
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from tilesat.exports.bank_entry import BANK_SUFFIX, OPERATOR, exact_k
from tilesat.files import has_content, replacing
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import counted


@dataclass
class BankFile:
    # Relative to TUNE_BANK_PATH.
    path: PurePosixPath
    cores: int
    # The entries to write, by id.
    entries: dict[int, dict[str, Any]] = field(default_factory=dict)
    # The ids of matmuls whose default beat every plan, so that an earlier entry must go.
    withdrawn: set[int] = field(default_factory=set)
    # Entries that failed on a device, and must go if an earlier export wrote them.
    failed: list[dict[str, Any]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(map(_line, self.entries.values()))

    def merge_into(self, file: Path) -> str:
        """Writes the entries into the file and keeps its other lines byte for byte. Returns a summary."""
        if file.name.endswith(BANK_SUFFIX) and file.name != self.path.name:
            raise InputError(f"{str(file)!r} is another chip's bank; this chip's is named {self.path.name}")
        with _locked(file):
            old_lines = _bank_lines(file)
            if not (old_lines or self.entries or self.withdrawn):
                return f"There is no entry to write to {file}."
            lines, unplaced, kept = [], dict(self.entries), 0
            for line in old_lines:
                old = _entry(line)
                if conflict := old and self._conflict(old):
                    raise InputError(f"{str(file)!r} is left as it was: entry {old['id']} {conflict}")
                if not old or not self._supersedes(old):
                    lines.append(line if line.endswith(b"\n") else line + b"\n")
                    kept += bool(line.strip())
                elif old["id"] in unplaced:
                    lines.append(_line(unplaced.pop(old["id"])).encode())
            with replacing(file) as draft:
                draft.writelines([*lines, *(_line(entry).encode() for entry in unplaced.values())])
        if not old_lines:
            return f"Wrote {file}, as bank."
        replaced = len(self.entries) - len(unplaced)
        removed = sum(bool(line.strip()) for line in old_lines) - kept - replaced
        return (
            f"Wrote {file}, as bank. Entries: {len(unplaced)} added, {replaced} replaced, {removed} removed; "
            f"{counted(kept, 'other line')} kept."
        )

    def _supersedes(self, old: Mapping[str, Any]) -> bool:
        return old["id"] in self.entries or old["id"] in self.withdrawn or old in self.failed

    def _conflict(self, old: Mapping[str, Any]) -> str:
        """Why a bank that holds the entry `old` cannot take the new entries. Empty if it can."""
        new = self.entries.get(old["id"])
        # A line that another tool wrote may lack any field.
        with suppress(KeyError, TypeError):
            if (
                new is None
                and old["id"] not in self.withdrawn
                and old["knowledge"]["usedCoreNum"] > self.cores
            ):
                return f"needs more than this chip's {self.cores} cores, so the bank is another chip's"
            if new and any(old["info_dict"][size] != new["info_dict"][size] for size in "mkn"):
                return "is for another shape with the same id. Export this one to a bank of its own"
            if new and exact_k(new) and exact_k(old) not in (None, exact_k(new)):
                return (
                    f"is for k={exact_k(old)}, which would compute wrongly with the one for "
                    f"k={exact_k(new)}. Keep a bank for each"
                )
        return ""


def _line(entry: Mapping[str, Any]) -> str:
    return json.dumps(entry, separators=(",", ":")) + "\n"


def _entry(line: bytes) -> dict[str, Any]:
    """The line's entry, or an empty dict if the line is not an entry for MatMulV3."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        entry = json.loads(line)
        if type(entry["id"]) is int and entry.get("op", OPERATOR) == OPERATOR:
            return dict(entry)
    return {}


def _bank_lines(file: Path) -> list[bytes]:
    """The file's lines. A file that is not a bank gives none, and is replaced like any other output."""
    try:
        content = file.read_bytes() if has_content(file) else b""
    except OSError as error:
        raise InputError(f"cannot read the bank {str(file)!r}: {error.strerror}") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{str(file)!r} is left as it was: it is UTF-16, and a bank is UTF-8")
    lines = content.splitlines(keepends=True)
    return lines if file.name.endswith(BANK_SUFFIX) or any(map(_entry, lines)) else []


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """Two exports at once take turns. The lock is on the folder, since the file itself is replaced."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    folder = None
    # Some network file systems have no locks.
    with suppress(OSError):
        folder = os.open(Path(os.path.realpath(file)).parent, os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_EX)
    try:
        yield
    finally:
        if folder is not None:
            os.close(folder)
