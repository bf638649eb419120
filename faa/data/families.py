"""Families: the images that no split may part, since they are near copies or share a group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faa.data.copies import Copies, connected, find_copies
from faa.data.images import Images, first_equal

_MOST_GROUPS = 3


def copies_among(parts: Sequence[Images]) -> Copies:
    """Over all of their images, end to end."""
    return find_copies(np.concatenate([part.signed() for part in parts]), np.concatenate([p.labels for p in parts]))


def with_families(parts: Sequence[Images], copies: Copies) -> list[Images]:
    """A number means the same in all of `parts`."""
    groups = [group for part in parts for group in ([""] * len(part) if part.groups is None else part.groups)]
    rows = np.arange(len(groups))
    twins = first_equal(copies.sets.tolist())
    mates = first_equal([group or row for row, group in enumerate(groups)])
    # A blank frame that turns up for every patient must not make them all one family.
    groups_with = Counter(twin for twin, group in set(zip(twins.tolist(), groups, strict=True)) if group)
    links = np.where([groups_with[twin] > _MOST_GROUPS for twin in twins.tolist()], rows, twins)
    families = connected(len(rows), np.c_[np.r_[rows, rows], np.r_[links, mates]])
    ends = np.cumsum([len(part) for part in parts])
    spans = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]
    return [replace(part, copies=twins[span], families=families[span]) for part, span in zip(parts, spans, strict=True)]


def in_families(images: Images) -> Images:
    return images if images.families is not None else with_families([images], copies_among([images]))[0]


def related(images: Images, other: Images) -> np.ndarray:
    """Which of `images` have a near copy, or a member of their group, in `other`."""
    assert images.copies is not None and other.copies is not None
    found = np.isin(images.copies, other.copies)
    if images.groups is not None and other.groups is not None:
        shared = set(other.groups) - {""}
        found |= [group in shared for group in images.groups]
    return found
