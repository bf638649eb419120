"""Class names: one spelling for each, `--relabel`, and no two that the user meant as one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from faa.data.findings import Findings, listed
from faa.data.images import Images, Indices
from faa.data.settings import LayoutSettings
from faa.errors import InputError


def class_name(text: str) -> str:
    """Normalise a name to NFC, since macOS decomposes accents, and escape bytes that aren't UTF-8."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def reindexed(images: Images, old: Sequence[str], new: Sequence[str]) -> Images:
    """Turn labels that index `old` into ones that index `new`. A class that isn't among those gets -1."""
    index_of = {name: index for index, name in enumerate(new)}
    return replace(images, labels=np.array([index_of.get(name, -1) for name in old], np.int64)[images.labels])


def indices_among(names: Sequence[str], others: Sequence[str]) -> Indices:
    """Return each name's index in `others`. Those that aren't there share the next one."""
    index_of = {name: index for index, name in enumerate(others)}
    return np.array([index_of.get(name, len(others)) for name in names], np.int64)


def check_relabel(labels: Collection[str], layout: LayoutSettings) -> None:
    if unknown := [old for old in layout.new_labels if old not in labels]:
        raise InputError(f"--relabel {unknown[0]}=…: there is no such class. There are {listed(sorted(labels), 20)}.")


def check_spellings(labels: Collection[str], layout: LayoutSettings, findings: Findings) -> None:
    """Stop at labels that differ only in spelling, unless `--relabel` names them."""
    spellings = defaultdict(list)
    for label in sorted(set(labels) - layout.new_labels.keys()):
        spellings[_plain(label)].append(label)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        merged = {name: first for first, *others in alike for name in others}
        findings.ambiguous(
            "classes",
            f"These labels differ only in spelling: {listed((' and '.join(map(repr, names)) for names in alike), 3)}. "
            f"To merge them, pass {layout.flag_with('relabel', merged)}. "
            f"To keep them apart, pass {layout.flag_with('relabel', {name: name for name in merged})}.",
        )


def _plain(label: str) -> str:
    if len(label) == 1:  # A and a may well be two classes
        return label
    words = re.sub(r"_|(?<=[a-z])-(?=[a-z])", " ", unicodedata.normalize("NFKC", label).casefold()).split()
    return re.sub(r"^(\d+)\.0+$", r"\1", " ".join(words).removesuffix("."))
