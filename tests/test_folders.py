"""The classes and splits that a folder's layout means."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import load, photo, write_photos
from PIL import Image

from faa import InputError


def lay_out(*folders, count=5):
    names = [f"{folder}/{number}.png" for folder in folders for number in range(count)]
    return write_photos(Path("set"), names)


def pets(*parents):
    return [f"{parent}/{pet}" for parent in parents for pet in ("cat", "dog")]


@pytest.mark.parametrize(
    "folders",
    [
        pets("training_set", "test_set"),
        pets("TrainData", "TestData"),
        pets("pets_train", "pets_test"),
        pets("archive/pets/train", "archive/pets/test"),
        [*pets("seg_train/seg_train", "seg_test/seg_test"), "seg_pred/seg_pred"],
        ["cat/train", "cat/test", "dog/train", "dog/test"],
        ["cat", "dog", *pets("test")],
    ],
)
def test_splits_are_told_from_classes(folders):
    data = load(lay_out(*folders))
    assert (data.classes, data.counts.tolist(), data.test_is_drawn) == (("cat", "dog"), [5, 5], False)
    assert all("test" in name.lower() for name in data.test.names)
    assert data.test.counts(2).tolist() == [5, 5]


@pytest.mark.parametrize("folders", [["cat", "dog"], pets("train")])
@pytest.mark.parametrize("other", ["test", "test1", "Test_Images", "test/unknown", "test/images", "unlabelled"])
def test_unlabelled_images_are_never_a_class(heard, folders, other):
    data = load(lay_out(*folders, other), heard)
    assert (data.classes, len(data.train), len(data.test)) == (("cat", "dog"), 8, 2)
    assert other.partition("/")[0] in heard.text
    assert "Classes: cat, dog." in heard.text


@pytest.mark.parametrize("classes", [("invalid", "valid"), ("beaker", "test_tube"), ("runs", "walks"), ("0", "1")])
def test_a_class_may_have_a_name_that_is_nearly_reserved(classes):
    assert load(lay_out(*classes)).classes == classes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test"], "test, train, with no sub-folder for each class and no CSV file"),
        (["train_images", "test_images"], "no CSV file of labels"),
        (["control", "test"], "--class-level 1"),
        (pets("site1", "site2"), "site1, site2 have the same sub-folders: cat, dog. Pass --class-level"),
        ([*pets("train/north", "train/south"), *pets("test")], "north, south have the same sub-folders"),
        (pets("train", "training"), "two folders for one split"),
        (pets("test"), "no training images"),
        (["cat", "dog", *pets("copy")], r"copy holds cat, dog.*--only '!\*copy/\*'"),
        (["cat"], "one class"),
        (["Cat", "cat ", "dog"], "'Cat' and 'cat '"),
    ],
)
def test_a_layout_that_could_mean_two_things_stops(folders, message):
    with pytest.raises(InputError, match=message):
        load(lay_out(*folders))


def test_the_class_level_settles_which_folders_are_classes():
    root = lay_out(*pets("site1", "site2"))
    assert load(root, class_level=1).classes == ("site1", "site2")
    assert load(root, class_level=2).classes == ("cat", "dog")


def test_what_faa_wrote_inside_the_data_folder_is_never_a_class(faa, monkeypatch):
    monkeypatch.chdir(lay_out("cat", "dog"))
    commands = ["inspect", "show crop", "train --model small --epochs 1 --run mine", "train --model small --epochs 1"]
    assert [faa(*command.split(), "--dataset", ".")[0] for command in commands] == [0] * 4
    assert [faa("eval", run)[0] for run in ("mine", *Path("runs").glob("train-*"))] == [0, 0]
    assert load(".").classes == ("cat", "dog")


def test_a_link_that_leads_back_up_adds_no_image():
    root = lay_out("cat", "dog")
    (root / "cat/up").symlink_to(root.resolve())
    (root / "dog/itself").symlink_to("itself")
    assert load(root).counts.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("photos", "masks", "glob"),
    [
        ("{pet}/{n}.jpg", "{pet}/{n}.png", "*.jpg"),
        ("{pet}/Imgs/{n}.bmp", "{pet}/Imgs/{n}.png", "*.bmp"),
        ("{pet}/{n}.png", "{pet}/{n}_mask.png", "!*_mask*"),
        ("{pet}/images/{n}.png", "{pet}/masks/{n}.png", "!*/masks/*"),
        ("{pet}/{n}.png", "{pet}_masks/{n}.png", "!*masks/*"),
        ("{pet}/{n}.jpg", "masks/{pet}{n}.png", "*.jpg"),
        ("{pet}/img_{n}.png", "{pet}/mask_{n}.png", "!*mask*"),
        ("{pet}/{pet}{n}.png", "{pet}/{pet}{n}m.png", "!*m.png"),
        ("images/{pet}/{n}.jpg", "masks/{pet}/{n}.jpg", "!masks/*"),
    ],
)
def test_masks_stop_the_work_and_the_flag_that_is_named_leaves_the_photos(faa, photos, masks, glob):
    places = [{"pet": pet, "n": number} for pet in ("cat", "dog") for number in range(5)]
    root = write_photos(Path("set"), [photos.format(**place) for place in places], side=48)
    for seed, place in enumerate(places):
        (root / masks.format(**place)).parent.mkdir(parents=True, exist_ok=True)
        mask = np.zeros((48, 48), np.uint8)
        mask[8 : 8 + 3 * seed, 16:30] = 255
        Image.fromarray(mask).save(root / masks.format(**place))
    code, _, err = faa("search", "--dataset", root)
    assert (code, f"--only {shlex.quote(glob)}" in err, Path("runs").exists()) == (2, True, False)
    data = load(root, only=glob)
    assert data.classes == ("cat", "dog")
    assert {*data.train.names, *data.test.names} == {photos.format(**place) for place in places}


def test_two_photos_with_one_stem_and_classes_about_masks_are_no_masks():
    root = lay_out("mask", "no_mask")
    for number in range(5):
        photo(seed=number).save(root / f"mask/{number}.jpg")
    assert load(root).counts.tolist() == [8, 4]


def test_a_policy_and_a_run_remember_how_their_data_is_read(faa):
    root = write_photos(Path("set"), [f"{pet}/p{n // 2}_{n}.jpg" for pet in ("cat", "dog") for n in range(10)])
    (root / "cat/broken.png").touch()
    flags = ["--only", "*.jpg", "--group-by", r"^(p\d+)_", "--fit", "pad"]
    tiny = "--folds 1 --rounds 1 --trials 2 --top 1 --epochs 1 --width 4 --workers 1"
    assert faa("search", "--dataset", root, *flags, *tiny.split())[0] == 0
    assert faa("train", "--policy", "policies/set.json", "--width", 2, "--epochs", 1, "--run", "run")[0] == 0
    assert faa("eval", "run")[0] == 0
    assert '"fit": "pad"' in Path("run/run.json").read_text()
    tested = {
        name.split("/")[1].partition("_")[0] for *_, name in json.loads(Path("run/split.json").read_text())["test"]
    }
    assert len(tested) == 1


def test_a_group_pattern_must_fit_every_file():
    with pytest.raises(InputError, match=r"finds nothing in cat/0.png"):
        load(lay_out("cat", "dog"), group_by="patient\\d+")
