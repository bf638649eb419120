"""What people look at: notebooks, the report's mistakes, and plots."""

import io
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import load, write_folder, write_photos
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image
from torch import nn

from faa import Policy, Step, compare_policy, evaluate, predict_files, train_model
from faa.data.decode.close_ups import close_ups
from faa.evaluation.saliency import saliency
from faa.evaluation.sweep import _most_confident_mistakes
from faa.models.classifier import Classifier
from faa.report import fonts, plots

TINY = {"model": "small", "width": 4, "epochs": 1, "device": "cpu"}


def test_a_policy_draws_how_often_and_how_hard_it_acts():
    rows = [[Step(op="Rotate", p=0.5, magnitude=0.8)], [Step(op="Hue", p=1, magnitude=0)]]
    html = Policy(sub_policies=rows)._repr_html_()
    assert all(text in html for text in ("<td>Rotate</td>", "<td>25.0</td>", "<td>0.80</td>"))
    assert "Hue" not in html
    assert "0 sub-policies" in Policy(sub_policies=[])._repr_html_()


def test_results_draw_themselves_and_names_stay_text():
    folder = write_folder(Path("set"), {"<img src=x>": 10, '"><b>': 10})
    trained = train_model(folder, **TINY)
    for html in (trained._repr_html_(), predict_files(trained, folder)._repr_html_()):
        assert "data:image/" in html
        assert "<b>" not in html
        assert "<img src=x" not in html
    for result in (evaluate(trained), compare_policy(folder, "trivial", seeds=1, workers=1, **TINY)):
        assert Image.open(io.BytesIO(result._repr_png_())).width > 500


def test_eval_says_when_the_report_is_of_other_test_images(heard):
    write_folder(Path("set/train"), {"a": 8, "b": 8})
    write_folder(Path("set/test"), {"a": 3, "b": 3}, seed=1)
    train_model("set", run="run", **TINY)
    evaluate("run", progress=heard)
    assert "report.html" not in heard.text
    Path("set/test/a/0.png").unlink()
    evaluate("run", progress=heard)
    assert "have changed since report.html" in heard.text


def test_a_class_whose_mistakes_are_all_unsure_still_gets_some_listed():
    labels = np.repeat([0, 1, 2], [100, 10, 3])
    found = _most_confident_mistakes(labels, labels + 1, np.linspace(1, 0.5, len(labels)))
    assert [mistake.row for mistake in found] == [*range(24), *range(100, 106), 110, 111, 112]


def test_saliency_points_at_the_mark_that_decides():
    network = nn.Sequential(nn.Conv2d(1, 2, 4, 4), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten())
    nn.init.zeros_(network[0].bias)
    network[0].weight.detach().copy_(torch.tensor([0.0, 1]).view(2, 1, 1, 1))
    images = torch.zeros(9, 1, 32, 32)
    images[:, :, 13, 6] = 1
    model = Classifier(network, 1, 2).eval()
    model.views = ("Original", "FlipX")
    for heatmap in saliency(model, images, torch.ones(9).long(), torch.zeros(9).long(), 0):
        assert heatmap.nonzero().tolist() == [[3, 1]]


@pytest.mark.parametrize(("name", "grid"), [("test_vit", 6), ("test_convnext", 6), ("test_resnet", 6)])
def test_saliency_finds_the_places_in_other_kinds_of_network(name, grid):
    network = timm.create_model(name, num_classes=2, **({"img_size": 96} if name == "test_vit" else {}))
    model = Classifier(network, 3, 2).eval()
    heatmaps = saliency(model, torch.rand(4, 3, 96, 96), torch.tensor([0, 1, 0, 1]), torch.tensor([1, 0, 1, 0]), 0)
    assert (heatmaps[0].shape, torch.stack(heatmaps).max()) == ((grid, grid), 1)
    assert all(weight.grad is None for weight in model.parameters())


def test_close_ups_come_from_the_files_while_those_are_there():
    write_photos(Path("set"), [f"{label}/{number}.png" for label in "ab" for number in range(5)], side=100)
    data = load("set")
    closer = close_ups(data.test, data.decoding, 512)
    np.testing.assert_array_equal(closer.pixels[0].transpose(1, 2, 0), Image.open(Path("set", data.test.names[0])))
    Path("set", data.test.names[0]).unlink()
    assert close_ups(data.test, data.decoding, 512).pixels.shape[-1] == 32


def labelled(name):
    figure = Figure(figsize=(2, 1))
    figure.subplots().set_xticks([0.5], [name])
    return plots.png(figure)


def test_plots_keep_chinese_and_japanese_names(caplog):
    fonts._families_with.cache_clear()
    pictures = {labelled(name) for name in ("猫", "犬", "ね")}
    if "No installed font" in caplog.text:
        pytest.skip("no font for them")
    assert len(pictures) == 3


def test_with_no_such_font_the_remedy_is_named(monkeypatch, caplog):
    fonts._families_with.cache_clear()
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    labelled("鳥")
    assert "No installed font has 鳥" in caplog.text
