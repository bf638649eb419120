import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import GPUS, write_folder
from torch import nn
from torch.utils.data import TensorDataset

from faa import InputError, RunError, evaluate, load_model, train_model
from faa.augment.baselines import resolve
from faa.data.images import Images
from faa.models.classifier import Architecture, Dial
from faa.training.batches import epoch_batches, generator, random_crop
from faa.training.loop import fit
from faa.training.loss import class_balanced_loss, class_weights
from faa.training.metrics import minor_classes, score
from faa.training.recipes import PAPER, QUICK, REFERENCE

CPU = torch.device("cpu")


def beta(*values):
    return torch.tensor(values, dtype=torch.float64)


def network(model, **options):
    return Architecture(model=model, classes=10, channels=3, image_size=32, **options).build()


def test_the_loss_matches_a_hand_calculation():
    # At β = 0.5 the effective numbers of 1 and 3 images are 1 and 1.75, so the weights are 14/11 and 8/11.
    logits, labels = torch.tensor([[math.log(3), 0], [0, 0], [0, 0]]), torch.tensor([0, 1, 1])
    loss = class_balanced_loss(logits, labels, torch.tensor([1, 3]), beta(0.5, 0.5, 0))
    assert loss.item() == pytest.approx((14 / 11 * math.log(4 / 3) + 8 / 11 * math.log(2) + math.log(2)) / 3)


def test_the_loss_is_cross_entropy_at_beta_zero():
    logits, labels = torch.randn(16, 3), torch.randint(3, (16,))
    loss = class_balanced_loss(logits, labels, torch.tensor([5000, 250, 1]), beta(0))
    torch.testing.assert_close(loss, F.cross_entropy(logits, labels))


def test_the_weights_reach_inverse_frequency_at_beta_one():
    counts = torch.tensor([5000, 250])
    torch.testing.assert_close(class_weights(counts, beta(1, 1 - 1e-13)), beta(2 / 21, 40 / 21).expand(2, 2))
    assert class_balanced_loss(torch.zeros(1, 2), torch.tensor([1]), counts, beta(1)) == pytest.approx(
        40 / 21 * math.log(2)
    )


def test_the_dial_is_log_uniform_and_scaled_to_plus_and_minus_one():
    gaps = Dial().gap(torch.tensor([0, 0.5, 1]))
    torch.testing.assert_close(gaps, beta(0.1, 1e-3, 1e-5))
    torch.testing.assert_close(Dial().condition(gaps), torch.tensor([1.0, 0, -1]))


def test_the_schedules_are_the_published_ones():
    rates = [REFERENCE.rate_at(epoch / 100) for epoch in (0, 49.9, 50, 84.9, 85)]
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001])
    assert [PAPER.rate_at(epoch / 200) for epoch in (2.5, 5, 102.5, 200)] == pytest.approx([0.05, 0.1, 0.05, 0])


@pytest.mark.parametrize(("model", "parameters"), [("resnet18", 11_173_962), ("wrn-40-2", 2_243_546)])
def test_networks_have_their_published_sizes(model, parameters):
    assert sum(weight.numel() for weight in network(model).parameters()) == parameters


def test_film_starts_as_the_identity_and_then_follows_each_images_own_beta():
    model, images = network("resnet18", width=4, dial=Dial()).eval(), torch.rand(2, 3, 32, 32)
    assert torch.equal(model(images, 0.9), model(images, 0.99999))
    for weight in model.network.film.parameters():
        nn.init.normal_(weight, std=0.1)
    apart = torch.cat([model(images[:1], 0.9), model(images[1:], 0.99999)])
    torch.testing.assert_close(model(images, beta(0.9, 0.99999)), apart)
    assert not torch.allclose(model(images, 0.9), apart, atol=1e-3)


def test_each_image_gets_its_own_crop_of_up_to_an_eighth():
    dots = torch.zeros(2000, 1, 32, 32)
    dots[:, :, 16, 16] = 1
    places = random_crop(dots, generator(0)).nonzero()[:, 2:].unique(dim=0)
    assert places.tolist() == [[row, column] for row in range(12, 21) for column in range(12, 21)]


def test_an_epoch_keeps_labels_with_their_images_and_pairs_the_order_across_policies():
    images = Images(np.arange(50, dtype=np.uint8).reshape(50, 1, 1, 1).repeat(8, 2).repeat(8, 3), np.arange(50))

    def epoch(policy, number):
        return [
            torch.cat(part) for part in zip(*epoch_batches(images, resolve(policy), 10, CPU, 0, number), strict=True)
        ]

    pixels, labels = epoch("crop-flip", 0)
    assert sorted(labels.tolist()) == list(range(50))
    assert torch.equal((pixels[:, 0, 0, 0] * 255).round().long(), labels)
    assert torch.equal(epoch("trivial", 0)[1], labels)
    assert not torch.equal(epoch("crop-flip", 1)[1], labels)


def test_scores_match_a_hand_count_and_leave_out_unmeasured_classes():
    scores = score(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 2, 1, 0]), np.array([100, 5, 5]))
    assert scores.recall == [0.75, 0.5, None]
    assert (scores.accuracy, scores.balanced_accuracy) == (4 / 6, 0.625)
    assert (scores.major_accuracy, scores.minor_accuracy) == (0.75, 0.5)
    assert scores.macro_f1 == pytest.approx((0.75 + 2 / 3) / 2)
    assert not minor_classes(np.array([146, 139, 142])).any()


def test_a_diverging_loss_stops_the_training():
    images = Images(np.random.default_rng(0).integers(256, size=(8, 3, 8, 8), dtype=np.uint8), np.arange(8) % 2)
    architecture = Architecture(model="small", classes=2, channels=3, image_size=8)
    with pytest.raises(RunError, match="diverged"):
        fit(architecture, images, resolve("none"), replace(QUICK, learning_rate=1e30), seed=0, device=CPU)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_turning_beta_up_lifts_the_rare_class(device):
    # Two classes that overlap, so that the best guess depends on their weights.
    labels = (torch.arange(1500) % 10 == 0).long()
    images = (0.45 + 0.1 * labels + 0.1 * torch.randn(1500)).view(-1, 1, 1, 1) + 0.01 * torch.randn(1500, 1, 4, 4)
    dataset = TensorDataset(images.clamp(0, 1), labels)
    trained = train_model(dataset, "none", yoto=True, width=4, epochs=15, device=device)
    low, high = evaluate(trained.run, [0.9, 0.99999], dataset=dataset).sweep.values()
    assert high.minor_accuracy > low.minor_accuracy + 0.3
    assert high.major_accuracy < low.major_accuracy


def test_a_stored_model_is_the_trained_one_whatever_the_test_labels_or_the_batch_size(tmp_path):
    def train(name, test_classes):
        write_folder(tmp_path / name / "train", {"a": 65, "b": 64})  # one image more than a batch
        write_folder(tmp_path / name / "test", test_classes, seed=1)
        return train_model(tmp_path / name, yoto=True, width=2, epochs=2, device="cpu")

    honest, shuffled = train("honest", {"a": 9, "b": 8}), train("shuffled", {"b": 9, "a": 8})
    assert (honest.run / "model.safetensors").read_bytes() == (shuffled.run / "model.safetensors").read_bytes()
    images = torch.rand(3, 3, 12, 12)
    torch.testing.assert_close(load_model(honest.run, device="cpu")(images, 0.99), honest.model(images, 0.99))
    assert evaluate(honest.run, batch_size=1) == evaluate(honest.run, batch_size=16)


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

    Path("mine/run.json").write_text(json.dumps(json.loads(Path("mine/run.json").read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="newer faa"):
        load_model("mine")


def test_a_drawn_test_split_is_not_trusted_once_the_folder_has_changed(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 10, "b": 10})
    trained = train_model(root, model="small", epochs=1)
    (root / "a/broken.png").touch()
    assert evaluate(trained.run, skip_broken=True).test_counts == [2, 2]
    (root / "a/broken.png").unlink()
    (root / "a/0.png").unlink()
    with pytest.raises(InputError, match="has changed since the training"):
        evaluate(trained.run)
