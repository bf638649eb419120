import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import photo, write_folder
from scipy import linalg
from torch import nn

from faa import InputError, RunError, evaluate, load_model, train_model
from faa.augment.baselines import resolve
from faa.augment.crops import random_crop, shift_cutout, shift_scale_rotate
from faa.augment.policy import Policy
from faa.data.images import Images
from faa.evaluation.curves import area_under_roc
from faa.evaluation.metrics import minor_classes, score
from faa.models.architecture import Architecture
from faa.seeds import generator
from faa.training.batches import BatchStage, DeviceDataset, epoch_batches
from faa.training.loop import Trainer
from faa.training.muon import Muon, orthogonalised
from faa.training.recipes import FINE_TUNE, PAPER, REFERENCE, SGD
from faa.training.starting_point import whiten_stem

CPU = torch.device("cpu")


def network(model, **options):
    return Architecture(model=model, classes=10, channels=3, image_size=32, **options).build()


def test_the_schedules_are_the_published_ones():
    rates = [REFERENCE.lr_at(epoch / 100) for epoch in (0, 49.9, 50, 84.9, 85)]
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001])
    assert [PAPER.lr_at(epoch / 200) for epoch in (2.5, 5, 102.5, 200)] == pytest.approx([0.05, 0.1, 0.05, 0])


def test_a_fine_tuning_of_few_steps_never_reaches_the_full_rate():
    short, long = ([FINE_TUNE.lr_of_step(step, steps) / 1.5e-3 for step in range(steps)] for steps in (4, 1000))
    assert short == pytest.approx([0.5 / 35, 1.5 / 35, 2.5 / 35, 3.5 / 35])
    assert max(long) == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [("resnet18", 11_173_962), ("resnet32", 464_154), ("wrn-40-2", 2_243_546), ("wrn-28-10", 36_479_194)],
)
def test_networks_have_their_published_sizes(model, parameters):
    assert sum(weight.numel() for weight in network(model).parameters()) == parameters


def test_each_image_gets_its_own_crop_of_up_to_an_eighth():
    dots = torch.zeros(2000, 1, 32, 32)
    dots[:, :, 16, 16] = 1
    places = random_crop(dots, generator(0)).nonzero()[:, 2:].unique(dim=0)
    assert places.tolist() == [[row, column] for row in range(12, 21) for column in range(12, 21)]


def test_the_papers_cutout_is_a_square_of_half_the_side_that_can_be_excluded():
    grey = shift_cutout(torch.ones(2000, 3, 32, 32), generator(0)) == 0.5
    heights, widths = grey[:, 0].any(2).sum(1), grey[:, 0].any(1).sum(1)
    assert (heights.min(), heights.max()) == (8, 16)
    assert torch.equal(grey.sum((1, 2, 3)), 3 * heights * widths)
    assert Policy(crop="shift-cutout", sub_policies=()).without(["Cutout"]).crop == "crop"


def test_the_reference_warps_half_of_the_images_by_up_to_15_percent():
    dots = torch.zeros(1000, 1, 41, 41)
    dots[:, :, 20, 20] = 1
    warped = shift_scale_rotate(dots, generator(0))
    assert (warped == dots).flatten(1).all(1).float().mean() == pytest.approx(0.5, abs=0.05)
    assert 6 <= (warped.flatten(1).argmax(1) % 41 - 20).abs().max() <= 9


def test_an_epoch_keeps_labels_with_their_images_and_pairs_the_order_across_policies():
    images = Images(np.arange(50, dtype=np.uint8).reshape(50, 1, 1, 1).repeat(8, 2).repeat(8, 3), np.arange(50))

    def epoch(policy, number):
        stage = BatchStage(resolve(policy).program, "shift", replace(SGD, batch_size=10), classes=50, epoch=number)
        pixels, targets = map(torch.cat, zip(*epoch_batches(DeviceDataset(images, CPU), stage, 0), strict=True))
        assert targets.sum(1).tolist() == targets.amax(1).tolist() == [1] * 50
        return pixels, targets.argmax(1)

    pixels, labels = epoch("crop-flip", 0)
    assert sorted(labels.tolist()) == list(range(50))
    assert torch.equal((pixels[:, 0, 0, 0] * 255).round().long(), labels)
    assert torch.equal(epoch("trivial", 0)[1], labels)
    assert not torch.equal(epoch("crop-flip", 1)[1], labels)


@pytest.mark.parametrize("shape", [(8, 72), (40, 10)])
def test_orthogonalising_keeps_the_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = torch.logspace(0, -1.3, min(shape))
    result = left.T @ orthogonalised(left * sizes @ right) @ right.T
    expected = sizes / sizes.norm()
    for _ in range(3):
        expected = 3.4445 * expected - 4.775 * expected**3 + 2.0315 * expected**5
    torch.testing.assert_close(result, expected.diag(), atol=1e-3, rtol=0)
    assert expected.max() < 2 * expected.min()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_turns_a_weight_against_its_gradient_by_the_rate_and_keeps_its_norm(layout):
    before, gradient = 7 * torch.randn(16, 8, 3, 3), 1e-4 * torch.randn(16, 8, 3, 3)
    weight = nn.Parameter(before.clone(memory_format=layout))
    weight.grad = gradient.contiguous(memory_format=layout)
    Muon([{"params": [weight], "lr": 0.05}], torch.float32).step()
    move = weight.detach() - before
    assert weight.norm().item() == pytest.approx(before.norm().item())
    assert (move.norm() / before.norm()).item() == pytest.approx(0.05, rel=0.15)
    assert torch.cosine_similarity(move.flatten(), -gradient.flatten(), 0) > 0.9


def test_the_stem_learns_as_one_behind_a_whitening_layer():
    images = Images(np.stack([np.array(photo(seed=seed)).transpose(2, 0, 1) for seed in range(20)]), np.arange(20))
    model, (pixels, _) = network("resnet18", width=4), images.tensors(CPU)
    pixels = (pixels - pixels.mean((0, 2, 3), keepdim=True)) / pixels.std((0, 2, 3), keepdim=True)
    stem = model.network.stem[0]
    inner = stem.weight.detach().flatten(1).clone().requires_grad_()
    whiten_stem(model, images)
    patches = nn.functional.unfold(pixels, 3, padding=1).mT.flatten(0, 1).double()
    whitening = torch.tensor(linalg.sqrtm(np.linalg.inv(patches.T @ patches / len(patches) + 0.03 * torch.eye(27))))
    stem(pixels).square().mean().backward()
    (patches @ whitening @ inner.double().T).square().mean().backward()
    stepped = ((inner - inner.grad).double() @ whitening).float()
    torch.testing.assert_close((stem.weight - stem.weight.grad).flatten(1), stepped, atol=1e-3, rtol=1e-3)


def test_auc_counts_the_pairs_that_are_in_order():
    scores = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.4, 0.6, 0], [0.2, 0.8, 0]])
    assert area_under_roc(np.array([0, 0, 1, 1]), scores, np.arange(4)).by_class == [3.5 / 4, 3.5 / 4, None]


def test_scores_match_a_hand_count_and_leave_out_unmeasured_classes():
    scores = score(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 2, 1, 0]), np.array([100, 5, 5]))
    assert scores.recall == [0.75, 0.5, None]
    assert scores.precision == [0.75, 1, 0]
    assert (scores.accuracy, scores.balanced_accuracy) == (4 / 6, 0.625)
    assert (scores.major_accuracy, scores.minor_accuracy) == (0.75, 0.5)
    assert scores.macro_f1 == pytest.approx((0.75 + 2 / 3) / 2)
    assert not minor_classes(np.array([146, 139, 142])).any()


def test_a_diverging_loss_stops_the_training():
    images = Images(np.random.default_rng(0).integers(256, size=(8, 3, 8, 8), dtype=np.uint8), np.arange(8) % 2)
    architecture = Architecture(model="small", classes=2, channels=3, image_size=8)
    with pytest.raises(RunError, match="diverged"):
        Trainer(architecture, images, resolve("none"), replace(SGD, learning_rate=1e30), seed=0, device=CPU).fit()


def test_a_stored_model_is_the_trained_one_whatever_the_test_labels_or_the_batch_size(tmp_path):
    def train(name, test_classes):
        write_folder(tmp_path / name / "train", {"a": 65, "b": 64})  # one image more than a batch
        write_folder(tmp_path / name / "test", test_classes, seed=1)
        return train_model(tmp_path / name, yoto=True, width=2, epochs=2, device="cpu")

    honest, shuffled = train("honest", {"a": 9, "b": 8}), train("shuffled", {"b": 9, "a": 8})
    assert (honest.run / "model.safetensors").read_bytes() == (shuffled.run / "model.safetensors").read_bytes()
    images = torch.rand(3, 3, 12, 12)
    torch.testing.assert_close(load_model(honest.run, device="cpu")(images, 0.99), honest.model(images, 0.99))
    singly, batched = evaluate(honest.run, batch_size=1), evaluate(honest.run, batch_size=16)
    assert singly.sweep == batched.sweep
    np.testing.assert_allclose(singly.mistakes, batched.mistakes, atol=1e-5)


@pytest.mark.parametrize("options", [{"model": "small"}, {"width": 8, "yoto": True, "hold_out": 0}])
def test_after_a_few_steps_the_stored_model_is_as_good_as_the_one_in_training(tmp_path, options):
    root = write_folder(tmp_path / "set", dict.fromkeys("abcd", 60))
    trained = train_model(root, "none", epochs=5, device="cpu", **options)
    images, labels = trained.data.train.tensors(CPU)
    stored = load_model(trained.run, device="cpu")
    in_use, in_training = (stored.train(mode)(images).argmax(1) for mode in (False, True))
    assert (in_use == in_training).float().mean() > 0.9
    assert (in_use == labels).float().mean() > 0.7


def test_a_users_own_network_trains_and_loads_again(tmp_path):
    def build(classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, classes))

    trained = train_model(write_folder(tmp_path / "set", {"a": 10, "b": 10}), model=build, epochs=5)
    assert evaluate(trained.run, model=build).sweep[0].accuracy == 1
    with pytest.raises(InputError, match="model="):
        load_model(trained.run)


def test_a_finished_run_is_never_overwritten(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    train_model(root, model="small", epochs=1, run="mine")
    weights = Path("mine/model.safetensors").read_bytes()
    train_model(root, model="small", epochs=1, run="mine", progress=heard)
    assert "already finished" in heard.text
    with pytest.raises(InputError, match="differs in: seed"):
        train_model(root, model="small", epochs=1, run="mine", seed=1)
    with pytest.raises(InputError, match="other files"):
        train_model(root, model="small", epochs=1, run=root)
    assert Path("mine/model.safetensors").read_bytes() == weights

    Path("mine/run.json").write_text(json.dumps(json.loads(Path("mine/run.json").read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="newer faa"):
        load_model("mine")


def test_a_run_keeps_its_drawn_test_split_as_the_folder_grows_and_refuses_once_it_is_gone(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 10, "b": 10})
    trained = train_model(root, model="small", epochs=1)
    before = evaluate(trained.run)
    write_folder(root / "a", {"more": 20}, seed=1)
    (root / "a/broken.png").touch()
    shutil.rmtree(tmp_path / "cache")
    assert evaluate(trained.run) == before
    (root / json.loads((trained.run / "split.json").read_text())["test"][0][2]).unlink()
    with pytest.raises(InputError, match="have changed since the training"):
        evaluate(trained.run)


def test_a_model_is_tested_on_a_new_folder_but_never_on_what_it_learned_from(tmp_path):
    root = write_folder(tmp_path / "set/train", {"a": 5, "b": 5, "c": 5}).parent
    write_folder(root / "test", {"a": 2, "b": 2}, seed=1)
    run = train_model(root, model="small", epochs=1).run
    assert evaluate(run, dataset=write_folder(tmp_path / "new", {"b": 3, "c": 4}, seed=2)).test_counts == [0, 3, 4]
    (root / "train/a/0.png").rename(root / "test/a/moved.png")
    result = evaluate(run)
    assert (result.test_counts, result.left_out) == ([2, 2, 0], 1)


def test_a_function_that_always_returns_one_network_is_refused(tmp_path):
    shared = nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, 2))
    with pytest.raises(InputError, match="same network"):
        train_model(write_folder(tmp_path / "set", {"a": 5, "b": 5}), model=lambda classes: shared)


def test_a_long_training_prints_some_of_its_epochs_and_stores_them_all(heard):
    train_model("digits", run="run", epochs=101, subset=20, model="small", width=2, device="cpu", progress=heard)
    assert re.findall(r"Epoch (\d+) of 101", heard.text) == [str(epoch) for epoch in [*range(2, 101, 2), 101]]
    assert len(pd.read_csv("run/history.csv")) == 101
