"""A prediction is the mean over the flips and turns that the policy always draws from."""

import json

import numpy as np
import pytest
import torch
from conftest import photo, write_photos

from faa import Policy, Step, evaluate, export_model, load_model, predict_files, train_model
from faa.augment.baselines import resolve
from faa.augment.policy import SYMMETRIES
from faa.augment.views import VIEWS


def policy_of(*ops):
    return Policy(always=[SYMMETRIES[op] for op in ops], sub_policies=())


@pytest.mark.parametrize(
    "ops", [(), ("FlipX",), ("FlipY",), ("FlipX", "FlipY"), ("Rotate90",), ("FlipY", "Rotate90"), tuple(SYMMETRIES)]
)
def test_the_views_are_just_what_the_policy_makes_of_an_image(ops):
    image, augmentation = torch.arange(9, dtype=torch.uint8).view(1, 1, 3, 3), resolve(policy_of(*ops))
    drawn = augmentation.program.on_batch(image.expand(300, -1, -1, -1), augmentation.program.draw(300))
    views = torch.cat([VIEWS[view](image) for view in augmentation.views])
    assert sorted(views.flatten(1).tolist()) == drawn.flatten(1).unique(dim=0).tolist()


def test_only_a_flip_that_every_image_meets_is_a_view():
    flip = Step(op="FlipX", p=0.5, magnitude=0)
    rare = Policy(always=[flip.model_copy(update={"p": 0.1})], sub_policies=())
    alone = [rare, Policy(sub_policies=[[flip], []]), "none", "crop"]
    assert [len(resolve(policy).views) for policy in alone] == [1] * 4
    assert [len(resolve(policy).views) for policy in ("crop-flip", "trivial", "cifar10")] == [2] * 3
    assert resolve("cifar10", exclude=["FlipX"]).views == ("Original",)


@pytest.fixture
def train(tmp_path, heard):
    root = write_photos(tmp_path / "set", [f"{name}/{number}.png" for name in "ab" for number in range(15)])
    return lambda policy, **options: train_model(
        root, policy, model="small", width=8, epochs=6, device="cpu", progress=heard, **options
    )


def test_the_stored_model_predict_and_the_export_average_the_same_views(train):
    import onnxruntime

    run = train(policy_of(*SYMMETRIES), yoto=True, views=8).run
    photo(24, 24).save("new.png")
    pixels = np.array(photo(24, 24))[None]
    image, model = torch.tensor(pixels).permute(0, 3, 1, 2) / 255, load_model(run, device="cpu")
    turned = torch.cat([image.rot90(turns, (2, 3)) for turns in range(4)])
    singly = model.raw_logits(torch.cat([turned, turned.flip(3)]), [None], ["Original"])[0].detach()
    expected = singly.mean(0).softmax(0).tolist()
    assert singly.std(0).min() > 0.01

    session = onnxruntime.InferenceSession(export_model(run, "m.onnx").file)
    (predicted,) = predict_files(run, "new.png", probabilities=True)
    assert model(image).softmax(1)[0].tolist() == pytest.approx(expected, abs=1e-5)
    assert list(predicted.probabilities.values()) == pytest.approx(expected, abs=1e-5)
    assert session.run(None, {"images": pixels})[0][0].tolist() == pytest.approx(expected, abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["views"]) == evaluate(run).views


def test_views_are_limited_by_the_flag_and_by_the_policy(train, heard):
    assert train("crop-flip", views=1).model.views == ("Original",)
    assert len(train(policy_of(*SYMMETRIES)).model.views) == 4
    assert "view(s)" not in heard.text
    assert train("crop-flip", views=8).model.views == ("Original", "FlipX")
    assert "give 2 view(s), and not 8" in heard.text
