"""The measurements behind the screen: how sure a fold model stays of the true class after each single operation."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faa.augment.operations import OPERATIONS, Sign
from faa.augment.policy import SYMMETRIES, Step, SubPolicy
from faa.data.images import Indices
from faa.progress import Advance
from faa.search.folds import Fold, SearchContext
from faa.search.frozen_model import FrozenModel
from faa.search.space import FILL
from faa.seeds import generator

MAGNITUDES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# A flip may matter to one class alone, so flips are tried on many more images than candidates are.
SYMMETRY_IMAGES = 2000
_SIGNS: dict[int, Sign] = {1: 1, -1: -1}


class Probe(NamedTuple):
    op: str
    magnitude: float
    way: int  # an operation's sign, or the turns of Rotate90, which may harm different classes; else 0

    @property
    def steps(self) -> SubPolicy:
        return (Step(op=self.op, p=1, magnitude=self.magnitude, sign=_SIGNS.get(self.way)),)


_SYMMETRIES: dict[Probe, Callable[[Tensor], Tensor]] = {
    Probe("FlipX", 0.0, 0): partial(torch.flip, dims=[3]),
    Probe("FlipY", 0.0, 0): partial(torch.flip, dims=[2]),
    **{Probe("Rotate90", 0.0, turns): partial(torch.rot90, k=turns, dims=[2, 3]) for turns in (1, 2, 3)},
}


def probes(exclude: Collection[str]) -> list[Probe]:
    """SamplePairing is left to the paper's preset: it does nothing to single images."""
    return [
        Probe(op, magnitude, sign)
        for op, operation in OPERATIONS.items()
        if op not in (*exclude, *SYMMETRIES, "SamplePairing")
        for magnitude in (MAGNITUDES if operation.limit else (0.0,))
        for sign in (_SIGNS if operation.signed else [0])
    ]


def passes(context: SearchContext, fold: Fold) -> int:
    settings = context.settings
    return len(_SYMMETRIES) * fold.size(SYMMETRY_IMAGES) + len(probes(settings.exclude)) * fold.size(settings.slice)


def screen_fold(context: SearchContext, fold: Fold, advance: Advance) -> pd.DataFrame:
    """A row for each probe and image, with the true class's probability `before` and `after`."""
    settings = context.settings
    keys = (context.settings.seed, fold.index, 0)

    def frozen_on(size: int | None) -> tuple[FrozenModel, Indices]:
        rows = fold.slice(context, size, np.random.default_rng(keys))
        return fold.frozen_model(context, rows), rows

    def table(frozen: FrozenModel, rows: Indices, views: Iterator[tuple[Probe, Tensor]]) -> pd.DataFrame:
        tried = []
        after = []
        for probe, view in views:
            tried.append(probe)
            after.append(frozen.of_true_class(view))
            advance(len(rows))
        images = {
            "image": rows,
            "label": context.images.labels[rows],
            "right": (frozen.clean.argmax(1) == frozen.labels).cpu().numpy(),
            "before": frozen.of_true_class(frozen.clean).exp().cpu().numpy(),
        }
        crossed = pd.DataFrame(tried).merge(pd.DataFrame(images), how="cross")
        return crossed.assign(after=torch.cat(after).exp().cpu().numpy())

    many, many_rows = frozen_on(SYMMETRY_IMAGES)
    few, few_rows = frozen_on(settings.slice)
    symmetric = ((probe, many.log_probabilities(turn(many.pixels))) for probe, turn in _SYMMETRIES.items())
    others = ((probe, few.augmented(probe.steps, FILL, generator(*keys))) for probe in probes(settings.exclude))
    return pd.concat([table(many, many_rows, symmetric), table(few, few_rows, others)], ignore_index=True)
