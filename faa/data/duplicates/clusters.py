"""Clusters: the images that no split may part, since they are near-duplicates or share a group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faa.data.decode.perceptual_hashes import phashes_for
from faa.data.duplicates.sets import connected, find_sets
from faa.data.images import Images, Indices, first_equal

_MOST_GROUPS = 3  # that one set of near-duplicates may join
_MOST_VERSIONS = 50  # of a photo. A more common name, such as `image_jpg`, is that of many


def with_clusters(parts: Sequence[Images], ignore_copies: bool = False) -> list[Images]:
    """Number the clusters across all `parts`. With `ignore_copies`, only identical images are duplicates."""
    phashes = phashes_for(parts[0]) if len(parts) == 1 else np.concatenate(list(map(phashes_for, parts)))
    if ignore_copies:
        duplicates = look_alikes = first_equal(phashes["key"].tolist())
    else:
        sets = find_sets(phashes, np.concatenate([part.labels for part in parts]))
        versions = _versions(parts)
        duplicates, look_alikes = (_joined(first_equal(each.tolist()), versions) for each in sets)
    groups = [group for part in parts for group in ([""] * len(part) if part.groups is None else part.groups)]
    clusters = _with_groups(duplicates, groups) if any(groups) else duplicates
    ends = np.cumsum([len(part) for part in parts])
    spans = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]
    return [
        replace(part, duplicates=duplicates[span], look_alikes=look_alikes[span], clusters=clusters[span])
        for part, span in zip(parts, spans, strict=True)
    ]


def in_clusters(images: Images, ignore_copies: bool = False) -> Images:
    """Add clusters to images that have none, as a published data set's."""
    return images if images.clusters is not None else with_clusters([images], ignore_copies)[0]


def _versions(parts: Sequence[Images]) -> Indices:
    """Return each image's first version. Roboflow exports a photo in several, as `<photo>.rf.<hash>.jpg`."""
    photos: list[object] = []
    for part in parts:
        names = [""] * len(part) if part.names is None else part.names
        for name, label in zip(names, part.labels.tolist(), strict=True):
            photos.append((name.rpartition("/")[2].rpartition(".rf.")[0], label) if ".rf." in name else len(photos))
    first = first_equal(photos)
    return np.where(np.bincount(first)[first] <= _MOST_VERSIONS, first, np.arange(len(first)))


def _with_groups(duplicates: Indices, groups: list[str]) -> Indices:
    """Join near-duplicates with groups, except a set that spans many groups, such as a blank frame."""
    groups_with = Counter(first for first, group in set(zip(duplicates.tolist(), groups, strict=True)) if group)
    is_common = [groups_with[first] > _MOST_GROUPS for first in duplicates.tolist()]
    links = np.where(is_common, np.arange(len(groups)), duplicates)
    return _joined(links, first_equal([group or row for row, group in enumerate(groups)]))


def _joined(links: Indices, more: Indices) -> Indices:
    """Return the first image of each connected component. Each argument links every image to another."""
    rows = np.arange(len(links))
    return first_equal(connected(len(rows), np.c_[np.r_[rows, rows], np.r_[links, more]]).tolist())
