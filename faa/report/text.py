"""Text helpers for messages."""

import unicodedata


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
