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
from faa.data.decode.signatures import SIGNATURE, Signatures, signatures_for
from faa.data.duplicates.clusters import with_clusters
from faa.data.duplicates.overlap import Overlap, same_photos
from faa.data.duplicates.sets import find_sets
from faa.data.images import Images, Mask
from faa.data.loading import Data
from faa.storage import RETRAIN, read_stored, reading_stored, write_atomically, write_json

SPLIT = "split.json"
SIGNATURES = "signatures.safetensors"
_FEW_PRODUCTS = 20  # of which a new data set may well show the same ones again


def marks_of(images: Images) -> list[str]:
    """Short hashes of the decoded pixels."""
    return [key[:8].hex() for key in images.hashes()]


def marked(images: Images, marks: set[str]) -> Mask:
    return np.array([mark in marks for mark in marks_of(images)], bool)


def _group_marks(images: Images) -> list[str]:
    """Hashes, since a group's name may be a patient's."""
    groups = [""] * len(images) if images.groups is None else images.groups
    return [group and hashlib.sha256(group.encode(errors="backslashreplace")).hexdigest()[:16] for group in groups]


class Marks(BaseModel):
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
    marks: Marks
    tensors: dict[str, np.ndarray]  # empty before format 3

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = cls(read_stored(folder / SPLIT, Marks, RETRAIN), {})
        file = folder / SIGNATURES
        if not record.marks.has_signatures:
            return record
        with reading_stored(file, RETRAIN):
            return replace(record, tensors=safetensors.numpy.load(file.read_bytes()))

    def signatures(self, part: str) -> Signatures:
        return self.tensors[part].view(SIGNATURE)

    def in_learned_groups(self, images: Images) -> Mask:
        return np.array([group in self.marks.groups for group in _group_marks(images)])

    def overlap(self, images: Images, seen: Callable[[], Iterable[Images]], decoding: Decoding, near: bool) -> Overlap:
        """What was decided at training time stays. Other images are compared with the stored signatures.

        Only pixels show a `near` duplicate to be the same photo. `seen` gives the training images, if they still exist.
        """
        scored = marked(images, self.marks.scored)
        learned = marked(images, self.marks.seen | self.marks.left_out) & ~scored
        suspects = marked(images, self.marks.suspects)
        new = ~scored & ~learned
        if not (new.any() and near):
            return Overlap(learned, suspects)
        if self.tensors:
            signatures = np.concatenate([signatures_for(images), self.signatures("seen")])
            sets = find_sets(signatures, np.r_[images.labels, self.tensors["seen_labels"]]).look_alikes
            learned |= new & np.isin(signatures["key"][: len(images)], self.signatures("seen")["key"])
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
    earlier = inherited or SplitRecord(Marks(test=None, seen=set()), {})
    marks = marks_of(data.test)
    drawn = [[mark, data.classes[data.test.labels[row]], data.test.name_of(row)] for row, mark in enumerate(marks)]
    record = {
        "test": drawn if data.test_is_drawn else None,
        "seen": sorted({mark for images in seen for mark in marks_of(images)} | earlier.marks.seen),
        "validated": sorted(set(marks_of(validated))) if validated else [],
        "scored": sorted(set(marks)),
        "suspects": sorted(set(marks_of(data.test[data.suspects]))),
        "left_out": sorted(set(marks_of(data.left_out))),
        "unused": sorted(set(marks_of(data.unused))),
        "groups": sorted({mark for images in seen for mark in _group_marks(images)} - {""} | earlier.marks.groups),
        "has_signatures": data.train.clusters is not None,  # else it is a published data set, which never changes
    }
    write_json(folder / SPLIT, record)
    if not record["has_signatures"]:
        return
    signatures = [signatures_for(images) for images in seen]
    labels = [images.labels for images in seen]
    if earlier.tensors:
        others = ~np.isin(earlier.signatures("seen")["key"], np.concatenate(signatures)["key"])
        signatures.append(earlier.signatures("seen")[others])
        labels.append(earlier.tensors["seen_labels"][others])
    tensors: dict[str, np.ndarray] = {
        "seen": np.concatenate(signatures).view(np.uint8),
        "seen_labels": np.concatenate(labels),
        "test": signatures_for(data.test if data.test_is_drawn else data.test[:0]).view(np.uint8),
    }
    write_atomically(folder / SIGNATURES, safetensors.numpy.save(tensors))
