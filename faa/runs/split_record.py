"""Which images a model has learned from, and which it is tested on."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import scipy
from pydantic import BaseModel

from faa.data.copies import Mask, find_copies
from faa.data.images import Images, Indices, Source
from faa.data.loading import Data
from faa.data.signatures import SIGNATURE, Signatures
from faa.data.similarity import distances, rough_likeness
from faa.runs.record import REMEDY
from faa.storage import read_stored, reading_stored, write_atomically, write_json

SPLIT = "split.json"
SIGNATURES = "signatures.safetensors"
_UNRELATED = 0.3  # a distance that even a badly saved copy stays under


def marks_of(images: Images) -> list[str]:
    """Short hashes of the decoded pixels."""
    return [key[:8].hex() for key in images.hashes()]


def _group_marks(images: Images) -> list[str]:
    """Hashes, since a group's name may be a patient's."""
    groups = [""] * len(images) if images.groups is None else images.groups
    return [group and hashlib.sha256(group.encode(errors="backslashreplace")).hexdigest()[:16] for group in groups]


def write_split_record(folder: Path, data: Data, uses_validation: bool) -> None:
    seen = [data.train, data.validation] if uses_validation and data.validation else [data.train]
    marks = marks_of(data.test)
    drawn = [[mark, data.classes[data.test.labels[row]], data.test.name_of(row)] for row, mark in enumerate(marks)]
    record = {
        "test": drawn if data.test_is_drawn else None,
        "seen": sorted({mark for images in seen for mark in marks_of(images)}),
        "scored": sorted(set(marks)),
        "left_out": sorted(set(marks_of(data.left_out))),
        "groups": sorted({mark for images in seen for mark in _group_marks(images)} - {""}),
        "has_signatures": data.train.families is not None,  # else it is a published data set, which never changes
    }
    write_json(folder / SPLIT, record)
    if record["has_signatures"]:
        tensors = {
            "seen": np.concatenate([images.signed() for images in seen]).view(np.uint8),
            "seen_labels": np.concatenate([images.labels for images in seen]),
            "test": (data.test if data.test_is_drawn else data.test[:0]).signed().view(np.uint8),
        }
        write_atomically(folder / SIGNATURES, safetensors.numpy.save(tensors))


class _Marks(BaseModel):
    test: list[tuple[str, Any, Any]] | None  # mark, label and name, if we drew them
    seen: set[str]
    # Since format 3
    scored: set[str] = set()
    left_out: set[str] = set()
    groups: set[str] = set()
    has_signatures: bool = False


@dataclass(frozen=True)
class SplitRecord:
    marks: _Marks
    tensors: dict[str, np.ndarray]  # empty before format 3

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = cls(read_stored(folder / SPLIT, _Marks, REMEDY), {})
        file = folder / SIGNATURES
        if not record.marks.has_signatures:
            return record
        with reading_stored(file, REMEDY):
            return replace(record, tensors=safetensors.numpy.load(file.read_bytes()))

    @property
    def test(self) -> list[tuple[str, Any, Any]] | None:
        return self.marks.test

    @property
    def seen(self) -> set[str]:
        return self.marks.seen

    def still_alike(self, places: Indices, images: Images) -> bool:
        """Whether `images` are the drawn test images at `places`, altered. Without signatures, we must trust that."""
        if not self.tensors:
            return True
        signatures = np.concatenate([self.tensors["test"].view(SIGNATURE)[places], images.signed()])
        pairs = np.arange(len(signatures)).reshape(2, -1).T
        return bool(np.median(distances(signatures, pairs)) < _UNRELATED)

    def derived(self, places: Indices, images: Images) -> bool:
        """Whether `images` were made from the test images at `places`, by a crop, say.

        Then nearly each is more like its own than like the next one, which for new images holds half of the time.
        """
        before = self.tensors["test"].view(SIGNATURE)[places]
        own, other = (rough_likeness(images.signed(), np.roll(before, shift)) for shift in (0, 1))
        return bool(scipy.stats.binomtest(int((own > other).sum()), len(places), alternative="greater").pvalue < 0.005)

    def in_learned_groups(self, images: Images) -> Mask:
        return np.array([group in self.marks.groups for group in _group_marks(images)])

    def learned(self, images: Images, source: Source) -> Mask:
        """Which of `images`, a part of `source`, are copies or near copies of those that the model has seen."""
        marks = marks_of(images)
        unfit = self.seen | self.marks.left_out
        learned = np.array([mark in unfit for mark in marks])
        if not self.marks.scored.issuperset(mark for mark in marks if mark not in unfit):
            signatures, labels = self._seen_signatures(images, source)
            if len(labels):
                together = np.concatenate([signatures, images.signed()]), np.r_[labels, images.labels]
                sets = find_copies(*together).sets
                learned |= np.isin(sets[len(labels) :], sets[: len(labels)])
        return learned & [mark not in self.marks.scored for mark in marks]

    def _seen_signatures(self, test: Images, source: Source) -> tuple[Signatures, Indices]:
        if self.tensors:
            return self.tensors["seen"].view(SIGNATURE), self.tensors["seen_labels"]
        # Then we know only those that are still at hand. Format 2 didn't list any that was also a test image.
        train = source.splits.get("train", test)
        known = self.seen | set(marks_of(test) if "test" in source.splits and train is not test else ())
        seen = train[np.array([mark in known for mark in marks_of(train)])]
        return seen.signed(), seen.labels
