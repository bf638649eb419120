"""How much of a policy, and which crop, a training uses, and that it shows just that."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from conftest import write_folder

from faa import InputError, Policy, PolicyTransform, Step, load_policy, save_policy, train_model
from faa.augment.crop_names import choose_crop
from faa.augment.crops import CROPS
from faa.augment.program import Program
from faa.models.classifier import save_weights
from faa.seeds import generator
from faa.training.recipes import FROM_SCRATCH
from faa.training.strength import choose_strength

ADAPTIVE = Policy(
    strength="adaptive",
    always=[Step(op="FlipX", p=0.5, magnitude=0)],
    sub_policies=[[Step(op="Cutout", p=1, magnitude=0.3)]],
)


def test_an_adaptive_strength_is_full_while_the_accuracy_keeps_pace():
    def after(epochs, accuracy):
        return choose_strength(ADAPTIVE, FROM_SCRATCH, 4, [accuracy] * epochs)

    assert [after(100, accuracy) for accuracy in (0.1, 0.25, 0.55, 0.85, 1)] == pytest.approx([0, 0, 0.25, 1, 1])
    assert [after(0, None), after(25, 0.55), after(25, 0.4)] == pytest.approx([1, 1, 0.25])


@pytest.mark.parametrize(("full", "epochs", "strength"), [(40, 10, 0.25), (40, 80, 1), (None, 10, 1)])
def test_a_policy_of_version_2_keeps_its_own_rule(full, epochs, strength):
    policy = Policy(full_strength_epochs=full, sub_policies=ADAPTIVE.sub_policies)
    assert choose_strength(policy, replace(FROM_SCRATCH, epochs=epochs), 4, [0.5]) == strength


@pytest.mark.parametrize("pretrained", [False, True])
def test_the_report_shows_what_was_trained_with(pretrained, heard, monkeypatch):
    changed = []
    on_batch = Program.on_batch

    def watched(self, images, *others):
        after = on_batch(self, images, *others)
        if len(images) > 8:  # and not the report's pictures
            is_plain = (after == images).flatten(1).all(1) | (after == images.flip(3)).flatten(1).all(1)
            changed.extend((~is_plain).tolist())
        return after

    monkeypatch.setattr(Program, "on_batch", watched)
    monkeypatch.setattr("faa.training.loop._REFRESH_BATCHES", 0)
    Path("weights.safetensors").write_bytes(save_weights(timm.create_model("test_resnet", zero_init_last=False)))
    network = {"model": "test_resnet", "weights": "weights.safetensors"} if pretrained else {"model": "small"}
    root = write_folder(Path("set"), {"a": 160, "b": 80}, side=32)
    train_model(root, ADAPTIVE, epochs=5, image_size=32, run="run", progress=heard, **network)

    history = pd.read_csv("run/history.csv")
    page = Path("run/report.html").read_text()
    shown = float(re.search(r"<td>Cutout</td><td>([\d.]+)", page)[1]) / 100
    assert shown == pytest.approx(history.strength.mean(), abs=0.001)
    assert shown == pytest.approx(sum(changed) / len(changed), abs=0.04)
    assert shown > (0.8 if pretrained else 0.4)
    assert "<td>FlipX</td><td>50.0</td>" in page
    crop = "shrinking" if pretrained else "a shift of up to a sixteenth"
    assert f"Crop: {crop}" in page
    assert f"Crop: {crop}" in heard.text
    assert "Policy strength: follows the training accuracy" in heard.text


def test_a_network_that_ignores_the_rare_class_does_not_count_as_fitting():
    images = torch.rand(420, 1, 8, 8)
    labels = (torch.arange(420) < 20).long()
    train_model((images, labels), ADAPTIVE, model="small", width=2, epochs=4, run="run")
    last = pd.read_csv("run/history.csv").iloc[-1]
    assert last.accuracy > 0.9
    assert last.strength < 0.05


def test_the_transform_takes_a_strength():
    white = torch.full((2000, 1, 8, 8), 255, dtype=torch.uint8)
    for options, share in (({}, 1), ({"strength": 0.3}, 0.3), ({"strength": 0}, 0)):
        cut = PolicyTransform(ADAPTIVE, **options)(white).flatten(1).amin(1) < 255
        assert cut.float().mean().item() == pytest.approx(share, abs=0.03)
    for policy, strength, message in ((ADAPTIVE, 30, "from 0 to 1"), ("trivial", 0.5, "no strength to set")):
        with pytest.raises(InputError, match=message):
            PolicyTransform(policy, strength=strength)


@pytest.mark.parametrize("side", [32, 128])
def test_a_short_crop_is_small_at_any_size(side):
    dots = torch.zeros(200, 1, side, side)
    dots[:, :, side // 4, side // 4] = 1
    for of_policy, of_recipe in (("short-crop", "shrink"), ("crop", "short-crop")):
        places = CROPS[choose_crop(of_policy, of_recipe, side)](dots, generator(0)).nonzero()[:, 2:]
        assert (places - side // 4).abs().max() == side // 16


def test_an_adaptive_policy_is_a_file_of_version_3_with_one_strength():
    save_policy(ADAPTIVE, "p.json")
    text = Path("p.json").read_text()
    assert '"version": 3' in text
    assert load_policy("p.json") == ADAPTIVE
    Path("p.json").write_text(text.replace('"strength"', '"full_strength_epochs": 50, "strength"'))
    with pytest.raises(InputError, match="both set the strength"):
        load_policy("p.json")
