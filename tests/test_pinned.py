"""Seeded results, which no refactoring may change. The tolerances cover how other CPUs round."""

import json
from pathlib import Path

import pandas as pd
import pytest

from faa import search_policy, train_model

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
DATA = {"imbalance": "step:3", "subset": 400, "device": "cpu", "run": "run"}
SEARCHES = {
    "default": {},
    "paper": {"preset": "paper", "folds": 1, "rounds": 2, "trials": 4, "top": 1, "epochs": 1, "width": 4},
}
TRAININGS = {
    "yoto": {"policy": Path(__file__).parent / "format_3/cifar10.json", "yoto": True, "width": 4, "epochs": 2},
    "paper": {"preset": "paper", "yoto": True, "width": 4, "epochs": 2},
    "small": {"policy": "trivial", "model": "small", "beta": 0.99, "loss": "weights", "epochs": 3},
    "timm": {"model": "test_resnet", "image_size": 16, "epochs": 2},
}


def searched(name):
    policy = search_policy("digits", workers=1, **DATA, **SEARCHES[name])
    steps = [step for steps in (policy.always, *policy.sub_policies) for step in steps]
    return {
        "ops": [step.op for step in steps],
        "values": [round(value, 5) for step in steps for value in (step.p, step.magnitude)],
        "scores": pd.read_csv("run/trials.csv").score.round(5).tolist(),
    }


def trained(name):
    train_model("digits", **DATA, **TRAININGS[name])
    return pd.read_csv("run/history.csv").loss.round(5).tolist()


@pytest.mark.parametrize("name", SEARCHES)
def test_a_seeded_search_finds_its_pinned_policy(name):
    found, pinned = searched(name), PINNED["searches"][name]
    assert found["ops"] == pinned["ops"]
    assert found["values"] == pytest.approx(pinned["values"], abs=1e-4)
    assert found["scores"] == pytest.approx(pinned["scores"], abs=0.01)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_seeded_training_follows_its_pinned_loss_curve(name):
    assert trained(name) == pytest.approx(PINNED["trainings"][name], rel=0.015)
