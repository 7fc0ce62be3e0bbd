"""Output files, replaced whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tilesat.hwprofiles.errors import InputError


def check_writable(path: Path) -> None:
    """Raises InputError now if the file cannot be written, and not after the work is done."""
    with _reported(path):
        if path.is_dir():
            raise InputError(f"cannot write {str(path)!r}: it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {str(path)!r}: Permission denied")
        if not _is_stream(path):
            draft = _draft_beside(_real(path))
            draft.touch(exist_ok=False)
            draft.unlink()


def checked_path(name: str | os.PathLike[str], what: str, *suffixes: str) -> Path:
    """A writable path with one of these suffixes.

    Another suffix is probably a slip that would overwrite an input.
    """
    path = Path(name)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{what} file, not {str(path)!r}")
    check_writable(path)
    return path


def make_folder(path: Path) -> None:
    with _reported(path):
        path.mkdir(parents=True, exist_ok=True)


def is_same_file(output: Path, other: Path) -> bool:
    """Whether writing `output` would replace `other`.

    It sees through links, and neither file need exist yet.
    """
    if output.exists() and other.exists():
        return output.is_file() and output.samefile(other)
    return _real(output) == _real(other)


def has_content(path: Path | None) -> bool:
    """Whether writing to `path` would replace anything."""
    return path is not None and path.exists() and not _is_stream(path) and path.stat().st_size > 0


@contextmanager
def replacing(path: Path | None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete. No path means standard output."""
    with _reported(path):
        if path is None:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with path.open("ab") as stream:
                yield stream
        else:
            yield from _through_draft(_real(path))


def write_text(path: Path | None, pieces: Iterable[str]) -> None:
    """UTF-8 with LF line ends, whatever the platform and locale."""
    with replacing(path) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)


def _through_draft(path: Path) -> Iterator[IO[bytes]]:
    draft = _draft_beside(path)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which is written to and never replaced."""
    return path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/")))


def _real(path: Path) -> Path:
    # Unlike Path.resolve, this does not raise on a loop of links.
    return Path(os.path.realpath(path))


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".tilesat-{secrets.token_hex(6)}.tmp")


@contextmanager
def _reported(path: Path | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = "to standard output" if path is None else repr(str(path))
        raise InputError(f"cannot write {place}: {error.strerror or error}") from None
