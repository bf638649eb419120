"""`PolicyTransform`: a policy as a torchvision transform."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from faa.augment.baselines import resolve
from faa.augment.program import UNKNOWN
from faa.augment.settings import PolicyLike
from faa.errors import InputError
from faa.images import to_8_bit

_ROUNDING = 1e-3  # resizing can leave a float image this far outside [0, 1]


class PolicyTransform(v2.Transform):
    """Apply a policy, given as a path, the name of a shipped policy or a baseline, or a `Policy`.

    Takes a PIL image, or a uint8 or [0, 1] float tensor of shape (C, H, W) or (N, C, H, W) on any device, and returns
    the same kind. Every image of a batch draws for itself, from torch's random state.

    `strength`, from 0 to 1, multiplies the probabilities in a policy's sub-policies. Its flips stay as they are.

    If the policy has limits for its `classes`, pass a label beside the image, as an index into those or a name.
    Without one, an image gets only what is safe for every class.
    """

    def __init__(self, policy: PolicyLike, *, strength: float = 1) -> None:
        super().__init__()
        augmentation = resolve(policy)
        if not 0 <= strength <= 1:
            raise InputError(f"strength runs from 0 to 1, and {strength} is not in that range.")
        if strength != 1 and not augmentation.policy:
            raise InputError(f"The {augmentation.name} baseline has no strength to set. Drop it, or pass a policy.")
        classes = augmentation.policy.classes if augmentation.policy else {}
        self.policy = augmentation.name
        self._program = augmentation.at_strength(strength).program
        self._labels = {name: label for label, name in enumerate(classes)}
        self._program.load_kernels()  # or else a DataLoader's forked workers each would, in every epoch

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._program.load_kernels()

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], Image):  # the usual case needs no sorting of inputs
            return self._program.on_image(to_8_bit(inputs[0]), self._program.draw(1))
        sample = inputs[0] if len(inputs) == 1 else inputs
        leaves = list(_leaves(sample))
        self.check_inputs(leaves)
        images = _images_among(leaves)
        params = self.make_params(images)
        labels = self._label_among(inputs) if self._labels else ()
        params["labels"] = labels if len(labels) == len(params["labels"]) else params["labels"]
        return _replaced(sample, {id(image): self.transform(image, params) for image in images})

    def _label_among(self, inputs: Sequence[Any]) -> NDArray[np.int64]:
        """After the image, or under the key label or labels."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        label = None
        if isinstance(sample, Mapping):
            label = sample.get("label", sample.get("labels"))
        elif isinstance(sample, Sequence) and len(sample) >= 2:
            label = sample[1]
        if isinstance(label, Tensor | np.ndarray):
            label = label.tolist()
        return np.array([self._index(each) for each in (label if isinstance(label, list | tuple) else [label])], int)

    def _index(self, label: Any) -> int:
        if isinstance(label, str):
            return self._labels.get(label, UNKNOWN)
        return int(label) if isinstance(label, int | np.integer) and 0 <= label < len(self._labels) else UNKNOWN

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
        count = max(len(item) if isinstance(item, Tensor) and item.ndim == 4 else 1 for item in flat_inputs)
        return {"chance": self._program.draw(count), "labels": np.full(count, UNKNOWN)}

    def transform(self, inpt: Image | Tensor, params: dict[str, Any]) -> Image | Tensor:
        if isinstance(inpt, Image):
            return self._program.on_image(to_8_bit(inpt), params["chance"], params["labels"].item(0))
        _check_tensor(inpt)
        batch = inpt.as_subclass(Tensor).reshape(-1, *inpt.shape[-3:])
        chance = params["chance"][: len(batch)]
        if batch.is_floating_point():
            batch = batch.float().clamp(0, 1)
        result = self._program.on_batch(batch, chance, params["labels"][: len(batch)])
        result = result.to(inpt.dtype).view(inpt.shape)
        return tv_tensors.wrap(result, like=inpt) if isinstance(inpt, tv_tensors.Image) else result


def _leaves(sample: Any) -> Iterator[Any]:
    if isinstance(sample, dict | list | tuple):
        for part in sample.values() if isinstance(sample, dict) else sample:
            yield from _leaves(part)
    else:
        yield sample


def _images_among(leaves: list[Any]) -> list[Any]:
    """As in torchvision, the first plain tensor stands in if there is no other. But labels may come before it."""
    tensors = sorted((leaf for leaf in leaves if isinstance(leaf, Tensor)), key=lambda tensor: tensor.ndim < 3)
    return [leaf for leaf in leaves if isinstance(leaf, Image | tv_tensors.Image)] or tensors[:1]


def _replaced(sample: Any, results: dict[int, Any]) -> Any:
    """Return the same structure, with `results` in place of the leaves that have their ids."""
    if isinstance(sample, dict):
        changed = copy.copy(sample)
        changed.update({key: _replaced(part, results) for key, part in sample.items()})
        return changed
    if isinstance(sample, list | tuple):
        return getattr(sample, "_make", type(sample))([_replaced(part, results) for part in sample])
    return results.get(id(sample), sample)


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
