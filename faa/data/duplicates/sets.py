"""Sets of near-duplicates.

No single limit on distance finds them: two T-shirts can be closer than a photo and its re-saved copy. What sets
near-duplicates apart is that little else is near them, while other images shade into a crowd.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from faa.data.decode.perceptual_hashes import PHashes
from faa.data.duplicates.similarity import NEIGHBOURS, Pairs, distances, likely_pairs
from faa.data.images import Indices, Mask

_LIMITS = 0.16 / np.sqrt(2) ** np.arange(1, 15)  # on distance, from the loosest down
_ROUNDS = 3
FEW = 8  # versions that one photo may have in a class of any size


class Sets(NamedTuple):
    """A number for each image, which all images of a set share."""

    duplicates: Indices
    look_alikes: Indices  # with the sets that show one product rather than one photo


def find_sets(phashes: PHashes, labels: Indices) -> Sets:
    """Find the sets of near-duplicates and of look-alikes, whatever the images' order."""
    order = np.argsort(labels, kind="stable")  # identical images go by the lowest of their labels
    _, first = np.unique(phashes["key"][order], return_index=True)
    distinct = order[first]
    inverse = np.searchsorted(phashes["key"][distinct], phashes["key"])
    phashes = phashes[distinct]
    labels = labels[distinct]
    pairs = likely_pairs(phashes)
    gaps = distances(phashes, pairs)
    sets = _cluster(pairs, gaps, labels)
    # In a large set, all of each member's neighbours are members too. So look again, with one image for each set.
    settled = np.zeros(len(phashes), int)
    for _ in range(_ROUNDS - 1):
        sizes = _sizes(sets.duplicates)
        grown = (sizes > NEIGHBOURS) & (sizes > settled)
        if not grown.any():
            break
        _, leaders = np.unique(sets.duplicates, return_index=True)
        more = leaders[likely_pairs(phashes[leaders], grown[leaders])]
        pairs = np.r_[pairs, more]
        gaps = np.r_[gaps, distances(phashes, more)]
        sets = _cluster(pairs, gaps, labels)
        settled = sizes
    return Sets(sets.duplicates[inverse], sets.look_alikes[inverse])


def connected(count: int, pairs: Pairs) -> Indices:
    """Return the connected component of each of `count` nodes, with `pairs` as edges."""
    links = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def _cluster(pairs: Pairs, gaps: NDArray[np.float32], labels: Indices) -> Sets:
    """At each limit, accept the clusters that would gain few members if the limit were three times as loose."""
    count = len(labels)
    duplicates = np.zeros(len(pairs), bool)
    look_alikes = np.zeros(len(pairs), bool)
    for limit in _LIMITS:
        clusters = connected(count, pairs[gaps < limit])
        wider = connected(count, pairs[gaps < 3 * limit])
        apart = _sizes(wider) <= 1.5 * _sizes(clusters) + 3
        accepted = (gaps < limit) & apart[pairs[:, 0]]
        look_alikes |= accepted
        duplicates |= accepted & ~_is_a_product(wider, labels)[pairs[:, 0]]
    return Sets(connected(count, pairs[duplicates]), connected(count, pairs[look_alikes]))


def _is_a_product(clusters: Indices, labels: Indices) -> Mask:
    """Find clusters that show one product under a fixed camera: they have several labels, or much of a class.

    Holding such a cluster out would take the product out of training, and skew the split's share.
    """
    sizes = _sizes(clusters)
    with_its_label = _sizes(np.unique(clusters * (labels.max() + 1) + labels, return_inverse=True)[1])
    share = np.zeros(len(labels))
    np.maximum.at(share, clusters, with_its_label / _sizes(labels))
    is_mixed = with_its_label < sizes
    is_large = (sizes > FEW) & (is_mixed | (share[clusters] > 0.1))
    return is_large | ((sizes > FEW / 2) & (share[clusters] > 0.5))


def _sizes(clusters: Indices) -> Indices:
    """Return the size of each image's cluster."""
    return np.bincount(clusters)[clusters]
