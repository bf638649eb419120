"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from faa.augment.baselines import Augmentation
from faa.data.images import Images
from faa.devices import has_fast_bfloat16
from faa.errors import RunError
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.progress import Advance, ignore
from faa.training.batches import epoch_batches, seed_of
from faa.training.loss import BalancedLoss, LossForm
from faa.training.recipes import Recipe

FILM_PACE = 0.2


@dataclass(frozen=True)
class Epoch:
    """Means over one epoch's augmented training batches."""

    epoch: int
    loss: float
    accuracy: float


def fit(
    architecture: Architecture,
    images: Images,
    augmentation: Augmentation,
    recipe: Recipe,
    *,
    form: LossForm = "offset",
    beta: float = 0,
    seed: int,
    device: torch.device,
    advance: Advance = ignore,
    after_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Classifier:
    """Train a new model and return it as the last step left it. One with a dial draws a β for every image."""
    images = images.loaded()
    with torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []):
        torch.manual_seed(seed)
        model = _untrained(architecture, images).to(device).train()
        optimiser = _optimiser(model, recipe)
        counts = torch.from_numpy(images.counts(architecture.classes)).clamp(min=1)
        criterion = BalancedLoss(form, counts, recipe.label_smoothing)
        betas = torch.tensor(beta, dtype=torch.float64)
        halved = has_fast_bfloat16(device) and isinstance(architecture.model, str)  # a user's network may not bear it
        steps = recipe.steps_per_epoch(len(images))

        for epoch in range(recipe.epochs):
            torch.manual_seed(seed_of(seed, epoch, 2))  # for β and dropout: an epoch owes no chance to the one before
            totals = torch.zeros(2, device=device)
            for step, (x, y) in enumerate(epoch_batches(images, augmentation, recipe.batch_size, device, seed, epoch)):
                for group in optimiser.param_groups:
                    group["lr"] = group["pace"] * recipe.rate_at((epoch + (step + 0.5) / steps) / recipe.epochs)
                if model.dial:
                    betas = 1 - model.dial.gap(torch.rand(len(y)))
                with torch.autocast(device.type, torch.bfloat16, enabled=halved):
                    logits = model(x, betas).float()
                loss = criterion(logits, y, betas)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                totals += torch.stack([loss.detach(), (logits.argmax(1) == y).float().mean()])
                advance(len(y))
            mean_loss, accuracy = (totals / steps).tolist()
            if not math.isfinite(mean_loss):
                raise RunError(f"Training diverged: the loss became {mean_loss} in epoch {epoch + 1}.")
            after_epoch(Epoch(epoch + 1, mean_loss, accuracy))
    model.chosen_beta = None if model.dial else beta
    return model.eval()


def _optimiser(model: Classifier, recipe: Recipe) -> torch.optim.Optimizer:
    # Adam moves every weight at full speed from the first step, and FiLM's wide layers add those moves up.
    groups = [{"params": list(model.network.parameters()), "pace": 1.0}]
    if model.film:
        groups.append(
            {"params": list(model.film.parameters()), "pace": FILM_PACE if recipe.optimiser == "adamw" else 1.0}
        )
    if recipe.optimiser == "adamw":
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.SGD(
        groups, momentum=0.9, nesterov=recipe.nesterov, weight_decay=recipe.weight_decay, foreach=True
    )


def _untrained(architecture: Architecture, images: Images) -> Classifier:
    model = architecture.build(to_train=True)
    if architecture.pretrained:  # it keeps the scaling that it was trained with
        return model
    sample, _ = images[:: len(images) // min(2000, 2**23 // architecture.image_size**2) + 1].tensors(
        torch.device("cpu")
    )
    model.mean.copy_(sample.mean((0, 2, 3)).view(-1, 1, 1))
    model.std.copy_(sample.std((0, 2, 3)).clamp(min=0.01).view(-1, 1, 1))
    return model
