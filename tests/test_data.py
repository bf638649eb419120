import shutil

import numpy as np
import pytest
from conftest import load, write_folder

from faa import InputError
from faa.data.images import Images
from faa.data.split.sampling import even_subset, hold_out, proportional_subset, thin


def labels_of(*counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


def rng():
    return np.random.default_rng(0)


def test_holding_out_is_stratified_and_never_empties_a_class():
    labels = labels_of(50, 3, 2, 1)
    kept, held = hold_out(Images(np.zeros((56, 1, 1, 1)), labels, clusters=np.arange(56)), 0.4, rng().random(56))
    assert sorted([*kept, *held]) == list(range(56))
    assert np.bincount(labels[kept]).tolist() == [30, 2, 1, 1]


def test_subsets_keep_rare_classes():
    labels = labels_of(9000, 1000, 4)
    assert np.bincount(labels[proportional_subset(labels, 504, rng())]).tolist() == [450, 50, 4]
    assert np.bincount(labels[even_subset(labels, 104, rng())]).tolist() == [50, 50, 4]


def test_imbalance_gives_the_published_counts():
    labels = labels_of(*[5000] * 10)
    assert np.bincount(labels[thin(labels, "step:20", rng())]).tolist() == [5000, 250] * 5
    assert np.bincount(labels[thin(labels, "half:10", rng())]).tolist() == [5000] * 5 + [500] * 5
    assert len(thin(labels, "longtail:100", rng())) == 12_406


def test_imbalance_thins_the_training_split_only():
    whole, thinned = load("digits"), load("digits", imbalance="step:20")
    assert thinned.test.fingerprint() == whole.test.fingerprint()
    assert thinned.counts.tolist() == [n // 20 if index % 2 else n for index, n in enumerate(whole.counts)]
    assert len(whole.train) + len(whole.test) == 1797


def test_the_drawn_test_split_is_the_same_at_every_size_and_keeps_copies_together(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"a": 20, "b": 20})
    for file in list(root.glob("a/*")):
        shutil.copy(file, file.with_stem(f"copy of {file.stem}"))
    data = load(root, heard)
    assert data.test.counts(2).tolist() == [8, 4]
    assert not set(data.train.hashes()) & set(data.test.hashes())
    assert "20 image(s) are near-duplicates" in heard.text
    larger = np.asarray(load(root, image_size=24).test.pixels)
    np.testing.assert_allclose(larger.mean((2, 3)), np.asarray(data.test.pixels).mean((2, 3)), atol=0.3)


def test_split_folders_in_any_case_with_sub_folders_and_clutter(tmp_path):
    write_folder(tmp_path / "set/Train", {"cat": 3, "dög": 2, "猫": 2})
    write_folder(tmp_path / "set/Train/cat", {"kittens": 2, ".ipynb_checkpoints": 1}, seed=1)
    write_folder(tmp_path / "set/Train", {"__MACOSX": 1}, seed=2)
    write_folder(tmp_path / "set/VALID", {"cat": 1}, seed=3)
    write_folder(tmp_path / "set/test", {"猫": 2}, seed=4)
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "README.md", "labels.csv"):
        (tmp_path / "set/Train/cat" / name).write_text("clutter")
    data = load(tmp_path / "set")
    assert data.classes == ("cat", "dög", "猫")
    assert data.counts.tolist() == [5, 2, 2]
    assert data.test.labels.tolist() == [2, 2]


def test_a_class_may_be_called_train_and_nothing_is_left_out_unsaid(tmp_path, heard):
    root = write_folder(tmp_path / "vehicles", {"bus": 3, "train": 3})
    assert load(root).classes == ("bus", "train")
    write_folder(root / "train", {"by day": 1}, seed=1)
    with pytest.raises(InputError, match="bus beside it may be classes"):
        load(root)

    for seed, split in enumerate(("Training", "Testing", "extra")):
        write_folder(tmp_path / "set" / split, {"a": 2, "b": 2}, seed)
    shutil.copytree(tmp_path / "set/Training", tmp_path / "set/val")
    (tmp_path / "set/Training/a/scan.DCM").touch()
    data = load(tmp_path / "set", heard)
    assert (data.classes, len(data.test), data.validation) == (("a", "b"), 4, None)
    assert all(text in heard.text for text in ("in extra/a", "(scan.DCM)", "4 validation image(s)"))


def test_a_class_only_in_the_test_split_is_named(tmp_path):
    write_folder(tmp_path / "set/train", {"a": 2, "b": 2})
    write_folder(tmp_path / "set/test", {"a": 1, "stranger": 1})
    with pytest.raises(InputError, match="stranger"):
        load(tmp_path / "set")


def test_broken_files_are_listed_at_once_and_can_be_skipped(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    (root / "a/empty.jpg").touch()
    (root / "b/cut.png").write_bytes((root / "b/0.png").read_bytes()[:200])
    with pytest.raises(InputError, match=r"(?s)empty\.jpg.*cut\.png.*--skip-broken"):
        load(root)
    assert load(root, skip_broken=True).counts.tolist() == [4, 4]


def test_a_name_prefers_the_image_folder_in_the_data_folder(tmp_path):
    write_folder(tmp_path / "data/digits", {"mine": 5, "too": 5})
    assert load("digits").classes == ("mine", "too")
