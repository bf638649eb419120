"""Class names: one spelling for each, and no two that the user meant as one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from faa.data.findings import Findings, listed


def class_name(text: str) -> str:
    """macOS spells accents in its own way, and a folder's name need not be UTF-8 at all."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def check_spellings(labels: Iterable[str], findings: Findings) -> None:
    spellings = defaultdict(list)
    for label in sorted(set(labels)):
        spellings[_plain(label)].append(label)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        findings.doubt(
            "classes",
            f"These labels differ only in spelling: {listed(alike, 3)}. If they are one class, write it in one way; "
            "if not, name them further apart.",
        )


def _plain(label: str) -> str:
    if len(label) == 1:  # A and a may well be two classes
        return label
    words = unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split()
    return re.sub(r"^(\d+)\.0+$", r"\1", " ".join(words).removesuffix("."))


def check_single(labels: Iterable[str], findings: Findings, chosen: bool) -> None:
    """A table's cell may list several labels, or stand for none. Either would become a class.

    Where the user has `chosen` the column, `bell pepper` may stand beside `bell` and `pepper`.
    """
    distinct = set(labels)
    if "nan" in distinct:
        findings.doubt(
            "classes", "The label 'nan' is how pandas writes a missing one. Fill those in, or remove the rows."
        )
    first_with: dict[tuple[str, ...], str] = {}
    for label in sorted(distinct):
        words = re.findall(r"[^\s,;|\[\]'\"]+", label)
        parts = [part.strip() for part in re.split(r"[;|]", label)]
        other = first_with.setdefault(tuple(sorted(words)), label)
        if len(words) > 1 and other != label:
            beside = [other]
        elif len(parts) > 1 and distinct.intersection(parts):
            beside = sorted(distinct.intersection(parts))
        elif len(words) > 1 and distinct.issuperset(words) and not chosen:
            beside = words
        else:
            continue
        findings.doubt(
            "classes",
            f"The label {label!r} beside {' and '.join(map(repr, beside))} looks like a list of labels, and faa learns "
            f"one for each image. Keep one, or write each combination as one word, such as {'+'.join(sorted(words))}.",
        )
        return
