"""Refuses files that are too large or damaged. Each limit is checked before memory is spent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from gzip import GzipFile
from io import BufferedReader

from tilesat.hwprofiles.errors import InputError

MOST_LINE_CHARACTERS = 1_000_000
MOST_COLUMNS = 4096
# These three limit tables and JSON, which are read whole. Logs and traces stream, and may be any length.
MOST_ROWS = 1_000_000
MOST_CELLS = 20_000_000
MOST_CHARACTERS = 500_000_000
# The size of a workbook, Parquet or ONNX file. A larger ONNX model must keep its weights in other files.
MOST_BYTES = 2**31 - 1
MOST_LOGGED_MATMULS = 100_000
# How many bytes or characters are read at a time.
CHUNK = 1 << 20
_SHOWN_CHARACTERS = 200


def check_limit(amount: int, most: int, what: str) -> None:
    if amount > most:
        raise InputError(f"it has more than {most:,} {what}, which is the limit")


def check_text(chunks: Iterable[str], marks: str, most: int, what: str) -> None:
    """Refuses text that is too long, or has one of the characters in `marks` more than `most` times."""
    characters, counts = 0, dict.fromkeys(marks, 0)
    for chunk in chunks:
        characters += len(chunk)
        check_limit(characters, MOST_CHARACTERS, "characters")
        for mark in marks:
            counts[mark] += chunk.count(mark)
            check_limit(counts[mark], most, what)


def check_bytes(stream: BufferedReader, most: int, what: str) -> None:
    """Refuses a stream of over `most` bytes. Seeking unpacks a gzipped stream, so its limit is lower."""
    if isinstance(stream.raw, GzipFile):
        most, what = min(most, MOST_CHARACTERS), "bytes when unpacked"
    stream.seek(most)
    check_limit(most + len(stream.read(1)), most, what)
    stream.seek(0)


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turns whatever a library raises on a damaged file into one InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged file can fail anywhere inside a library, with any type.
        cause = " ".join(str(error).split())[:_SHOWN_CHARACTERS] or type(error).__name__
        raise InputError(f"not a readable {kind}: {cause}") from error
