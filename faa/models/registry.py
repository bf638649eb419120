"""Every kind of network, with all that the rest of faa needs to know of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from faa.models.block_film import without_affine_at_film_layers
from faa.models.resnet import resnet18, resnet32
from faa.models.small import SmallCNN
from faa.models.timm_networks import check_name, holds_a_transformer, timm_network, traits_of
from faa.models.trained import Trained
from faa.models.wide_resnet import WideResNet

ModelBuilder = Callable[[int], nn.Module]  # a user's: from the number of classes to an untrained network
Pooling = Literal["average", "max"]  # a maximum doesn't average a small defect away

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
_PRETRAINED = {"resnet18": "resnet18.a1_in1k"}  # what --pretrained means for a name that is also one of ours


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The arguments of a network's builder."""

    classes: int
    channels: int
    image_size: int
    width: int
    stride: int  # of the stem
    film_in_blocks: bool
    max_pooling: bool
    pretrained: bool
    weights: Path | None


@dataclass(frozen=True, kw_only=True)
class Network:
    """A kind of network. The defaults are those of our own."""

    name: str | ModelBuilder
    build: Callable[[Shape], nn.Module]
    recipe: str = "from-scratch"  # a key of `RECIPES`
    width: int | None = None  # the published one; None if it can't be changed
    image_sizes: tuple[int, int] = (1, 128)  # the range within which training images keep their size
    patch: int = 1  # a default size is a multiple of this
    pretrained: bool = False
    pooling: Pooling = "average"
    bfloat16_from: int | None = 24  # pixels. On tiny feature maps, oneDNN leaves garbage in a 3×3 gradient
    static: bool = True  # every step runs the same operations on the same weights, as CUDA graphs and fused SGD need


def _ours(name: str, module: Callable[[Shape], nn.Module], **facts: Any) -> Network:
    def build(shape: Shape) -> nn.Module:
        network = without_affine_at_film_layers(module(shape)) if shape.film_in_blocks else module(shape)
        return network.to(memory_format=torch.channels_last)  # nearly twice as fast on a CPU

    return Network(name=name, build=build, **facts)


def _sized(module: Callable[..., nn.Module], **more: int) -> Callable[[Shape], nn.Module]:
    return lambda shape: module(shape.channels, shape.classes, shape.width, shape.stride, **more)


def _small(shape: Shape) -> nn.Module:
    return SmallCNN(shape.channels, shape.classes, shape.width, shape.stride, shape.image_size)


NETWORKS = {
    network.name: network
    for network in (
        _ours("small", _small, width=32),
        _ours("resnet18", _sized(resnet18), width=64),
        _ours("resnet32", _sized(resnet32), width=16),
        _ours("wrn-40-2", _sized(WideResNet, depth=40), width=32, recipe="paper"),
        _ours("wrn-28-10", _sized(WideResNet, depth=28), width=160, recipe="paper"),
    )
}


def default_pretrained(weights: Path | None) -> str:
    """DINOv2-small, unless a file of `weights` is no transformer's."""
    return DINOV2 if weights is None or holds_a_transformer(weights) else "resnet18"


def look_up(model: str | ModelBuilder, pretrained: bool = False) -> Network:
    """Find a network: ours, timm's or the user's. Raises ValueError if there is no such name."""
    if isinstance(model, Trained):
        return replace(_of_user(model), image_sizes=(1, 224), pretrained=True)
    if pretrained and isinstance(model, str):
        model = _PRETRAINED.get(model, model)
    if isinstance(model, str) and model not in NETWORKS:
        return _of_timm(check_name(model, ours=map(str, NETWORKS)), pretrained)
    if pretrained:
        raise ValueError("Pretrained weights need resnet18 or another of timm's networks as --model.")
    return NETWORKS[model] if isinstance(model, str) else _of_user(model)


def _of_timm(name: str, pretrained: bool) -> Network:
    traits = traits_of(name)
    fine_tuning = "fine-tune" if traits.has_batch_norm else "fine-tune-gently"
    size = traits.only_size if pretrained else None
    return Network(
        name=name,
        build=partial(_build_timm, name),
        recipe=fine_tuning if pretrained else "adamw",
        image_sizes=(size, size) if size else (96, 224),  # ImageNet networks halve an image five times
        patch=1 if size else traits.patch,
        pretrained=pretrained,
        pooling="max" if pretrained and traits.can_pool_by_maximum else "average",
        bfloat16_from=64,
        static=False,
    )


def _build_timm(name: str, shape: Shape) -> nn.Module:
    network = timm_network(
        name,
        channels=shape.channels,
        classes=shape.classes,
        image_size=shape.image_size,
        max_pooling=shape.max_pooling,
        pretrained=shape.pretrained,
        file=shape.weights,
    )
    return network.to(memory_format=torch.channels_last)


def _of_user(builder: ModelBuilder) -> Network:
    """Describe a user's network. It isn't made channels-last, since it may `view` its feature maps."""
    return Network(
        name=builder,
        build=lambda shape: builder(shape.classes),
        recipe="reference",
        image_sizes=(1, 64),
        bfloat16_from=None,
        static=False,
    )
