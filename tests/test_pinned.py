"""Seeded results, which no refactoring may change. The tolerances cover how other CPUs round."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from faa import search_policy, train_model
from faa.search.tpe import RANDOM_TRIALS

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
DATA = {"imbalance": "step:3", "subset": 400, "device": "cpu", "run": "run"}
PAPER = {"preset": "paper", "folds": 1, "rounds": 2, "trials": 4, "top": 1, "epochs": 1, "width": 4}
BRIEF = {"folds": 2, "rounds": 1, "trials": RANDOM_TRIALS, "top": 3, "epochs": 1}
TRAININGS = {
    "yoto": {"policy": Path(__file__).parent / "format_3/cifar10.json", "yoto": True, "width": 4, "epochs": 2},
    "paper": {"preset": "paper", "yoto": True, "width": 4, "epochs": 2},
    "small": {"policy": "trivial", "model": "small", "beta": 0.99, "loss": "weights", "epochs": 3},
    "timm": {"model": "test_resnet", "image_size": 16, "epochs": 2},
}


def papers_search():
    policy = search_policy("digits", workers=1, **DATA, **PAPER)
    steps = [step for steps in (policy.always, *policy.sub_policies) for step in steps]
    return {
        "ops": [step.op for step in steps],
        "values": [round(value, 5) for step in steps for value in (step.p, step.magnitude)],
        "scores": pd.read_csv("run/trials.csv").score.round(5).tolist(),
    }


def default_search(**options):
    policy = search_policy("digits", workers=1, **DATA, **options)
    trials = pd.read_csv("run/trials.csv")
    early = trials[trials.trial < RANDOM_TRIALS]
    return {
        "exact": {
            "always": [step.op for step in policy.always],
            "crop": policy.crop,
            "strength": policy.strength,
            "sub_policies": len(policy.sub_policies),
            "trials": len(trials),
            "early_ops": early.op_0_0.tolist()[::10],
        },
        "gains": pd.read_csv("run/gains.csv").groupby(["op", "magnitude"]).gain.mean().round(1).tolist(),
        "early_scores": early.score.round(2).tolist(),
        "kept_score": round(trials.score[trials.kept].mean(), 3),
    }


def trained(name):
    train_model("digits", **DATA, **TRAININGS[name])
    return pd.read_csv("run/history.csv").loss.round(5).tolist()


def test_the_default_search_finds_its_pinned_evidence_and_scores():
    """Rounding grows while the fold models train, and sends TPE down another path.

    The bounds are over twice the largest difference among five of torch's CPU kernel sets.
    """
    found, pinned = default_search(), PINNED["searches"]["default"]
    assert found["exact"] == pinned["exact"]
    assert found["gains"] == pytest.approx(pinned["gains"], abs=7, rel=0.6)
    assert np.median(np.abs(np.subtract(found["early_scores"], pinned["early_scores"]))) < 0.4
    assert np.corrcoef(found["early_scores"], pinned["early_scores"])[0, 1] > 0.93
    assert found["kept_score"] == pytest.approx(pinned["kept_score"], abs=0.05)


def test_a_search_too_brief_for_rounding_to_grow_finds_its_pinned_evidence_in_detail():
    found, pinned = default_search(**BRIEF), PINNED["searches"]["brief"]
    assert found["exact"] == pinned["exact"]
    assert found["gains"] == pytest.approx(pinned["gains"], abs=0.25)
    assert found["early_scores"] == pytest.approx(pinned["early_scores"], abs=0.05)


def test_the_papers_search_finds_its_pinned_policy():
    found, pinned = papers_search(), PINNED["searches"]["paper"]
    assert found["ops"] == pinned["ops"]
    assert found["values"] == pytest.approx(pinned["values"], abs=1e-4)
    assert found["scores"] == pytest.approx(pinned["scores"], abs=0.01)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_seeded_training_follows_its_pinned_loss_curve(name):
    assert trained(name) == pytest.approx(PINNED["trainings"][name], rel=0.015)
