"""What reading a data set turns up."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from faa.errors import InputError

Topic = Literal["classes", "groups", "masks", "splits"]


@dataclass
class Findings:
    """A note says what faa left out or assumed. A doubt is what only the user can settle, and stops the work."""

    tolerated: Collection[Topic] = ()  # doubts on these are only kept
    notes: list[str] = field(default_factory=list)
    doubts: defaultdict[Topic, list[str]] = field(default_factory=lambda: defaultdict(list))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def doubt(self, topic: Topic, text: str) -> None:
        if topic not in self.tolerated:
            raise InputError(text)
        if text not in self.doubts[topic]:
            self.doubts[topic].append(text)

    def all_doubts(self) -> list[str]:
        return [text for texts in self.doubts.values() for text in texts]


def listed(names: Iterable[str], most: int = 8) -> str:
    """A few, and the number of the rest."""
    names = list(names)
    shown = ", ".join(name if len(name) <= 60 else f"{name[:59]}…" for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
