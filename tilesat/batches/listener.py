"""Hears what a run has to tell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class Listener:
    """This one keeps the notes and shows nothing."""

    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def track(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        return iter(items)
