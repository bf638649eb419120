"""Finding the test images that faa drew for a run, in a data set that may have changed since."""

import posixpath

import numpy as np
import scipy

from faa.data.decode.perceptual_hashes import PHashes, phashes_for
from faa.data.duplicates.similarity import distances, rough_likeness
from faa.data.findings import listed
from faa.data.images import Images, Indices
from faa.data.split.record import SplitRecord, short_hashes
from faa.errors import InputError

_UNRELATED = 0.3  # a distance that even a badly saved copy stays under
RESTORE = "Restore them, point --dataset at the original images, or train again."


def find_drawn(record: SplitRecord, images: Images, is_the_original: bool) -> Indices | None:
    """Return the rows of the drawn images, or None if these are other images. If only some are there, stop."""
    assert record.hashes.test
    hashes, _, names = zip(*record.hashes.test, strict=True)
    rows = _by_pixels(hashes, names, images)
    namesakes = _by_name(names, images)
    altered = np.flatnonzero((rows < 0) & (namesakes >= 0))
    is_derived = False
    if len(altered):  # resized or saved again; or else cropped; or else new images under the old names
        now = phashes_for(images[namesakes[altered]])
        if not record.tensors or _are_alike(record.phashes("test")[altered], now):
            rows[altered] = namesakes[altered]
        else:
            is_derived = _are_derived(record.phashes("test")[altered], now)
    found = np.count_nonzero(rows >= 0)
    if found == len(rows):
        return rows
    if is_the_original or is_derived or len(rows) / 2 < found < len(images):
        lost = [str(name) for name, row in zip(names, rows, strict=True) if row < 0]
        raise InputError(
            f"{len(lost):,} image(s) that were held out for testing are gone or have changed since the training: "
            f"{listed(lost, 3)}. {RESTORE}"
        )
    return None


def _by_pixels(hashes: tuple[str, ...], names: tuple[str, ...], images: Images) -> Indices:
    by_both = {(key, images.name_of(row)): row for row, key in enumerate(short_hashes(images))}
    by_hash = {key: row for (key, _), row in by_both.items()}
    return np.array([by_both.get(key, by_hash.get(key[0], -1)) for key in zip(hashes, names, strict=True)])


def _by_name(names: tuple[str, ...], images: Images) -> Indices:
    by_name = {images.name_of(row): row for row in range(len(images))}
    by_stem = {posixpath.splitext(name)[0]: row for name, row in by_name.items()}
    return np.array([by_name.get(name, by_stem.get(posixpath.splitext(name)[0], -1)) for name in names])


def _are_alike(before: PHashes, now: PHashes) -> bool:
    pairs = np.arange(2 * len(now)).reshape(2, -1).T
    return bool(np.median(distances(np.concatenate([before, now]), pairs)) < _UNRELATED)


def _are_derived(before: PHashes, now: PHashes) -> bool:
    """A one-sided sign test against shifted pairs."""
    own, other = (rough_likeness(now, np.roll(before, shift)) for shift in (0, 1))
    return bool(scipy.stats.binomtest(int((own > other).sum()), len(now), alternative="greater").pvalue < 0.005)
