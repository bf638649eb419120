"""Telling near copies from look-alikes.

No single limit on distance parts them: two T-shirts can be closer than a photo and its re-saved copy. What sets copies
apart is that little else is near them, while look-alikes shade into a crowd.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from faa.data.signatures import Signatures
from faa.data.similarity import NEIGHBOURS, Pairs, distances, likely_pairs

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

_LIMITS = 0.08 / np.sqrt(2) ** np.arange(13)  # on distance, from the loosest down
_ROUNDS = 3
_LARGE = 8  # images


class Copies(NamedTuple):
    sets: Indices  # one number for all copies of a picture
    look_alikes: Mask  # too many to be one picture, though nothing else tells them from copies


def find_copies(signatures: Signatures, labels: Indices) -> Copies:
    """The result doesn't depend on the images' order."""
    _, distinct, inverse = np.unique(signatures["key"], return_index=True, return_inverse=True)
    signatures = signatures[distinct]
    labels = labels[distinct]
    pairs = likely_pairs(signatures)
    gaps = distances(signatures, pairs)
    copies = _cluster(pairs, gaps, labels)
    # In a large set, all of each member's neighbours are members too. So look again, with one image for each set.
    settled = np.zeros(len(signatures), int)
    for _ in range(_ROUNDS - 1):
        sizes = _sizes(copies.sets)
        grown = (sizes > NEIGHBOURS) & (sizes > settled)
        if not grown.any():
            break
        _, leaders = np.unique(copies.sets, return_index=True)
        more = leaders[likely_pairs(signatures[leaders], grown[leaders])]
        pairs = np.r_[pairs, more]
        gaps = np.r_[gaps, distances(signatures, more)]
        copies = _cluster(pairs, gaps, labels)
        settled = sizes
    return Copies(copies.sets[inverse], copies.look_alikes[inverse])


def connected(count: int, pairs: Pairs) -> Indices:
    """One number for all of `count` things that a chain of `pairs` links."""
    links = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def _cluster(pairs: Pairs, gaps: NDArray[np.float32], labels: Indices) -> Copies:
    """At each limit, accept the clusters that would gain few members if the limit were three times as loose."""
    count = len(labels)
    accepted = np.zeros(len(pairs), bool)
    look_alikes = np.zeros(count, bool)
    for limit in _LIMITS:
        clusters = connected(count, pairs[gaps < limit])
        wider = connected(count, pairs[gaps < 3 * limit])
        apart = _sizes(wider) <= 1.5 * _sizes(clusters) + 3
        crowded = _is_a_class(wider, labels)
        accepted |= (gaps < limit) & (apart & ~crowded)[pairs[:, 0]]
        look_alikes |= apart & crowded
    return Copies(connected(count, pairs[accepted]), look_alikes)


def _is_a_class(clusters: Indices, labels: Indices) -> Mask:
    """Parts under a fixed camera all look the same. A cluster that holds most of a class shows only that.

    But a tiny class may really be one picture a few times over, if the rest of the data set is not like that.
    """
    sizes = _sizes(clusters)
    largest_class = np.zeros(len(labels), int)
    np.maximum.at(largest_class, clusters, _sizes(labels))
    most = (sizes > largest_class[clusters] / 2) & (sizes > 3)
    return most if most.mean() > 0.5 else most & (sizes > _LARGE)


def _sizes(clusters: Indices) -> Indices:
    """Of each image's own."""
    return np.bincount(clusters)[clusters]
