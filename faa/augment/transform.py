"""`PolicyTransform`: a policy as a torchvision transform."""

from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from faa.augment.baselines import resolve
from faa.augment.settings import PolicyLike
from faa.errors import InputError
from faa.images import to_8_bit

_ROUNDING = 1e-3  # resizing can leave a float image this far outside [0, 1]


class PolicyTransform(v2.Transform):
    """Apply a policy, given as a path, the name of a shipped policy or a baseline, or a `Policy`.

    Takes a PIL image, or a uint8 or [0, 1] float tensor of shape (C, H, W) or (N, C, H, W) on any device, and returns
    the same kind. Every image of a batch draws for itself, from torch's random state.
    """

    def __init__(self, policy: PolicyLike) -> None:
        super().__init__()
        augmentation = resolve(policy)
        self.policy = augmentation.name
        self._program = augmentation.program
        self._program.load_kernels()  # or else a DataLoader's forked workers each would, in every epoch

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._program.load_kernels()

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        for item in flat_inputs:
            if isinstance(item, tv_tensors.TVTensor) and not isinstance(item, tv_tensors.Image):
                raise InputError(
                    f"PolicyTransform is for classification images, and can't keep a {type(item).__name__} aligned "
                    "with them. Pass only the image and its label."
                )

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        if not flat_inputs:
            raise InputError("PolicyTransform found no PIL image or tensor in its input. Put v2.ToImage() before it.")
        counts = (len(item) if isinstance(item, Tensor) and item.ndim == 4 else 1 for item in flat_inputs)
        return {"chance": self._program.draw(max(counts))}

    def transform(self, inpt: Image | Tensor, params: dict[str, Any]) -> Image | Tensor:
        if isinstance(inpt, Image):
            return self._program.on_image(to_8_bit(inpt), params["chance"])
        _check_tensor(inpt)
        batch = inpt.as_subclass(Tensor).reshape(-1, *inpt.shape[-3:])
        chance = params["chance"][: len(batch)]
        result = self._program.on_batch(batch.float().clamp(0, 1) if batch.is_floating_point() else batch, chance)
        result = result.to(inpt.dtype).view(inpt.shape)
        return tv_tensors.wrap(result, like=inpt) if isinstance(inpt, tv_tensors.Image) else result


def _check_tensor(images: Tensor) -> None:
    if images.ndim not in (3, 4) or images.shape[-3] not in (1, 3):
        raise InputError(
            f"PolicyTransform takes (C, H, W) or (N, C, H, W) with 1 or 3 channels, not {tuple(images.shape)}."
        )
    if images.dtype == torch.uint8 or not images.numel():
        return
    if not images.is_floating_point():
        raise InputError(f"PolicyTransform takes uint8 or float images, not {images.dtype}.")
    low, high = (float(bound) for bound in images.detach().aminmax())
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise InputError(
            f"PolicyTransform takes floats from 0 to 1, but this image runs from {low:.3g} to {high:.3g}. "
            "Put it before Normalize, and either before ToDtype or after ToDtype(torch.float32, scale=True)."
        )
