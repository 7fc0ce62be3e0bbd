"""How much a file may hold. Each limit is well above real use, and is checked before memory is spent."""

from collections.abc import Iterable
from gzip import GzipFile
from io import BufferedReader

from tilesat.hwprofiles.errors import InputError

MOST_LINE_CHARACTERS = 1_000_000
MOST_COLUMNS = 4096
# These three bind what is read whole: tables and JSON. Logs and traces stream, and may be of any length.
MOST_ROWS = 1_000_000
MOST_CELLS = 20_000_000
MOST_CHARACTERS = 500_000_000
# Of a workbook, Parquet or ONNX file. A larger ONNX model must keep its weights in other files.
MOST_BYTES = 2**31 - 1
MOST_LOGGED_MATMULS = 100_000
# What is read at a time.
CHUNK = 1 << 20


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
    """Refuses a longer stream. Seeking unpacks a gzipped one, so that has a limit that is soon reached."""
    if isinstance(stream.raw, GzipFile):
        most, what = min(most, MOST_CHARACTERS), "bytes when unpacked"
    stream.seek(most)
    check_limit(most + len(stream.read(1)), most, what)
    stream.seek(0)
