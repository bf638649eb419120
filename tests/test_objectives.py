"""The objectives and the post-hoc figures, against hand calculations."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from faa.data.images import Images
from faa.evaluation.sweep import score_model
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs.test_images import TestImages as Held
from faa.search.frozen_model import FrozenModel
from faa.search.objective import any_of_five, budgeted


class Shares(nn.Module):
    """An image's three levels are in proportion to its classes' probabilities."""

    def forward(self, images):
        return images[:, :, 0, 0].clamp(min=1e-6).log()


def images_of(shares, labels):
    return Images(np.array(shares, np.uint8).reshape(-1, 3, 1, 1), np.array(labels))


def frozen(shares, labels, counts=None):
    return FrozenModel(Classifier(Shares(), 3, 3).eval(), images_of(shares, labels), counts)


def views(*probabilities):
    return torch.tensor(probabilities).log()


# For 80% on the true class of three, 0.8 − 1/3 is at stake. Swapping two classes turns centred logits by 120°.
@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ((0.8, 0.1, 0.1), 0),
        ((0.6, 0.2, 0.2), 3 * (0.2 / (0.8 - 1 / 3) - 0.2)),
        ((0.76, 0.12, 0.12), 0),
        ((0.1, 0.8, 0.1), 3 * (0.7 / (0.8 - 1 / 3) - 0.2) - 1),
        # Centred, these logits are log(2) × (7/3, −2/3, −5/3), against log(2) × (2, −1, −1) before.
        ((16 / 19, 2 / 19, 1 / 19), -math.sqrt(1 - 7 / math.sqrt(6 * 78 / 9))),
    ],
)
def test_the_default_objective_pays_for_change_and_charges_for_damage_past_its_budget(after, expected):
    assert budgeted(frozen([[80, 10, 10]], [0]), views([after])).item() == pytest.approx(expected, abs=1e-3)


def test_the_default_objective_weighs_classes_and_not_images():
    model = frozen([[80, 10, 10]] * 3 + [[10, 80, 10]], [0, 0, 0, 1], counts=np.array([5, 5, 5]))
    after = views([(0.8, 0.1, 0.1)] * 3 + [(0.3, 0.4, 0.3)])
    assert budgeted(model, after).item() == pytest.approx(3 * (0.4 / 2 / (0.8 - 1 / 3) - 0.2), abs=1e-3)


def test_any_of_five_is_the_share_of_images_that_no_copy_gets_right():
    right, wrong = (0.6, 0.2, 0.2), (0.2, 0.6, 0.2)
    copies = views([right, right, wrong, wrong], [right, wrong, right, wrong])
    assert any_of_five(frozen([[1, 1, 1]] * 4, [0] * 4), copies).item() == 0.25


def test_post_hoc_adjustment_divides_by_the_class_prior_to_the_power_of_tau():
    # The rare class has a hundredth of the images, so each quarter of τ raises its odds √10 times.
    model = Classifier(Shares(), 3, 3).eval()
    test = images_of([[200, 100, 0], [200, 40, 0], [200, 4, 0], [200, 10, 0], [200, 1, 0]], [1, 1, 1, 0, 0])
    post_hoc = score_model(model, Held(test, 0), "abc", np.array([1000, 10, 1000]), Progress()).post_hoc
    minor = [scores.minor_accuracy for scores in post_hoc.values()]
    major = [scores.major_accuracy for scores in post_hoc.values()]
    assert list(post_hoc) == [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5]
    assert minor == pytest.approx([0, 1 / 3, 2 / 3, 2 / 3, 1, 1, 1])
    assert major == [1, 1, 1, 0.5, 0.5, 0, 0]
