"""`faa train --weights RUN`."""

import shutil
from pathlib import Path

import pytest
import timm
import torch
from conftest import write_folder, write_photos
from PIL import Image

from faa import InputError, evaluate, fold_film, search_policy, train_model
from faa.models.classifier import save_weights

TINY = {"model": "small", "width": 4, "epochs": 1, "device": "cpu"}


def photos(folder, classes, numbers):
    return write_photos(Path(folder), [f"{name}/{number}.png" for name in classes for number in numbers])


@pytest.mark.parametrize(
    "start", [{"model": "small", "width": 8}, {"model": "test_resnet", "weights": "w.safetensors"}]
)
def test_a_run_goes_on_from_the_earlier_network_with_other_classes(start, heard):
    Path("w.safetensors").write_bytes(save_weights(timm.create_model("test_resnet")))
    old = write_folder(Path("old"), {"b": 20, "c": 20, "gone": 10})
    earlier = train_model(old, epochs=3, yoto=True, image_size=32, fit="pad", device="cpu", **start)
    Path("w.safetensors").unlink()
    new = write_folder(Path("new"), {"a": 20, "b": 20, "c": 20, "d": 20}, seed=1)
    later = train_model(new, weights=earlier, epochs=1, lr=1e-9, device="cpu", progress=heard)
    assert later.data.decoding == earlier.data.decoding
    before, after = (list(fold_film(each.model).network.parameters())[:-2] for each in (earlier, later))
    torch.testing.assert_close(after, before)
    assert torch.equal(later.model.mean, earlier.model.mean)
    assert evaluate(later.run).sweep[0].accuracy > 0.7
    assert "a, d." in heard.text
    assert "has no images of gone" in heard.text


def test_nothing_that_any_earlier_run_has_learned_is_ever_scored(heard):
    photos("first/train", "ab", range(10))
    photos("first/test", "ab", range(10, 12))
    train_model("first", run="1", **TINY)
    for generation in (2, 3):
        photos(f"set{generation}/train", "ab", range(10 * generation, 10 * generation + 10))
        test = photos(f"set{generation}/test", "ab", [0, 10, 100])
        Image.open("first/train/a/1.png").save(test / "a/renamed.bmp")
        shutil.copy("first/train/a/2.png", test / "b/relabelled.png")
        trained = train_model(
            f"set{generation}", weights=f"{generation - 1}", run=f"{generation}", progress=heard, **TINY
        )
        assert sorted(trained.data.test.names) == [f"test/{name}/{n}.png" for name in "ab" for n in (10, 100)]
        result = evaluate(trained.run)
        assert (sum(result.test_counts), result.left_out) == (4, 4)
    assert "has learned from 4 test image(s)" in heard.text
    with pytest.raises(InputError, match="has learned from all 20"):
        evaluate("3", dataset="first/train")


def test_copies_of_what_a_run_two_steps_back_has_learned_are_left_out_and_its_test_images_can_be_scored():
    first = train_model(photos("first", "ab", range(10)), run="1", **TINY)
    train_model(photos("second", "ab", range(20, 30)), weights="1", run="2", **TINY)
    assert sum(evaluate("2", dataset="first").test_counts) == len(first.data.test) == 4
    photos("third/train", "ab", range(40, 50))
    test = photos("third/test", "ab", [60])
    Image.open(Path("first", first.data.train.names[0])).resize((48, 48)).save(test / "a/enlarged.png")
    assert len(train_model("third", weights="2", **TINY).data.left_out) == 1


def test_a_class_that_only_the_earlier_run_has_images_of_is_named(heard):
    photos("set/train", "ab", range(10))
    photos("set/test", "abc", [10])
    train_model("set", relabel="c=", run="earlier", **TINY)
    photos("set/train", "bc", range(20, 30))
    with pytest.raises(InputError, match="has 0 validation image.* or drop --weights"):
        train_model("set", weights="earlier", recall="a=0.5", **TINY)
    train_model("set", weights="earlier", hold_out=0.3, progress=heard, **TINY)
    assert "20 image(s) can't validate" in heard.text
    assert "No validation image is of a," in heard.text


def test_a_named_data_sets_test_images_stay_out_too():
    digits = train_model("digits", **TINY).data
    earlier = train_model((digits.test.pixels[:200], digits.test.labels[:200]), run="earlier", **TINY)
    later = train_model("digits", weights="earlier", **TINY)
    assert evaluate(later.run).left_out == len(later.data.left_out) >= len(earlier.data.train)


@pytest.mark.parametrize(("options", "validated"), [({"folds": 2, "workers": 1}, 20), ({"hold_out": 0.5}, 10)])
def test_only_new_images_validate(options, validated):
    photos("set/train", "ab", range(10))
    photos("set/test", "ab", range(10, 12))
    train_model("set", run="earlier", **TINY)
    with pytest.raises(InputError, match="none can validate"):
        train_model("set", weights="earlier", **options, **TINY)
    photos("set/train", "ab", range(20, 30))
    assert evaluate(train_model("set", weights="earlier", **options, **TINY)).validation.record()["images"] == validated


def test_a_validation_split_serves_again():
    for split, numbers in {"train": range(10), "val": range(10, 15), "test": range(15, 17)}.items():
        photos(f"set/{split}", "ab", numbers)
    train_model("set", run="earlier", yoto=True, **TINY)
    assert len(train_model("set", weights="earlier", **TINY).data.validation) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "resnet18"}, "holds small"),
        ({"pretrained": True}, "holds small"),
        ({"width": 8}, "--width is 4"),
        ({"image_size": 16}, "--image-size is 12"),
        ({"preset": "paper"}, "trains from scratch"),
        ({"weights": "set"}, "not a folder that `faa train` wrote"),
    ],
)
def test_what_cannot_change_is_refused(options, message):
    train_model(write_folder(Path("set"), {"a": 5, "b": 5}), run="earlier", **TINY)
    with pytest.raises(InputError, match=message):
        train_model("set", **{"weights": "earlier"} | options)
    with pytest.raises(InputError, match="only `faa train`"):
        search_policy("set", weights="earlier")
    assert not Path("runs").exists()


def test_a_continued_run_notices_that_its_moved_data_set_has_lost_test_images():
    train_model(photos("first", "ab", range(10)), run="1", **TINY)
    later = train_model(photos("second", "ab", range(20, 40)), weights="1", run="2", **TINY)
    Path("second").rename("moved")
    Path("moved", later.data.test.names[0]).unlink()
    with pytest.raises(InputError, match="held out for testing are gone"):
        evaluate("2", dataset="moved")
