"""Data as users of torchvision, Hugging Face and MedMNIST have it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import load, photo, write_folder
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset, random_split
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from faa import InputError, evaluate, predict_files, search_policy, train_model

PHOTOS = [photo(12, 12, seed=seed) for seed in range(30)]
ARRAYS, LABELS = np.stack(PHOTOS), np.arange(30) % 2


class Rows(Dataset):
    def __init__(self, rows, **attributes):
        self.rows = list(rows)
        vars(self).update(attributes)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.rows[row]


def contents(data):
    """Each image's class, by its pixels."""
    parts = [part for part in (data.train, data.validation, data.test) if part]
    return {
        image.transpose(1, 2, 0).tobytes(): data.classes[label]
        for part in parts
        for image, label in zip(part.pixels, part.labels, strict=True)
    }


def hub_rows(rows=slice(None), labels=LABELS):
    items = [{"id": row, "img": image, "label": int(labels[row])} for row, image in enumerate(PHOTOS)]
    return Rows(items[rows], features={"label": SimpleNamespace(names=["dog", "cat"])})


@pytest.mark.parametrize(
    ("dataset", "names"),
    [
        (hub_rows(), ["dog", "cat"]),
        ({"train": hub_rows(slice(20)), "test": hub_rows(slice(20, None))}, ["dog", "cat"]),
        (Rows(zip(PHOTOS, LABELS[:, None], strict=True), info={"label": {"0": "dog", "1": "cat"}}), ["dog", "cat"]),
        ([{"image": image, "label": "ab"[label]} for image, label in zip(ARRAYS, LABELS, strict=True)], "ab"),
        (list(zip(ARRAYS, LABELS, strict=True)), "01"),
        ((ARRAYS, LABELS + 1), "12"),
        ((ARRAYS / 255, np.eye(2)[LABELS]), "01"),
        (TensorDataset(torch.tensor(ARRAYS).permute(0, 3, 1, 2), torch.tensor(LABELS)[:, None].float()), "01"),
        (ConcatDataset([hub_rows(slice(9)), Subset(hub_rows(), range(9, 30))]), ["dog", "cat"]),
    ],
)
def test_every_form_gives_the_same_images_with_their_class_names(dataset, names):
    assert contents(load(dataset)) == {
        image.tobytes(): names[label] for image, label in zip(ARRAYS, LABELS, strict=True)
    }


@pytest.mark.parametrize("pattern", ["{split}_images {split}_labels", "x_{split} y_{split}"])
def test_an_npz_file_keeps_its_splits_and_its_one_channel(pattern):
    arrays = {}
    for split, rows in {"train": slice(20), "val": slice(20, 24), "test": slice(24, 30)}.items():
        arrays |= zip(pattern.format(split=split).split(), (ARRAYS[rows, ..., 0], LABELS[rows, None]), strict=True)
    np.savez_compressed("medical.npz", **arrays)
    data = load("medical.npz")
    assert (len(data.train), len(data.validation), data.test_is_drawn) == (20, 4, False)
    assert (data.test.pixels == ARRAYS[24:, None, ..., 0]).all()
    assert evaluate(train_model("medical.npz", model="small", epochs=1).run).test_counts == [3, 3]


def test_a_random_split_of_an_image_folder_keeps_the_folders_names(tmp_path):
    root = write_folder(tmp_path / "set", {"1": 30, "10": 30, "2": 30})
    train, test = random_split(ImageFolder(root), [0.8, 0.2])
    trained = train_model(train, test=test, model="small", epochs=30)
    assert {row.label for row in predict_files(trained.run, root / "10")} == {"10"}
    assert (len(trained.data.train), sum(evaluate(trained.run, dataset=test).test_counts)) == (72, 18)
    with pytest.raises(InputError, match="has learned from all 72"):
        evaluate(trained.run, dataset=train)
    with pytest.raises(InputError, match="dataset="):
        evaluate(trained.run)


def test_labels_that_a_transform_has_changed_lose_the_folders_names(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5, "c": 5})
    assert load(ImageFolder(root, target_transform=lambda label: label > 0)).classes == ("0", "1")
    assert load(ImageFolder(root, target_transform=torch.tensor)).classes == ("a", "b", "c")


def test_separate_sets_are_matched_by_their_class_names(tmp_path):
    train = ImageFolder(write_folder(tmp_path / "train", {"a": 5, "b": 5, "c": 5}))
    validation = ImageFolder(write_folder(tmp_path / "val", {"c": 2}, seed=1))
    data = load(train, validation=validation, test=write_folder(tmp_path / "held", {"b": 3, "c": 1}, seed=2))
    assert (data.validation.labels.tolist(), data.test.labels.tolist()) == ([2, 2], [1, 1, 1, 2])
    assert load(train, test=(ARRAYS[:4], [2, 2, 0, 1])).test.labels.tolist() == [2, 2, 0, 1]


def test_an_unlabelled_test_split_is_left_out(heard):
    data = load({"train": hub_rows(slice(20)), "test": hub_rows(slice(20, None), labels=[-1] * 30)}, heard)
    assert (len(data.train), len(data.test), "no labels: the test split" in heard.text) == (16, 4, True)


def test_groups_from_python_stay_on_one_side():
    rows = [{"image": image, "label": row % 2, "patient_id": row // 6} for row, image in enumerate(PHOTOS)]
    with pytest.raises(InputError, match="--columns group=patient_id"):
        load(rows)
    for data in (load(rows, columns="group=patient_id"), load((ARRAYS, LABELS), groups=torch.arange(30) // 6)):
        assert (len(set(data.test.groups)), len(data.test)) == (1, 6)


def test_the_size_is_the_median_and_not_the_first_images():
    assert load([(photo(6, 6), 0), *((photo(20, 20, seed=seed), seed % 2) for seed in range(1, 20))]).image_size == 20


def test_tensors_keep_their_pixels_and_channels():
    levels = torch.randint(256, (20, 1, 8, 8), dtype=torch.uint8)
    assert set(contents(load(TensorDataset(levels / 255, torch.arange(20) % 2)))) == {
        i.numpy().tobytes() for i in levels
    }


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (TensorDataset(torch.randn(20, 3, 8, 8), torch.arange(20) % 2), {}, "normalised"),
        ((np.zeros((4, 28, 28, 28), np.uint8), [0, 1, 0, 1]), {}, r"shape \(28, 28, 28\)"),
        ((ARRAYS, np.ones((30, 3))), {}, "not one class's index"),
        ((ARRAYS, LABELS / 3), {}, "not one class's index"),
        ((ARRAYS, LABELS[:5]), {}, "30 images but 5 labels"),
        ((ARRAYS, LABELS), {"groups": [1, 2]}, "2 entries for 30 images"),
        ({"arr_0": ARRAYS, "arr_1": LABELS}, {}, "Call them train_images and train_labels"),
        (hub_rows(labels=LABELS - 1), {}, "the label -1"),
        ([], {}, "empty"),
        (7, {}, "not a data set"),
    ],
)
def test_python_data_that_cannot_be_read_says_why(dataset, options, message):
    with pytest.raises(InputError, match=message):
        load(dataset, **options)


def test_an_npz_file_is_never_unpickled():
    np.savez("objects.npz", images=np.array([Path()], object), labels=[0])
    with pytest.raises(InputError, match="plain arrays"):
        load("objects.npz")


def test_shuffled_pandas_columns_go_by_position(tmp_path):
    files = sorted(write_folder(tmp_path / "set", {"a": 10, "b": 10}).glob("*/*"))
    table = pd.DataFrame({"path": map(str, files), "label": [file.parent.name for file in files]})
    shuffled = table.sample(frac=1, random_state=0)
    assert contents(load((shuffled.path, shuffled.label))) == contents(load(ImageFolder(tmp_path / "set")))


def test_numbers_in_a_test_set_are_never_renumbered():
    assert load((ARRAYS[:20], LABELS[:20] + 1), test=(ARRAYS[20:22], [1, 2])).test.labels.tolist() == [0, 1]
    with pytest.raises(InputError, match="No training image is of the class.* 0"):
        load((ARRAYS[:20], LABELS[:20] + 1), test=(ARRAYS[20:22], [0, 1]))


def test_an_npz_files_groups_are_read_and_its_other_arrays_named(heard):
    np.savez("set.npz", images=ARRAYS, labels=LABELS, patient_ids=np.arange(30) // 6, age=LABELS)
    assert len(set(load("set.npz", heard).test.groups)) == 1
    assert "Unused arrays: age." in heard.text


def test_a_dark_frame_of_integers_has_the_scale_of_the_others():
    frames = ARRAYS[..., 0].astype(np.int32) * np.where(np.arange(30) % 3, 16, 1)[:, None, None]
    means = np.sort(load((frames, LABELS)).train.pixels.mean((1, 2, 3)))
    assert means[0] < 12 < 100 < means[-1]


def test_an_image_folder_is_named_by_its_class_to_idx(tmp_path):
    class Reordered(ImageFolder):
        def find_classes(self, directory):
            return ["a", "b", "c"], {"a": 2, "b": 0, "c": 1}

    root = write_folder(tmp_path / "set", {"a": 5, "b": 5, "c": 5})
    assert contents(load(Reordered(root))) == contents(load(ImageFolder(root)))


def test_a_dataset_with_a_random_transform_stops_and_loads_without_it(tmp_path):
    dataset = ImageFolder(write_folder(tmp_path / "set", {"a": 10, "b": 10}), v2.RandomHorizontalFlip())
    with pytest.raises(InputError, match="another image each time.*transform=None"):
        load(Subset(dataset, range(20)))
    dataset.transform = None
    assert len(load(dataset).train) == 16


def test_a_generator_is_read_once_though_the_search_looks_again_at_a_larger_size(heard):
    noise = np.random.default_rng(0).integers(256, size=(40, 64, 64, 3), dtype=np.uint8)
    items = ((image, row % 2) for row, image in enumerate(noise))
    search_policy(items, folds=1, epochs=1, width=4, slice=8, workers=1, progress=heard)
    assert "Trying 64 px" in heard.text
