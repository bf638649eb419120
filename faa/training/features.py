"""A frozen network's features of many images. Those of pretrained weights are computed once, and cached."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.data.decode.feature_cache import cached_features
from faa.data.images import Images
from faa.devices import enough_memory
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.models.head import heads_of
from faa.progress import Advance, ignore

Network = Callable[[Tensor], Tensor]  # from float images (n, C, H, W) in [0, 1] to (n, outputs)

_CPU_BATCH = 2**16  # pixels: 64 images of 32 px. With more, malloc returns the feature maps' pages after each pass
_GPU_BATCH = 2**21
_STEP = 8  # images. oneDNN and cuDNN plan anew for every batch size and keep the plan, so sizes are multiples of this
_CHUNK = 256  # images between two writes to the cache


@dataclass(frozen=True)
class Extractor:
    """A `network` as training runs it. Its outputs come back on the CPU."""

    network: Network
    architecture: Architecture
    device: torch.device
    layer: str | None = None  # what the cache knows the outputs by. None keeps them out of it

    def from_images(self, images: Images, advance: Advance = ignore) -> Tensor:
        weights = self.layer and self.architecture.pretrained_identity()
        name = f"{weights} {self.layer} {self.device.type} {self.architecture.uses_bfloat16(self.device)}"
        chunks = []
        for start in range(0, len(images), _CHUNK):
            chunk = images[start : start + _CHUNK]

            def compute(rows: Any, chunk: Images = chunk) -> np.ndarray:
                return self.from_pixels(chunk[rows].uint8_tensors(self.device)[0]).numpy()

            chunks.append(cached_features(name, chunk, compute) if weights else compute(slice(None)))
            advance(len(chunk))
        return torch.from_numpy(np.concatenate(chunks))

    def from_pixels(self, pixels: Tensor) -> Tensor:
        """Return the outputs for uint8 images on the device."""
        count = len(pixels)
        batch, step = (_GPU_BATCH, 8 * _STEP) if pixels.is_cuda else (_CPU_BATCH, _STEP)
        if missing := -count % step:
            pixels = F.pad(pixels, (0,) * 7 + (missing,))
        batches = pixels.split(max(batch // pixels.shape[2:].numel(), step))
        bfloat16 = self.architecture.uses_bfloat16(self.device)
        with enough_memory(), torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=bfloat16):
            outputs = torch.cat([self.network(images.float().div_(255)) for images in batches])
        return outputs[:count].float().cpu()


def head_inputs(model: Classifier, architecture: Architecture, images: Images, advance: Advance = ignore) -> Tensor:
    """What the model's last layer gets of each image, (n, features). A distilled network's two stand side by side."""
    heads = heads_of(model.network, model.classes).values()

    def network(batch: Tensor) -> Tensor:
        inputs: dict[Any, Tensor] = {}
        with ExitStack() as hooks:
            for head in heads:
                hooks.enter_context(head.register_forward_pre_hook(lambda head, given: inputs.update({head: given[0]})))
            model.raw_logits(batch, [1], ["Original"])
        return torch.cat([inputs[head].reshape(len(batch), head.weight.shape[1], -1).mean(2) for head in heads], 1)

    model.eval()
    return Extractor(network, architecture, model.mean.device, "head").from_images(images, advance)
