"""On a clock that only work moves, so that a busy machine can't fail these."""

import json
import re
import time
from pathlib import Path

import pandas as pd
import pytest

from faa import InputError, search_policy, train_model
from faa.commands.settings import TrainSettings
from faa.commands.training_job import TrainingJob
from faa.models.classifier import Classifier


@pytest.fixture
def clock(monkeypatch):
    """A training image takes 3 ms and any other 1 ms, or `slowdown` times that after the first third of a minute."""
    state = {"now": 1000.0, "slowdown": 1}

    def timed(forward):
        def call(self, images, *beta):
            each = 0.003 if getattr(self, "training", False) else 0.001
            state["now"] += len(images) * each * state["slowdown"] ** (state["now"] > 1020)
            return forward(self, images, *beta)

        return call

    monkeypatch.setattr(Classifier, "raw_logits", timed(Classifier.raw_logits))
    for name in ("time", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: state["now"])
    return state


def test_times_are_read_with_their_units():
    assert [TrainSettings(time_budget=text).time_budget for text in ("90s", "1h30m", "0.5M", 7)] == [90, 5400, 30, 7]


@pytest.mark.parametrize(
    ("options", "slowdown"),
    [({"subset": 300}, 1), ({}, 2), ({"yoto": True, "retrain": True, "imbalance": "step:5"}, 1)],
)
def test_a_training_ends_on_time_and_records_its_length(clock, options, slowdown):
    clock["slowdown"] = slowdown
    train_model("digits", width=2, time_budget="1m", run="run", **options)
    assert clock["now"] - 1000 == pytest.approx(60, rel=0.15)
    assert json.loads(Path("run/budget.json").read_text())["epochs"] == len(pd.read_csv("run/history.csv"))


def test_a_continued_training_keeps_the_weight_decay_that_its_budget_gave(clock, monkeypatch):
    decays = []
    store = TrainingJob._store

    def store_and_stop(job, trainer, file):
        store(job, trainer, file)
        decays.append([group.get("weight_decay") for each in trainer.optimisers for group in each.param_groups])
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingJob, "_store", store_and_stop)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_model("digits", model="small", width=2, time_budget="1h", run="run")
    assert decays[0] == decays[1]
    assert json.loads(Path("run/budget.json").read_text())["weight_decay"] < 5e-4


def test_epochs_are_an_upper_limit_and_an_impossible_budget_is_refused(clock):
    train_model("digits", model="small", width=4, epochs=2, time_budget="1m", run="run")
    assert len(pd.read_csv("run/history.csv")) == 2
    with pytest.raises(InputError, match="no time to train"):
        train_model("digits", model="small", width=4, time_budget="1s")


def test_a_search_ends_on_time_with_a_whole_policy(clock):
    policy = search_policy("digits", width=8, subset=400, time_budget="40s", run="run")
    assert clock["now"] - 1000 == pytest.approx(40, rel=0.15)
    sizes = json.loads(Path("run/budget.json").read_text())
    assert len(policy.sub_policies) == sizes["folds"] * 2 * 10
    assert policy.provenance["trials"] > len(policy.sub_policies)


def test_a_search_that_cannot_end_on_time_is_the_smallest_and_says_how_long_it_takes(clock, caplog):
    search_policy("digits", width=8, subset=400, time_budget="5s", run="run")
    sizes = json.loads(Path("run/budget.json").read_text())
    assert sizes == {"folds": 1, "rounds": 1, "epochs": 1, "slice": 32}
    (seconds,) = re.findall(r"The smallest search takes about (\d+) s", caplog.text)
    assert int(seconds) == pytest.approx(clock["now"] - 1000 + 3, rel=0.25)  # with 3 s for the report
