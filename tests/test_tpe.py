import hyperopt
import numpy as np
import pytest
from hyperopt import hp

from faa.search.tpe import Categorical, Tpe, Uniform


@pytest.mark.parametrize("count", [20, 70, 200])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(Uniform(0.2, 0.7), hp.uniform("x", 0.2, 0.7)), (Categorical(7), hp.choice("x", range(7)))]
)
def test_proposals_are_exactly_hyperopts(ours, theirs, count):
    noise, trials = np.random.default_rng(0), hyperopt.Trials()

    def loss(x):
        return np.sin(9 * x) + noise.normal()

    hyperopt.fmin(loss, theirs, hyperopt.rand.suggest, count, trials=trials, rstate=noise, verbose=False)
    for seed in range(10):
        tpe = Tpe([ours], np.random.default_rng(seed))
        for x, score in zip(trials.vals["x"], trials.losses(), strict=True):
            tpe.tell([x], score)
        (suggested,) = hyperopt.tpe.suggest([count], hyperopt.Domain(loss, theirs), trials, seed)
        assert tpe.propose() == suggested["misc"]["vals"]["x"]


def test_a_long_study_fits_a_bounded_history_that_keeps_its_best_trials(monkeypatch):
    shown = []
    monkeypatch.setattr(Uniform, "promising", lambda self, good, others, rng: shown.extend([good, others]))
    tpe = Tpe([Uniform(0, 1600)], np.random.default_rng(0))
    for number in range(1600):  # the oldest are the best
        tpe.tell([number], number)
    tpe.propose()
    assert shown[0].tolist() == list(range(10))
    assert shown[1].tolist() == [*range(10, 25), *range(1425, 1600)]
