"""The classes and splits that a folder's layout means."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import advice, load, photo, write_photos
from PIL import Image

from faa import InputError, train_model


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


UNLABELLED = ["test", "test1", "Test_Images", "test/unknown", "test/images", "unlabelled", "no_label"]


@pytest.mark.parametrize("other", UNLABELLED)
def test_unlabelled_images_beside_a_training_split_are_left_out_and_counted(heard, other):
    data = load(lay_out(*pets("train"), other), heard)
    assert (data.classes, len(data.train), len(data.test)) == (("cat", "dog"), 8, 2)
    assert f"5 image(s), in {other}." in heard.text


@pytest.mark.parametrize("only", [None, "*.png"])
@pytest.mark.parametrize("parent", [".", "train", "archive"])
@pytest.mark.parametrize("other", [*UNLABELLED, "submission", "prediction"])
def test_a_folder_among_the_classes_that_may_be_unlabelled_stops_and_either_advice_works(parent, other, only):
    root = lay_out(*pets(parent), f"{parent}/{other}")
    leave_out, keep = advice(root, only=only)
    assert load(root, **leave_out).classes == ("cat", "dog")
    assert set(load(root, **keep).classes) == {"cat", "dog", other.partition("/")[0]}


def test_a_class_called_train_with_sub_folders_loads_with_the_flag_that_is_named():
    root = lay_out("train/steam", "train/diesel", "car")
    assert load(root, **advice(root)[0]).counts.tolist() == [4, 8]


def test_classes_that_only_mention_splits_are_classes():
    root = lay_out("toy_train/a", "toy_train/b", "test_tube/c", "test_tube/d")
    assert load(root).classes == ("test_tube", "toy_train")


@pytest.mark.parametrize(
    "classes",
    [
        ("expired", "forged", "valid"),
        ("racing", "training"),
        ("car", "train"),
        ("beaker", "test_tube"),
        ("runs", "walks"),
        ("0", "1"),
    ],
)
def test_a_class_may_have_a_name_that_is_nearly_reserved(classes):
    assert load(lay_out(*classes)).classes == classes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test"], "a sub-folder for each class or a CSV file"),
        (["train_images", "test_images"], "a CSV file of labels"),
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
        ("{pet}/{n}.jpg", "masks/{pet}{n}.png", "!masks/*"),
        ("{pet}/img_{n}.png", "{pet}/mask_{n}.png", "!mask_*"),
        ("{pet}/{pet}{n}.png", "{pet}/{pet}{n}m.png", "!*m.png"),
        ("images/{pet}/{n}.jpg", "masks/{pet}/{n}.jpg", "!masks/*"),
    ],
)
def test_masks_stop_the_work_and_the_flag_that_is_named_leaves_the_photos(photos, masks, glob):
    places = [{"pet": pet, "n": number} for pet in ("cat", "dog") for number in range(5)]
    root = write_photos(Path("set"), [photos.format(**place) for place in places], side=48)
    for seed, place in enumerate(places):
        (root / masks.format(**place)).parent.mkdir(parents=True, exist_ok=True)
        mask = np.zeros((48, 48), np.uint8)
        mask[8 : 8 + 3 * seed, 16:30] = 255
        Image.fromarray(mask).save(root / masks.format(**place))
    leave_out, keep = advice(root)
    assert (leave_out, keep) == ({"only": glob}, {"only": "*"})
    data = load(root, **leave_out)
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


def test_bilevel_scans_beside_photos_with_the_same_numbers_are_a_class():
    root = write_photos(Path("set"), [f"product/{number}.jpg" for number in range(5)], side=48)
    (root / "shipping_label").mkdir()
    for number in range(5):
        photo(48, 48, seed=number).convert("1").save(root / f"shipping_label/{number}.png")
    assert load(root).classes == ("product", "shipping_label")


@pytest.mark.parametrize("folder", [".", "IMAGES"])
def test_classes_in_the_files_names_load_with_the_flag_that_is_named(faa, folder):
    names = [f"{folder}/{kind}_{number}.jpg" for kind in ("patches", "rolled-in_scale") for number in range(5)]
    root = write_photos(Path("set"), names)
    (settings,) = advice(root)
    assert load(root, **settings).classes == ("patches", "rolled-in_scale")
    flags = ["--label-from", settings["label_from"], "--relabel", "patches=good", "--model", "small", "--epochs", 1]
    assert faa("train", "--dataset", root, *flags, "--run", "run")[0] == 0
    assert json.loads(faa("eval", "run", "--json")[1])["classes"] == ["good", "rolled-in_scale"]
    new = write_photos(Path("new"), ["good/img_1.jpg", "patches/img_2.jpg"])
    assert json.loads(faa("eval", "run", "--dataset", new, "--json")[1])["test_counts"] == [2, 0]


def test_label_from_keeps_the_splits_and_must_fit_every_file():
    names = [f"{split}/{pet}.{n}.jpg" for split in ("train", "test") for pet in ("cat", "dog") for n in range(3)]
    root = write_photos(Path("set"), names)
    data = load(root, label_from="^[a-z]+(?=[.])")
    assert (data.counts.tolist(), data.test.counts(2).tolist(), data.test_is_drawn) == ([3, 3], [3, 3], False)
    with pytest.raises(InputError, match="finds nothing in test/dog.0.jpg"):
        load(root, label_from="cat")


def test_relabel_renames_merges_swaps_and_leaves_out():
    root = lay_out("dent", "good", "scratch", "unsure")
    data = load(root, relabel="dent=defect, scratch=defect,unsure=")
    assert (data.classes, data.counts.tolist(), len(data.test)) == (("defect", "good"), [8, 4], 3)
    swapped = load(root, relabel={"dent": "good", "good": "dent"})
    assert {name[:4] for name in swapped.train.names[swapped.train.labels == 0]} == {"good"}
    with pytest.raises(InputError, match="dnet=…: there is no such class. There are dent, good"):
        load(root, relabel="dnet=defect")
    for wrong in ("dent", "dent=a,dent=b"):
        with pytest.raises(InputError, match="--relabel dent"):
            load(root, relabel=wrong)


def test_labels_that_differ_in_spelling_are_merged_or_kept_apart_as_advised():
    root = lay_out("Cat", "cat ", "dog")
    assert [load(root, **settings).counts.tolist() for settings in advice(root)] == [[8, 4], [4, 4, 4]]


def test_every_file_that_is_left_out_is_counted_whatever_its_name(heard):
    root = lay_out("cat", "dog")
    (root / "scans").mkdir()
    for name in ("scans/IM0001", "scans/1.2.840.113619.2", "scans/a.dcm", "cat/IM0002", "cat/Thumbs.db"):
        (root / name).write_bytes(bytes(128) + b"DICM")
    load(root, heard)
    left_out = "4 file(s) are left out, since they are not images that faa reads"
    assert f"{left_out}: 3 in scans (1.2.840.113619.2), 1 in cat" in heard.text


def test_renamed_files_give_the_same_run():
    root = lay_out("cat", "dog", count=20)
    options = {"model": "small", "width": 4, "epochs": 1, "subset": 24}
    first = train_model(root, **options).run
    for file in list(root.glob("*/*")):
        file.rename(file.with_stem(f"photo-{99 - int(file.stem)}"))
    assert train_model(root, **options).run == first
    again = train_model(root, run="again", **options).run
    assert (again / "model.safetensors").read_bytes() == (first / "model.safetensors").read_bytes()


def test_classes_below_sites_and_splits_stop_and_either_advice_works():
    root = lay_out(*pets("north/train", "north/test", "south/train", "south/test"))
    inner, outer = (load(root, **settings) for settings in advice(root))
    assert (inner.classes, inner.test_is_drawn, outer.classes) == (("cat", "dog"), False, ("north", "south"))


def test_a_stray_folder_beside_the_wrapper_is_pointed_out(heard):
    root = write_photos(lay_out(*pets("PetImages"), count=10), ["docs/banner.png"])
    load(root, heard)
    assert "sub-folders cat, dog make one class. If those are the classes, pass --class-level 2." in heard.text
    assert load(root, class_level=2).classes == ("cat", "dog")
