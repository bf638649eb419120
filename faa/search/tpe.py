"""HyperOpt's tree-structured Parzen estimator, for independent dimensions.

`hyperopt.tpe.suggest` builds and interprets an expression graph for every proposal, which takes longer than many of our
trials. This calls the estimators in that graph directly, with HyperOpt's defaults. A test holds it to `suggest`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from hyperopt import tpe
from hyperopt.pyll.stochastic import categorical
from numpy.typing import NDArray

Values = NDArray[np.float64]

RANDOM_TRIALS = 20
_SAMPLES = 24  # drawn from the good trials' density; the one that is least likely among the others wins
_GOOD_SHARE = 0.25  # of the square root of the number of trials
_MOST_GOOD = 25
_RECENT = 25  # older trials weigh less and less
_MEMORY = 200  # trials. HyperOpt keeps them all, and so slows down as a study grows


class Uniform(NamedTuple):
    low: float
    high: float

    def random(self, rng: np.random.Generator) -> float:
        return rng.uniform(self.low, self.high)

    def promising(self, good: Values, others: Values, rng: np.random.Generator) -> float:
        prior = (1.0, (self.low + self.high) / 2, self.high - self.low)  # weight, mean and deviation
        liked, rest = ((*tpe.adaptive_parzen_normal(values, *prior), *self) for values in (good, others))
        samples = tpe.GMM1(*liked, rng=rng, size=_SAMPLES)
        return float(samples[np.argmax(tpe.GMM1_lpdf(samples, *liked) - tpe.GMM1_lpdf(samples, *rest))])


class Categorical(NamedTuple):
    options: int

    def random(self, rng: np.random.Generator) -> float:
        return int(rng.integers(self.options))

    def promising(self, good: Values, others: Values, rng: np.random.Generator) -> float:
        liked = self._chances(good)
        rest = self._chances(others)
        samples = categorical(liked, rng=rng, size=_SAMPLES)
        return int(samples[np.argmax((np.log(liked) - np.log(rest))[samples])])

    def _chances(self, values: Values) -> Values:
        counts = 1 + np.bincount(values.astype(int), tpe.linear_forgetting_weights(len(values), _RECENT), self.options)
        return counts / counts.sum()


Dimension = Uniform | Categorical


class Tpe:
    """Proposes points, and is told their scores. Lower is better."""

    def __init__(self, dimensions: Sequence[Dimension], rng: np.random.Generator) -> None:
        self._dimensions = dimensions
        self._rng = rng
        self._told = 0
        self._trials = np.empty((0, 1 + len(dimensions)))  # the score and then the point; the oldest first

    @property
    def best_score(self) -> float:
        return float(self._trials[:, 0].min())

    def propose(self) -> list[float]:
        if self._told < RANDOM_TRIALS:
            return [dimension.random(self._rng) for dimension in self._dimensions]
        good = self._among_best(min(math.ceil(_GOOD_SHARE * math.sqrt(self._told)), _MOST_GOOD))
        return [
            dimension.promising(values[good], values[~good], self._rng)
            for dimension, values in zip(self._dimensions, self._trials.T[1:], strict=True)
        ]

    def tell(self, point: Sequence[float], score: float) -> None:
        self._trials = np.vstack([self._trials, [score, *point]])
        self._told += 1
        if len(self._trials) > _MEMORY:  # forget the oldest that can never count as good
            self._trials = np.delete(self._trials, np.argmin(self._among_best(_MOST_GOOD)), 0)

    def _among_best(self, count: int) -> NDArray[np.bool_]:
        best = np.zeros(len(self._trials), bool)
        best[np.argsort(self._trials[:, 0], kind="stable")[:count]] = True
        return best
