"""One message for whatever a library raises on a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilesat.hwprofiles.errors import InputError

_SHOWN_CHARACTERS = 200


@contextmanager
def reading(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged file can fail anywhere inside a library, with any type.
        cause = " ".join(str(error).split())[:_SHOWN_CHARACTERS] or type(error).__name__
        raise InputError(f"not a readable {kind}: {cause}") from error
