"""Stratified choices of images. None of them ever empties a class.

scikit-learn's splitters refuse a class of one image and may round a rare class away, and rare classes are our point.
"""

import numpy as np

from faa.data.images import Images, Indices, first_equal


def ranks_in_class(labels: Indices, lots: np.ndarray) -> Indices:
    """Each image's place within its class, in the order of their lots."""
    order = np.lexsort((lots, labels))
    ranks = np.empty_like(labels)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def hold_out(images: Images, share: float, lots: np.ndarray, fewest: int = 2) -> tuple[Indices, Indices]:
    """Return the kept and the held-out rows: `share` of each class, and at least one where it has `fewest`.

    A family stays together, and goes by the lot of its first image: the lowest are held out.
    """
    assert images.families is not None
    labels = images.labels
    families = first_equal(images.families.tolist())
    if images.groups is None:
        distinct = np.unique(families)
        counts = np.bincount(labels[distinct])
        quota = np.minimum(np.maximum(np.round(share * counts), 1), counts - 1) * (counts >= fewest)
        ranks = ranks_in_class(labels[distinct], lots[distinct])
        held = np.isin(families, distinct[ranks < quota[labels[distinct]]])
        # A copy under another label goes where its twin goes, and may be all that its class has.
        held &= ~np.isin(families, families[~np.isin(labels, labels[~held])])
    else:
        held = _whole_groups(labels, families, share, lots, fewest)
    return np.flatnonzero(~held), np.flatnonzero(held)


def _whole_groups(labels: Indices, families: Indices, share: float, lots: np.ndarray, fewest: int) -> np.ndarray:
    """By their lots, take each group that brings the classes nearer to `share`; then any that a class still needs."""
    totals = np.bincount(labels)
    order = np.argsort(families, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(families[order])) + 1)
    groups.sort(key=lambda rows: lots[rows[0]])
    spare = (totals - 1) * (totals >= fewest)
    taken = np.zeros_like(totals)
    held = np.zeros(len(labels), bool)

    def error(counts: Indices) -> float:
        return float(((counts / totals.clip(min=1) - share) ** 2).sum())

    for needy in (False, True):
        for rows in groups:
            more = taken + np.bincount(labels[rows], minlength=len(totals))
            wanted = not taken[labels[rows]].all() if needy else error(more) < error(taken)
            if wanted and (more <= spare).all():
                taken = more
                held[rows] = True
    return held


def proportional_subset(labels: Indices, size: int, rng: np.random.Generator, floor: int = 10) -> Indices:
    """At most `size` images in the classes' proportions, except that each class first gets up to `floor`."""
    ranks = ranks_in_class(labels, rng.random(len(labels)))
    priority = np.where(ranks < floor, ranks - floor, ranks / np.bincount(labels)[labels])
    return np.sort(np.argsort(priority, kind="stable")[:size])


def even_subset(labels: Indices, size: int, rng: np.random.Generator) -> Indices:
    """At most `size` images, as nearly the same number from each class as their sizes allow."""
    lots = rng.random(len(labels))
    return np.sort(np.lexsort((lots, ranks_in_class(labels, lots)))[:size])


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
