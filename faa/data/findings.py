"""What reading a data set turns up."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from faa.errors import InputError

Topic = Literal["classes", "groups", "masks", "splits"]


@dataclass
class Findings:
    """Notes on what faa left out or assumed, and ambiguities that only the user can settle, which stop the work."""

    tolerated: Collection[Topic] = ()  # ambiguities on these are only kept
    notes: list[str] = field(default_factory=list)
    ambiguities: defaultdict[Topic, list[str]] = field(default_factory=lambda: defaultdict(list))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def ambiguous(self, topic: Topic, text: str) -> None:
        if topic not in self.tolerated:
            raise InputError(text)
        if text not in self.ambiguities[topic]:
            self.ambiguities[topic].append(text)

    def all_ambiguities(self) -> list[str]:
        return [text for texts in self.ambiguities.values() for text in texts]


def listed(names: Iterable[str], most: int = 8) -> str:
    """Join a few names, and count the rest."""
    names = list(names)
    shown = ", ".join(name if len(name) <= 60 else f"{name[:59]}…" for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
