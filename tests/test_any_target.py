"""Searches with a user's trained network, and on other targets than classes."""

import copy
import io
import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import tv_tensors
from torchvision.models.detection import FasterRCNN
from torchvision.transforms import v2

from faa import InputError, load_policy, search_policy, train_model
from faa.augment.baselines import resolve
from faa.augment.policy import Policy, Step
from faa.augment.program import Program
from faa.commands.show import show_policy
from faa.data.annotated import load_annotated
from faa.data.decode.decoding import Sides
from faa.data.settings import AnnotatedSettings
from faa.data.targets import Boxes, Masks
from faa.models.classifier import save_weights
from faa.models.trained import Trained
from faa.progress import Progress
from faa.report.policy import before_and_after
from faa.search.features import Features

SIDE = 32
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


def grain(rng):
    return rng.integers(40, 110, (SIDE, SIDE, 3), dtype=np.uint8)


def shadows(count=100):
    """Class 2 is a bright bar, and class 1 the rows under it, which look like the background."""
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(count):
        image, mask = grain(rng), np.zeros((SIDE, SIDE), np.uint8)
        for top, left in rng.integers(2, 22, (2, 2)):
            mask[top + 2 : top + 5, left : left + 8] = 1
            image[top : top + 2, left : left + 8] = 250
        pairs.append((image, mask))
    return pairs


def squares(count=100):
    rng = np.random.default_rng(0)
    items = []
    for _ in range(count):
        image = grain(rng)
        corners = rng.integers(0, 24, (rng.integers(0, 4), 2))
        labels = rng.integers(0, 2, len(corners))
        for (left, top), label in zip(corners, labels, strict=True):
            image[top : top + 8, left : left + 8, label] = 250
        boxes = torch.tensor(np.c_[corners, corners + 8]).float()
        items.append((image, {"boxes": boxes, "labels": torch.tensor(labels)}))
    return items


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


def load(dataset, side=SIDE, **settings):
    return load_annotated(
        dataset, AnnotatedSettings(**settings), Progress(), lambda _: Sides(side, side), Path("x")
    ).data


def write_pairs(pairs, suffix="png"):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for number, (image, mask) in enumerate(pairs):
        Image.fromarray(image).save(f"images/{number}.png")
        Image.fromarray(mask).save(f"masks/{number}.{suffix}")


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


def jpeg(mask):
    file = io.BytesIO()
    Image.fromarray(mask).save(file, "JPEG")
    return Image.open(file)


def with_palette(mask):
    picture = Image.fromarray(mask).convert("P")
    picture.putpalette([9, 9, 9, 200, 0, 0])
    return picture


MASKS = {
    "tensor": lambda mask: torch.tensor(mask).long(),
    "ToTensor": lambda mask: torch.tensor(mask)[None] / 255,
    "wrapped": tv_tensors.Mask,
    "bool": lambda mask: mask > 0,
    "bilevel": lambda mask: Image.fromarray(mask > 0),
    "white": lambda mask: Image.fromarray(255 * mask),
    "16 bits": lambda mask: Image.fromarray(mask.astype(np.uint16) * 1000),
    "palette": with_palette,
    "colours": lambda mask: Image.fromarray(mask[..., None] * np.uint8([128, 64, 0])),
    "transparent": lambda mask: Image.fromarray(mask[..., None] * np.uint8([0, 0, 0, 255])),
    "planes": lambda mask: torch.tensor(np.stack([mask == 0, mask == 1])),
    "JPEG": lambda mask: jpeg(255 * mask),
    "larger": lambda mask: mask.repeat(3, 0).repeat(3, 1),
    "in a dict": lambda mask: {"mask": mask, "id": 7},
}


@pytest.mark.parametrize("form", MASKS)
def test_every_form_of_a_mask_gives_the_same_ids(form):
    pairs = shadows(6)
    data = load([(image, MASKS[form](mask)) for image, mask in pairs])
    assert np.array_equal(data.train.targets.values, [mask for _, mask in pairs])


def test_a_hugging_face_segmentation_set_gives_its_training_split():
    rows = [{"image": Image.fromarray(image), "annotation": Image.fromarray(mask)} for image, mask in shadows(9)]
    assert np.array_equal(load({"train": rows[:6], "test": rows[6:]}).train.targets.values, [m for _, m in shadows(6)])


def test_boxes_of_one_size_and_number_differ_by_their_positions():
    image = squares(1)[0][0]
    corners = [[left, 4, left + 8, 12] for left in range(0, 24, 4)]
    targets = load([(image, {"boxes": [box]}) for box in corners]).train.targets
    assert (32 * targets.values[:, 0, :4]).tolist() == corners


def test_wrapped_boxes_of_any_format_equal_plain_corners():
    items = squares(8)

    def wrapped(target):
        corner, other = 2 * target["boxes"][:, :2], 2 * target["boxes"][:, 2:]
        boxes = tv_tensors.BoundingBoxes(torch.cat([corner, other - corner], 1), format="XYWH", canvas_size=(64, 64))
        return boxes, target["labels"]

    plain = load(items).train.targets
    assert plain.classes == ("background", "0", "1")
    assert np.array_equal(
        load([(image, *wrapped(target)) for image, target in items]).train.targets.values, plain.values
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda mask: mask[:16], "doesn't fit its image"),
        (lambda mask: 0 * mask, "the same everywhere"),
        (lambda mask: np.random.default_rng(0).random(mask.shape) + 1, "different values"),
        (lambda mask: torch.ones(3, 4), "may be boxes"),
        (lambda mask: {"boxes": [[20, 20, 5, 5]]}, "not left, top, right and bottom"),
        (lambda mask: {"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "not left, top, right and bottom"),
        (lambda mask: torch.tensor([[1, 2, 9, 9]]), "may be boxes"),
        (lambda mask: {"bbox": [[1, 2, 9, 9]], "category": [3]}, "format of the Dataset's bbox"),
        (lambda mask: {"boxes": [[20, 20, 90, 90]]}, "far outside"),
        (lambda mask: [{"bbox": [1, 2, 3, 4]}], "BoundingBoxes"),
        (lambda mask: float("nan"), "NaN"),
    ],
)
def test_targets_that_cant_be_read_are_named(target, message):
    with pytest.raises(InputError, match=message):
        load([(image, target(mask)) for image, mask in shadows(6)])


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


def test_masks_are_found_by_stem_and_held_out_folders_are_left_out():
    pairs = shadows(8)
    write_pairs(pairs, "bmp")
    for number in range(8):
        folder = Path("images", "train" if number < 6 else "test")
        folder.mkdir(exist_ok=True)
        Path(f"images/{number}.png").rename(folder / f"{number}.png")
    Path("masks").rename("images/masks")
    assert np.array_equal(load("images", masks="images/masks").train.targets.values, [mask for _, mask in pairs[:6]])


def test_masks_may_lie_beside_their_images():
    write_pairs(shadows(4), "bmp")
    for mask in Path("masks").iterdir():
        mask.rename(Path("images", mask.name))
    with pytest.raises(InputError, match="pass --only"):
        load("images", masks="images")
    assert np.array_equal(load("images", masks="images", only="*.png").train.targets.values, [m for _, m in shadows(4)])


def test_a_missing_or_broken_mask_is_named_or_skipped():
    pairs = shadows(6)
    write_pairs(pairs)
    Path("masks/1.png").write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"1\.png: not an image"):
        load("images", masks="masks")
    Path("masks/0.png").unlink()
    with pytest.raises(InputError, match=r"0\.png: no mask in masks"):
        load("images", masks="masks")
    kept = load("images", masks="masks", skip_broken=True).train
    assert np.array_equal(kept.targets.values, [mask for _, mask in pairs[2:]])
