"""The measurements behind the screen: how sure a fold model stays of the true class after each single operation."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from faa.augment.operations import OPERATIONS, Sign
from faa.augment.policy import SYMMETRIES, Step
from faa.progress import Advance
from faa.search.folds import Context, Fold
from faa.search.judge import Judge
from faa.search.space import FILL
from faa.training.batches import generator

MAGNITUDES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# A flip may matter to one class alone, so flips are tried on many more images than candidates are.
SYMMETRY_IMAGES = 2000
_SYMMETRY_VIEWS = 5


class Probe(NamedTuple):
    op: str
    magnitude: float
    sign: Sign | None


def probes(exclude: Collection[str]) -> list[Probe]:
    """SamplePairing is left to the paper's preset: it does nothing to single images."""
    signs: dict[bool, tuple[Sign | None, ...]] = {True: (1, -1), False: (None,)}
    return [
        Probe(op, magnitude, sign)
        for op, operation in OPERATIONS.items()
        if op not in (*exclude, *SYMMETRIES, "SamplePairing")
        for magnitude in (MAGNITUDES if operation.limit else (0.0,))
        for sign in signs[operation.signed]
    ]


def passes(context: Context, fold: Fold) -> int:
    settings = context.settings
    return _SYMMETRY_VIEWS * fold.size(SYMMETRY_IMAGES) + len(probes(settings.exclude)) * fold.size(settings.slice)


def measure(context: Context, fold: Fold, advance: Advance) -> pd.DataFrame:
    """A row for each probe and image, with the true class's probability `before` and `after`.

    `way` tells apart the directions of an operation, or the turns of Rotate90, which may harm different classes.
    """
    settings, keys = context.settings, (context.settings.seed, fold.index, 0)
    frames: list[pd.DataFrame] = []

    def judge_of(size: int | None) -> tuple[Judge, np.ndarray]:
        rows = fold.slice(context, size, np.random.default_rng(keys))
        return fold.judge(context, rows), rows

    def record(op: str, magnitude: float, way: int, view: Tensor) -> None:
        before, after = (judge.of_truth(seen).exp().cpu().numpy() for seen in (judge.clean, view))
        labels = context.images.labels[rows]
        columns = {"op": op, "magnitude": magnitude, "way": way, "image": rows, "label": labels}
        right = judge.clean.argmax(1).cpu().numpy() == labels
        frames.append(pd.DataFrame(columns | {"right": right, "before": before, "after": after}))
        advance(len(rows))

    judge, rows = judge_of(SYMMETRY_IMAGES)
    record("FlipX", 0, 0, judge.see(judge.pixels.flip(3)))
    record("FlipY", 0, 0, judge.see(judge.pixels.flip(2)))
    for turns in (1, 2, 3):
        record("Rotate90", 0, turns, judge.see(judge.pixels.rot90(turns, (2, 3))))

    judge, rows = judge_of(settings.slice)
    for op, magnitude, sign in probes(settings.exclude):
        step = Step(op=op, p=1, magnitude=magnitude, sign=sign)
        record(op, magnitude, sign or 0, judge.view((step,), FILL, generator(*keys)))
    return pd.concat(frames, ignore_index=True)
