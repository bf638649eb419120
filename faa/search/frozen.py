"""A frozen network's outputs for a fixed set of images, before and after augmentation."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.kernels.draw import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.data.images import Indices
from faa.search.context import SearchContext

Network = Callable[[Tensor], Tensor]  # from float images (n, C, H, W) in [0, 1] to (n, outputs)

_CPU_BATCH = 2**16  # pixels: 64 images of 32 px. With more, malloc returns the feature maps' pages after each pass
_GPU_BATCH = 2**21
_STEP = 8  # images. oneDNN and cuDNN plan anew for every batch size and keep the plan, so sizes are multiples of this


class Frozen:
    """The images stay on the network's device. Labels and outputs are on the CPU."""

    def __init__(self, network: Network, context: SearchContext, rows: Indices) -> None:
        self._network = network
        self._bfloat16 = context.plan.architecture.uses_bfloat16(context.device)
        self.pixels, _ = context.images[rows].uint8_tensors(context.device)
        self.labels = torch.from_numpy(context.images.labels[rows])
        self.clean = self._outputs(self.pixels)

    def after(self, changed: Tensor) -> Tensor:
        """Return the outputs for changed copies of the images. Those that came out the same skip the network."""
        rows = (changed ^ self.pixels).flatten(1).amax(1).nonzero()[:, 0]
        outputs = self.clean.clone()
        if len(rows):
            outputs[rows.cpu()] = self._outputs(changed.index_select(0, rows))
        return outputs

    def _outputs(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        batch, step = (_GPU_BATCH, 8 * _STEP) if pixels.is_cuda else (_CPU_BATCH, _STEP)
        if missing := -count % step:
            pixels = F.pad(pixels, (0,) * 7 + (missing,))
        batches = pixels.split(max(batch // pixels.shape[2:].numel(), step))
        with torch.no_grad(), torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._bfloat16):
            outputs = torch.cat([self._network(images.float().div_(255)) for images in batches])
        return outputs[:count].float().cpu()


def augmented(pixels: Tensor, steps: SubPolicy, fill: Fill, draws: torch.Generator) -> Tensor:
    program = Program.of_steps([steps], fill)
    return program.on_batch(pixels, program.draw(len(pixels), draws))
