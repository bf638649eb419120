"""What earlier releases stored gives the answers that it gave then. Never write these fixtures again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import photo
from torch import nn
from torchvision.datasets import ImageFolder

from faa import PolicyTransform, evaluate, export_model, load_policy, predict_files

HERE = Path(__file__).parent
TRAININGS = ["plain", "yoto", "table", "pretrained", "own"]


def build(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, classes))


def builder_of(name):
    return build if name == "own" else None


@pytest.fixture
def format_2(tmp_path):
    """Made by faa 0.2.0, from the oblong images in `photos`."""
    shutil.copytree(HERE / "format_2", tmp_path, dirs_exist_ok=True)


def assert_same_figures(run, **options):
    then = json.loads(Path(run, "eval.json").read_text())
    now = evaluate(run, [row["beta"] for row in then["sweep"]], device="cpu", **options)
    assert now.chosen_beta == then["chosen_beta"]
    assert now.test_counts == then["test_counts"]
    assert [scores.recall for scores in now.sweep.values()] == [row["recall"] for row in then["sweep"]]


@pytest.mark.parametrize("name", ["yoto", "wrn"])
def test_format_1_gives_the_same_figures(name):
    assert_same_figures(shutil.copytree(HERE / "format_1" / name, name))


@pytest.mark.parametrize("name", TRAININGS)
def test_format_2_gives_the_same_figures(format_2, name):
    dataset = {"table": "photos/labels.csv", "own": ImageFolder("photos")}.get(name, "photos")
    assert_same_figures(name, dataset=dataset, model=builder_of(name))


@pytest.mark.parametrize("name", TRAININGS)
def test_format_2_gives_the_same_predictions(format_2, name):
    then = json.loads(Path(name, "predictions.json").read_text())
    now = predict_files(name, "new", model=builder_of(name), device="cpu")
    assert [(row.path, row.label) for row in now] == [(path, label) for path, label, _ in then]
    # Versions of Pillow round a few resized pixels differently.
    assert [row.confidence for row in now] == pytest.approx([confidence for _, _, confidence in then], abs=5e-3)


def test_format_2_is_exported_with_its_centre_crop(format_2):
    import onnxruntime
    from PIL import Image

    session = onnxruntime.InferenceSession(export_model("plain", "plain.onnx").file)
    then = {path: confidence for path, _, confidence in json.loads(Path("plain/predictions.json").read_text())}
    for path in ("new/wide.png", "new/tall.png"):
        (probabilities,) = session.run(None, {"images": np.asarray(Image.open(path))[None]})
        assert probabilities.max() == pytest.approx(then[path], abs=0.005)


def test_the_policy_of_a_format_2_search_loads(format_2):
    first, _ = load_policy("search/policy.json").sub_policies
    assert [(step.op, round(step.p, 3)) for step in first] == [("Posterize", 0.464), ("TranslateY", 0.695)]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(("name", "dataset", "left_out"), [("drawn", "photos", 0), ("table", "labels.csv", 1)])
def test_format_3_gives_the_same_figures_and_predictions(tmp_path, name, dataset, left_out, moved):
    """Made by faa 0.3.0, which dropped the class `valid`, split by `is_test`, and left out a brighter copy."""
    shutil.copytree(HERE / "format_3", tmp_path, dirs_exist_ok=True)
    assert_same_figures(name, dataset=dataset if moved else None)
    assert evaluate(name).left_out == left_out
    then = json.loads(Path(name, "predictions.json").read_text())
    now = predict_files(name, "photos/forged", device="cpu")
    assert [row.label for row in now] == [label for _, label, _ in then]
    assert [row.confidence for row in now] == pytest.approx([confidence for _, _, confidence in then], abs=5e-3)


def test_a_policy_of_version_2_does_to_pixels_what_it_did():
    images = torch.from_numpy(np.stack([np.asarray(photo(seed=seed)).transpose(2, 0, 1) for seed in range(200)]))
    after, _ = PolicyTransform(HERE / "format_3/cifar10.json")(images, torch.arange(200) % 10)
    then = json.loads((HERE / "format_3/cifar10-means.json").read_text())
    assert after[:, :, :16, :16].float().mean((1, 2, 3)).tolist() == pytest.approx(then, abs=0.1)


def test_an_interrupted_run_of_an_earlier_release_gets_advice_that_works(format_2, faa):
    Path("plain/model.safetensors").unlink()
    assert "again with a new --run" in " ".join(faa("eval", "plain")[2].split())
    flags = ["--dataset", "photos", "--class-level", 1, "--columns", "group=", "--model", "small", "--epochs", 1]
    assert [faa("train", *flags, "--run", run)[0] for run in ("plain", "anew")] == [2, 0]
