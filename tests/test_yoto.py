import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from conftest import GPUS, write_folder
from torch import nn
from torch.utils.data import TensorDataset

from faa import InputError, evaluate, fold_film, load_model, train_model
from faa.data.images import Images
from faa.evaluation.beta_choice import first_not_significantly_worse
from faa.evaluation.validation import set_aside
from faa.models.architecture import Architecture
from faa.models.beta_range import BetaRange
from faa.training.loss import BalancedLoss, class_weights
from faa.training.starting_point import untrained


def beta(*values):
    return torch.tensor(values, dtype=torch.float64)


def hot(labels, classes):
    return F.one_hot(torch.as_tensor(labels), classes).float()


def test_the_loss_matches_a_hand_calculation():
    # At β = 0.5 the effective numbers of 1 and 3 images are 1 and 1.75, so the weights are 14/11 and 8/11.
    logits, labels = torch.tensor([[math.log(3), 0], [0, 0], [0, 0]]), torch.tensor([0, 1, 1])
    loss = BalancedLoss("weights", torch.tensor([1, 3]))(logits, hot(labels, 2), beta(0.5, 0.5, 0))
    assert loss.item() == pytest.approx((14 / 11 * math.log(4 / 3) + 8 / 11 * math.log(2) + math.log(2)) / 3)


def test_the_loss_is_cross_entropy_at_beta_zero():
    logits, labels = torch.randn(16, 3), torch.randint(3, (16,))
    loss = BalancedLoss("weights", torch.tensor([5000, 250, 1]))(logits, hot(labels, 3), beta(0))
    torch.testing.assert_close(loss, F.cross_entropy(logits, labels))


def test_the_weights_reach_inverse_frequency_at_beta_one():
    counts = torch.tensor([5000, 250])
    torch.testing.assert_close(class_weights(counts, beta(1, 1 - 1e-13)), beta(2 / 21, 40 / 21).expand(2, 2))
    assert BalancedLoss("weights", counts)(torch.zeros(1, 2), hot([1], 2), beta(1)) == pytest.approx(
        40 / 21 * math.log(2)
    )


def test_the_offset_runs_from_cross_entropy_to_balanced_softmax():
    logits, labels, counts = torch.randn(16, 3), torch.randint(3, (16,)), torch.tensor([5000, 250, 1])
    loss = BalancedLoss("offset", counts)
    torch.testing.assert_close(loss(logits, hot(labels, 3), beta(0)), F.cross_entropy(logits, labels))
    torch.testing.assert_close(loss(logits, hot(labels, 3), beta(1)), F.cross_entropy(logits + counts.log(), labels))


@pytest.mark.parametrize("form", ["offset", "weights"])
def test_the_loss_takes_mixed_targets(form):
    logits, targets = torch.tensor([[math.log(3), 0]]), torch.tensor([[0.75, 0.25]])
    expected = 0.75 * math.log(4 / 3) + 0.25 * math.log(4)
    assert BalancedLoss(form, torch.tensor([9, 9]))(logits, targets, beta(0.9)).item() == pytest.approx(expected)


def test_label_smoothing_never_hands_a_common_image_to_a_very_rare_class():
    logits, loss = torch.zeros(1, 2, requires_grad=True), BalancedLoss("offset", torch.tensor([1000, 1]), 0.1)
    optimiser = torch.optim.Adam([logits], 0.1)
    for _ in range(300):
        optimiser.zero_grad()
        loss(logits, hot([0], 2), beta(1)).backward()
        optimiser.step()
    assert logits[0, 0] > logits[0, 1] + 1


def test_the_beta_range_is_log_uniform_and_scaled_to_plus_and_minus_one():
    gaps = BetaRange().gap(torch.tensor([0, 0.5, 1]))
    torch.testing.assert_close(gaps, beta(0.1, 1e-3, 1e-5))
    torch.testing.assert_close(BetaRange().condition(gaps), torch.tensor([1.0, 0, -1]))


@pytest.mark.parametrize("counts", [(20, 200), (250, 5000), (1, 40)])
def test_the_default_beta_range_spans_the_whole_change_in_weights_and_wastes_little(counts):
    weights = class_weights(torch.tensor(counts), beta(*BetaRange.spanning(*counts).grid(9)))
    share = (weights[:, 0] / weights[:, 1]).log() / math.log(counts[1] / counts[0])
    assert share[0] < 0.06
    assert share[-1] > 0.95
    assert share[1] < 0.25 < 0.6 < share[-3] < 0.93


def yoto(model, **options):
    return Architecture(model=model, classes=10, channels=3, image_size=16, beta_range=BetaRange(), **options).build()


def stirred(model):
    for weight in model.film.parameters():
        nn.init.normal_(weight, std=0.05)
    model(torch.rand(8, 3, 16, 16), 0.99)  # moves the BatchNorm statistics
    return model.eval()


@pytest.mark.parametrize("film", ["head", "blocks"])
def test_film_starts_as_the_identity_and_then_follows_each_images_own_beta(film):
    model, images = yoto("resnet18", width=4, film=film).eval(), torch.rand(2, 3, 16, 16)
    model.views = ("Original", "FlipX")
    assert torch.equal(model(images, 0.9), model(images, 0.99999))
    stirred(model)
    apart = torch.cat([model(images[:1], 0.9), model(images[1:], 0.99999)])
    torch.testing.assert_close(model(images, beta(0.9, 0.99999)), apart)
    assert not torch.allclose(model(images, 0.9), apart, atol=1e-4)


def test_threads_can_share_a_model_at_different_betas():
    model, images, betas = stirred(yoto("resnet18", width=4)), torch.rand(2, 3, 16, 16), [0.9, 0.99999] * 10
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda value: model(images, value), betas))
    torch.testing.assert_close(together, [model(images, value) for value in betas])


@pytest.mark.parametrize("film", ["head", "blocks"])
@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("resnet18", 4),
        ("resnet32", 4),
        ("wrn-28-10", 4),
        (lambda classes: torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, classes), None),
    ],
)
def test_folding_gives_the_plain_network_with_the_same_outputs(name, width, film):
    model, images = stirred(yoto(name, width=width, film=film)), torch.rand(3, 3, 16, 16)
    plain = Architecture(model=name, classes=10, channels=3, image_size=16, width=width).build().eval()
    plain.load_state_dict(fold_film(model, 0.999).state_dict())
    torch.testing.assert_close(plain(images), model(images, 0.999), atol=1e-4, rtol=1e-4)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in fold_film(model, 0.999).modules())


@pytest.mark.parametrize(
    "name",
    [
        "small",
        "test_vit",
        "test_efficientnet",
        "test_convnext",
        "deit_tiny_distilled_patch16_224",  # two heads
        "dla46_c",  # a convolution as its head
        lambda classes: nn.Sequential(nn.Flatten(), nn.Linear(3072, classes, bias=False), nn.LogSoftmax(1)),
        lambda classes: nn.Sequential(nn.Conv2d(3, classes, 3, padding=1), nn.AdaptiveMaxPool2d(1), nn.Flatten()),
    ],
)
def test_any_network_has_a_beta_that_takes_one_pass_and_folds_away(name):
    model = Architecture(model=name, classes=10, channels=3, image_size=32, beta_range=BetaRange()).build().eval()
    for weight in model.film.parameters():
        nn.init.normal_(weight, std=0.3)
    images, passes = torch.rand(3, 3, 32, 32), []
    folded = [fold_film(model, value)(images) for value in (0.9, 0.99999)]
    model.network.register_forward_pre_hook(lambda network, inputs: passes.append(len(inputs[0])))
    torch.testing.assert_close(
        list(model.raw_logits(images, [0.9, 0.99999], ["Original"])), folded, atol=1e-4, rtol=1e-4
    )
    assert passes == [3]
    assert not torch.allclose(*folded, atol=0.01)


def test_a_network_with_no_place_for_film_is_refused():
    with pytest.raises(InputError, match="ResNet"):
        yoto("small", film="blocks")
    with pytest.raises(InputError, match="Linear or Conv2d layer with 10 outputs"):
        yoto(lambda classes: nn.Flatten())
    with pytest.raises(InputError, match="lazy"):
        yoto(lambda classes: nn.Sequential(nn.Flatten(), nn.LazyLinear(classes)))


def test_a_head_that_never_runs_is_named(tmp_path):
    class WithSpare(nn.Module):
        def __init__(self, classes):
            super().__init__()
            self.used, self.spare = nn.Linear(3, classes), nn.Linear(3, classes)

        def forward(self, images):
            return self.used(images.mean((2, 3)))

    with pytest.raises(InputError, match="2 outputs, spare, but"):
        train_model(
            write_folder(tmp_path / "set", {"a": 9, "b": 4}), model=lambda classes: WithSpare(classes), yoto=True
        )


def test_before_its_first_step_beta_already_moves_the_prior():
    images = Images(np.zeros((4, 3, 16, 16), np.uint8), np.arange(4) % 2)
    counts, beta_range = torch.tensor([1000, 50]), BetaRange.spanning(50, 1000)
    architecture = Architecture(model="small", classes=2, channels=3, image_size=16, beta_range=beta_range)
    model = untrained(architecture, images, BalancedLoss("offset", counts)).eval()
    with torch.no_grad():
        logits = model.raw_logits(torch.zeros(1, 3, 16, 16), beta_range.grid(), ["Original"])[:, 0]
    weights = class_weights(counts, beta(*beta_range.grid())).log().float()
    lead, expected = logits[:, 1] - logits[:, 0], weights[:, 1] - weights[:, 0]
    torch.testing.assert_close(lead - lead[0], expected - expected[0], atol=0.1, rtol=0)


@pytest.mark.parametrize(("value", "odds"), [(0, 31), (1, 1)])
def test_the_loss_is_least_at_the_plain_prior_for_beta_zero_and_at_equal_classes_for_one(value, odds):
    loss = BalancedLoss("offset", torch.tensor([310, 10]), smoothing=0.1)
    best = loss.log_prior(beta(value)).requires_grad_()
    loss(best, (loss.counts / 320)[None], beta(value)).backward()
    assert best.grad.abs().max() < 1e-6
    assert (best[0, 0] - best[0, 1]).exp().item() == pytest.approx(odds, rel=1e-4)


@pytest.mark.parametrize("options", [{"beta": 1}, {"yoto": True}])
def test_at_beta_one_a_default_training_finds_all_classes_equally_likely_in_images_that_show_nothing(options):
    images, labels = np.full((660, 8, 8, 3), 128, np.uint8), np.repeat([0, 1], [600, 60])
    blank = {"train": (images, labels), "test": (images[:2] // 2, [0, 1])}
    model = train_model(blank, "none", model="small", width=4, epochs=20, device="cpu", **options).model
    probabilities = model(torch.full((1, 3, 8, 8), 128 / 255), 1).softmax(1)
    assert probabilities[0].tolist() == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize("loss", ["offset", "weights"])
@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_turning_beta_up_lifts_the_rare_class(device, loss):
    # Two classes that overlap, so that the best guess depends on their weights.
    labels = (torch.arange(1500) % 10 == 0).long()
    images = (0.45 + 0.1 * labels + 0.1 * torch.randn(1500)).view(-1, 1, 1, 1) + 0.01 * torch.randn(1500, 1, 4, 4)
    dataset = TensorDataset(images.clamp(0, 1), labels)
    metric = "accuracy" if loss == "weights" else "balanced_accuracy"
    trained = train_model(dataset, "none", yoto=True, width=4, epochs=20, loss=loss, metric=metric, device=device)
    low, high = evaluate(trained.run, [0, 1], dataset=dataset).sweep.values()
    assert high.minor_accuracy > low.minor_accuracy + 0.3
    assert high.major_accuracy < low.major_accuracy
    assert (trained.model.chosen_beta > 0.995) == (metric == "balanced_accuracy")


@pytest.mark.parametrize(("counts", "held"), [([200, 20, 5, 4], [20, 2, 1, 0]), ([200, 4], [0, 0])])
def test_validation_images_come_only_from_classes_that_can_spare_them(counts, held):
    labels = np.repeat(np.arange(len(counts)), counts)
    images = Images(np.zeros((len(labels), 1, 1, 1), np.uint8), labels, clusters=np.arange(len(labels)))
    assert images[set_aside(images, 0.1)].counts(len(counts)).tolist() == held


@pytest.mark.parametrize(("wrong", "chosen"), [(1, 0), (8, 1)])
def test_the_first_beta_gives_way_to_evidence_and_not_to_one_image(wrong, chosen):
    labels = np.repeat([0, 1], [50, 5])
    first = np.where(np.arange(55) < wrong, 1, labels)
    values, index = first_not_significantly_worse(labels, np.stack([first, labels]), np.array([500, 50]), "accuracy")
    assert (values, index) == ([(55 - wrong) / 55, 1], chosen)


def test_beta_is_chosen_on_the_validation_split_stored_and_kept_through_retraining(tmp_path, heard):
    for seed, (split, counts) in enumerate({"train": (30, 6), "val": (4, 4), "test": (3, 3)}.items()):
        write_folder(tmp_path / "set" / split, dict(zip("ab", counts, strict=True)), seed)
    options = {"yoto": True, "width": 2, "epochs": 2, "device": "cpu", "progress": heard}
    once, twice = (train_model(tmp_path / "set", retrain=again, **options) for again in (False, True))
    assert [heard.text.count(f"on {count} images") for count in (36, 44)] == [2, 1]
    assert "8 validation images" in heard.text
    stored, images = load_model(twice.run, device="cpu"), torch.rand(2, 3, 12, 12)
    assert stored.chosen_beta == once.model.chosen_beta == evaluate(twice.run).chosen_beta
    torch.testing.assert_close(stored(images), twice.model(images, once.model.chosen_beta))


def test_the_paper_preset_is_the_reference_recipe(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"a": 30, "b": 10})
    run = train_model(root, preset="paper", yoto=True, width=2, epochs=1, progress=heard).run
    settings = json.loads((run / "run.json").read_text())["settings"]
    assert (settings["loss"], settings["policy"]["name"]) == ("weights", "reference")
    assert settings["architecture"]["dial"] == {"widest": 0.1, "narrowest": 1e-5}
    expected = {
        "batch_size": 128,
        "learning_rate": 0.1,
        "weight_decay": 5e-4,
        "schedule": "steps",
        "label_smoothing": 0,
    }
    assert expected.items() <= settings["recipe"].items()
    assert (settings["architecture"]["film"], settings["views"]) == ("blocks", ["Original"])
    assert settings["recipe"]["muon"] == 0
    assert "on 32 images" in heard.text


@pytest.mark.parametrize(
    ("options", "images"), [({}, 80), ({"metric": "macro_f1"}, 72), ({"normal": "a"}, 64), ({"hold_out": 0.5}, 40)]
)
def test_images_are_held_out_only_when_something_is_to_be_chosen_on_them(tmp_path, heard, options, images):
    root = write_folder(tmp_path / "set", {"a": 75, "b": 25})
    train_model(root, model="small", yoto=True, width=2, epochs=1, progress=heard, **options)
    assert f"on {images} images" in heard.text
