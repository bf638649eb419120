"""A frozen network's outputs for a fixed set of images, before and after augmentation, beside their targets."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.crop_names import TrainingCrop
from faa.augment.crops import CROPS
from faa.augment.kernels.parameters import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.augment.views import VIEWS, View
from faa.data.images import Indices
from faa.data.targets import Targets
from faa.search.context import SearchContext
from faa.search.features import Features
from faa.training.features import Extractor, Network


class Examples(NamedTuple):
    """What a head learns from. It has a row for each image or, with masks and boxes, for each cell of its grid."""

    features: Tensor  # (rows, features)
    targets: Tensor  # (rows, classes)


class Frozen:
    """A frozen network on fixed images. Those stay on its device, and all else is on the CPU."""

    def __init__(self, network: Network, context: SearchContext, rows: Indices) -> None:
        architecture = context.plan.architecture
        # A grid for masks or boxes would fill the disk.
        cached_as = network.depth if isinstance(network, Features) and not context.is_dense else None
        self._extractor = Extractor(network, architecture, context.device, cached_as)
        self._side = network.side if isinstance(network, Features) else 1
        self._fill = context.fill
        images = context.images[rows]
        self.pixels, _ = images.uint8_tensors(context.device)
        self.labels = torch.from_numpy(images.labels)
        self.is_dense = context.is_dense
        self.has_classes = images.targets is None
        self._targets = images.targets or Targets(F.one_hot(self.labels, architecture.classes).numpy(), (), "classes")
        self.clean = self._extractor.from_images(images)

    def after(self, changed: Tensor) -> Tensor:
        """Return the outputs for changed copies of the images. Those that came out the same skip the network."""
        rows = (changed ^ self.pixels).flatten(1).amax(1).nonzero()[:, 0]
        outputs = self.clean.clone()
        if len(rows):
            outputs[rows.cpu()] = self._extractor.from_pixels(changed.index_select(0, rows))
        return outputs

    def examples(self, view: View = "Original") -> Examples:
        outputs = self.clean if view == "Original" else self.after(VIEWS[view](self.pixels))
        return _in_rows(outputs, VIEWS[view](self._shares(self._targets)))

    def augmented(self, steps: SubPolicy, draws: torch.Generator) -> Examples:
        program = Program.from_steps([steps], self._fill)
        uniforms = program.draw(len(self.pixels), draws)
        targets = self._targets
        if self.is_dense:
            targets = targets.moved(program.geometries(uniforms, *self.pixels.shape[2:]))
        return _in_rows(self.after(program.on_batch(self.pixels, uniforms)), self._shares(targets))

    def cropped(self, crop: TrainingCrop, draws: torch.Generator) -> Examples:
        """Apply a training crop. Masks and boxes would not move with it."""
        pixels = CROPS[crop](self.pixels / 255, draws).mul(255).round().byte()
        return _in_rows(self.after(pixels), self._shares(self._targets))

    def row_weights(self) -> Tensor:
        """Return weights with a mean of 1, which balance the classes where each image has one."""
        weights = 1 / self.labels.bincount()[self.labels] if self.has_classes else torch.ones(1)
        return weights / weights.mean()

    def _shares(self, targets: Targets) -> Tensor:
        return torch.from_numpy(targets.shares(self._side))


def _in_rows(outputs: Tensor, shares: Tensor) -> Examples:
    targets = shares.movedim(1, -1).flatten(0, 2)
    return Examples(outputs.reshape(len(targets), -1), targets)


def augmented(pixels: Tensor, steps: SubPolicy, fill: Fill, draws: torch.Generator) -> Tensor:
    program = Program.from_steps([steps], fill)
    return program.on_batch(pixels, program.draw(len(pixels), draws))
