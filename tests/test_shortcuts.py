"""Work that faa saves itself must not change the answer."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import load, write_folder, write_photos

from faa import Policy, Step, evaluate, load_policy, predict_files, train_model
from faa.augment.baselines import resolve
from faa.data.decode.decoding import Decoding
from faa.data.decode.source import decode
from faa.data.images import to_pillow
from faa.data.readers.records import Listing, Record
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.search.frozen import Frozen

TINY = {"model": "small", "width": 4, "epochs": 2, "device": "cpu", "run": "run"}


@pytest.fixture
def passes(monkeypatch):
    """The size of each batch that a classifier has met."""
    seen, forward = [], Classifier.raw_logits

    def counted(self, images, *others):
        seen.append(len(images))
        return forward(self, images, *others)

    monkeypatch.setattr(Classifier, "raw_logits", counted)
    return seen


def test_images_that_an_augmentation_left_alone_skip_the_network_and_change_no_output():
    images = load("digits", subset=100).train
    architecture = Architecture(model="small", classes=10, channels=3, image_size=8)
    model = architecture.build().eval()
    context = SimpleNamespace(
        images=images,
        plan=SimpleNamespace(architecture=architecture),
        device=torch.device("cpu"),
        fill="grey",
        is_dense=False,
    )
    sizes = []
    frozen = Frozen(lambda batch: sizes.append(len(batch)) or model(batch), context, np.arange(100))
    changed = frozen.pixels.clone()
    changed[::10] = 255 - changed[::10]
    sizes.clear()
    torch.testing.assert_close(frozen.after(changed), model(changed / 255).detach())
    assert sizes == [16]


def test_a_scored_run_is_not_scored_again_until_its_images_or_weights_change(passes, faa):
    write_folder(Path("photos/train"), {"a": 12, "b": 5})
    write_folder(Path("photos/test"), {"a": 4, "b": 4}, seed=1)
    train_model("photos", yoto=True, **TINY)
    passes.clear()
    first = evaluate("run")
    assert json.loads(faa("eval", "run", "--json")[1]) == json.loads(json.dumps(first.record()))
    assert not passes

    for stored in Path("run/scores").iterdir():
        stored.write_text("{")
    assert evaluate("run") == first
    assert sum(passes) == 8

    Path("photos/test/a/0.png").rename("photos/test/b/9.png")
    assert evaluate("run").test_counts == [3, 5]
    assert json.loads(faa("eval", "run", "--json")[1]) == json.loads(Path("run/eval.json").read_bytes())

    train_model("photos", yoto=True, **TINY | {"run": "other", "seed": 1})
    Path("other/model.safetensors").replace("run/model.safetensors")
    passes.clear()
    evaluate("run")
    assert sum(passes) == 8


def test_predicting_in_chunks_keeps_each_label_with_its_file(monkeypatch):
    train_model(write_folder(Path("photos"), {"a": 12, "b": 12}), **TINY)
    files = sorted(write_photos(Path("new"), [f"{index}.png" for index in range(11)], side=140).iterdir())
    one_by_one = [predict_files("run", file)[0] for file in files]
    monkeypatch.setattr("faa.commands.predict._FILES_AT_ONCE", 3)
    together = predict_files("run", files)
    assert [found.path for found in together] == [found.path for found in one_by_one]
    assert [found.confidence for found in together] == pytest.approx([found.confidence for found in one_by_one])


def test_a_policy_whose_only_symmetry_is_the_mirror_shares_its_trainings_with_crop_flip():
    assert resolve(load_policy("cifar10").only_symmetries()).fingerprint() == resolve("crop-flip").fingerprint()
    mirror = Step(op="FlipX", p=0.5, magnitude=0)
    limited = Policy(always=[mirror], classes={"a": {"FlipX": 0, "Hue": 0.5}, "b": {}}, sub_policies=[[]])
    assert limited.only_symmetries().classes == {"a": {"FlipX": 0}, "b": {}}


@pytest.mark.parametrize("shape", [(4, 9, 9), (4, 9, 9, 3)])
def test_named_images_of_the_right_size_skip_pillow_and_come_out_the_same(shape):
    stored = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    decoding = Decoding(side=9)
    pictures = [to_pillow(image.reshape(9, 9, -1).transpose(2, 0, 1)) for image in stored]
    listing = Listing([Record("", "0", image=image) for image in stored], published=True)
    pixels = decode(listing, decoding, (), Progress()).splits["train"].pixels
    np.testing.assert_array_equal(pixels, list(map(decoding.pixels, pictures)))
