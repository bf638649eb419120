"""The training loop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count, islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from faa.augment.baselines import Augmentation
from faa.augment.crop_names import TrainingCrop, choose_crop
from faa.data.images import Images
from faa.devices import enough_memory, send
from faa.errors import RunError
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.models.head import heads_of
from faa.models.layout import moved_for_training
from faa.models.timm_networks import freeze_early_blocks
from faa.parallel.units import Report
from faa.progress import Advance, ignore
from faa.seeds import seed_of
from faa.training.batches import BatchStage, DeviceDataset, epoch_batches
from faa.training.cuda_graph import CudaGraphStep
from faa.training.distributed import SINGLE_PROCESS, ProcessGroup
from faa.training.linear_head import fit_head
from faa.training.loss import BalancedLoss
from faa.training.optimisers import build_optimisers, set_lr
from faa.training.recipes import Recipe
from faa.training.settings import LossForm
from faa.training.starting_point import untrained, whiten_stem
from faa.training.strength import choose_strength

_CHECK_EVERY = 50  # steps; reading the loss makes a GPU wait
_SETTLED = 30  # lengths of BatchNorm's memory; in a training that long, the weights hardly move during the last
_REFRESH_BATCHES = 24


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float  # a mean over the augmented training batches
    accuracy: float  # likewise
    balanced_accuracy: float  # likewise
    strength: float  # of the policy
    crop: TrainingCrop
    validation: float | None = None  # balanced accuracy


@dataclass(frozen=True)
class ForwardBackward:
    """The part of a step that a CUDA graph can hold. It returns the loss, and each class's hits and images.

    That includes Muon, whose hundreds of small kernels take longer to launch than the rest takes to run.
    """

    model: nn.Module
    loss: BalancedLoss
    optimisers: list[torch.optim.Optimizer]
    bfloat16: bool

    def __call__(self, images: Tensor, targets: Tensor, betas: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            logits = self.model(images, betas).float()
        loss = self.loss(logits, targets, betas)
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        loss.backward()
        for muon in self.optimisers[1:]:
            muon.step()
        return _tally(loss.detach(), logits, targets)


def _tally(loss: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    is_right = logits.argmax(1) == targets.argmax(1)
    return torch.cat([loss[None], (targets * is_right[:, None]).sum(0), targets.sum(0)])


class Trainer:
    """Trains one model. It has no random state of its own: each epoch is seeded from `seed`."""

    def __init__(
        self,
        architecture: Architecture,
        images: Images,
        augmentation: Augmentation,
        recipe: Recipe,
        *,
        form: LossForm = "offset",
        beta: float = 0,
        seed: int,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.architecture = architecture
        self.images = images.loaded()
        self.augmentation = augmentation
        self.recipe = recipe
        self.seed = seed
        self.device = device
        self.group = group
        self.history: list[Epoch] = []
        counts = torch.from_numpy(images.counts(architecture.classes)).clamp(min=1)
        loss = BalancedLoss(form, counts, recipe.label_smoothing)
        with self._seeded(seed):
            self.model = moved_for_training(untrained(architecture, self.images, loss), device, architecture.image_size)
        self.model.chosen_beta = None if architecture.beta_range else beta
        self.model.views = augmentation.views
        self._whitening = whiten_stem(self.model, self.images) if recipe.whitens else None
        if recipe.fine_tunes:
            freeze_early_blocks(self.model.network, recipe.frozen)
        static = architecture.network.static
        self._bfloat16 = architecture.uses_bfloat16(device)
        self.optimisers = build_optimisers(self.model, recipe, fused_sgd=static, bfloat16=self._bfloat16)
        exact = torch.device("cpu") if device.type == "mps" else device  # β needs float64, which Apple's GPUs lack
        self._loss = replace(loss, counts=counts.to(exact))
        self._beta = torch.tensor(beta, dtype=torch.float64, device=exact)
        with enough_memory():
            self._dataset = DeviceDataset(self.images, device)
        step = ForwardBackward(group.data_parallel(self.model), self._loss, self.optimisers, self._bfloat16)
        graphed = device.type == "cuda" and static and group.size == 1
        self._forward_backward = CudaGraphStep(step, device) if graphed else step

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.recipe.epochs

    @property
    def images_left(self) -> int:
        per_epoch = self.recipe.images_seen(len(self.images)) // self.recipe.epochs
        return per_epoch * (self.recipe.epochs - len(self.history))

    @property
    def strength(self) -> float:
        """The policy's strength in the next epoch."""
        accuracies = [epoch.balanced_accuracy for epoch in self.history]
        return choose_strength(self.augmentation.policy, self.recipe, self.model.classes, accuracies)

    @property
    def crop(self) -> TrainingCrop:
        if self.recipe.head_only:
            return "none"
        return choose_crop(self.augmentation.crop, self.recipe.crop, self.images.pixels.shape[-1])

    @property
    def _continues_a_run(self) -> bool:
        return bool(self.architecture.earlier_run and heads_of(self.model.network, self.model.classes))

    def fit(self, advance: Advance = ignore) -> Classifier:
        """Return the model as the last step left it."""
        while not self.finished:
            self.run_epoch(advance)
        return self.model

    def release(self) -> Classifier:
        """Return the model as a stored one loads: with no frozen layer and no gradient hook."""
        if self._whitening:
            self._whitening.remove()
        return self.model.requires_grad_() if self.recipe.fine_tunes else self.model

    def run_epoch(self, advance: Advance = ignore) -> None:
        recipe = self.recipe
        group = self.group
        epoch = len(self.history)
        steps = recipe.steps_per_epoch(len(self.images))
        totals = torch.zeros(1 + 2 * self.model.classes, device=self.device)
        if recipe.head_only:
            self.history.append(self._summary(self._fit_head(self.images_left, advance)))
            return
        if epoch == 0 and (recipe.fine_tunes or self._continues_a_run):
            self._fit_head()
        self._enter_training_mode()
        with self._seeded(seed_of(self.seed, epoch, 2, group.rank)):
            for step, (images, targets) in enumerate(islice(self._batches(epoch), steps)):
                set_lr(self.optimisers, recipe.lr_of_step(epoch * steps + step, recipe.epochs * steps))
                totals += self._forward_backward(images, targets, self._betas(len(images)))
                self.optimisers[0].step()
                if (steps - 1 - step) % _CHECK_EVERY == 0 and not math.isfinite(total := float(totals[0])):
                    raise RunError(
                        f"Training diverged: the loss became {total} in epoch {epoch + 1}. "
                        "Try a lower --lr or another --seed, or check your own network for a division by zero."
                    )
                advance(len(images) * group.size)
            if epoch + 1 == recipe.epochs:
                self._refresh_statistics(recipe.epochs * steps)
        group.broadcast(self.model.eval().buffers())  # each process has the BatchNorm statistics of its own share
        self.history.append(self._summary(group.mean(totals / steps).cpu()))

    def _summary(self, means: Tensor) -> Epoch:
        hits, images = means[1:].chunk(2)
        return Epoch(
            epoch=len(self.history) + 1,
            loss=float(means[0]),
            accuracy=float(hits.sum() / images.sum()),
            balanced_accuracy=float((hits / images).nanmean()),
            strength=self.strength,
            crop=self.crop,
        )

    def _fit_head(self, most: int | None = None, advance: Advance = ignore) -> Tensor:
        model = self.model
        prior = torch.zeros(model.classes) if model.beta_range else self._loss.log_prior(self._beta).cpu()
        logits, labels = fit_head(model, self.architecture, self.images, prior, most, advance)
        self.group.broadcast(weight.detach() for weight in model.parameters())
        return _tally(F.cross_entropy(logits, labels), logits, F.one_hot(labels, model.classes))

    def _enter_training_mode(self) -> None:
        """Switch to training mode, except for a fine-tuning's BatchNorm layers, which keep their statistics."""
        self.model.train()
        for layer in self._batch_norms() if self.recipe.fine_tunes else ():
            layer.eval()

    def _batch_norms(self) -> list[_BatchNorm]:
        return [layer for layer in self.model.modules() if isinstance(layer, _BatchNorm)]

    def _batches(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        program = self.augmentation.at_strength(self.strength).program
        stage = BatchStage(program, self.crop, self.recipe, self.model.classes, epoch)
        return epoch_batches(self._dataset, stage, self.seed, self.group)

    def _betas(self, images: int) -> Tensor:
        """Return the fixed β or, for YOTO, a random one for each image."""
        beta_range = self.model.beta_range
        return send(1 - beta_range.gap(torch.rand(images)), self._beta.device) if beta_range else self._beta

    def _refresh_statistics(self, steps: int) -> None:
        """Recompute BatchNorm's running statistics after a short training, in which they lag behind the weights."""
        layers = [layer for layer in self._batch_norms() if layer.training]
        if all(steps * (layer.momentum or 0) >= _SETTLED for layer in layers):
            return
        momenta = [layer.momentum for layer in layers]
        self.model.eval()  # so that dropout is off, as it will be in use
        for layer in layers:
            layer.train().reset_running_stats()
            layer.momentum = None  # a plain mean
        batches = chain.from_iterable(map(self._batches, count(self.recipe.epochs)))
        with torch.no_grad():
            for images, _ in islice(batches, min(steps, _REFRESH_BATCHES)):
                self.model.raw_logits(images, [self._betas(len(images))], ["Original"])
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """Seed torch within the block, and restore the caller's random state afterwards."""
        gpus = range(torch.cuda.device_count()) if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), enough_memory():
            torch.manual_seed(seed)
            yield


def fit_reporting(trainer: Trainer, report: Report) -> Classifier:
    """Train as a unit of parallel work."""
    while not trainer.finished:
        trainer.run_epoch(report)
        last = trainer.history[-1]
        report(0, epoch=last.epoch, loss=last.loss, accuracy=last.accuracy)
    return trainer.model
