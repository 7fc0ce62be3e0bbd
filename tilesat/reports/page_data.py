"""The page's data, compressed. What only a chosen row needs is in chunks that the page opens on demand."""

import base64
import json
import zlib
from collections.abc import Callable
from typing import Any

_CHUNK_ITEMS = 256
# Higher levels take twice as long for a few percent.
_LEVEL = 4


class PageData:
    def __init__(self, censor: Callable[[str], str]) -> None:
        """`censor` is applied to all JSON text before it is compressed, to remove private paths."""
        self._censor = censor
        self._chunks: list[str] = []
        self._open: list[Any] = []

    def add(self, item: Any) -> int:
        """Stores an item, and returns the number by which the page loads it."""
        if len(self._open) == _CHUNK_ITEMS:
            self._chunks.append(self._packed(self._open))
            self._open = []
        self._open.append(item)
        return len(self._chunks) * _CHUNK_ITEMS + len(self._open) - 1

    def text(self, overview: Any) -> str:
        """All the data as JSON, with users' text only in compressed form. `overview` is loaded at once."""
        chunks = [*self._chunks, self._packed(self._open)]
        return json.dumps({"overview": self._packed(overview), "chunkItems": _CHUNK_ITEMS, "chunks": chunks})

    def _packed(self, value: Any) -> str:
        text = json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)
        return base64.b64encode(zlib.compress(self._censor(text).encode(), _LEVEL)).decode()
