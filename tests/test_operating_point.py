"""The threshold, the temperature, and what is said of them."""

import csv
import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import Heard, photo, write_folder, write_photos
from PIL import Image

from faa import InputError, evaluate, export_model, predict_files, train_model
from faa.evaluation.calibration import temperature_for, threshold_for


def test_the_threshold_lies_where_the_share_of_new_images_would_be_found():
    scores = np.r_[np.arange(1.0, 40), 0.5, 50]  # of 39 positive images, and of 2 others
    positive = np.arange(41) < 39
    thresholds = [threshold_for(scores, positive, np.arange(41), share) for share in (0.5, 0.91, 0.999)]
    assert thresholds == pytest.approx([20, 3.6, 1], abs=0.01)


def test_a_threshold_that_would_spare_no_false_alarm_is_not_raised():
    scores = np.r_[np.arange(1.0, 40), -3]
    assert threshold_for(scores, np.arange(40) < 39, np.arange(40), 0.5) == 0
    assert threshold_for(scores - 30, np.arange(40) < 39, np.arange(40), 0.5) == pytest.approx(-10, abs=0.01)


@pytest.mark.parametrize(("sizes", "most"), [([1] * 30, 0.91), ([1] * 12, 0.91), ([60] + [2] * 29, 0.92)])
def test_on_average_a_threshold_from_few_groups_finds_its_share_of_new_ones(sizes, most):
    rng = np.random.default_rng(0)
    groups = np.arange(len(sizes)).repeat(sizes)

    def found():
        scores = -rng.random(len(sizes))[groups] - rng.random(len(groups)) / 1000
        return -threshold_for(scores, np.ones(len(groups), bool), groups, 0.9)

    assert 0.895 < np.mean([found() for _ in range(2000)]) < most


def test_few_groups_promise_little_and_near_duplicates_count_once_in_an_interval(heard):
    for split, photos in (("train", 8), ("val", 5), ("test", 4)):
        root = write_photos(Path("set", split), [f"{name}/{n}.png" for name in ("bad", "good") for n in range(photos)])
        for file in list(root.glob("*/*")):
            picture = photo(seed=zlib.crc32(bytes(file)))
            picture.save(file)
            for quality in (80, 85, 90):
                picture.save(file.with_name(f"{file.stem}-{quality}.jpg"), quality=quality)
    trained = train_model("set", model="small", width=4, epochs=1, normal="good", progress=heard)
    assert "has 20 validation image(s) in 5 group(s)" in heard.text
    assert "can promise 83%" in heard.text
    for missed in (evaluate(trained).alarms.missed, evaluate(trained.run).alarms.missed):
        assert missed.of == 16
        assert missed.interval[1] - missed.interval[0] >= 1 - 0.025 ** (1 / 4) - 1e-6


@pytest.mark.parametrize("factor", [0.3, 1, 4])
def test_the_temperature_undoes_a_wrong_scale(factor):
    true = 2 * torch.randn(5000, 4)
    labels = torch.multinomial(true.softmax(1), 1)[:, 0]
    assert temperature_for(factor * true.numpy(), labels.numpy()) == pytest.approx(factor, rel=0.05)


def test_a_few_right_answers_give_no_certainty():
    logits = torch.tensor([[3.0, 0]] * 8)
    assert (logits / temperature_for(logits.numpy(), np.zeros(8, int))).softmax(1)[0, 0] == pytest.approx(0.9, abs=1e-3)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Good parts, and two kinds of defect that overlap with them in brightness."""
    root, rng, heard = tmp_path_factory.mktemp("parts"), np.random.default_rng(0), Heard()
    for split, counts in {"train": (20, 300, 20), "val": (50, 100, 50), "test": (100, 200, 100)}.items():
        for name, level, count in zip(("=dark", "good", "light"), (90, 128, 166), counts, strict=True):
            (root / "set" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.normal(level, 14) + rng.normal(0, 3, (8, 8, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(root / "set" / split / name / f"{number}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAA_CACHE", str(root / "cache"))
        options = {"model": "small", "width": 8, "epochs": 8, "progress": heard, "device": "cpu"}
        run = train_model(root / "set", "crop-flip", normal="good", catch=0.95, run=root / "run", **options).run
    return run, root / "set", heard.text


def called_good(run, folder):
    return [
        [row.label for row in predict_files(run, folder / name)].count("good") for name in ("=dark", "light", "good")
    ]


def test_predict_catches_the_share_that_was_asked_for_and_eval_counts_the_same(parts, faa):
    run, root, _ = parts
    assert sum(called_good(run, root / "val")[:2]) in (4, 5)  # of 100; the threshold is close to the 96th
    dark, light, good = called_good(run, root / "test")
    alarms = json.loads(faa("eval", run, "--json")[1])["alarms"]
    assert (alarms["missed"]["count"], alarms["missed"]["of"]) == (dark + light, 200)
    assert (alarms["false_alarms"]["count"], alarms["false_alarms"]["of"]) == (200 - good, 200)
    assert alarms["missed"]["interval"][0] < 0.05 < alarms["missed"]["interval"][1]
    line = f"Missed, and called good: {dark + light} of 200"
    assert line in faa("eval", run)[1]
    page, result = (run / "report.html").read_text(encoding="utf-8"), evaluate(run)
    assert line in page
    assert "set for 95.0% recall of the classes other than good, on 100 validation image(s)" in page
    assert result.post_hoc[0] == result.sweep[0]


@pytest.mark.parametrize(("label", "share"), [("=dark", 0.96), ("light", 0.5), ("good", 0.9)])
def test_another_target_needs_no_training_and_is_the_same_in_eval_predict_and_export(parts, faa, label, share):
    import onnxruntime

    run, root, _ = parts
    weights = (run / "model.safetensors").read_bytes()
    recall = f"{label}={share}"
    validated = [row.label for row in predict_files(run, root / "val" / label, recall=recall)]
    assert share <= validated.count(label) / len(validated) <= share + 0.02
    predictions = predict_files(run, root / "test", recall={label: share})
    alarms = json.loads(faa("eval", run, "--recall", recall, "--json")[1])["alarms"]
    called = [Path(row.path).parent.name for row in predictions if row.label == label]
    assert (alarms["recall"]["count"], alarms["precision"]["of"]) == (called.count(label), len(called))
    assert alarms["recall"]["share"] == pytest.approx(share, abs=0.12)
    assert faa("export", run, "--out", "m.onnx", "--recall", recall)[0] == 0
    session = onnxruntime.InferenceSession("m.onnx")
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    (probabilities,) = session.run(None, {"images": np.stack([Image.open(row.path) for row in predictions])})
    assert [about["classes"][index] for index in probabilities.argmax(1)] == [row.label for row in predictions]
    assert (about["recall"], about["normal"]) == ({label: share}, None)
    assert (run / "model.safetensors").read_bytes() == weights


def test_catch_alone_changes_the_share_of_a_runs_normal_class(parts):
    run, _, _ = parts
    assert evaluate(run, catch=0.8).validation.figures.alarms.missed.count == 20
    assert evaluate(run, catch=0.95).alarms == evaluate(run).alarms


def test_a_target_holds_at_a_beta_between_the_stored_ones(parts, heard):
    _, root, _ = parts
    trained = train_model(root, model="small", width=8, epochs=3, yoto=True, recall="light=0.8", progress=heard)
    assert "Recall of light, with a target of 80.0%: 40 of 50 (80.0%" in heard.text
    assert heard.text.count("Precision: ") == 2
    beta = np.mean(trained.model.beta_range.grid()[2:4])
    labels = [row.label for row in predict_files(trained, root / "val/light", beta=beta, recall="light=0.8")]
    assert labels.count("light") == 40


def test_a_run_with_no_validation_logits_says_how_to_get_them(tmp_path):
    trained = train_model(write_folder(tmp_path / "set", {"a": 5, "b": 5}), model="small", width=2, epochs=1)
    with pytest.raises(InputError, match="has none. Train with --folds 5"):
        evaluate(trained, recall="a=0.5")


def test_the_exported_file_has_the_threshold_inside(parts):
    import onnxruntime

    run, root, _ = parts
    session, expected = (
        onnxruntime.InferenceSession(export_model(run, "m.onnx").file),
        predict_files(run, root / "test"),
    )
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    (probabilities,) = session.run(None, {"images": np.stack([Image.open(row.path) for row in expected])})
    assert [about["classes"][index] for index in probabilities.argmax(1)] == [row.label for row in expected]
    assert about["normal"] == "good"
    assert about["threshold"] > 0.5


def test_with_validation_images_confidence_is_about_the_share_of_right_answers(parts):
    _, root, _ = parts
    trained = train_model(root, model="small", width=8, epochs=2, beta=0.9, device="cpu")
    predictions = predict_files(trained, root / "test")
    right = np.mean([Path(row.path).parent.name == row.label for row in predictions])
    assert np.mean([row.confidence for row in predictions]) == pytest.approx(right, abs=0.06)
    assert trained.model.temperature != 1
    assert evaluate(trained).macro_auc > 0.9


def test_every_probability_gets_a_column(parts, faa):
    run, root, _ = parts
    faa("predict", run, root / "test/light/0.png", "--probabilities", "--out", "labels.csv")
    with Path("labels.csv").open() as file:
        header, (_, _, confidence, *probabilities) = csv.reader(file)
    assert header == ["path", "label", "confidence", "p_=dark", "p_good", "p_light"]
    assert sum(map(float, probabilities)) == pytest.approx(1, abs=1e-3)
    assert max(map(float, probabilities)) == float(confidence)


def test_each_epoch_shows_its_loss_and_validation_score(parts):
    run, _, said = parts
    history = pd.read_csv(run / "history.csv")
    assert history.validation.iloc[-1] > 0.6
    for row in history.itertuples():
        assert f"Epoch {row.epoch} of 8: loss {row.loss:.3f}, balanced validation accuracy {row.validation:.1%}" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normal": "fine"}, "no such class. There are a, b"),
        ({"normal": "a", "hold_out": 0}, "needs 19 independent validation images"),
        ({"catch": 0.9}, "--normal"),
        ({"normal": "a", "catch": 95}, "--catch 95"),
        ({"recall": "c=0.9"}, "--recall c=0.9: there is no such class. There are a, b"),
        ({"recall": "b=0.9"}, "needs 9 independent validation images of b, and has 2 .* --folds 5"),
        ({"recall": "b=0.95", "folds": 2}, "needs 19 .* has 8 .* add images"),
        ({"recall": "b=90"}, "--recall b=90: give a share"),
        ({"recall": "b"}, "write CLASS=SHARE"),
        ({"recall": {"a": 0.5, "b": 0.5}}, "for one class"),
        ({"recall": "b=0.5", "normal": "a"}, "either --recall"),
        ({"folds": 25}, "--folds 25 is more than the 24"),
        ({"folds": 3, "hold_out": 0.1}, "Drop --hold-out"),
        ({"workers": 2}, "are for --folds"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_model(write_folder(tmp_path / "set", {"a": 20, "b": 10}), **options)
    assert not Path("runs").exists()


def test_too_few_defects_and_another_beta_are_pointed_out(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"0": 50, "1": 25})
    trained = train_model(root, model="small", width=2, epochs=1, yoto=True, normal=0, progress=heard)
    assert "has 4 validation image(s)" in heard.text
    assert "can promise 80% of new ones" in heard.text
    predict_files(trained, root / "1", beta=0.5, progress=heard)
    assert "The threshold for 0 was set at" in heard.text
