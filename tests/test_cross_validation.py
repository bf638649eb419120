"""`faa train --folds`, and `faa compare` on two runs."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import write_folder, write_photos

from faa import InputError, compare_runs, evaluate, train_model
from faa.commands import cross_validation
from faa.data.images import Images
from faa.data.split.sampling import partition
from faa.training.loop import Trainer

TINY = {"model": "small", "width": 4, "epochs": 2, "device": "cpu"}


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    labels = np.array([0] * 90 + [1] * 10)
    clusters = np.r_[np.arange(90) // 3, 100 + np.arange(10) // 2]
    images = Images(np.zeros((100, 1, 1, 1), np.uint8), labels, clusters=clusters)
    folds = partition(images, 5, np.random.default_rng(0).random(100))
    assert all(len(set(folds[clusters == cluster])) == 1 for cluster in clusters)
    assert np.bincount(folds[labels == 1]).tolist() == [2] * 5
    assert np.bincount(folds[labels == 0]).tolist() == [18] * 5
    assert set(partition(replace(images, clusters=clusters % 5), 5, np.zeros(100))) == set(range(5))


def test_each_image_is_scored_once_by_a_model_that_knows_nothing_of_its_group(monkeypatch, heard):
    names = [f"{label}/p{label}{patient}_{n}.png" for label in "ab" for patient in range(10) for n in range(3)]
    learned, start = [], Trainer.__init__

    def noting(self, architecture, images, *arguments, **keywords):
        learned.append(set(images.groups))
        start(self, architecture, images, *arguments, **keywords)

    monkeypatch.setattr(Trainer, "__init__", noting)
    options = {"folds": 4, "workers": 1, "yoto": True, "recall": "b=0.75", "group_by": r"p\w\d", "progress": heard}
    trained = train_model(write_photos(Path("set"), names), **TINY, **options)
    everything, *folds = learned
    assert everything == set(trained.data.train.groups)
    assert sorted(group for fold in folds for group in everything - fold) == sorted(everything)
    result = evaluate(trained.run)
    validation = result.record()["validation"]
    assert (validation["folds"], validation["images"]) == (4, 48)
    assert 0.75 <= validation["alarms"]["recall"]["share"] < 0.9
    assert "on 24 validation image(s) in 8 group(s)" in heard.text
    assert "Balanced accuracy on 48 out-of-fold predictions" in heard.text
    assert json.loads((trained.run / "choice.json").read_text())["images"] == 48
    assert trained.model.temperature != 1


def test_finished_folds_are_kept_and_any_number_of_workers_gives_the_same_logits(monkeypatch, heard):
    root = write_folder(Path("set"), {"a": 20, "b": 10})
    ran, train_fold = [], cross_validation._train_fold

    def failing_once(shared, fold, report):
        ran.append(fold)
        if ran == [0, 1, 2]:
            raise KeyboardInterrupt
        return train_fold(shared, fold, report)

    with monkeypatch.context() as patch:
        patch.setattr(cross_validation, "_train_fold", failing_once)
        with pytest.raises(KeyboardInterrupt):
            train_model(root, folds=3, workers=1, run="stopped", **TINY)
        train_model(root, folds=3, workers=1, run="stopped", progress=heard, **TINY)
    assert ran == [0, 1, 2, 2]
    assert "Continuing after 2 finished fold(s)" in heard.text
    flags = ["--dataset", "set", "--model", "small", "--width", "4", "--epochs", "2", "--device", "cpu"]
    command = [sys.executable, "-m", "faa", "train", *flags, "--folds", "3", "--workers", "2", "--run", "on-ray"]
    subprocess.run(command, check=True, capture_output=True)
    assert Path("on-ray/validation.safetensors").read_bytes() == Path("stopped/validation.safetensors").read_bytes()


def test_two_runs_are_compared_on_the_images_that_they_share_at_any_size(faa, heard):
    root = write_folder(Path("set"), {"a": 100, "b": 100, "c": 50})
    write_folder(Path("other"), {"a": 5, "b": 5}, seed=1)
    good = train_model(root, run="good", **TINY | {"epochs": 8})
    train_model(root, run="blind", image_size=8, lr=1e-9, **TINY)
    result = json.loads(faa("compare", "blind", "good", "--json")[1])
    expected = [evaluate(run).sweep[0].balanced_accuracy for run in ("blind", "good")]
    figure = result["balanced_accuracy"]
    assert [figure["first"], figure["second"]] == pytest.approx(expected)
    assert 0 < figure["interval"][0] < figure["difference"] == pytest.approx(expected[1] - expected[0])
    assert (result["images"], result["better"], list(result["recall"])) == (50, "good", ["a", "b", "c"])
    assert "good is better" in faa("compare", "good", "blind")[1]
    assert compare_runs(good, "good").better is None

    train_model(root, run="two classes", relabel="c=", **TINY)
    assert 0 < compare_runs("good", "two classes", progress=heard).images <= 40
    assert "test images of only one of the runs" in heard.text
    train_model("other", run="elsewhere", **TINY)
    with pytest.raises(InputError, match="share no test image"):
        compare_runs("good", "elsewhere")
    assert compare_runs("good", "elsewhere", dataset="other").images == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one"], "Give two run folders"),
        (["a", "b", "--seeds", "2"], "--seeds is for"),
        (["a", "b"], "is not a folder"),
    ],
)
def test_a_comparison_of_runs_names_what_is_wrong(faa, arguments, message):
    code, _, errors = faa("compare", *arguments)
    assert code == 2
    assert message in errors
