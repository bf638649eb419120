import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import write_folder
from torch import nn

from faa import RunError, Step, load_policy, search_policy
from faa.augment.operation_names import PAPER_OPERATIONS
from faa.data.images import Images
from faa.search.algorithm import run_study
from faa.search.folds import Fold, split
from faa.search.frozen import Frozen
from faa.search.objectives import OBJECTIVES, Objective
from faa.search.settings import AlgorithmSettings
from faa.search.space import SubPolicySpace
from faa.search.study import TRIALS, Study, Trial, best

TINY = {
    "folds": 2,
    "rounds": 2,
    "trials": 6,
    "top": 2,
    "epochs": 2,
    "width": 4,
    "slice": 32,
    "workers": 1,
    "device": "cpu",
}


def test_folds_are_disjoint_stratified_and_different():
    labels = np.repeat([0, 1, 2], [100, 20, 5])
    pixels = np.arange(125, dtype=np.uint8).reshape(125, 1, 1, 1)
    folds = split(Images(pixels, labels), count=5, seed=0)
    for fold in folds:
        assert sorted([*fold.d_m, *fold.d_a]) == list(range(125))
        assert np.bincount(labels[fold.d_a]).tolist() == [40, 8, 2]
    assert len({tuple(fold.d_a) for fold in folds}) == 5


def test_tpe_beats_random_search_on_a_planted_optimum():
    def distance(candidate, draws=None):
        planted = zip(candidate[0], [("Rotate", 0.8, 0.6), ("Solarize", 0.3, 0.2)], strict=True)
        return sum((step.op != op) + abs(step.p - p) + abs(step.magnitude - m) for step, (op, p, m) in planted)

    def at_random(rng):
        return [[Step.from_level(str(rng.choice(PAPER_OPERATIONS)), rng.random(), rng.random()) for _ in range(2)]]

    tpe, random = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        space = SubPolicySpace(PAPER_OPERATIONS, 0, Step.from_level, 1)
        study = Study(Fold(0, [], []), 0, space, Objective("planted", lambda *_: distance), math.inf)
        trials = TRIALS.validate_json(
            run_study(SimpleNamespace(settings=AlgorithmSettings(seed=seed), slice=1), study, lambda *_, **__: None)
        )
        tpe.append(sorted(trial.score for trial in trials)[:10])
        random.append(sorted(distance(at_random(rng)) for _ in range(200))[:10])
    assert np.mean(tpe) < 0.7 * np.mean(random)


def test_no_fold_parts_a_group_however_large():
    labels = np.arange(360) % 2
    videos = (np.arange(360) // 60).astype(str).astype(object)
    pixels = np.random.default_rng(0).integers(256, size=(360, 3, 8, 8), dtype=np.uint8)
    seen = []
    images = (pixels // 2 + 120 * labels[:, None, None, None].astype(np.uint8), labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("faa.search.folds.split", lambda *given: seen.append((given[0], split(*given))) or seen[-1][1])
        search_policy(images, groups=videos, **TINY)
    train, folds = seen[0]
    assert len(folds) == 2
    for fold in folds:
        assert set(train.groups[fold.d_m]).isdisjoint(train.groups[fold.d_a])
        assert len(fold.d_a) >= 60


def test_a_score_that_is_not_a_number_stops_the_search(monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "refit-gain", Objective("broken", lambda *_: lambda candidate, draws: math.nan))
    with pytest.raises(RunError, match="score of nan"):
        search_policy("digits", subset=300, **TINY)


def test_the_default_policy_is_the_top_of_every_study_and_all_trials_meet_as_many_images(monkeypatch):
    sizes, after = [], Frozen.after
    monkeypatch.setattr(Frozen, "after", lambda self, images: sizes.append(len(images)) or after(self, images))
    policy = search_policy("digits", subset=300, run="run", **TINY)
    trials = pd.read_csv("run/trials.csv")
    ranked = trials.sort_values(["fold", "round", "score"], kind="stable")
    kept = ranked[ranked.kept]
    assert sizes[-24:] == [32] * len(trials)
    assert set(ranked.groupby(["fold", "round"]).head(1).index) < set(kept.index)
    assert [first.op for first, _ in policy.sub_policies] == kept.op_0_0.tolist()
    assert [second.p for _, second in policy.sub_policies] == pytest.approx(kept.p_0_1.tolist())


def test_the_default_objective_keeps_unused_operations_first_and_the_papers_only_the_best():
    pairs = ["Rotate Hue", "Rotate Blur", "Zoom Hue", "Gamma Zoom", "Tint Noise"]
    trials = [
        Trial(score, (tuple(Step(op=op, p=1, magnitude=0.5) for op in pair.split()),))
        for score, pair in zip((-1, -0.9, -0.8, -0.7, 0), pairs, strict=True)
    ]
    assert [trial.score for trial in best(trials, 3, OBJECTIVES["refit-gain"].selection)] == [-1, -0.7, -0.9]
    assert [trial.score for trial in best(trials, 3, OBJECTIVES["mean-loss"].selection)] == [-1, -0.9, -0.8]


@pytest.mark.parametrize(("objective", "each"), [("refit-gain", 1), ("mean-loss", 5), ("any-of-five", 5)])
def test_the_other_objectives_work_in_the_default_space(objective, each):
    policy = search_policy("digits", subset=300, objective=objective, **TINY)
    assert len(policy.sub_policies) == 2 * 2 * 2 * each
    assert not policy.always


def test_the_papers_policy_is_the_top_of_every_round_with_its_flip():
    policy = search_policy("digits", preset="paper", subset=100, exclude="invert", run="run", **TINY)
    trials = pd.read_csv("run/trials.csv")
    best = trials.sort_values("score", kind="stable").groupby(["fold", "round"]).head(2)
    assert len(trials) == 2 * 2 * 6
    assert set(best.index) == set(trials.index[trials.kept])
    expected = [(trial[f"op_{row}_0"], trial[f"op_{row}_1"]) for _, trial in best.iterrows() for row in range(5)]
    assert sorted((first.op, second.op) for first, second in policy.sub_policies) == sorted(expected)
    assert set(trials.filter(like="op_").stack()) == set(PAPER_OPERATIONS) - {"Invert"}
    assert [step.op for step in policy.always] == ["FlipX"]
    assert policy == load_policy("policies/digits.json")


def test_test_labels_play_no_part_and_an_earlier_policy_is_kept(tmp_path):
    def search(name, test_classes, seed=0):
        write_folder(tmp_path / name / "train", {"a": 20, "b": 20})
        write_folder(tmp_path / name / "test", test_classes, seed=1)
        return search_policy(tmp_path / name, out="p.json", seed=seed, **TINY)

    honest, shuffled = search("honest", {"a": 5, "b": 5}), search("shuffled", {"b": 5, "a": 5})
    assert honest.sub_policies == shuffled.sub_policies
    assert search("reseeded", {"a": 5, "b": 5}, seed=1).sub_policies != honest.sub_policies
    assert load_policy("p.1.json") == honest


def test_a_fold_that_turns_nan_leaves_no_policy():
    def build(classes):
        layer = nn.Linear(3 * 8 * 8, classes)
        nn.init.constant_(layer.weight, torch.nan)
        return nn.Sequential(nn.Flatten(), layer)

    with pytest.raises(RunError, match="diverged"):
        search_policy("digits", model=build, **TINY | {"width": None})
    assert not Path("policies").exists()
