"""The optimisers of a recipe."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from faa.models.classifier import Classifier
from faa.models.head import Head, heads_of
from faa.models.head_film import HeadFilm
from faa.training.muon import Muon
from faa.training.recipes import Recipe

_HEAD_FILM_LR_SCALE = 0.2  # it starts near its optimum, and its wide layer adds every weight's move up


def build_optimisers(model: Classifier, recipe: Recipe, *, fused_sgd: bool, bfloat16: bool) -> list[Optimizer]:
    """Return the main optimiser, and perhaps Muon. Each group's `lr_scale` multiplies the learning rate."""
    heads = list(heads_of(model.network, model.classes).values())
    by_muon = _inner_convolutions(model.network, heads) if recipe.muon else []
    in_heads = [weight for head in heads for weight in head.parameters()]
    taken = {*by_muon, *in_heads}
    others = [weight for weight in model.network.parameters() if weight.requires_grad and weight not in taken]
    groups: list[dict[str, Any]] = [
        {"params": others, "lr_scale": 1.0},
        {"params": in_heads, "lr_scale": recipe.head_lr_scale},
    ]
    if isinstance(model.film, HeadFilm):
        scale = _HEAD_FILM_LR_SCALE * recipe.head_lr_scale
        groups.append({"params": list(model.film.parameters()), "lr_scale": scale, "weight_decay": 0})
    elif model.film:
        groups.append({"params": list(model.film.parameters()), "lr_scale": 1.0})

    main: Optimizer
    if recipe.optimiser == "adamw":
        main = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    else:
        main = torch.optim.SGD(
            groups, momentum=0.9, nesterov=recipe.nesterov, weight_decay=recipe.weight_decay, fused=fused_sgd
        )
    if not by_muon:
        return [main]
    group = {"params": by_muon, "lr": by_muon[0].new_zeros(()), "lr_scale": recipe.muon}
    return [main, Muon([group], torch.bfloat16 if bfloat16 else torch.float32)]


def _inner_convolutions(network: nn.Module, heads: list[Head]) -> list[torch.Tensor]:
    """Return the trainable, ungrouped convolutions' weights, less the first layer and the head."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and layer not in heads]
    return [layer.weight for layer in layers[1:] if layer.groups == 1 and layer.weight.requires_grad]


def set_lr(optimisers: list[Optimizer], lr: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            if isinstance(group["lr"], torch.Tensor):  # where a CUDA graph reads it
                group["lr"].fill_(group["lr_scale"] * lr)
            else:
                group["lr"] = group["lr_scale"] * lr
