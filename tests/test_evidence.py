"""What the default search finds, on generated images whose symmetries and colours we know."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from faa import InputError, search_policy
from faa.augment.baselines import resolve
from faa.augment.crop_names import choose_crop
from faa.augment.operation_names import PAPER_OPERATIONS, SEARCHED_OPERATIONS
from faa.search.evidence import swapped_classes, z_above_chance
from faa.seeds import generator
from faa.training.batches import BatchStage, Generators
from faa.training.recipes import FROM_SCRATCH

FOLD = {"folds": 1, "rounds": 1, "trials": 12, "top": 4, "slice": 160, "workers": 1, "device": "cpu", "run": "run"}
COLOUR_OPERATIONS = {"Color", "Hue", "Warmth", "Tint", "Stain"}


def linear(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes))


def search(patterns, heard=None, noise=0.08, counts=30, **options):
    """Each pattern, with noise, is a class."""
    labels = torch.arange(len(patterns)).repeat_interleave(torch.tensor(counts))
    images = torch.stack(patterns)[labels]
    dataset = TensorDataset((images + noise * torch.randn_like(images)).clamp(0, 1), labels)
    return search_policy(dataset, model=linear, epochs=1, progress=heard, **FOLD | options)


def sign(turned=True, mirrored=True):
    """A random grey pattern that looks the same upside down and, if asked, mirrored and turned."""
    pattern = torch.rand(1, 12, 12) > 0.5
    pattern[:, 6:] = pattern[:, :6].flip(1)
    if mirrored:
        pattern[:, :, 6:] = pattern[:, :, :6].flip(2)
    if turned:
        pattern = pattern ^ pattern.transpose(1, 2)
    return (0.2 + 0.6 * pattern).expand(3, 12, 12)


def always(policy):
    return {step.op: step.p for step in policy.always}


def tried():
    return set(pd.read_csv("run/trials.csv").filter(like="op_").stack()) | set(pd.read_csv("run/gains.csv").op)


def test_a_planted_symmetry_is_found_and_nothing_else(heard):
    policy = search([sign(turned=False, mirrored=False) for _ in range(6)], heard)
    assert always(policy) == {"FlipY": 0.5}
    assert tried() and not tried() & {"FlipX", "FlipY", "Rotate90"}
    assert "FlipY for all classes: " in heard.text
    assert "No FlipX: " in heard.text


def test_symmetric_signs_get_every_flip_and_turn():
    assert always(search([sign() for _ in range(20)])) == {"FlipX": 0.5, "FlipY": 0.5, "Rotate90": 0.75}


def test_two_arrows_among_a_hundred_signs_keep_the_flip_from_all_classes(heard):
    arrow = sign(turned=False, mirrored=False)
    policy = search([*(sign() for _ in range(100)), arrow, arrow.flip(2)], heard, counts=20)
    assert always(policy) == {"FlipY": 0.5}
    assert not policy.classes
    assert "No FlipX: it makes 100 and 101 look like each other." in heard.text


def test_a_flip_that_the_user_vouches_for_is_taken(heard):
    policy = search([sign(turned=False, mirrored=False) for _ in range(6)], heard, always="flipx")
    assert set(always(policy)) == {"FlipX", "FlipY"}
    assert "FlipX for all classes, as --always asks" in heard.text


def test_twin_classes_and_a_tiny_one_hold_back_no_flip():
    twin = sign()
    policy = search([twin, twin, sign(), sign(), sign()], counts=[300, 300, 30, 30, 3])
    assert set(always(policy)) == {"FlipX", "FlipY", "Rotate90"}


@pytest.mark.parametrize("classes", [10, 200])
def test_no_verdict_rests_on_a_few_images(classes):
    """Two heads that are weak and unrelated, which is the worst case, and eight images to a class."""
    labels = np.repeat(np.arange(classes), 8)
    rng = np.random.default_rng(0)
    heads = rng.normal(size=(50, 2, len(labels), classes)) + 0.1 * np.eye(classes)[labels]
    assert sum(swapped_classes(plain, changed, labels) is not None for plain, changed in heads) <= 1


def test_a_head_that_favours_the_common_class_does_not_beat_chance():
    labels = np.repeat([0, 1], [950, 50])
    scores = np.random.default_rng(0).normal([1, -1], 0.1, (1000, 2))
    assert abs(z_above_chance(scores, labels)) < 3
    assert z_above_chance(scores + 0.3 * np.eye(2)[labels], labels) > 5


def scans(count=100):
    """Grey layers that fade with depth. Two classes have a round or a flat lesion. Some have a coloured caption."""
    labels = torch.arange(3 * count) % 3
    depth, across = torch.meshgrid(torch.linspace(0, 1, 32), torch.linspace(0, 1, 32), indexing="ij")
    x, y = 0.35 + 0.3 * torch.rand(2, len(labels), 1, 1)
    width, height = torch.tensor([[1e-3, 0.15, 0.3], [1e-3, 0.15, 0.08]])[:, labels, None, None]
    lesions = ((across - x) / width) ** 2 + ((depth - y + 0.2) / height) ** 2 < 1
    images = (0.8 - 0.6 * depth) * ~lesions + 0.1 * torch.rand(len(labels), 32, 32)
    images = images[:, None].repeat(1, 3, 1, 1)
    images[::10, :, 28:, :8] = torch.tensor([1.0, 1, 0]).view(3, 1, 1)
    return images, labels


def test_scans_are_only_mirrored_and_never_tinted():
    policy = search_policy(scans(), width=16, **FOLD | {"folds": 3, "slice": 64})
    assert always(policy) == {"FlipX": 0.5}
    assert not policy.classes
    assert "Brightness" in tried()
    assert not tried() & COLOUR_OPERATIONS


@pytest.mark.parametrize("colour_is_the_label", [True, False])
def test_a_colour_that_carries_the_label_is_protected(colour_is_the_label):
    # Four tints that turn into the same grey
    tints = torch.tensor([[0.8, 0.6, 0.7], [0.6, 0.7, 0.7], [0.67, 0.64, 0.85], [0.73, 0.66, 0.58]]).view(4, 3, 1, 1)
    shape = sign()
    policy = search([shape * tint if colour_is_the_label else sign() * tints[0] for tint in tints], trials=100, top=10)
    gains = pd.read_csv("run/gains.csv").set_index(["op", "magnitude"]).gain
    assert (gains["Hue", 1] < -6) == colour_is_the_label
    steps = [step for steps in policy.sub_policies for step in steps]
    assert len(steps) == 20
    assert "Invert" not in {step.op for step in steps}
    assert not colour_is_the_label or max(step.magnitude * (step.op == "Hue") for step in steps) < 0.75


def test_the_gains_are_printed_and_plotted(heard):
    search([sign() for _ in range(4)], heard, folds=2)
    gains = pd.read_csv("run/gains.csv").query("op == 'Rotate' and magnitude == 1").gain
    row = next(line for line in heard.text.splitlines() if line.startswith("  Rotate "))
    assert len(gains) == 2
    assert row.endswith(f"{gains.mean():+.1f} ± {gains.std():.1f}*")
    assert 'alt="Each operation\'s refit gain against its magnitude"' in Path("run/report.html").read_text()


def test_features_that_explain_nothing_give_no_verdict(heard):
    policy = search([torch.full((3, 12, 12), 0.5)] * 6, heard)
    assert (policy.always, policy.sub_policies, policy.crop) == ((), (), "crop")
    assert "not clearly better than chance" in heard.text
    assert "--pretrained" in heard.text
    assert always(search([torch.full((3, 12, 12), 0.5)] * 6, always="FlipY", run="vouched")) == {"FlipY": 0.5}


def test_excluded_operations_are_kept_out_and_no_turn_brings_an_excluded_flip_back(heard):
    policy = search([sign() for _ in range(6)], heard, exclude="FlipY,cutout,Color")
    assert set(always(policy)) == {"FlipX"}
    assert "No Rotate90: a half turn" in heard.text
    assert tried() and not tried() & {"Cutout", "Color"}


def test_a_study_with_few_trials_merges_none_that_is_far_beyond_the_tolerance():
    policy = search([sign() for _ in range(6)], trials=12, top=12)
    trials = pd.read_csv("run/trials.csv")
    assert 0 < len(policy.sub_policies) == trials.kept.sum() < 12
    assert trials.kept.tolist() == (trials.score <= -0.5).tolist()


def test_a_slice_has_every_class_however_small_it_is_asked_to_be():
    assert len(always(search([sign() for _ in range(20)], slice=2))) == 3


def test_a_class_that_cannot_be_held_out_is_given_as_the_cause(heard):
    assert not search([sign(), sign()], heard, counts=[30, 1]).sub_policies
    assert "Only one class has two different images" in heard.text


def test_only_excluding_the_whole_space_is_refused():
    search([sign() for _ in range(4)], exclude=PAPER_OPERATIONS)
    assert "Zoom" in tried()
    with pytest.raises(InputError, match="no operation to search"):
        search([sign() for _ in range(4)], exclude=SEARCHED_OPERATIONS)


def test_digits_get_no_flip_or_turn():
    policy = search_policy("digits", width=16, **FOLD)
    assert policy.sub_policies
    assert not policy.always


def marked_tiles(side, mark, count=100):
    """Grainy tiles. Those of class 1 have a white mark of that size somewhere along the very edge."""
    images = 0.2 + 0.2 * torch.rand(2 * count, 1, 1, 1) + 0.1 * torch.rand(2 * count, 1, side, side)
    for image in images[count:]:
        place = int(torch.randint(side - mark, ()))
        image[:, :mark, place : place + mark] = 1
        image[:] = image.rot90(int(torch.randint(4, ())), (1, 2))
    return (255 * images).byte(), torch.arange(2 * count) // count


def share_that_keeps_a_mark(policy, images):
    augmentation = resolve(policy)
    crop = choose_crop(augmentation.crop, FROM_SCRATCH.crop, images.shape[-1])
    stage = BatchStage(augmentation.program, crop, FROM_SCRATCH, classes=2, epoch=0)
    after, _ = stage(images, torch.ones(len(images)).long(), Generators(generator(0), generator(1)))
    after = after.flatten(1)
    contrast = (after - after.median(1, keepdim=True).values).abs().amax(1)  # Solarize makes the mark black
    return (contrast > 0.15).float().mean()


@pytest.mark.parametrize(("side", "mark"), [(24, 2), (96, 8)])  # training crops larger images in another way
def test_a_small_mark_at_the_edge_survives_the_policy_and_its_crop(side, mark):
    images, labels = marked_tiles(side, mark)
    policy = search_policy((images, labels), width=16, **FOLD | {"trials": 100, "top": 10})
    marked = images[labels == 1].repeat(5, 1, 1, 1)
    assert policy.sub_policies
    assert share_that_keeps_a_mark(policy, marked) > 0.9
    assert share_that_keeps_a_mark("crop", marked) < 0.8


def test_a_feature_that_thumbnails_lose_is_looked_for_at_a_larger_size(heard):
    # Lines of one pixel, across or down, which are an even grey at half of the size
    fading = torch.hann_window(64)  # where lines end abruptly, a thumbnail shows a trace of them
    lines = torch.outer(fading, fading * (torch.arange(64) % 2 - 0.5))
    labels = torch.arange(80) % 2
    images = 0.35 + 0.3 * torch.stack([lines, lines.T])[labels, None] + 0.3 * torch.rand(80, 1, 64, 64)
    policy = search_policy((images, labels), width=8, epochs=15, progress=heard, **FOLD)
    assert "Trying 64 px" in heard.text
    assert policy.provenance["findings"][0].startswith("At 64 px")
    assert "Rotate90" not in always(policy)
    assert len(policy.sub_policies) == policy.provenance["trials"] / 3 == 4
    assert pd.read_csv("run/gains.csv").query("op == 'Rotate'").gain.min() < -50  # which only 64 px can show
