"""The objectives and the post-hoc figures, against hand calculations."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch import nn

from faa import Step
from faa.data.images import Images
from faa.evaluation.figures import Task
from faa.evaluation.logits import Logits
from faa.evaluation.sweep import evaluation_of
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.runs.test_images import TestImages as Held
from faa.search.features import Features
from faa.search.frozen import Examples
from faa.search.objectives import any_of_five, mean_loss, refit_gain
from faa.search.refit import Refit
from faa.search.settings import AlgorithmSettings


class Shares(nn.Module):
    """An image's three levels are in proportion to its classes' probabilities."""

    def forward(self, images):
        return images[:, :, 0, 0].clamp(min=1e-6).log()


def images_of(shares, labels):
    return Images(np.array(shares, np.uint8).reshape(-1, 3, 1, 1), np.array(labels))


def views(*probabilities):
    return torch.tensor(probabilities).log()


@pytest.mark.parametrize("features", [5, 200])  # fewer than the images, and more
def test_the_refit_gain_is_that_of_scikit_learns_ridge(features, monkeypatch):
    monkeypatch.setattr("faa.search.refit._PENALTIES", (3,))
    labels = torch.tensor([0] * 40 + [1] * 15 + [2] * 5)
    train, held_out, noise = torch.randn(3, 60, features) + torch.randn(3, features)[labels]
    one_hot = torch.eye(3)[labels]

    def frozen(features):
        weights = 20 / labels.bincount()[labels]
        return SimpleNamespace(
            examples=lambda: Examples(features, one_hot), row_weights=lambda: weights, has_classes=True, is_dense=False
        )

    refit = Refit(frozen(train), frozen(held_out))
    weights = (20 / labels.bincount()[labels]).numpy()
    centre = np.average(train, 0, weights)
    scale = np.sqrt(((train.numpy() - centre) ** 2).sum(1).mean())
    targets = np.eye(3)[labels] - 1 / 3

    def r2(inputs):
        ridge = Ridge(3, fit_intercept=False).fit((inputs.numpy() - centre) / scale, targets, weights)
        predictions = ridge.predict((held_out.numpy() - centre) / scale)
        products = [weights @ (a * b).sum(1) for a, b in ((predictions, targets), (predictions,) * 2, (targets,) * 2)]
        return 100 * products[0] ** 2 / products[1] / products[2]

    assert refit.gain(Examples(train, one_hot)) == 0
    assert refit.tolerance == pytest.approx(min(max(0.15 * (100 - r2(train)), 4), 0.75 * r2(train)), abs=0.01)
    noisy = train + 3 * noise.flip(0)
    assert refit.gain(Examples(noisy, one_hot)) == pytest.approx(r2(noisy) - r2(train), abs=0.01)


@pytest.mark.parametrize(("gain", "expected"), [(2, -0.7), (-6, -0.7), (-9, -0.2)])
def test_the_default_objective_pays_for_probability_and_charges_for_a_loss_past_the_tolerance(
    gain, expected, monkeypatch
):
    refit = SimpleNamespace(gain_of=lambda steps, draws: gain, tolerance=6)
    monkeypatch.setattr(Refit, "on_fold", lambda *_: refit)
    score = refit_gain(SimpleNamespace(settings=AlgorithmSettings()), None, None)
    steps = (Step(op="Rotate", p=0.6, magnitude=1), Step(op="Invert", p=0.8, magnitude=0))
    assert score((steps,), torch.Generator()) == pytest.approx(expected)
    assert score(((steps[1], steps[1]),), torch.Generator()) == pytest.approx(expected + 0.3)


def test_the_features_of_the_small_network_are_its_third_relu():
    model = Architecture(model="small", classes=2, channels=3, image_size=32).build().eval()
    images = torch.rand(3, 3, 32, 32)
    layers = list(model.network)[:11]
    assert [isinstance(layer, nn.ReLU) for layer in layers].count(True) == 3
    torch.testing.assert_close(Features(model, images)(images), nn.Sequential(*layers)(images).movedim(1, 3).flatten(1))


@pytest.mark.parametrize("name", ["resnet18", "wrn-40-2", "test_resnet", "test_vit", "test_convnext"])
def test_other_networks_give_a_grid_of_four_by_four(name):
    model = Architecture(model=name, classes=2, channels=3, image_size=128).build().eval()
    images = torch.zeros(2, 3, 128, 128)
    images[1, :, -8:, :8] = 5
    with torch.no_grad():
        plain, marked = Features(model, images)(images).view(2, 4, 4, -1)
    assert (marked - plain).norm(dim=2).argmax() == 12  # the bottom left cell


def test_the_papers_score_is_the_loss_on_every_sub_policys_copy_of_d_a():
    copies = views([(0.5, 0.25, 0.25), (0.1, 0.8, 0.1)], [(0.25, 0.5, 0.25), (0.6, 0.2, 0.2)])
    assert mean_loss(copies, torch.tensor([0, 1])) == pytest.approx(-np.log([0.5, 0.8, 0.25, 0.2]).mean())


# For 80% on the true class of three, 0.8 − 1/3 is at stake. Swapping two classes turns centred logits by 120°.
def test_any_of_five_is_the_share_of_images_that_no_copy_gets_right():
    right, wrong = (0.6, 0.2, 0.2), (0.2, 0.6, 0.2)
    copies = views([right, right, wrong, wrong], [right, wrong, right, wrong])
    assert any_of_five(copies, torch.zeros(4)).item() == 0.25


def test_post_hoc_adjustment_divides_by_the_class_prior_to_the_power_of_tau():
    # The rare class has a hundredth of the images, so each quarter of τ raises its odds √10 times.
    model = Classifier(Shares(), 3, 3).eval()
    test = images_of([[200, 100, 0], [200, 40, 0], [200, 4, 0], [200, 10, 0], [200, 1, 0]], [1, 1, 1, 0, 0])
    logits = Logits.from_model(model, replace(test, clusters=np.arange(5)), [0])
    task = Task("abc", np.array([1000, 10, 1000]))
    post_hoc = evaluation_of(model, logits, Held(test, 0, np.zeros(5, bool)), task, [0]).post_hoc
    minor = [scores.minor_accuracy for scores in post_hoc.values()]
    major = [scores.major_accuracy for scores in post_hoc.values()]
    assert list(post_hoc) == [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5]
    assert minor == pytest.approx([0, 1 / 3, 2 / 3, 2 / 3, 1, 1, 1])
    assert major == [1, 1, 1, 0.5, 0.5, 0, 0]
