"""BatchNorm statistics from the domain where a model will be used (Li et al., 2016)."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from faa.augment.baselines import Augmentation
from faa.data.images import Images
from faa.data.split.sampling import even_subset
from faa.devices import enough_memory
from faa.models.classifier import Classifier
from faa.seeds import generator
from faa.training.inference import raw_logits

# Of the way to the target's statistics. The whole way gains no more there, and loses more at home.
_SHARES = (0.5, 0.25)
_TOLERATED_LOSS = 0.04  # of balanced accuracy
_CHECKED_IMAGES = 512
_MOST_PIXELS = 2**23  # in one batch


def adopt_statistics(model: Classifier, target: Images, train: Images, augmentation: Augmentation) -> float:
    """Move the model's statistics towards the target's, and return how far.

    A target that holds mostly one class would shift the predictions away from it. That shows on augmented training
    images, so the move is the largest that costs little accuracy there.
    """
    if not _batch_norms(model):
        return 0
    checked = _augmented_sample(train, augmentation)
    before = _balanced_accuracy(model, checked)
    for share in _SHARES:
        moved = moved_statistics(model, target, share)
        if _balanced_accuracy(moved, checked) >= before - _TOLERATED_LOSS:
            model.load_state_dict(moved.state_dict())
            return share
    return 0


def _batch_norms(model: Classifier) -> list[_BatchNorm]:
    return [layer for layer in model.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


def moved_statistics(model: Classifier, target: Images, share: float) -> Classifier:
    """Return a copy with moved statistics. Each layer is measured behind those that have moved already."""

    def move(layer: _BatchNorm, inputs: tuple[Tensor]) -> None:
        assert layer.running_mean is not None and layer.running_var is not None
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), 1)
        layer.running_mean.lerp_(mean, share)
        layer.running_var.lerp_(variance, share)

    moved = copy.deepcopy(model).eval()
    hooks = [layer.register_forward_pre_hook(move) for layer in _batch_norms(moved)]
    with torch.no_grad(), enough_memory():  # in one batch, since each would move the statistics again
        moved.raw_logits(one_batch_of(target).tensors(moved.mean.device)[0], [1], ["Original"])
    for hook in hooks:
        hook.remove()
    return moved


def one_batch_of(target: Images) -> Images:
    """All of the images, or an even sample if they are too many for their size."""
    count = max(_MOST_PIXELS // target.pixels.shape[-1] ** 2, 2)
    return target[np.linspace(0, len(target) - 1, min(count, len(target))).astype(np.int64)]


def _augmented_sample(train: Images, augmentation: Augmentation) -> Images:
    images = train[even_subset(train.labels, _CHECKED_IMAGES, np.random.default_rng(0))]
    pixels, _ = images.uint8_tensors(torch.device("cpu"))
    program = augmentation.program
    return Images(
        program.on_batch(pixels, program.draw(len(pixels), generator(0)), images.labels).numpy(), images.labels
    )


def _balanced_accuracy(model: Classifier, images: Images) -> float:
    right = raw_logits(model, images, [1], views=["Original"])[0].argmax(1).cpu().numpy() == images.labels
    return float(np.mean([right[images.labels == label].mean() for label in np.unique(images.labels)]))
