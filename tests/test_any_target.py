"""Searches with a user's trained network, and on other targets than classes."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from target_sets import SIDE, grain, load, shadows, squares, write_pairs
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.transforms import v2

from faa import InputError, load_policy, search_policy, train_model
from faa.augment.baselines import resolve
from faa.augment.policy import Policy, Step
from faa.augment.program import Program
from faa.commands.show import show_policy
from faa.data.targets import Boxes, Masks
from faa.models.classifier import save_weights
from faa.models.trained import Trained
from faa.report.policy import before_and_after, policy_plot
from faa.search.features import Features

SHORT = {"trials": 6, "top": 2}


class Segmenter(nn.Module):
    """Returns a dict, as torchvision's do. Random filters are features enough for these images."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 32, 7, 2, 3), nn.BatchNorm2d(32), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(32, 8, 3, 1, 1), nn.ReLU())
        self.head = nn.Conv2d(8, 3, 1)

    def forward(self, images):
        return {"out": self.head(self.second(self.first(images)))}


def centred(images):
    return 8 * (images - 0.3)


def bars(count=200):
    """Return images of a bright bar, and its heights from 0 to 1."""
    rng = np.random.default_rng(0)
    images = [grain(rng) for _ in range(count)]
    tops = rng.integers(0, 28, count)
    for image, top in zip(images, tops, strict=True):
        image[top : top + 4] = 250
    return images, tops / 28


def search(dataset, **options):
    return search_policy(dataset, **{"model": Segmenter(), "preprocess": centred} | SHORT | options)


def symmetries(policy):
    return [step.op for step in policy.always]


def test_masks_under_a_bar_allow_only_the_left_right_flip():
    policy = search(shadows())
    assert (symmetries(policy), policy.fill) == (["FlipX"], "reflect")
    assert policy.sub_policies


def test_boxes_of_squares_allow_every_flip_and_get_grey_borders():
    policy = search(squares())
    assert (symmetries(policy), policy.fill) == (["FlipX", "FlipY", "Rotate90"], "grey")


def test_a_shift_costs_nothing_where_the_targets_move_along_and_much_where_they_dont():
    def gain(dataset, run):
        search(dataset, run=run)
        table = np.genfromtxt(Path(run, "gains.csv"), delimiter=",", names=True, dtype=None)
        return table["gain"][(table["op"] == "TranslateY") & (table["magnitude"] == 1)].mean()

    assert gain(squares(), "boxes") > -6
    assert gain(bars(), "heights") < -15


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (lambda height: height, {}),
        (lambda height: torch.tensor([1000 * height + 0.5, height**2]), {}),
        (lambda height: round(28 * height), {"regression": True}),
        (lambda height: np.array([height < 0.6, height > 0.4, height < 0.2], np.float32), {}),
        (lambda height: [name for name, limit in (("high", 0.5), ("top", 0.2)) if height < limit], {}),
        (lambda height: [index for index, limit in enumerate((0.7, 0.4, 0.2)) if height < limit], {}),
        (lambda height: int(3 * height), {}),
    ],
    ids=["number", "numbers", "ages", "multi-hot", "names", "indices", "classes"],
)
def test_a_target_that_goes_by_height_allows_only_the_left_right_flip(target, options):
    images, heights = bars()
    assert symmetries(
        search([(image, target(height)) for image, height in zip(images, heights, strict=True)], **options)
    ) == ["FlipX"]


def test_two_mirror_classes_among_many_in_a_mask_rule_out_the_flip():
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(160):
        image, mask = grain(rng), np.zeros((SIDE, SIDE), np.uint8)
        for index, (top, colour) in enumerate(zip(range(0, 24, 4), np.r_[np.eye(3), 1 - np.eye(3)], strict=True)):
            left = rng.integers(0, 20)
            image[top : top + 4, left : left + 12] = 255 * colour
            mask[top : top + 4, left : left + 12] = 3 + index
        left = 2 * rng.integers(2, 13)
        image[25:, left : left + 2] = 255
        mask[25:, left - 2 : left] = 1
        mask[25:, left + 2 : left + 4] = 2
        pairs.append((image, mask))
    policy = search(pairs)
    assert "FlipX" not in symmetries(policy)


def test_the_users_network_and_random_state_stay_as_they_were():
    network = Segmenter().double().train()
    network.second.eval()
    network.head.requires_grad_(False)
    before = copy.deepcopy(network.state_dict())
    state = torch.get_rng_state()
    search_policy(shadows(20), model=network, **SHORT)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert (network.first.training, network.second.training) == (True, False)
    assert [weight.requires_grad for weight in network.parameters()] == [True] * 6 + [False] * 2
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in network.modules())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("wrap", [lambda network: network, nn.DataParallel, torch.compile])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_features_are_the_middle_layers_input_or_a_named_layers_output(wrap):
    network = Segmenter().eval()
    images = torch.rand(2, 3, 8, 8)
    first = network.first(centred(images))
    for layer, expected in ((None, first), ("second", network.second(first))):
        features = Features(Trained(wrap(network), centred, layer), images)
        torch.testing.assert_close(features(images), expected.movedim(1, 3).flatten(1))


def test_a_detector_gives_its_backbones_features_of_the_images_as_they_are():
    backbone = Segmenter().eval()
    backbone.out_channels = 3
    detector = FasterRCNN(backbone, 2, image_mean=[0.3] * 3, image_std=[1 / 8] * 3)
    images = torch.rand(2, 3, 8, 8)
    expected = backbone(centred(images))["out"].movedim(1, 3).flatten(1)
    torch.testing.assert_close(Features(Trained(detector, None, "backbone"), images)(images), expected)


def test_a_squeeze_and_excitation_in_the_middle_gives_way_to_a_layer_with_places():
    network = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Conv2d(4, 5, 1), nn.AdaptiveAvgPool2d(1), *[nn.Conv2d(5, 5, 1)] * 3)
    assert Features(network, torch.rand(2, 3, 8, 8))(torch.rand(1, 3, 8, 8)).shape == (1, 4 * 16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "secnd"}, "no layer secnd.*second"),
        ({"model": nn.Conv2d(1, 2, 1)}, "fails on images of 32 px with 3 channel"),
        ({"model": nn.Sequential(nn.Flatten(), nn.Linear(3072, 2))}, "spatial features"),
        ({"model": lambda classes: Segmenter(), "preprocess": None}, "give a trained network"),
        ({"model": "resnet18"}, "preprocess and layer are those of a trained network"),
        ({"objective": "mean-loss"}, "drop target, preset, objective"),
        ({"layer": nn.ReLU()}, "a module's name"),
        ({"model": {"weight": torch.ones(1)}}, "Load those weights"),
        ({"preprocess": v2.CenterCrop(28)}, "crops the images"),
        ({"preprocess": v2.RandomHorizontalFlip()}, "is random"),
        ({"imbalance": "step:2"}, "for images with one class each"),
    ],
)
def test_what_cant_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        search(shadows(10), **options)


def test_shares_are_each_cells_area():
    mask = np.zeros((1, 8, 8), np.uint8)
    mask[0, 2:8, 1:4] = 1
    expected = [[[0.625, 1], [0.25, 1]], [[0.375, 0], [0.75, 0]]]
    assert Masks(mask, ("a", "b"), "masks").shares(2).tolist() == [expected]
    boxes = np.array([[[1 / 8, 2 / 8, 4 / 8, 1, 1], [0, 0, 0, 0, 0]]])
    assert Boxes(boxes, ("a", "b"), "boxes").shares(2).tolist() == [expected]


def test_boxes_move_as_their_mask_does():
    mask = np.zeros((1, 32, 32), np.uint8)
    mask[0, 4:12, 8:20] = 1
    boxes = np.array([[[8 / 32, 4 / 32, 20 / 32, 12 / 32, 1], [0, 0, 0, 0, 0]]])
    steps = (Step(op="FlipX", p=1, magnitude=0), Step(op="TranslateY", p=1, magnitude=0.25 / 0.45, sign=1))
    program = Program.from_steps([steps], "grey")
    geometries = program.geometries(program.draw(1), 32, 32)
    shares = Boxes(boxes, ("a", "b"), "boxes").moved(geometries).shares(8)
    assert shares[0, 1, 3:5, 3:6] == pytest.approx(1, abs=1e-4)
    assert shares == pytest.approx(Masks(mask, ("a", "b"), "masks").moved(geometries).shares(8), abs=1e-4)


@pytest.mark.parametrize("dataset", [shadows, squares, bars])
def test_training_says_that_it_is_for_classes(dataset):
    with pytest.raises(InputError, match="only classifiers.*PolicyTransform"):
        train_model(dataset(10))


def test_a_search_on_folders_is_shown_with_its_masks_and_not_trained(faa):
    write_pairs(shadows(40))
    Path("weights.safetensors").write_bytes(save_weights(timm.create_model("test_resnet")))
    network = ("--model", "test_resnet", "--weights", "weights.safetensors", "--image-size", 64)
    code, output, errors = faa("search", "--dataset", "images", "--masks", "masks", *network, "--trials", 2, "--top", 1)
    assert code == 0, errors
    assert "40 images at 64 px, with masks: 0, 1" in errors
    assert "faa train" not in output
    assert load_policy("policies/images.json").provenance["dataset"]["masks"] == "../masks"
    code, output, errors = faa("show", "policies/images.json", "--json")
    assert (code, "with masks" in errors) == (0, True)
    assert Path(json.loads(output)["picture"]).exists()
    for flags in (("--policy", "policies/images.json"), ("--dataset", "images", "--masks", "masks")):
        code, _, errors = faa("train", *flags)
        assert (code, "only classifiers" in errors) == (2, True)


@pytest.mark.parametrize("dataset", [shadows, squares])
def test_overlays_move_with_the_image(dataset):
    data = load(dataset(8))
    flip = resolve(Policy(sub_policies=((Step(op="FlipY", p=1, magnitude=0),),)))
    _, rows = before_and_after(flip, data, seed=0)
    plain = torch.tensor(data.train.pixels) / 255
    assert 0.02 < (rows[:, 0] != plain).any(1).float().mean() < 0.3
    marked = [(rows[:, column] != image).any(1).float() for column, image in ((0, plain), (1, plain.flip(2)))]
    assert not marked[1][nn.functional.max_pool2d(marked[0], 3, 1, 1).flip(1) == 0].any()
    assert show_policy("cifar10", dataset(8)).picture.exists()
    (legend,) = policy_plot(flip, data, seed=0).legends
    assert [text.get_text() for text in legend.get_texts()] == list(data.classes[1:])
