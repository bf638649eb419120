"""Stratified choices of images. None of them ever empties a class.

scikit-learn's splitters refuse a class of one image and may round a rare class away, and rare classes are our point.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from faa.data.images import Images, Indices, Mask, first_equal
from faa.data.settings import DataSettings
from faa.errors import InputError


def ranks_in_class(labels: Indices, priorities: np.ndarray) -> Indices:
    """Return each image's rank within its class, by `priorities`."""
    order = np.lexsort((priorities, labels))
    ranks = np.empty_like(labels)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def hold_out(images: Images, share: float, priorities: np.ndarray, fewest: int = 2) -> tuple[Indices, Indices]:
    """Return the kept and the held-out rows: `share` of each class, and at least one where it has `fewest`.

    A cluster stays together, with the priority of its first image: the lowest are held out. First come those that fit
    the quotas, then those that bring the classes nearer to them, and last the smallest that a class still needs.
    """
    assert images.clusters is not None
    labels = images.labels
    clusters = first_equal(images.clusters.tolist())
    totals = np.bincount(labels)
    spare = (totals - 1).clip(min=0) * (totals >= fewest)
    quotas = np.round(share * totals).clip(1, spare)
    taken = np.zeros_like(totals)
    held = np.zeros(len(labels), bool)

    def fits(counts: Counter[int]) -> bool:
        return all(taken[label] + count <= quotas[label] for label, count in counts.items())

    def comes_nearer(counts: Counter[int]) -> bool:
        growth = (count * (count + 2 * (taken[c] - quotas[c])) / totals[c] ** 2 for c, count in counts.items())
        return bool(sum(growth) < 0)  # of the squared errors of the shares

    def is_needed(counts: Counter[int]) -> bool:
        return not all(taken[label] for label in counts)

    sizes = np.bincount(clusters)[clusters]
    for wanted, tiers in ((fits, ()), (comes_nearer, ()), (is_needed, (sizes,))):
        for rows in _members(clusters, np.lexsort((clusters, priorities[clusters], *tiers))):
            if (taken >= quotas).all():
                break
            counts = Counter(labels[rows].tolist())
            if not held[rows[0]] and wanted(counts) and all(taken[c] + n <= spare[c] for c, n in counts.items()):
                taken[list(counts)] += list(counts.values())
                held[rows] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def _members(clusters: Indices, order: Indices) -> Iterator[Indices]:
    """Yield the rows of each cluster, from an `order` in which they stand together."""
    ends = [*(np.flatnonzero(np.diff(clusters[order])) + 1).tolist(), len(order)]
    return (order[start:end] for start, end in zip([0, *ends], ends, strict=False))


def partition(images: Images, folds: int, priorities: np.ndarray) -> Indices:
    """Return each image's fold. Whole clusters are dealt out in turn: by their rarest class, and the largest first."""
    assert images.clusters is not None
    _, first, inverse, sizes = np.unique(images.clusters, return_index=True, return_inverse=True, return_counts=True)
    rarity = np.bincount(images.labels).argsort(kind="stable").argsort()
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, inverse, rarity[images.labels])
    return np.lexsort((priorities[first], -sizes, rarest)).argsort()[inverse] % folds


def kept_for_training(labels: Indices, classes: int, settings: DataSettings) -> Mask:
    """Return which images `--imbalance` and then `--subset` keep."""
    rows = np.arange(len(labels))
    if settings.imbalance:
        rows = thin(labels, settings.imbalance, np.random.default_rng(1))
    if settings.subset:
        if settings.subset < 2 * classes:
            raise InputError(f"--subset {settings.subset} is too small for {classes} classes. Allow two for each.")
        rows = rows[proportional_subset(labels[rows], settings.subset, np.random.default_rng(2))]
    return np.isin(np.arange(len(labels)), rows)


def proportional_subset(labels: Indices, size: int, rng: np.random.Generator, floor: int = 10) -> Indices:
    """At most `size` images in the classes' proportions, except that each class first gets up to `floor`."""
    ranks = ranks_in_class(labels, rng.random(len(labels)))
    priority = np.where(ranks < floor, ranks - floor, ranks / np.bincount(labels)[labels])
    return np.sort(np.argsort(priority, kind="stable")[:size])


def even_subset(labels: Indices, size: int, rng: np.random.Generator) -> Indices:
    """At most `size` images, as nearly the same number from each class as their sizes allow."""
    priorities = rng.random(len(labels))
    return np.sort(np.lexsort((priorities, ranks_in_class(labels, priorities)))[:size])


def thin(labels: Indices, imbalance: str, rng: np.random.Generator) -> Indices:
    """The images that `--imbalance` keeps."""
    shape, _, number = imbalance.partition(":")
    counts = np.bincount(labels)
    ratio = float(number)
    index = np.arange(len(counts))
    if shape == "longtail":
        quota = counts.max() * ratio ** (-index / index[-1])
    else:
        quota = np.where(index % 2 == 1 if shape == "step" else index >= len(counts) // 2, counts / ratio, counts)
    quota = np.maximum(np.floor(quota + 1e-9), 1)  # the small term keeps 49.999… from becoming 49
    return np.flatnonzero(ranks_in_class(labels, rng.random(len(labels))) < quota[labels])
