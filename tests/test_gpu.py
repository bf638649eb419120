"""The GPU path against the CPU's. Where there is no GPU, torch's data-less `meta` device checks what it can."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import GPUS, photo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from faa import Step, search_policy
from faa.augment.baselines import resolve
from faa.augment.operations import OPERATIONS
from faa.augment.program import Program
from faa.data.decode.decoding import Decoding
from faa.data.images import Images
from faa.models.architecture import Architecture
from faa.models.beta_range import BetaRange
from faa.models.classifier import save_weights
from faa.models.registry import NETWORKS
from faa.search.context import SearchContext
from faa.search.folds import Fold
from faa.search.refit import Refit
from faa.search.settings import AlgorithmSettings
from faa.seeds import generator
from faa.training import checkpoint
from faa.training.batches import BatchStage, DeviceDataset, epoch_batches
from faa.training.loop import Trainer
from faa.training.plan import Plan
from faa.training.recipes import FROM_SCRATCH

CPU, CUDA = torch.device("cpu"), GPUS[:1]
RECIPE = replace(FROM_SCRATCH, epochs=2, batch_size=16, learning_rate=0.01)


@pytest.fixture(scope="module")
def images():
    pixels = np.stack([np.asarray(photo(seed=seed)).transpose(2, 0, 1) for seed in range(100)])
    return Images(pixels, (pixels[:, 0].mean((1, 2)) > 130).astype(np.int64))


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(Architecture, "uses_bfloat16", lambda self, device: False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def trainer(images, device, model="resnet18", beta_range=None, policy="crop-flip", form="offset"):
    architecture = Architecture(model=model, width=8, classes=2, channels=3, image_size=32, beta_range=beta_range)
    return Trainer(architecture, images, resolve(policy), RECIPE, form=form, seed=0, device=torch.device(device))


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("op", OPERATIONS)
def test_operations_agree(images, device, op):
    levels, _ = images[:12].uint8_tensors(CPU)
    program = Program.from_steps([(Step(op=op, p=0.8, magnitude=0.7),)], "reflect")
    chance = program.draw(len(levels))
    rounding = 2 if op == "Blur" else 1  # Pillow rounds after each of six passes
    for batch, tolerance in ((levels, rounding), (levels / 255, 1 / 255)):
        result = program.on_batch(batch.to(device), chance)
        assert result.device.type == device
        torch.testing.assert_close(result.cpu(), program.on_batch(batch, chance), atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", GPUS)
def test_batches_agree(images, device):
    stage = BatchStage(resolve("cifar10").program, "shift", replace(RECIPE, batch_size=20), classes=2, epoch=0)
    epochs = (epoch_batches(DeviceDataset(images, on), stage, 0) for on in (CPU, torch.device(device)))
    for (x, y), (there, labels) in zip(*epochs, strict=True):
        assert torch.equal(y, labels.cpu())
        assert (x - there.cpu()).abs().mean() < 1 / 255


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("model", ["small", "resnet18", "wrn-40-2"])
def test_training_agrees(images, float32, device, model):
    here, there = (trainer(images, on, model) for on in ("cpu", device))
    pixels, _ = images.tensors(CPU)
    # On the CPU alone, a change of a millionth in the first weights moves some logit by 0.08.
    torch.testing.assert_close(there.fit()(pixels.to(device)).cpu(), here.fit()(pixels), atol=0.15, rtol=0)
    assert [epoch.loss for epoch in there.history] == pytest.approx([epoch.loss for epoch in here.history], abs=0.02)


@pytest.mark.parametrize("device", CUDA)
def test_a_replayed_yoto_step_learns_as_a_plain_one_and_after_a_restart(images, device):
    replayed, plain, continued = (trainer(images, device, beta_range=BetaRange()) for _ in range(3))
    plain._forward_backward = plain._forward_backward._step
    replayed.run_epoch()
    checkpoint.restore(continued, checkpoint.dump(replayed))
    for other in (plain, continued):
        torch.testing.assert_close(other.fit().state_dict(), replayed.fit().state_dict(), atol=0.02, rtol=0.05)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_refit_gains_agree(images, device):
    learner = trainer(images, "cpu", "small")
    fold = Fold(0, np.arange(60), np.arange(60, 100), save_weights(learner.fit()))
    architecture = Architecture(model="small", width=8, classes=2, channels=3, image_size=32)
    steps = (Step(op="Brightness", p=0.5, magnitude=1),)

    def gain(on):
        context = SearchContext(images, Plan(architecture, RECIPE, Decoding(side=32)), AlgorithmSettings(), on)
        refit = Refit.on_fold(context, fold, np.random.default_rng(0))
        return refit.gain_of(steps, generator(0))

    assert gain(CPU) < -1
    assert gain(torch.device(device)) == pytest.approx(gain(CPU), abs=1)


def random_trials_scores(device, seed=0):
    """TPE's first twenty candidates are drawn at random, so with one seed they are the same on every device."""
    options = {"folds": 1, "rounds": 1, "trials": 20, "epochs": 20, "model": "small", "subset": 600, "workers": 1}
    search_policy("digits", preset="paper", device=device, seed=seed, run=f"{device}-{seed}", **options)
    return pd.read_csv(f"{device}-{seed}/trials.csv").score


@pytest.mark.parametrize("device", GPUS)
def test_a_search_scores_its_candidates_as_the_cpu_does(device):
    here, there = random_trials_scores("cpu"), random_trials_scores(device)
    assert there.tolist() == pytest.approx(here.tolist(), rel=0.1)
    assert there.corr(here) > 0.95


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_a_search_with_masks_leaves_a_trained_network_on_its_device(images, device):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.Conv2d(8, 2, 1)).to(device)
    pairs = [(image, image[0] > 128) for image in images.pixels]
    policy = search_policy(pairs, model=network, trials=2, top=1, device=device)
    assert [step.op for step in policy.always] == ["FlipX", "FlipY", "Rotate90"]
    assert network[0].weight.device.type == device


def test_that_comparison_would_notice_other_draws():
    assert random_trials_scores("cpu").corr(random_trials_scores("cpu", seed=1)) < 0.8


class Crossings(TorchDispatchMode):
    """Notes each operation that takes or gives a CPU tensor, which a CUDA graph would not replay."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if any(torch.is_tensor(value) and value.is_cpu for value in tree_leaves([args, kwargs, result])):
            self.seen.append(function)
        return result


@pytest.mark.parametrize("form", ["offset", "weights"])
@pytest.mark.parametrize("model", NETWORKS)
def test_a_training_step_never_leaves_its_device(images, model, form, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: torch.enable_grad())  # it doesn't know `meta`
    learner = trainer(images, "meta", model, BetaRange(), form=form)
    stage = BatchStage(resolve("random").program, "shift", replace(RECIPE, batch_size=100), classes=2, epoch=0)
    x, y = next(epoch_batches(learner._dataset, stage, 0))  # reading a meta tensor would raise
    betas = torch.empty(len(y), dtype=torch.float64, device="meta")
    with Crossings() as crossings:
        learner._forward_backward(x, y, betas)
    assert not crossings.seen
    assert all(weight.grad.is_meta for weight in learner.model.parameters())
