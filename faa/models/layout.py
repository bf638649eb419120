"""Moving a classifier to a device, in a memory layout that trains correctly there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from faa.models.classifier import Classifier


def moved_for_training(model: Classifier, device: torch.device, image_size: int) -> Classifier:
    """Move the model to `device`, leaving channels-last where that would train wrongly."""
    if not supports_channels_last(model, device, image_size):
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d) and not torch.nn.parameter.is_lazy(layer.weight):
                layer.to(memory_format=torch.contiguous_format)
    return model.to(device)


def supports_channels_last(model: Classifier, device: torch.device, image_size: int) -> bool:
    """Whether torch's backward passes are right in that layout.

    They are wrong for BatchNorm on an Apple GPU (pytorch/pytorch#175189), and for a padded average pooling on CUDA
    (#188344).
    """
    if device.type != "cuda":
        return device.type != "mps"
    with torch.no_grad(), _FindPaddedPooling() as finder:
        model.eval().raw_logits(torch.zeros(2, len(model.mean), image_size, image_size), [1], ["Original"])
    return not finder.found


class _FindPaddedPooling(TorchFunctionMode):
    """Detects calls of a padded `avg_pool2d`, which some networks make without a module."""

    found = False

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.avg_pool2d:
            padding = args[3] if len(args) > 3 else kwargs.get("padding", 0)
            self.found |= bool(torch.as_tensor(padding).any())
        return function(*args, **kwargs)
