"""What the page needs only for a chosen row, in compressed chunks that it opens on demand."""

import base64
import json
import zlib
from typing import Any

_CHUNK_ITEMS = 256
# Higher levels take twice as long for a few percent.
_LEVEL = 4


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)


class Shelf:
    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._open: list[Any] = []

    def add(self, item: Any) -> int:
        """Returns the number under which the page finds it."""
        if len(self._open) == _CHUNK_ITEMS:
            self._chunks.append(self._packed())
            self._open = []
        self._open.append(item)
        return len(self._chunks) * _CHUNK_ITEMS + len(self._open) - 1

    def contents(self) -> dict[str, Any]:
        return {"chunkItems": _CHUNK_ITEMS, "chunks": [*self._chunks, self._packed()]}

    def _packed(self) -> str:
        return base64.b64encode(zlib.compress(compact_json(self._open).encode(), _LEVEL)).decode()
