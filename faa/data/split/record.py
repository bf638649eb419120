"""A run's record of the images that its model has learned from, and of those that it is tested on."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from faa.data.decode.decoding import Decoding
from faa.data.decode.perceptual_hashes import PHASH, PHashes, phashes_for
from faa.data.duplicates.clusters import with_clusters
from faa.data.duplicates.overlap import Overlap, same_photos
from faa.data.duplicates.sets import find_sets
from faa.data.images import Images, Mask
from faa.data.loading import Data
from faa.storage import RETRAIN, read_stored, reading_stored, write_atomically, write_json

SPLIT = "split.json"
PHASHES_FILE = "signatures.safetensors"
_FEW_PRODUCTS = 20  # of which a new data set may well show the same ones again


def short_hashes(images: Images) -> list[str]:
    """Return short hashes of the decoded pixels."""
    return [key[:8].hex() for key in images.hashes()]


def has_hash(images: Images, hashes: set[str]) -> Mask:
    return np.array([key in hashes for key in short_hashes(images)], bool)


def _group_hashes(images: Images) -> list[str]:
    """Hash the groups' names, since one may be a patient's."""
    groups = [""] * len(images) if images.groups is None else images.groups
    return [group and hashlib.sha256(group.encode(errors="backslashreplace")).hexdigest()[:16] for group in groups]


class SplitHashes(BaseModel):
    test: list[tuple[str, Any, Any]] | None  # mark, label and name, if we drew them
    seen: set[str]
    # Since format 3
    scored: set[str] = set()
    left_out: set[str] = set()
    groups: set[str] = set()
    has_signatures: bool = False
    # Since format 4
    suspects: set[str] = set()
    unused: set[str] | None = None
    validated: set[str] = set()  # among `seen`, those that the weights have not learned from


@dataclass(frozen=True)
class SplitRecord:
    hashes: SplitHashes
    tensors: dict[str, np.ndarray]  # empty before format 3

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = cls(read_stored(folder / SPLIT, SplitHashes, RETRAIN), {})
        file = folder / PHASHES_FILE
        if not record.hashes.has_signatures:
            return record
        with reading_stored(file, RETRAIN):
            return replace(record, tensors=safetensors.numpy.load(file.read_bytes()))

    def phashes(self, part: str) -> PHashes:
        return self.tensors[part].view(PHASH)

    def in_learned_groups(self, images: Images) -> Mask:
        return np.array([group in self.hashes.groups for group in _group_hashes(images)])

    def overlap(self, images: Images, seen: Callable[[], Iterable[Images]], decoding: Decoding, near: bool) -> Overlap:
        """Return the overlap as recorded at training time, and find that of other images by perceptual hashes.

        Only pixels show a `near` duplicate to be the same photo. `seen` gives the training images, if they still exist.
        """
        scored = has_hash(images, self.hashes.scored)
        learned = has_hash(images, self.hashes.seen | self.hashes.left_out) & ~scored
        suspects = has_hash(images, self.hashes.suspects)
        new = ~scored & ~learned
        if not (new.any() and near):
            return Overlap(learned, suspects)
        if self.tensors:
            phashes = np.concatenate([phashes_for(images), self.phashes("seen")])
            sets = find_sets(phashes, np.r_[images.labels, self.tensors["seen_labels"]]).look_alikes
            learned |= new & np.isin(phashes["key"][: len(images)], self.phashes("seen")["key"])
            suspects |= new & np.isin(sets[: len(images)], sets[len(images) :])
            if 2 * len(np.unique(sets[: len(images)][suspects])) > len(np.unique(sets[len(images) :])) > _FEW_PRODUCTS:
                learned |= new & suspects  # a twin for most training images: this is that data set, saved again
            if not (new & suspects & ~learned).any():
                return Overlap(learned, suspects & ~learned)
        for train in seen():
            images, train = with_clusters([images, train])
            learned |= new & same_photos(images, train, decoding)
            suspects |= new & np.isin(np.asarray(images.look_alikes), np.asarray(train.look_alikes))
        return Overlap(learned, suspects & ~learned)


def write_split_record(
    folder: Path, data: Data, uses_validation: bool, validated: Images | None, inherited: SplitRecord | None
) -> None:
    """`inherited` is the record of the run that this one continues, with labels among the new classes."""
    seen = [data.train, data.validation] if uses_validation and data.validation else [data.train]
    earlier = inherited or SplitRecord(SplitHashes(test=None, seen=set()), {})
    hashes = short_hashes(data.test)
    drawn = [[key, data.classes[data.test.labels[row]], data.test.name_of(row)] for row, key in enumerate(hashes)]
    record = {
        "test": drawn if data.test_is_drawn else None,
        "seen": sorted({key for images in seen for key in short_hashes(images)} | earlier.hashes.seen),
        "validated": sorted(set(short_hashes(validated))) if validated else [],
        "scored": sorted(set(hashes)),
        "suspects": sorted(set(short_hashes(data.test[data.suspects]))),
        "left_out": sorted(set(short_hashes(data.left_out))),
        "unused": None if data.unused is None else sorted(set(short_hashes(data.unused))),
        "groups": sorted({key for images in seen for key in _group_hashes(images)} - {""} | earlier.hashes.groups),
        "has_signatures": data.train.clusters is not None,  # else it is a published data set, which never changes
    }
    write_json(folder / SPLIT, record)
    if not record["has_signatures"]:
        return
    phashes = [phashes_for(images) for images in seen]
    labels = [images.labels for images in seen]
    if earlier.tensors:
        others = ~np.isin(earlier.phashes("seen")["key"], np.concatenate(phashes)["key"])
        phashes.append(earlier.phashes("seen")[others])
        labels.append(earlier.tensors["seen_labels"][others])
    tensors: dict[str, np.ndarray] = {
        "seen": np.concatenate(phashes).view(np.uint8),
        "seen_labels": np.concatenate(labels),
        "test": phashes_for(data.test if data.test_is_drawn else data.test[:0]).view(np.uint8),
    }
    write_atomically(folder / PHASHES_FILE, safetensors.numpy.save(tensors))
