"""A frozen network's outputs for a fixed set of images, before and after augmentation."""

import torch
from torch import Tensor

from faa.augment.kernels.draw import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.data.images import Indices
from faa.search.context import SearchContext
from faa.search.features import Features
from faa.training.features import Extractor, Network


class Frozen:
    """The images stay on the network's device. Labels and outputs are on the CPU."""

    def __init__(self, network: Network, context: SearchContext, rows: Indices) -> None:
        layer = "middle" if isinstance(network, Features) else None
        self._extractor = Extractor(network, context.plan.architecture, context.device, layer)
        images = context.images[rows]
        self.pixels, _ = images.uint8_tensors(context.device)
        self.labels = torch.from_numpy(images.labels)
        self.clean = self._extractor.of_images(images)

    def after(self, changed: Tensor) -> Tensor:
        """Return the outputs for changed copies of the images. Those that came out the same skip the network."""
        rows = (changed ^ self.pixels).flatten(1).amax(1).nonzero()[:, 0]
        outputs = self.clean.clone()
        if len(rows):
            outputs[rows.cpu()] = self._extractor.of_pixels(changed.index_select(0, rows))
        return outputs


def augmented(pixels: Tensor, steps: SubPolicy, fill: Fill, draws: torch.Generator) -> Tensor:
    program = Program.of_steps([steps], fill)
    return program.on_batch(pixels, program.draw(len(pixels), draws))
