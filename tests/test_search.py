from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import write_folder
from torch import nn

from faa import RunError, Step, load_policy, search_policy
from faa.augment.operations import PAPER_OPERATIONS
from faa.data.images import Images
from faa.models.architecture import Architecture
from faa.search.chain import Trial, minimise
from faa.search.folds import split
from faa.search.frozen_model import FrozenModel
from faa.search.merge import best_varied
from faa.search.objective import OBJECTIVES, Objective, mean_loss
from faa.search.space import SubPolicySpace
from faa.seeds import generator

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
    def distance(number, candidate):
        planted = zip(candidate[0], [("Rotate", 0.8, 0.6), ("Solarize", 0.3, 0.2)], strict=True)
        return sum((step.op != op) + abs(step.p - p) + abs(step.magnitude - m) for step, (op, p, m) in planted)

    def at_random(rng):
        return [[Step.from_level(str(rng.choice(PAPER_OPERATIONS)), rng.random(), rng.random()) for _ in range(2)]]

    tpe, random = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        tpe.append(sorted(trial.score for trial in minimise(distance, SubPolicySpace.of_paper((), 1), 200, rng))[:10])
        random.append(sorted(distance(0, at_random(rng)) for _ in range(200))[:10])
    assert np.mean(tpe) < 0.7 * np.mean(random)


def test_the_default_merge_prefers_a_worse_trial_to_a_repeat():
    def trial(score, *ops):
        return Trial(score, (tuple(Step(op=op, p=1, magnitude=0) for op in ops),))

    trials = [
        trial(2, "Rotate", "Zoom"),
        trial(1, "Zoom", "Rotate"),
        trial(4, "Cutout", "Color"),
        trial(3, "Color", "Zoom"),
    ]
    assert [kept.score for kept in best_varied(trials, 3)] == [1, 4, 2]


def test_a_score_that_is_not_a_number_stops_the_search(monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "budgeted", Objective(lambda judge, views: torch.tensor(torch.nan), 1))
    with pytest.raises(RunError, match="score of nan"):
        search_policy("digits", subset=100, **TINY)


def test_the_papers_score_is_the_loss_on_every_sub_policys_copy_of_d_a():
    model = Architecture(model="small", classes=2, channels=3, image_size=8).build().eval()
    images = Images(np.random.default_rng(0).integers(256, size=(10, 3, 8, 8), dtype=np.uint8), np.arange(10) % 2)
    pixels, labels = images.tensors(torch.device("cpu"))
    judge = FrozenModel(model, images)
    views = [
        judge.view_of(judge.augmented((Step(op="Invert", p=p, magnitude=0),), "grey", generator(0))) for p in (0, 1)
    ]
    expected = (F.cross_entropy(model(pixels), labels) + F.cross_entropy(model(1 - pixels), labels)) / 2
    torch.testing.assert_close(mean_loss(judge, torch.stack(views)), expected.detach())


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
