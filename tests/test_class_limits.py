"""What version 2 of the policy file adds: limits for each class and the crop."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from faa import InputError, Policy, PolicyTransform, Step, load_policy, save_policy, train_model
from faa.augment.baselines import resolve
from faa.seeds import generator
from faa.training.batches import BatchStage, Generators
from faa.training.recipes import SGD

LIMITED = Policy(
    crop="none",
    always=[Step(op="FlipX", p=1, magnitude=0)],
    classes={"round": {}, "arrow": {"FlipX": 0}, "dim": {"Brightness": 1 / 9}},
    sub_policies=[[Step(op="Brightness", p=1, magnitude=5 / 9, sign=1)]],
)
IMAGE = torch.tensor([[[0, 100]]], dtype=torch.uint8)
ROUND, ARROW, DIM, ANY = [150, 0], [0, 150], [110, 0], [0, 110]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (0, ROUND),
        (np.int64(1), ARROW),
        (torch.tensor(2), DIM),
        ("arrow", ARROW),
        (0.0, ROUND),
        ([0, 1, 0], ARROW),
        (None, ANY),
    ],
)
def test_the_transform_keeps_to_the_limits_of_the_label_that_it_is_given(label, expected):
    transform = PolicyTransform(LIMITED)
    image, same_label = transform(IMAGE, label)
    assert image.flatten().tolist() == expected
    assert same_label is label
    assert (255 * transform((IMAGE / 255, label))[0]).round().flatten().tolist() == expected
    sample = transform({"image": Image.fromarray(IMAGE[0].numpy()), "label": label})
    assert np.asarray(sample["image"]).ravel().tolist() == expected


def test_a_batch_goes_by_its_labels_and_without_them_by_what_is_safe_for_all():
    transform, batch = PolicyTransform(LIMITED), IMAGE.expand(3, 1, 1, 2)
    assert transform(batch, torch.tensor([2, 0, 1]))[0].flatten(1).tolist() == [DIM, ROUND, ARROW]
    for labels in ([2, 0, 1], ("dim", "round", "arrow")):
        assert transform(batch, labels, "more")[0].flatten(1).tolist() == [DIM, ROUND, ARROW]
    assert transform(batch).flatten(1).tolist() == [ANY] * 3
    for labels in (torch.eye(3), torch.arange(3)[:, None]):
        assert transform({"image": batch, "target": labels})["image"].flatten(1).tolist() == [ROUND, ARROW, DIM]


@pytest.mark.parametrize("rest", [{"label": 3}, {"label": -2}, {"label": "?"}, {"label": [0, 1]}, {"kind": 1}])
def test_a_label_that_cannot_be_read_is_not_taken_for_none(rest):
    with pytest.raises(InputError, match="has limits for its classes"):
        PolicyTransform(LIMITED)({"image": IMAGE} | rest)


def test_where_classes_are_numbers_a_label_is_that_number():
    classes = {name: {"FlipX": 0} if name == "2" else {} for name in sorted(map(str, range(43)))}
    transform = PolicyTransform(LIMITED.model_copy(update={"classes": classes}))
    assert [transform(IMAGE, label)[0].flatten().tolist() for label in (2, 10)] == [ARROW, ROUND]


def staged(augmentation, labels):
    stage = BatchStage(augmentation.program, "none", SGD, classes=3, epoch=0)
    images, _ = stage(IMAGE.expand(len(labels), 1, 1, 2), torch.tensor(labels), Generators(generator(0), generator(1)))
    return (255 * images).round().flatten(1)


def test_a_training_finds_the_limits_by_its_classes_names():
    assert staged(resolve(LIMITED).for_classes(["arrow", "new", "round"]), [0, 1, 2]).tolist() == [ARROW, ANY, ROUND]


@pytest.mark.parametrize("share", [0.25, 1])
def test_a_lower_strength_gives_fewer_sub_policies_and_all_of_the_flips(share):
    after = staged(resolve(LIMITED).at_strength(share), [0] * 2000)
    assert (after[:, 1] == 0).all()
    assert (after[:, 0] == 150).float().mean() == pytest.approx(share, abs=0.03)


def test_classes_that_a_policy_does_not_list_are_named(heard):
    train_model("digits", LIMITED, model="small", width=4, epochs=1, subset=100, progress=heard)
    assert "The policy doesn't list the classes 0, 1, 2" in heard.text


def test_show_says_which_classes_have_limits(faa):
    save_policy(LIMITED, "p.json")
    assert "FlipX: none for arrow." in faa("show", "p.json")[1]
    assert "Brightness: less for dim." in faa("show", "p.json")[1]


def test_a_file_has_the_first_version_that_holds_it():
    flip = Policy(sub_policies=[[Step(op="FlipX", p=1, magnitude=0)]])
    hue = Policy(sub_policies=[[Step(op="Hue", p=1, magnitude=1)]])
    for name, policy, version in (("flip", flip, 1), ("hue", hue, 2), ("limited", LIMITED, 2)):
        save_policy(policy, f"{name}.json")
        assert json.loads(Path(f"{name}.json").read_bytes())["version"] == version
        assert load_policy(f"{name}.json") == policy
    assert list(json.loads(Path("flip.json").read_bytes())) == [
        "format",
        "version",
        "fill",
        "always",
        "sub_policies",
        "provenance",
    ]


def test_trainings_that_differ_only_in_their_crop_are_not_taken_for_one():
    options = {"model": "small", "width": 4, "epochs": 1, "subset": 100, "run": "run"}
    train_model("digits", policy="none", **options)
    with pytest.raises(InputError, match="differs in: policy"):
        train_model("digits", policy="crop", **options)
