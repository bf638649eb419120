"""Small pieces of text for people."""

import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faa.data.inspection import Inspection

_MOST_DUPLICATES = 20


def printable(text: str) -> str:
    """Spell out control characters, which in a file's name could otherwise drive the terminal."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") and char != "\n" else char for char in text
    )


def duration(seconds: float) -> str:
    for unit, length, least in (("days", 86400, 2), ("hours", 3600, 1.5)):
        if seconds >= least * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{seconds:.0f} s"


def findings(inspection: "Inspection") -> Iterator[str]:
    counts, duplicates = inspection.counts["train"], inspection.duplicates
    if min(counts):
        yield f"The largest class has {max(counts) / min(counts):.1f} times the training images of the smallest."
    if "test" not in inspection.counts:
        yield "There is no test split, so the other commands hold out a fifth of each class, all the same images."
    if inspection.groups:
        yield f"Groups: {inspection.groups:,}. No split parts one."
    if inspection.sizes:
        yield f"Sizes: {', '.join(f'{name} {width}×{height}' for name, (width, height) in inspection.sizes.items())}."
    yield f"Broken files: {len(inspection.broken):,}." + " Mend them, or pass --skip-broken." * bool(inspection.broken)
    yield from (f"  {path}: {reason}" for path, reason in inspection.broken.items())
    yield f"Duplicated images: {len(duplicates):,}."
    for copies in duplicates[:_MOST_DUPLICATES]:
        _, splits, labels = map(set, zip(*copies, strict=True))
        remarks = " (in several splits)" * (len(splits) > 1) + " (with several labels)" * (len(labels) > 1)
        yield f"  {' = '.join(copy.name for copy in copies)}{remarks}"
    if len(duplicates) > _MOST_DUPLICATES:
        yield "  and more; --json has them all."
