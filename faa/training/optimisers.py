"""The optimiser of a recipe."""

import torch

from faa.models.classifier import Classifier
from faa.training.recipes import Recipe


def build_optimiser(model: Classifier, recipe: Recipe, fused_sgd: bool) -> torch.optim.Optimizer:
    """Each group has an `lr_scale`, by which the schedule's rate is multiplied."""
    adam = recipe.optimiser == "adamw"
    groups = [{"params": list(model.network.parameters()), "lr_scale": 1.0}]
    if model.film:  # Adam moves every weight at full speed, and FiLM's wide layers add those moves up
        groups.append({"params": list(model.film.parameters()), "lr_scale": 0.2 if adam else 1.0})
    if adam:
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.SGD(
        groups, momentum=0.9, nesterov=recipe.nesterov, weight_decay=recipe.weight_decay, fused=fused_sgd
    )


def set_learning_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = group["lr_scale"] * rate
