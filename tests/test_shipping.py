"""From a trained model to labels, an exported file and a page."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from conftest import photo, write_folder
from PIL import Image

from faa import Policy, RunError, evaluate, export_model, predict_files, train_model
from faa.augment.policy import SYMMETRIES
from faa.data.decode.decoding import Decoding
from faa.export.deployed import Deployed

CLASSES = {"</script><b>猫": 300, "=1+1": 30}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two classes that overlap in brightness, so that β moves the labels."""
    folder, rng, rows = tmp_path_factory.mktemp("shipping"), np.random.default_rng(0), [("path", "label")]
    for index, (name, count) in enumerate(CLASSES.items()):
        for _ in range(count):
            level = rng.normal(110 + 30 * index, 20) + rng.normal(0, 2, (8, 8, 3))
            Image.fromarray(level.clip(0, 255).astype(np.uint8)).save(folder / f"{len(rows)}.png")
            rows.append((f"{len(rows)}.png", name))
    with (folder / "set.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAA_CACHE", str(folder / "cache"))
        return train_model(folder / "set.csv", yoto=True, width=4, epochs=25, run=folder / "run").run


def held_out(run):
    return [run.parent / name for _, _, name in json.loads((run / "split.json").read_text())["test"]]


@pytest.mark.parametrize("beta", [0, 1])
def test_predict_gives_the_labels_that_eval_counted(run, beta):
    labels = [prediction.label for prediction in predict_files(run, held_out(run), beta)]
    assert [labels.count(name) for name in CLASSES] == np.sum(evaluate(run, [beta]).confusion, 0).tolist()


def test_predict_writes_text_and_keeps_what_was_there(run, faa):
    Path("new/inner").mkdir(parents=True)
    Image.new("L", (30, 50), 175).save("new/inner/bright.jpg")
    Path("new/empty.png").touch()
    Path("labels.csv").write_text("mine")
    code, _, err = faa("predict", run, "new", "--out", "labels.csv")
    assert (code, "empty.png" in err, Path("labels.csv").read_text()) == (2, True, "mine")
    faa("predict", run, "new", "--out", "labels.csv", "--skip-broken")
    with Path("labels.csv").open() as file:
        assert [row[:2] for row in csv.reader(file)] == [["path", "label"], ["new/inner/bright.jpg", "'=1+1"]]
    assert Path("labels.1.csv").read_text() == "mine"
    assert " =1+1" in faa("predict", run, "new/inner/bright.jpg")[1]


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("size", [(16, 16), (16, 21), (97, 40), (5, 7), (200, 3)])
def test_the_exported_preprocessing_is_pillows(size, fit):
    seen, decoding = [], Decoding(side=16, fit=fit)
    Deployed(lambda pixels: seen.append(pixels) or pixels, decoding)(torch.tensor(np.array(photo(*size)))[None])
    difference = np.abs(255 * seen[0][0].numpy() - decoding.pixels(photo(*size)))
    assert difference.max() < 1.01
    assert difference.mean() < 0.01


def test_onnxruntime_gives_the_labels_of_predict(run, faa):
    assert faa("export", run, "--format", "onnx", "--beta", 0.99, "--out", "m.onnx")[0] == 0
    import onnxruntime  # after conftest has turned its telemetry off

    session = onnxruntime.InferenceSession("m.onnx")
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    (probabilities,) = session.run(None, {"images": np.stack([Image.open(file) for file in held_out(run)])})
    expected = predict_files(run, held_out(run), 0.99)
    assert [about["classes"][index] for index in probabilities.argmax(1)] == [row.label for row in expected]
    np.testing.assert_allclose(probabilities.max(1), [row.confidence for row in expected], atol=1e-4)
    assert about["beta"] == 0.99
    assert sys.prefix.encode() not in Path("m.onnx").read_bytes()
    model = onnx.load("m.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (9, 18)  # onnxruntime 1.17 reads no later IR


@pytest.mark.parametrize(("model", "side"), [("small", 12), ("test_vit", 32)])
def test_opencv_runs_a_static_export_with_all_of_its_views(model, side):
    policy = Policy(always=list(SYMMETRIES.values()), sub_policies=[])
    folder = write_folder(Path("set"), {"a": 10, "b": 6})
    trained = train_model(folder, policy, model=model, image_size=side, views=8, yoto=True, epochs=1, device="cpu")
    assert export_model(trained, "m.onnx", beta=1, static=True).beta == trained.model.beta_range.grid()[-1]
    photo(side, side).save("one.png")
    network = cv2.dnn.readNetFromONNX("m.onnx")
    network.setInput(np.array(photo(side, side))[None])
    (expected,) = predict_files(trained, "one.png", 1, probabilities=True)
    np.testing.assert_allclose(network.forward()[0], list(expected.probabilities.values()), atol=1e-4)


@pytest.mark.parametrize("command", ["--help", "train --help", "eval {run}"])
def test_a_console_that_has_no_beta_gets_an_escape(run, command):
    arguments = [sys.executable, "-m", "faa", *(word.format(run=run) for word in command.split())]
    assert b"\\u03b2" in subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


WITHOUT_FAA = """
import json, sys, torch
sys.modules["faa"] = None
about = {"classes": ""}
model = torch.export.load("m.pt2", extra_files=about).module()
print(json.loads(about["classes"])[model(torch.full((1, 30, 20, 3), 175, dtype=torch.uint8)).argmax()])
"""


def test_a_torch_export_runs_without_faa(run):
    export_model(run, "m.pt2")
    done = subprocess.run([sys.executable, "-c", WITHOUT_FAA], capture_output=True, text=True)
    assert done.stdout == "=1+1\n", done.stderr


def test_an_export_that_differs_from_the_model_is_not_written(run, monkeypatch):
    forward = Deployed.forward
    monkeypatch.setattr(Deployed, "forward", lambda self, images: forward(self, images).flip(1))
    with pytest.raises(RunError, match="not written"):
        export_model(run, "m.pt2")
    assert not Path("m.pt2").exists()


def test_a_search_leaves_a_page_with_what_it_found(faa, tmp_path):
    write_folder(tmp_path / "set", {"<i>": 20, "b": 20})
    faa(
        "search",
        "--dataset",
        "set",
        "--run",
        "run",
        *["--folds", "1", "--trials", "2", "--top", "1", "--epochs", "2", "--workers", "1"],
    )
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "a linear head on the frozen features" in page
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
