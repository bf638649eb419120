"""The screen, on generated images whose symmetries and colours we know."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from faa import search_policy
from faa.augment.baselines import resolve
from faa.search.evidence import Evidence
from faa.search.probes import TONES
from faa.search.screen import Screen
from faa.search.settings import AlgorithmSettings
from faa.search.sight import Sight
from faa.seeds import generator
from faa.training.batches import BatchStage, Generators
from faa.training.recipes import FROM_SCRATCH

FOLD = {"folds": 1, "rounds": 1, "trials": 12, "top": 4, "slice": 160, "workers": 1, "device": "cpu", "run": "run"}


def linear(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes))


def search(patterns, heard=None, noise=0.08, counts=30, **options):
    """Each pattern, with noise, is a class. Returns the policy and what the screen found."""
    labels = torch.arange(len(patterns)).repeat_interleave(torch.tensor(counts))
    images = torch.stack(patterns)[labels]
    dataset = TensorDataset((images + noise * torch.randn_like(images)).clamp(0, 1), labels)
    policy = search_policy(dataset, model=linear, progress=heard, **FOLD | options)
    return policy, Screen(**json.loads(Path(options.get("run", "run"), "screen.json").read_bytes()))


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


def kept_from(policy, op):
    return [name for name, limits in policy.classes.items() if limits.get(op) == 0]


def searched(policy):
    return [step for steps in policy.sub_policies for step in steps]


def test_a_planted_symmetry_is_found_and_nothing_else(heard):
    policy, _ = search([sign(turned=False, mirrored=False) for _ in range(6)], heard)
    assert always(policy) == {"FlipY": 0.5}
    assert not {step.op for step in searched(policy)} & {"FlipX", "FlipY", "Rotate90"}
    assert "your images mean the same after them: FlipY." in heard.text


def test_symmetric_signs_get_every_flip_and_turn():
    assert always(search([sign() for _ in range(20)])[0]) == {"FlipX": 0.5, "FlipY": 0.5, "Rotate90": 0.75}


def test_two_arrows_keep_the_flip_from_themselves_and_from_no_other_sign(heard):
    arrow = sign(turned=False, mirrored=False)
    policy, _ = search([*(sign() for _ in range(20)), arrow, arrow.flip(2)], heard)
    assert set(always(policy)) == {"FlipX", "FlipY", "Rotate90"}
    assert kept_from(policy, "FlipX") == kept_from(policy, "Rotate90") == ["20", "21"]
    assert kept_from(policy, "FlipY") == []
    assert resolve(policy).views == ("Original", "FlipY")
    assert "FlipX for all but: 20, 21." in heard.text


def test_a_class_too_small_to_check_is_flipped_only_if_the_user_vouches_for_it(heard):
    patterns = [sign() for _ in range(4)]
    policy, screen = search(patterns, heard, counts=[30, 30, 30, 5])
    assert screen.unchecked == kept_from(policy, "FlipX") == ["3"]
    assert "only --always can give them a flip or turn: 3." in heard.text
    policy, _ = search(patterns, counts=[30, 30, 30, 5], always="flipx", run="vouched")
    assert (kept_from(policy, "FlipX"), kept_from(policy, "FlipY")) == ([], ["3"])


@pytest.mark.parametrize("colour_is_the_label", [True, False])
def test_a_colour_that_carries_the_label_is_protected(colour_is_the_label):
    # Four tints that turn into the same grey
    tints = torch.tensor([[0.8, 0.6, 0.7], [0.6, 0.7, 0.7], [0.67, 0.64, 0.85], [0.73, 0.66, 0.58]]).view(4, 3, 1, 1)
    shape = sign()
    patterns = [shape * tint if colour_is_the_label else sign() * tints[0] for tint in tints]
    policy, screen = search(patterns)
    assert (min(screen.ceilings["Color"], policy.common_limits().get("Color", 1)) < 1) == colour_is_the_label
    assert "Invert" in screen.dropped
    assert all(step.magnitude <= screen.ceilings[step.op] for step in searched(policy))


def test_fold_models_near_chance_allow_no_flip_and_only_mild_changes(heard):
    policy, screen = search([torch.full((3, 12, 12), 0.5)] * 6, heard)
    assert screen.too_weak
    assert not policy.always
    assert all(0 < step.magnitude <= 0.2 for step in searched(policy))
    assert {step.op for step in searched(policy)} <= {"Brightness", "Contrast", "Gamma"}
    assert policy.crop == "shrink"
    assert "too weak" in heard.text
    assert "--pretrained" in heard.text
    assert always(search([torch.full((3, 12, 12), 0.5)] * 6, always="FlipY", run="vouched")[0]) == {"FlipY": 0.5}


def test_excluded_operations_are_kept_out_of_everything():
    policy, screen = search([sign() for _ in range(6)], exclude="FlipY,cutout,Color")
    assert set(always(policy)) == {"FlipX", "Rotate90"}
    assert not {"Cutout", "Color"} & (
        set(screen.ceilings) | set(pd.read_csv("run/trials.csv").filter(like="op_").stack())
    )


def test_no_digit_that_a_flip_or_turn_would_change_gets_one():
    policy = search_policy("digits", epochs=8, width=16, **FOLD)
    assert resolve(policy).views == ("Original",)
    for op in always(policy):
        assert set(kept_from(policy, op)) >= set("245679" if op == "FlipY" else "2345679")
    assert not json.loads(Path("run/screen.json").read_bytes())["too_weak"]


def measurements(after_by_op):
    """Two classes of ten images, held out by two folds, with confidence 0.9 before any operation."""
    rows = {
        "magnitude": 0.0,
        "way": 0,
        "image": np.arange(20),
        "label": np.arange(20) // 10,
        "wrong_before": False,
        "wrong_after": False,
        "before": 0.9,
    }
    return pd.concat([pd.DataFrame({"op": op, **rows, "after": after}) for op, after in after_by_op.items()] * 2)


def test_a_turn_is_ruled_out_if_it_would_smuggle_in_a_forbidden_flip():
    evidence = Evidence(measurements({"FlipX": 0.9, "FlipY": 0.5, "Rotate90": 0.9}), np.array([25, 25]), confused=())
    assert evidence.symmetric_classes(AlgorithmSettings()) == {"FlipX": {0, 1}, "FlipY": set(), "Rotate90": set()}
    assert evidence.objection_to("FlipY") == "it costs the models 100% of their confidence"
    assert evidence.objection_to("Rotate90") == "a half turn would make the allowed flip into the other"


def test_a_flip_that_only_a_small_share_of_the_images_bears_is_left_out():
    table = measurements({"FlipX": np.repeat([0.9, 0.2], 10), "FlipY": 0.9, "Rotate90": 0.2})
    for counts, flipped in (([25, 25], {0}), ([25, 75], set())):
        assert Evidence(table, np.array(counts), ()).symmetric_classes(AlgorithmSettings())["FlipX"] == flipped


def test_once_a_flip_harms_one_class_doubt_counts_against_it_for_the_others():
    doubtful = np.tile([1, 0.66], 5)  # 17% of what is at stake, give or take 28
    for other, flipped in ((doubtful, {0, 1}), (np.full(10, 0.2), set())):
        table = measurements({"FlipX": np.r_[doubtful, other], "FlipY": 0.2, "Rotate90": 0.2})
        assert Evidence(table, np.array([25, 25]), ()).symmetric_classes(AlgorithmSettings())["FlipX"] == flipped


def marked_tiles(side, mark, count=100):
    """Grainy tiles. Those of class 1 have a white mark of that size somewhere along the very edge."""
    images = 0.2 + 0.2 * torch.rand(2 * count, 1, 1, 1) + 0.1 * torch.rand(2 * count, 1, side, side)
    for image in images[count:]:
        place = int(torch.randint(side - mark, ()))
        image[:, :mark, place : place + mark] = 1
        image[:] = image.rot90(int(torch.randint(4, ())), (1, 2))
    return (255 * images).byte(), torch.arange(2 * count) // count


def share_that_keeps_a_mark(policy, images, label):
    stage = BatchStage(resolve(policy).for_classes("01"), FROM_SCRATCH, classes=2, epoch=0)
    after, _ = stage(images, torch.full([len(images)], label), Generators(generator(0), generator(1)))
    after = after.flatten(1)
    return (after.amax(1) - after.median(1).values > 0.15).float().mean()


def test_a_small_mark_at_the_edge_survives_the_policy_and_its_crop():
    images, labels = marked_tiles(24, 2)
    policy = search_policy((images, labels), width=16, epochs=30, **FOLD | {"trials": 30, "top": 20})
    marked = images[labels == 1].repeat(5, 1, 1, 1)
    assert policy.crop in ("shrink", "none")
    assert share_that_keeps_a_mark(policy, marked, 1) > 0.95
    assert share_that_keeps_a_mark("crop", marked, 1) < 0.8


def test_a_feature_that_thumbnails_lose_is_looked_for_at_a_larger_size(heard):
    # Lines of one pixel, across or down, which are an even grey at half of the size
    fading = torch.hann_window(64)  # where lines end abruptly, a thumbnail shows a trace of them
    lines = torch.outer(fading, fading * (torch.arange(64) % 2 - 0.5))
    labels = torch.arange(80) % 2
    images = 0.35 + 0.3 * torch.stack([lines, lines.T])[labels, None] + 0.3 * torch.rand(80, 1, 64, 64)
    policy = search_policy((images, labels), width=8, epochs=15, progress=heard, **FOLD)
    screen = Screen.read(Path("run"))
    assert "Trying 64 px" in heard.text
    assert (screen.image_size, screen.too_weak, screen.always) == (64, False, ["FlipX", "FlipY"])
    assert policy.crop in ("shrink", "none")
    assert all(step.op in TONES and step.magnitude <= 0.35 for step in searched(policy))


@pytest.mark.parametrize(
    ("support", "swapped", "confused"), [(80, 0.34, []), (80, 0.48, [2, 3]), (800, 0.34, [2, 3]), (80, 0.1, [])]
)
def test_two_rare_classes_count_as_confused_only_beyond_doubt(support, swapped, confused):
    right = 0.8 * swapped if swapped > 0.3 else 0.8
    others = 1 - right - swapped
    confusion = np.diag([800, 800, 0, 0])
    confusion[2:] = support * np.array([[others, 0, right, swapped], [0, others, swapped, right]])
    sight = Sight.of([SimpleNamespace(confusion=lambda: confusion)])
    assert (sight.confused, sight.is_clear) == (confused, swapped < 0.3)


def test_two_classes_that_the_models_confuse_are_not_flipped_and_nothing_is_cut(heard):
    twin = sign()
    policy, screen = search([twin, twin, *(sign() for _ in range(4))], heard, counts=300)
    assert screen.confused == kept_from(policy, "FlipX") == ["0", "1"]
    assert all(step.op in TONES and step.magnitude <= 0.35 for step in searched(policy))
    assert "They can't tell 0, 1 apart, so only colours" in heard.text


def test_among_many_classes_a_confused_pair_holds_back_only_itself(heard):
    twin = sign()
    policy, screen = search([twin, twin, *(sign() for _ in range(18))], heard, counts=200)
    beyond_tones = screen.ceilings.keys() - set(TONES)
    assert screen.confused == ["0", "1"] and beyond_tones
    assert all({"0", "1"} <= set(kept_from(policy, op)) != set(policy.classes) for op in beyond_tones)
    assert max(policy.classes["0"].get(op, screen.ceilings.get(op, 0)) for op in TONES) == 0.35
    assert max(screen.ceilings.get(op, 0) for op in TONES) > 0.35
    assert "so in those classes only colours" in heard.text


@pytest.mark.parametrize(("classes", "is_clear"), [(19, False), (20, True)])
def test_one_blind_pair_among_twenty_classes_calls_for_no_larger_images(classes, is_clear):
    confusion = 100 * np.eye(classes)
    confusion[:2, :2] = 50
    sight = Sight.of([SimpleNamespace(confusion=lambda: confusion)])
    assert (sight.confused, sight.is_clear, sight.confuses_many) == ([0, 1], is_clear, not is_clear)
