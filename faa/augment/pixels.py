"""A program on any kind of image: Pillow's, an array, a tensor or a video."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from torchvision import tv_tensors

from faa.augment.kernels.pillow import from_channels_last, to_channels_last
from faa.augment.program import UNKNOWN, Program
from faa.errors import InputError
from faa.images import to_8_bit

_ROUNDING = 1e-3  # resizing can leave a float image this far outside [0, 1]
_14_BIT_LEVELS = 2**14  # an image of 16 bits that stays below is one of 12 or 14


def augmented(program: Program, image: Any, uniforms: Tensor, labels: NDArray[np.int64]) -> Any:
    """Return the same kind. `uniforms` and `labels` have a row for each image, or for each video."""
    if isinstance(image, Image):
        return augmented_picture(program, image, uniforms, labels.item(0))
    if isinstance(image, np.ndarray):
        return _augmented_array(program, image, uniforms, labels)
    tensor = image.as_subclass(Tensor)
    if tensor.ndim - isinstance(image, tv_tensors.Video) not in (3, 4) or tensor.shape[-3] not in (1, 3):
        raise InputError(
            f"PolicyTransform takes (C, H, W) or (N, C, H, W) with 1 or 3 channels, not {tuple(tensor.shape)}."
        )
    result = _augmented_batch(program, tensor.flatten(0, -4) if tensor.ndim > 3 else tensor[None], uniforms, labels)
    result = result.view(tensor.shape)
    return tv_tensors.wrap(result, like=image) if isinstance(image, tv_tensors.TVTensor) else result


def augmented_picture(program: Program, image: Image, uniforms: Tensor, label: int = UNKNOWN) -> Image:
    if image.mode.startswith("I") and 0 < (highest := np.asarray(image).max()) < _14_BIT_LEVELS:
        raise InputError(
            f"This image has 16 bits or more, but its values reach only {highest}, so it would come out nearly black. "
            "Give PolicyTransform a float tensor, scaled from 0 to 1."
        )
    return program.on_image(to_8_bit(image), uniforms, label)


def _augmented_array(
    program: Program, image: NDArray[Any], uniforms: Tensor, labels: NDArray[np.int64]
) -> NDArray[Any]:
    with_channels = image[..., None] if image.ndim == 2 else image
    if with_channels.ndim not in (3, 4) or with_channels.shape[-1] not in (1, 3):
        raise InputError(f"PolicyTransform takes arrays (H, W) or (H, W, C) with 1 or 3 channels, not {image.shape}.")
    batch = from_channels_last(with_channels if with_channels.ndim == 4 else with_channels[None])
    return to_channels_last(_augmented_batch(program, torch.from_numpy(batch), uniforms, labels).numpy()).reshape(
        image.shape
    )


def _augmented_batch(program: Program, batch: Tensor, uniforms: Tensor, labels: NDArray[np.int64]) -> Tensor:
    if len(batch) > len(uniforms):  # a video's frames share a draw
        labels = labels.repeat(len(batch) // len(uniforms))
        uniforms = uniforms.repeat_interleave(len(batch) // len(uniforms), 0)
    if batch.dtype == torch.uint8 or not batch.numel():
        return program.on_batch(batch, uniforms, labels)
    if not batch.is_floating_point():
        raise InputError(f"PolicyTransform takes uint8 or float images, not {batch.dtype}.")
    low, high = (float(bound) for bound in batch.detach().aminmax())
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise InputError(
            f"PolicyTransform takes floats from 0 to 1, but this image runs from {low:.3g} to {high:.3g}. "
            "Put it before Normalize, and either before ToDtype or after ToDtype(torch.float32, scale=True)."
        )
    return program.on_batch(batch.float().clamp(0, 1), uniforms, labels).to(batch.dtype)
