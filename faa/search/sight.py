"""Whether the fold models can see the classes. A model that can't finds every operation harmless."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from faa.evaluation.metrics import minor_classes
from faa.search.folds import Fold

_ENOUGH = 20  # predictions for a class, to say that it is mistaken for another
_OFTEN = 0.3  # the share of two classes' images that are taken for the other
_COIN_TOSS = 0.8  # such mistakes, for each right answer
_FEW = 0.1  # of the classes. Among many, some pair is nearly always alike, which says little about the others


@dataclass(frozen=True)
class Sight:
    accuracy: float  # balanced, on clean D_A
    too_weak: bool
    confused: list[int]  # classes that the models can't tell from some other
    confuses_many: bool  # so that no class can be trusted
    is_clear: bool  # else larger images are worth a try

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
        # Two rare classes that look alike are often mixed up for want of examples, though the models see them well.
        variance = shares * (1 - shares) / support.clip(min=1)[:, None]
        is_sure = swapped - 1.96 * np.sqrt(variance + variance.T) >= 2 * _OFTEN
        is_rare = minor_classes(support.clip(min=1))
        confused = blind & (is_sure | ~np.logical_and.outer(is_rare, is_rare))
        too_weak = accuracy < len(recall) ** -0.5  # the geometric middle between chance and perfection
        return cls(
            accuracy=accuracy,
            too_weak=too_weak,
            confused=np.flatnonzero(confused.any(1)).tolist(),
            confuses_many=bool(confused.any(1).mean() > _FEW),
            is_clear=not (too_weak or blind.any(1).mean() > _FEW),
        )
