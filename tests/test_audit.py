"""`faa audit`, the cache of frozen features, and fitting only a head."""

import csv
import json
import re
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from conftest import write_folder

from faa import InputError, audit_labels, evaluate, search_policy, train_model
from faa.commands.settings import TrainSettings
from faa.data.decode.cache import features_file
from faa.models.classifier import save_weights
from faa.models.registry import DINOV2
from faa.training.features import Extractor

NETWORK = {"model": "test_vit", "weights": "weights.safetensors", "device": "cpu"}
FLAGS = [word for name, value in NETWORK.items() for word in (f"--{name}", value)]


@pytest.fixture(autouse=True)
def weights(isolated):
    """Stands in for a download."""
    Path("weights.safetensors").write_bytes(save_weights(timm.create_model("test_vit")))


@pytest.fixture
def passes(monkeypatch):
    """The sizes of the batches that go through a frozen network."""
    sizes, from_pixels = [], Extractor.from_pixels

    def counted(self, pixels):
        sizes.append(len(pixels))
        return from_pixels(self, pixels)

    monkeypatch.setattr(Extractor, "from_pixels", counted)
    return sizes


def test_wrong_labels_of_all_splits_come_first_with_their_true_class_and_no_file_changes(faa):
    for seed, split in enumerate(("train", "test")):
        write_folder(Path("set", split), {"<b>": 30, "=a": 30, "c": 15}, seed)
    moves = {"train/<b>/0.png": "train/c/x.png", "train/c/1.png": "train/=a/y.png", "test/=a/2.png": "test/<b>/z.png"}
    for old, new in moves.items():
        Path("set", old).rename(Path("set", new))
    before = {file: file.read_bytes() for file in Path("set").rglob("*") if file.is_file()}
    result = json.loads(faa("audit", "--dataset", "set", *FLAGS, "--json")[1])
    suspects = result["suspects"]
    expected = {(f"set/{new}", new.split("/")[1], old.split("/")[1]) for old, new in moves.items()}
    assert {(each["path"], each["label"], each["suggested"]) for each in suspects[:3]} == expected
    assert [each["score"] for each in suspects] == sorted((each["score"] for each in suspects), reverse=True)
    assert {file: file.read_bytes() for file in Path("set").rglob("*") if file.is_file()} == before
    with Path(result["file"]).open() as file:
        header, *rows = csv.reader(file)
    assert header == ["path", "label", "suggested", "score"]
    assert len(rows) == len(suspects)
    assert "'=a" in {row[1] for row in rows}
    page = Path(result["page"]).read_text(encoding="utf-8")
    assert page.count("<figure") == len(suspects)
    assert "Labelled <b>&lt;b&gt;</b>" in page


def test_clean_labels_give_an_empty_list(faa):
    write_folder(Path("set"), {"a": 20, "b": 20})
    code, out, _ = faa("audit", "--dataset", "set", *FLAGS)
    assert (code, out.split()[:3]) == (0, ["0", "of", "40"])


def test_an_audit_refuses_too_few_images_and_an_output_that_is_its_table():
    root = write_folder(Path("set"), {"a": 2, "b": 2})
    with pytest.raises(InputError, match="5 or more"):
        audit_labels(root, **NETWORK)
    files = sorted(root.glob("*/*"))
    pd.DataFrame({"path": files, "label": [file.parent.name for file in files]}).to_csv("labels.csv", index=False)
    with pytest.raises(InputError, match="one of the files that this command reads"):
        audit_labels("labels.csv", out="labels.csv", **NETWORK)


def test_an_images_features_are_computed_once_for_the_audit_and_all_heads(passes, faa):
    root = write_folder(Path("set"), {"a": 20, "b": 10})
    audit_labels(root, **NETWORK)
    assert sum(passes) == 30
    train_model(root, epochs=0, folds=3, workers=1, **NETWORK)
    train_model(root, epochs=1, yoto=True, **NETWORK)
    assert sum(passes) == 30

    Path("weights.safetensors").write_bytes(save_weights(timm.create_model("test_vit")))
    audit_labels(root, **NETWORK)
    assert sum(passes) == 60
    (root / "a/0.png").unlink()
    faa("inspect", "--dataset", root)
    assert not features_file().exists()
    audit_labels(root, **NETWORK)
    faa("clear-cache")
    assert not features_file().exists()


def test_a_search_finds_the_same_with_cached_features_and_in_fewer_passes(passes):
    root = write_folder(Path("set"), {"a": 20, "b": 20})
    policies, counts = [], []
    for run in ("cold", "warm"):
        policies.append(search_policy(root, folds=2, trials=3, top=2, workers=1, run=run, **NETWORK))
        counts.append(sum(passes) - sum(counts))
    assert policies[0].sub_policies == policies[1].sub_policies
    assert counts[0] - counts[1] == 32


def test_no_epoch_fits_the_head_and_nothing_else(heard):
    root = write_folder(Path("set"), {"a": 40, "b": 10, "c": 10})
    trained = train_model(root, "crop-flip", epochs=0, yoto=True, image_size=160, progress=heard, **NETWORK)
    start = timm.models.load_state_dict("weights.safetensors")
    after = trained.model.network.state_dict()
    assert {name for name in start if not torch.equal(start[name], after[name])} == {"head.weight", "head.bias"}
    assert evaluate(trained.run).sweep[trained.model.chosen_beta].accuracy == 1
    assert "Fitting only the head of test_vit, on 48 images" in heard.text
    with pytest.raises(InputError, match="Add --pretrained"):
        train_model(root, epochs=0)


@pytest.mark.parametrize(("seconds_per_image", "images"), [(0.5, "48"), (5, "[1-3]\\d")])
def test_a_short_budget_fits_only_the_head_on_as_many_images_as_it_allows(
    monkeypatch, heard, seconds_per_image, images
):
    monkeypatch.setattr("faa.commands.training_job.seconds_per_image", lambda *arguments: seconds_per_image)
    trained = train_model(write_folder(Path("set"), {"a": 40, "b": 20}), time_budget="5m", progress=heard, **NETWORK)
    assert re.search(f"Fitting only the head of test_vit, on {images} images", heard.text)
    assert evaluate(trained).sweep[0].accuracy == 1


def test_pretrained_means_dinov2_unless_a_name_or_a_file_says_otherwise():
    Path("resnet.safetensors").write_bytes(save_weights(timm.create_model("test_resnet")))

    def network(**options):
        return TrainSettings(**options).network.name

    assert network(pretrained=True) == network(weights="weights.safetensors") == DINOV2
    assert network(pretrained=True, model="resnet18") == network(weights="resnet.safetensors") == "resnet18.a1_in1k"
    assert network() == "resnet18"


@pytest.mark.parametrize(("side", "is_said"), [(32, False), (128, True)])
def test_a_training_from_scratch_on_photos_says_what_pretraining_would_gain(heard, side, is_said):
    train_model(write_folder(Path("set"), {"a": 3, "b": 3}, side=side), width=2, epochs=1, progress=heard)
    assert ("--pretrained is likely to gain" in heard.text) == is_said
