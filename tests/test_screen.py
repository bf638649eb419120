"""The screen, on generated images whose symmetries and colours we know."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from faa import search_policy
from faa.search.screen import Screen

FOLD = {"folds": 1, "rounds": 1, "trials": 12, "top": 4, "slice": 160, "workers": 1, "device": "cpu", "run": "run"}


def linear(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes))


def search(patterns, heard=None, noise=0.08, **options):
    """Each pattern, with noise, is a class. Returns the policy and what the screen found."""
    labels = torch.arange(len(patterns)).repeat(30)
    images = torch.stack(patterns)[labels]
    dataset = TensorDataset((images + noise * torch.randn_like(images)).clamp(0, 1), labels)
    policy = search_policy(dataset, model=linear, progress=heard, **FOLD | options)
    return policy, Screen(**json.loads(Path("run/screen.json").read_bytes()))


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


def searched(policy):
    return [step for steps in policy.sub_policies for step in steps]


def test_a_planted_symmetry_is_found_and_nothing_else(heard):
    policy, _ = search([sign(turned=False, mirrored=False) for _ in range(6)], heard)
    assert always(policy) == {"FlipY": 0.5}
    assert not {step.op for step in searched(policy)} & {"FlipX", "FlipY", "Rotate90"}
    assert "your images mean the same after them: FlipY." in heard.text


def test_symmetric_signs_get_every_flip_and_turn():
    assert always(search([sign() for _ in range(20)])[0]) == {"FlipX": 0.5, "FlipY": 0.5, "Rotate90": 0.75}


def test_two_arrows_among_twenty_symmetric_signs_rule_out_the_flip():
    arrow = sign(turned=False, mirrored=False)
    policy, screen = search([*(sign() for _ in range(20)), arrow, arrow.flip(2)])
    assert always(policy) == {"FlipY": 0.5}
    assert screen.ruled_out["FlipX"] in [f"it changes what the class {label} looks like" for label in (20, 21)]


@pytest.mark.parametrize("colour_is_the_label", [True, False])
def test_a_colour_that_carries_the_label_is_protected(colour_is_the_label):
    # Four tints that turn into the same grey
    tints = torch.tensor([[0.8, 0.6, 0.7], [0.6, 0.7, 0.7], [0.67, 0.64, 0.85], [0.73, 0.66, 0.58]]).view(4, 3, 1, 1)
    shape = sign()
    patterns = [shape * tint if colour_is_the_label else sign() * tints[0] for tint in tints]
    policy, screen = search(patterns)
    assert (screen.ceilings["Color"] < 1) == colour_is_the_label
    assert "Invert" in screen.dropped
    assert all(step.magnitude <= screen.ceilings[step.op] for step in searched(policy))


def test_fold_models_near_chance_allow_no_flip_and_only_mild_changes(heard):
    policy, screen = search([torch.full((3, 12, 12), 0.5)] * 6, heard)
    assert screen.too_weak
    assert not policy.always
    assert all(0 < step.magnitude <= 0.2 for step in searched(policy))
    assert "too weak" in heard.text


def test_excluded_operations_are_kept_out_of_everything():
    policy, screen = search([sign() for _ in range(6)], exclude="FlipY,cutout,Color")
    assert set(always(policy)) == {"FlipX", "Rotate90"}
    assert not {"Cutout", "Color"} & (
        set(screen.ceilings) | set(pd.read_csv("run/trials.csv").filter(like="op_").stack())
    )


def test_digits_get_no_flip_or_turn():
    policy = search_policy("digits", epochs=8, width=16, **FOLD)
    assert not policy.always
    assert not json.loads(Path("run/screen.json").read_bytes())["too_weak"]


def measurements(after_by_op):
    """Two classes of ten images, held out by two folds, with confidence 0.9 before any operation."""
    rows = {
        "magnitude": 0.0,
        "way": 0,
        "image": np.arange(20),
        "label": np.arange(20) // 10,
        "right": True,
        "before": 0.9,
    }
    return pd.concat([pd.DataFrame({"op": op, **rows, "after": after}) for op, after in after_by_op.items()] * 2)


def test_a_turn_is_ruled_out_if_it_would_smuggle_in_a_forbidden_flip():
    screen = Screen.of(measurements({"FlipX": 0.9, "FlipY": 0.5, "Rotate90": 0.9}), "ab", exclude=())
    assert screen.always == ["FlipX"]
    assert screen.ruled_out["FlipY"] == "it costs the models 100% of their confidence"
