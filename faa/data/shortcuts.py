"""Shortcuts: a class that the size, the format or the colour mode of its files gives away."""

from collections.abc import Iterator, Sequence

import numpy as np

from faa.data.findings import listed
from faa.data.images import Images, Indices, Mask, first_equal

_PREDICTS = 0.8  # the balanced accuracy of one class against the rest
_FEWEST = 10  # images on either side, below which chance gets that far
_SIZE_BINS = 6


def describe_shortcuts(images: Images, classes: Sequence[str]) -> str | None:
    found = {trait: given for trait, values in _traits(images) if (given := _given_away(values, images.labels)).any()}
    if not found:
        return None
    names = [classes[label] for label in np.flatnonzero(np.any(list(found.values()), 0)).tolist()]
    return (
        f"Shortcut: {' and '.join(found)} alone predict{'s' * (len(found) == 1)} the class, for {listed(names, 5)}. "
        "A model may learn that in place of what the images show, and then fail on new ones despite a good score."
    )


def _traits(images: Images) -> Iterator[tuple[str, list[Indices]]]:
    """Yield each trait with one or more ways to put the images into categories by it."""
    if images.phashes is None or images.formats is None:
        return
    sizes = images.phashes["size"].astype(np.int64)
    edges = np.quantile(sizes, np.arange(1, _SIZE_BINS) / _SIZE_BINS, axis=0)
    bins = (sizes[:, None] > edges).sum(1)
    yield "size", [np.unique(each @ [2**32, 1], return_inverse=True)[1] for each in (sizes, bins)]
    yield "format", [first_equal([text.partition(" ")[0] for text in images.formats])]
    yield "colour mode", [first_equal([text.partition(" ")[2] for text in images.formats])]


def _given_away(ways: list[Indices], labels: Indices) -> Mask:
    return np.any([_accuracies(categories, labels) >= _PREDICTS for categories in ways], 0)


def _accuracies(categories: Indices, labels: Indices) -> np.ndarray:
    """Return, for each class against the rest, the leave-one-out balanced accuracy of guessing by the category.

    The guess is the class wherever a larger share of it than of the rest lies in that category.
    """
    in_category = np.bincount(categories)
    counts = np.bincount(labels)
    accuracies = np.zeros(len(counts))
    for label in np.flatnonzero((counts >= _FEWEST) & (len(labels) - counts >= _FEWEST)):
        present, inside = np.unique(categories[labels == label], return_counts=True)
        outside = in_category[present] - inside
        size = counts[label]
        rest = len(labels) - size
        hits = inside[(inside - 1) / size > outside / rest].sum()
        false_alarms = outside[inside / size > (outside - 1) / rest].sum()
        accuracies[label] = (hits / size + 1 - false_alarms / rest) / 2
    return accuracies
