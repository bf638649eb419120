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
from faa.data.images import Images
from faa.evaluation.alarms import Rate
from faa.evaluation.calibration import temperature_for, threshold_for


def test_the_threshold_lies_just_past_the_last_image_that_must_be_caught():
    leads = torch.tensor([*range(1, 40), 38.4, 50])  # of the normal logit: 39 abnormal images, and 2 normal ones
    logits, labels = torch.stack([torch.zeros(41), leads, -torch.ones(41)], 1), torch.tensor([0] * 39 + [1] * 2)
    thresholds = [threshold_for(logits, labels, torch.arange(len(labels)), 1, catch) for catch in (0.5, 0.95, 0.999)]
    assert thresholds == pytest.approx([20.5, 38.2, 44.5])


def test_on_average_a_threshold_from_few_images_catches_its_share_of_new_ones():
    def caught():
        leads = torch.rand(30)
        return threshold_for(torch.stack([leads, torch.zeros(30)], 1), torch.ones(30), torch.arange(30), 0, 0.9)

    assert 0.9 < np.mean([caught() for _ in range(500)]) < 0.94


def test_a_threshold_counts_each_group_once():
    sizes = torch.tensor([60] + [2] * 29)
    groups = torch.arange(30).repeat_interleave(sizes)

    def caught():
        leads = torch.rand(30)[groups] + torch.rand(len(groups)) / 1000
        return threshold_for(torch.stack([leads, torch.zeros(len(groups))], 1), torch.ones(len(groups)), groups, 0, 0.9)

    assert 0.9 < np.mean([caught() for _ in range(500)]) < 0.94


def test_few_groups_promise_little_and_near_duplicates_count_once_in_an_interval(heard):
    for split, photos in (("train", 8), ("val", 5), ("test", 4)):
        root = write_photos(Path("set", split), [f"{name}/{n}.png" for name in ("bad", "good") for n in range(photos)])
        for file in list(root.glob("*/*")):
            picture = photo(seed=zlib.crc32(bytes(file)))
            picture.save(file)
            for quality in (80, 85, 90):
                picture.save(file.with_name(f"{file.stem}-{quality}.jpg"), quality=quality)
    trained = train_model("set", model="small", width=4, epochs=1, normal="good", progress=heard)
    assert "Only 20 validation image(s) in 5 group(s)" in heard.text
    assert "can promise 83%" in heard.text
    for missed in (evaluate(trained).alarms.missed, evaluate(trained.run).alarms.missed):
        assert missed.of == 16
        assert missed.interval[1] - missed.interval[0] >= 1 - 0.025 ** (1 / 4) - 1e-6


@pytest.mark.parametrize("factor", [0.3, 1, 4])
def test_the_temperature_undoes_a_wrong_scale(factor):
    true = 2 * torch.randn(5000, 4)
    labels = torch.multinomial(true.softmax(1), 1)[:, 0]
    assert temperature_for(factor * true, labels) == pytest.approx(factor, rel=0.05)


def test_a_few_right_answers_give_no_certainty():
    logits = torch.tensor([[3.0, 0]] * 8)
    assert (logits / temperature_for(logits, torch.zeros(8, dtype=torch.long))).softmax(1)[0, 0] == pytest.approx(
        0.9, abs=1e-3
    )


def test_an_interval_counts_a_group_once():
    def rate(groups):
        return Rate.among(
            Images(np.zeros((40, 1, 1, 1), np.uint8), np.zeros(40, int), clusters=groups), np.arange(40) < 4
        )

    assert rate(None).interval == pytest.approx((0.0279, 0.2366), abs=1e-4)  # 4 of 40
    assert rate(np.arange(40) // 4).interval == pytest.approx((0.0025, 0.4450), abs=1e-4)  # 1 of 10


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
    assert sum(called_good(run, root / "val")[:2]) == 4  # of 100; 96 / 101 is the first share above 0.95
    dark, light, good = called_good(run, root / "test")
    alarms = json.loads(faa("eval", run, "--json")[1])["alarms"]
    assert (alarms["missed"]["count"], alarms["missed"]["of"]) == (dark + light, 200)
    assert (alarms["false_alarms"]["count"], alarms["false_alarms"]["of"]) == (200 - good, 200)
    assert alarms["missed"]["interval"][0] < 0.05 < alarms["missed"]["interval"][1]
    line = f"Missed, and called good: {dark + light} of 200"
    assert line in faa("eval", run)[1]
    page, result = (run / "report.html").read_text(encoding="utf-8"), evaluate(run)
    assert line in page
    assert "set to catch 95.0% of the others, on 100 validation image(s)" in page
    assert result.post_hoc[0] == result.sweep[0]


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
        ({"normal": "fine"}, "no such class. It has a, b"),
        ({"normal": "a", "hold_out": 0}, "needs validation images"),
        ({"catch": 0.9}, "--normal"),
        ({"normal": "a", "catch": 95}, "--catch 95"),
        ({"normal": "a", "yoto": True, "retrain": True}, "Drop --retrain"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_model(write_folder(tmp_path / "set", {"a": 20, "b": 10}), **options)
    assert not Path("runs").exists()


def test_too_few_defects_and_another_beta_are_pointed_out(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"0": 50, "1": 25})
    trained = train_model(root, model="small", width=2, epochs=1, yoto=True, normal=0, progress=heard)
    assert "Only 4 validation image(s)" in heard.text
    assert "can promise 80% of new ones" in heard.text
    predict_files(trained, root / "1", beta=0.5, progress=heard)
    assert "The threshold for 0 was set at" in heard.text
