"""The training loop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from faa.augment.baselines import Augmentation
from faa.data.images import Images
from faa.devices import enough_memory, send
from faa.errors import RunError
from faa.models.architecture import MODELS, Architecture
from faa.models.classifier import Classifier
from faa.progress import Advance, ignore
from faa.training.batches import Stock, epoch_batches, seed_of
from faa.training.loss import BalancedLoss, LossForm
from faa.training.recipes import Recipe
from faa.training.replay import Replay
from faa.training.team import ALONE, Team

_CHECK_EVERY = 50  # steps; reading the loss makes a GPU wait
_SETTLED = 30  # lengths of BatchNorm's memory; in a training that long, the weights hardly move during the last
_REFRESH_BATCHES = 24


@dataclass(frozen=True)
class Epoch:
    """Means over one epoch's augmented training batches."""

    epoch: int
    loss: float
    accuracy: float


@dataclass(frozen=True)
class Gradients:
    """Leaves a batch's gradients on the weights, and returns its loss and accuracy."""

    model: nn.Module
    loss: BalancedLoss
    optimiser: torch.optim.Optimizer
    bfloat16: bool

    def __call__(self, x: Tensor, y: Tensor, betas: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            logits = self.model(x, betas).float()
        loss = self.loss(logits, y, betas)
        self.optimiser.zero_grad()
        loss.backward()
        return torch.stack([loss.detach(), (logits.argmax(1) == y).float().mean()])


class Trainer:
    """A model, its optimiser and its history. That is all the state: an epoch's chance comes from the seed."""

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
        team: Team = ALONE,
    ) -> None:
        self.images, self.augmentation, self.recipe = images.loaded(), augmentation, recipe
        self.seed, self.device, self.team = seed, device, team
        with self._seeded(seed):
            self.model = _untrained(architecture, self.images).to(device)
        ours = architecture.model in MODELS  # so every step runs the same operations on the same weights
        self.model.chosen_beta = None if self.model.dial else beta
        self.optimiser = _optimiser(self.model, recipe, ours)
        self.history: list[Epoch] = []
        counts = torch.from_numpy(images.counts(architecture.classes)).clamp(min=1)
        exact = torch.device("cpu") if device.type == "mps" else device  # β needs float64, which Apple's GPUs lack
        loss = BalancedLoss(form, counts.to(exact), recipe.label_smoothing)
        self._beta = torch.tensor(beta, dtype=torch.float64, device=exact)
        self._stock = Stock(self.images, device)
        step = Gradients(team.averaging(self.model), loss, self.optimiser, architecture.uses_bfloat16(device))
        self._gradients = Replay(step, device) if device.type == "cuda" and ours and team.size == 1 else step

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.recipe.epochs

    def fit(self, advance: Advance = ignore) -> Classifier:
        """Return the model as the last step left it."""
        while not self.finished:
            self.run_epoch(advance)
        return self.model

    def run_epoch(self, advance: Advance = ignore) -> None:
        recipe, team, epoch = self.recipe, self.team, len(self.history)
        steps, totals = recipe.steps_per_epoch(len(self.images)), torch.zeros(2, device=self.device)
        self.model.train()
        with self._seeded(seed_of(self.seed, epoch, 2, team.rank)):
            for step, (x, y) in enumerate(islice(self._batches(epoch), steps)):
                for group in self.optimiser.param_groups:
                    group["lr"] = group["pace"] * recipe.rate_at((epoch + (step + 0.5) / steps) / recipe.epochs)
                totals += self._gradients(x, y, self._betas(len(y)))
                self.optimiser.step()
                if (steps - 1 - step) % _CHECK_EVERY == 0 and not math.isfinite(total := float(totals[0])):
                    raise RunError(
                        f"Training diverged: the loss became {total} in epoch {epoch + 1}. "
                        "Try another --seed or --model, or check your own network for a division by zero."
                    )
                advance(len(y) * team.size)
            if epoch + 1 == recipe.epochs:
                self._refresh_statistics(recipe.epochs * steps)
        team.agree(self.model.eval())
        self.history.append(Epoch(epoch + 1, *team.mean(totals / steps).tolist()))

    def _batches(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        return epoch_batches(self._stock, self.augmentation, self.recipe.batch_size, self.seed, epoch, self.team)

    def _betas(self, images: int) -> Tensor:
        """A model with a dial draws one for every image."""
        dial = self.model.dial
        return send(1 - dial.gap(torch.rand(images)), self._beta.device) if dial else self._beta

    def _refresh_statistics(self, steps: int) -> None:
        """BatchNorm's running averages lag behind the weights. After few steps, they describe another network."""
        layers = [layer for layer in self.model.modules() if isinstance(layer, _BatchNorm) and layer.training]
        if all(steps * (layer.momentum or 0) >= _SETTLED for layer in layers):
            return
        momenta = [layer.momentum for layer in layers]
        self.model.eval()  # so that dropout is off, as it will be in use
        for layer in layers:
            layer.train().reset_running_stats()
            layer.momentum = None  # a plain mean
        batches = chain.from_iterable(map(self._batches, count(self.recipe.epochs)))
        with torch.no_grad():
            for x, _ in islice(batches, min(steps, _REFRESH_BATCHES)):
                self.model(x, self._betas(len(x)))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """The caller's random state is put back afterwards."""
        gpus = range(torch.cuda.device_count()) if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), enough_memory():
            torch.manual_seed(seed)
            yield


def _optimiser(model: Classifier, recipe: Recipe, fused_sgd: bool) -> torch.optim.Optimizer:
    adam, decay = recipe.optimiser == "adamw", recipe.weight_decay
    groups = [{"params": list(model.network.parameters()), "pace": 1.0}]
    if model.film:  # Adam moves every weight at full speed, and FiLM's wide layers add those moves up
        groups.append({"params": list(model.film.parameters()), "pace": 0.2 if adam else 1.0})
    if adam:
        return torch.optim.AdamW(groups, weight_decay=decay, fused=True)
    return torch.optim.SGD(groups, momentum=0.9, nesterov=recipe.nesterov, weight_decay=decay, fused=fused_sgd)


def _untrained(architecture: Architecture, images: Images) -> Classifier:
    model = architecture.build(to_train=True)
    if not architecture.pretrained:  # which keeps the scaling that it was trained with
        enough = min(2000, 2**23 // architecture.image_size**2)
        sample, _ = images[:: len(images) // enough + 1].tensors(torch.device("cpu"))
        model.mean.copy_(sample.mean((0, 2, 3)).view(-1, 1, 1))
        model.std.copy_(sample.std((0, 2, 3)).clamp(min=0.01).view(-1, 1, 1))
    return model
