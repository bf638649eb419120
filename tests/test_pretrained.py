import json
import shlex
from pathlib import Path

import pytest
import timm
import torch
from conftest import write_folder

from faa import InputError, compare_policy, evaluate, fold_film, load_model, search_policy, train_model
from faa.augment.crops import random_resized_crop, random_shrink
from faa.models.architecture import Architecture
from faa.models.beta_range import BetaRange
from faa.models.classifier import save_weights
from faa.models.registry import look_up
from faa.search.features import Features
from faa.seeds import generator
from faa.training.loop import Trainer
from faa.training.plan import training_sides

TINY = "test_resnet"  # timm's smallest, with both kinds of block


@pytest.fixture
def weights():
    """Stands in for a download."""
    network = timm.create_model(TINY, zero_init_last=False).eval()
    Path("weights.safetensors").write_bytes(save_weights(network))
    return network


def test_the_first_step_sees_the_pretrained_network_unchanged_at_every_beta(weights):
    options = {"classes": 1000, "channels": 3, "image_size": 32, "weights": Path("weights.safetensors")}
    model = Architecture(model=TINY, beta_range=BetaRange(), pretrained=True, **options).build(to_train=True).eval()
    images, config = torch.rand(2, 3, 32, 32), weights.pretrained_cfg
    expected = weights(
        (images - torch.tensor(config["mean"]).view(3, 1, 1)) / torch.tensor(config["std"]).view(3, 1, 1)
    )
    for beta in (0.9, 0.99999):
        torch.testing.assert_close(model(images, beta), expected)


def test_a_fine_tuned_model_loads_without_its_starting_weights_and_folds_into_timms_network(weights, tmp_path, heard):
    root = write_folder(tmp_path / "set", {"a": 20, "b": 10})
    trained = train_model(root, model=TINY, weights="weights.safetensors", yoto=True, epochs=2, progress=heard)
    assert "at 96 px" in heard.text
    assert json.loads((trained.run / "run.json").read_text())["settings"]["recipe"]["optimiser"] == "adamw"
    Path("weights.safetensors").unlink()
    folded, images = fold_film(load_model(trained.run, device="cpu")), torch.rand(2, 3, 96, 96)
    torch.testing.assert_close(folded(images), trained.model.cpu()(images), atol=1e-4, rtol=1e-4)
    plain = timm.create_model(TINY, num_classes=2, global_pool="max").eval()
    plain.load_state_dict(folded.network.state_dict())
    torch.testing.assert_close(plain((images - folded.mean) / folded.std), folded(images))


def test_a_fine_tuning_keeps_the_early_blocks_and_the_statistics(weights, tmp_path):
    root = write_folder(tmp_path / "set", {"a": 10, "b": 10})
    after = train_model(root, model=TINY, weights="weights.safetensors", epochs=2).model.network.cpu().state_dict()
    changed = [name for name, before in weights.state_dict().items() if not torch.equal(before, after[name])]
    assert {name.partition(".")[0] for name in changed} == {"layer2", "layer3", "layer4", "fc"}
    assert not any("running" in name for name in changed)


@pytest.mark.parametrize("name", [TINY, "test_vit"])
def test_the_head_is_fitted_before_the_first_step(tmp_path, name):
    Path("weights.safetensors").write_bytes(save_weights(timm.create_model(name)))
    root = write_folder(tmp_path / "set", {"a": 30, "b": 10, "c": 10})
    trained = train_model(root, "none", model=name, weights="weights.safetensors", yoto=True, epochs=1, lr=1e-12)
    assert evaluate(trained).sweep[trained.model.chosen_beta].accuracy == 1


@pytest.mark.parametrize(
    ("name", "on_a_cpu", "on_a_gpu"),
    [
        ("resnet18", 224, 224),
        ("resnet50", 160, 224),
        ("vit_small_patch14_dinov2.lvd142m", 126, 224),  # whole patches of 14 px
        ("resmlp_12_224", 224, 224),  # its weights fit no other size
    ],
)
def test_the_size_of_large_photos_follows_the_network_and_the_hardware(name, on_a_cpu, on_a_gpu, monkeypatch):
    monkeypatch.setattr("faa.training.plan.has_fast_bfloat16", lambda device: True)
    assert training_sides(look_up(name, pretrained=True), torch.device("cpu")).largest == 224
    monkeypatch.setattr("faa.training.plan.has_fast_bfloat16", lambda device: False)
    sides = [training_sides(look_up(name, pretrained=True), torch.device(device)) for device in ("cpu", "cuda")]
    assert [side.nearest_to(3000) for side in sides] == [on_a_cpu, on_a_gpu]


def test_shrinking_keeps_a_mark_in_every_corner():
    images = torch.zeros(300, 1, 100, 100)
    images[:, :, :2, :2] = images[:, :, -2:, -2:] = 1
    shrunk = random_shrink(images, generator(0))
    assert min(shrunk[..., :40, :40].amax((1, 2, 3)).min(), shrunk[..., -40:, -40:].amax((1, 2, 3)).min()) > 0.7
    assert len(shrunk.flatten(1).argmax(1).unique()) > 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "test_vit", "yoto": True, "preset": "paper"}, "ResNet's blocks"),
        ({"weights": "weights.safetensors"}, "doesn't hold weights of timm's resnet18"),
        ({"model": lambda classes: torch.nn.Linear(5, classes)}, "fails on images of 12 px"),
    ],
)
def test_a_network_that_cannot_work_is_refused_before_a_run_folder_is_made(weights, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_model(write_folder(tmp_path / "set", {"a": 5, "b": 5}), **options)
    assert not Path("runs").exists()


def test_photos_keep_their_size_and_get_a_stem_to_suit(tmp_path):
    model = train_model(write_folder(tmp_path / "set", {"a": 3, "b": 3}, side=140), width=2, epochs=1).model.cpu()
    assert model.network.stem(torch.rand(1, 3, 128, 128)).shape[2:] == (32, 32)


def test_the_crop_of_a_photo_keeps_half_of_it_or_more_and_stays_inside():
    ramp = torch.linspace(0, 1, 100).expand(200, 1, 100, 100)
    rows = random_resized_crop(ramp, generator(0))[:, 0, 0]
    widths = rows[:, -1] - rows[:, 0]
    assert (rows.diff() >= 0).all()
    assert 0.6 < widths.min() < 0.7 < 0.95 < widths.max()


def test_a_search_and_a_comparison_start_from_pretrained_weights_too(weights, tmp_path, monkeypatch):
    first_layers, epoch = [], Trainer.run_epoch

    def noting(self, *arguments):
        first_layers.append(next(self.model.parameters()).detach().clone())
        epoch(self, *arguments)

    monkeypatch.setattr(Trainer, "run_epoch", noting)
    root = write_folder(tmp_path / "set", {"a": 10, "b": 10})
    options = {"model": TINY, "weights": "weights.safetensors", "workers": 1, "device": "cpu"}
    policy = search_policy(root, folds=1, rounds=1, trials=2, top=1, run="search", **options)
    assert not first_layers
    assert "has an R² of" in policy.provenance["findings"][0]
    assert len(policy.sub_policies) == 1
    assert len(search_policy(root, folds=1, trials=1, top=1, objective="mean-loss", **options).sub_policies) == 5
    with pytest.raises(InputError, match="doesn't train a pretrained network"):
        search_policy(root, epochs=1, **options)
    compare_policy(root, policy, seeds=1, epochs=1, **options)
    assert policy.provenance["dataset"]["image_size"] == 96
    assert [torch.equal(layer, next(weights.parameters())) for layer in first_layers] == [True] * 6


@pytest.mark.parametrize("kept", ["nothing", "all but one", "all but the head"])
def test_a_file_of_weights_must_hold_the_whole_backbone(weights, tmp_path, kept):
    tensors = {name: value for name, value in weights.state_dict().items() if not name.startswith("fc.")}
    if kept == "nothing":  # as in a run's own model.safetensors
        tensors = {f"network.{name}": value for name, value in tensors.items()}
    elif kept == "all but one":
        del tensors["layer2.0.bn1.running_mean"]
    torch.save(tensors, "weights.pth")
    options = {"model": TINY, "weights": "weights.pth", "epochs": 1, "image_size": 32}
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    if kept == "all but the head":
        assert torch.equal(train_model(root, **options).model.network.conv1[0].weight.cpu(), weights.conv1[0].weight)
    else:
        with pytest.raises(InputError, match=r"weights.pth lacks \d+ of the tensors"):
            train_model(root, **options)


def test_the_next_command_runs_as_printed_with_the_same_network_and_data(weights, faa):
    write_folder(Path("my data/digits"), {"a": 10, "b": 10})
    flags = ["--model", TINY, "--weights", "weights.safetensors", "--data-dir", "my data"]
    out = faa("search", "--dataset", "digits", *flags, "--folds", 1, "--trials", 2, "--top", 1, "--workers", 1)[1]
    command = shlex.split(out.partition("Next: faa ")[2])
    assert command[-6:] == flags
    assert json.loads(faa(*command, "--epochs", 1, "--json")[1])["classes"] == ["a", "b"]


def test_where_the_middle_layer_explains_nothing_a_search_looks_at_the_heads_input(weights, heard, monkeypatch):
    widths, call = [], Features.__call__
    monkeypatch.setattr(Features, "__call__", lambda *given: widths.append((out := call(*given)).shape[1]) or out)
    noise = (torch.rand(40, 3, 32, 32), torch.arange(40) % 2)
    search_policy(noise, model=TINY, weights="weights.safetensors", image_size=32, folds=1, progress=heard)
    assert "Trying 32 px, and the last layer" in heard.text
    assert widths[0] != widths[-1] == weights.num_features


def test_a_pretrained_search_with_the_usual_five_folds_is_not_taken_for_one_with_its_own_two(weights):
    options = {"model": TINY, "weights": "weights.safetensors", "image_size": 32, "trials": 1, "top": 1}
    write_folder(Path("set"), {"a": 12, "b": 12})
    policies = [search_policy("set", **options, **more) for more in ({}, {"folds": 5})]
    assert [policy.provenance["settings"]["folds"] for policy in policies] == [2, 5]
