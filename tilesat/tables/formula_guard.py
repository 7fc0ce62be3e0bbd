"""Keeps text from being run as a formula when a spreadsheet opens our CSV."""

import re

# Quotes before the trigger count too, so that text which already looks guarded survives the round trip.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\t\r]")


def guard(text: str) -> str:
    return "'" + text if _NEEDS_GUARD.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text) else text
