"""Named arrays, as in the .npz files of MedMNIST (`train_images`) and Keras (`x_train`)."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from faa.data.findings import Findings, listed
from faa.data.images import SPLITS, Split
from faa.data.readers.dataset import Pairs
from faa.data.readers.headings import is_group_heading
from faa.data.readers.words import SPLIT_WORDS, split_mentioned, words_of
from faa.errors import InputError

_IMAGES = {"x", "data", "image", "images", "img", "imgs"}
_LABELS = {"y", "label", "labels", "target", "targets"}
_NAMES = ("classes", "class_names", "label_names", "target_names")


def read_npz(file: Path) -> dict[str, np.ndarray]:
    try:
        with file.open("rb") as content:
            return dict(np.lib.npyio.NpzFile(content, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Can't read {file}: {error}. It must hold plain arrays, as numpy.savez writes.") from error


def paired(arrays: Mapping[str, Any], origin: str, findings: Findings) -> dict[Split, Pairs]:
    names = next((list(arrays[key]) for key in _NAMES if key in arrays), [])
    pairs = {}
    used = set(_NAMES)
    for split in SPLITS:
        keys = [key for key in map(str, arrays) if (split_mentioned(key) or "train") == split and key not in _NAMES]
        images, labels = ([key for key in keys if words & set(words_of(key))] for words in (_IMAGES, _LABELS))
        images = [key for key in images if key not in labels]
        groups = [key for key in keys if _holds_groups(key)][:1]
        if len(images) == len(labels) == 1:
            pairs[split] = Pairs(arrays[images[0]], arrays[labels[0]], names, arrays[groups[0]] if groups else None)
            used |= {*images, *labels, *groups}
        elif split == "train" or labels:
            raise InputError(
                f"Can't tell the {split} images and labels among {listed(map(str, arrays))} in {origin}. "
                f"Call them {split}_images and {split}_labels."
            )
    if unused := [key for key in map(str, arrays) if key not in used]:
        findings.note(f"Unused arrays: {listed(unused)}.")
    return pairs


def _holds_groups(key: str) -> bool:
    return is_group_heading("".join(word for word in words_of(key) if word not in SPLIT_WORDS).removesuffix("s"))
