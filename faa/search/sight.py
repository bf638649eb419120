"""Whether the fold models can see the classes. A model that can't finds every operation harmless."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from faa.search.folds import Fold

_ENOUGH = 20  # predictions for a class, to say that it is mistaken for another
_OFTEN = 0.3  # the share of two classes' images that are taken for the other
_COIN_TOSS = 0.8  # such mistakes, for each right answer


@dataclass(frozen=True)
class Sight:
    accuracy: float  # balanced, on clean D_A
    too_weak: bool
    confused: list[int]  # classes that the models can't tell from some other

    @classmethod
    def of(cls, folds: Iterable[Fold]) -> Self:
        confusion = np.sum([fold.confusion() for fold in folds], 0)
        support = confusion.sum(1)
        shares = confusion / support.clip(min=1)[:, None]
        recall = shares.diagonal()
        accuracy = float(recall[support > 0].mean())
        swapped = shares + shares.T - 2 * np.diag(recall)
        blind = (swapped >= 2 * _OFTEN) & (swapped >= _COIN_TOSS * np.add.outer(recall, recall))
        blind &= np.minimum.outer(support, support) >= _ENOUGH
        # The geometric middle between chance and perfection
        return cls(accuracy, accuracy < len(recall) ** -0.5, np.flatnonzero(blind.any(1)).tolist())

    @property
    def is_clear(self) -> bool:
        return not (self.too_weak or self.confused)
