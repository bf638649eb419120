"""A frozen fold model looking at augmented images. Nothing is trained here."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.kernels.draw import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.data.images import Images, Indices
from faa.devices import send
from faa.models.classifier import Classifier
from faa.search.quantised import Quantised, can_quantise

_CPU_BATCH = 2**16  # pixels: 64 images of 32 px. With more, malloc returns the feature maps' pages after each pass
_GPU_BATCH = 2**21
_CALIBRATION = 32  # images
_STEP = 8  # images. oneDNN and cuDNN plan anew for every batch size and keep the plan, so sizes are multiples of this


class FrozenModel:
    """Given the class counts that the model was trained on, it treats all classes alike.

    That takes two things: every class weighs the same in a mean, and the model's bias towards common classes is
    taken out of its logits, or else it would have no confidence in a rare class left to lose.
    """

    def __init__(
        self,
        model: Classifier,
        images: Images,
        train_counts: Indices | None = None,
        bfloat16: bool = False,
        int8: bool = False,
    ) -> None:
        """`int8` holds where the model and its device allow it."""
        self.model = model
        self.pixels, self.labels = images.uint8_tensors(model.mean.device)
        self._bfloat16 = bfloat16
        self._forward: Callable[[Tensor], Tensor] = model
        if int8 and can_quantise(model):
            self._forward = Quantised(model, images.sample(_CALIBRATION).tensors(model.mean.device)[0])
            self._bfloat16 = False
        self.weights = torch.ones_like(self.labels, dtype=torch.float32)  # of each image; they sum to 1
        self._log_prior: Tensor | float = 0.0
        if train_counts is not None:
            self.weights /= self.labels.bincount()[self.labels]
            self._log_prior = send(torch.tensor(train_counts).clamp(min=1).float().log(), self.pixels.device)
        self.weights /= self.weights.sum()
        self.clean = self.log_probabilities(self.pixels)

    def log_probabilities(self, pixels: Tensor) -> Tensor:
        """From uint8 images to log-probabilities, (n, C)."""
        count = len(pixels)
        (batch, step) = (_GPU_BATCH, 8 * _STEP) if pixels.is_cuda else (_CPU_BATCH, _STEP)
        if missing := -count % step:
            pixels = F.pad(pixels, (0,) * 7 + (missing,))
        batches = pixels.split(max(batch // pixels.shape[2:].numel(), step))
        with torch.no_grad(), torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._bfloat16):
            logits = torch.cat([self._forward(images.float().div_(255)) for images in batches])
        return (logits[:count].float() - self._log_prior).log_softmax(1)

    def augmented(self, steps: SubPolicy, fill: Fill, stream: torch.Generator) -> Tensor:
        """Its images after `steps`."""
        program = Program.of_steps([steps], fill)
        return program.on_batch(self.pixels, program.draw(len(self.pixels), stream))

    def view_of(self, augmented: Tensor) -> Tensor:
        """The log-probabilities of its images after some change. Those that came out the same skip the network."""
        changed = (augmented ^ self.pixels).flatten(1).amax(1).nonzero()[:, 0]
        view = self.clean.clone()
        if len(changed):
            view[changed] = self.log_probabilities(augmented.index_select(0, changed))
        return view

    def confidence(self, views: Tensor) -> Tensor:
        return self.of_true_class(views).exp()

    def errors(self, views: Tensor) -> Tensor:
        return views.argmax(-1) != self.labels

    def damage(self, views: Tensor) -> Tensor:
        """The share of its confidence above chance that is lost, on average, in `views` (k, n, C)."""
        before = self.confidence(self.clean)
        at_stake = (self.weights @ before - 1 / views.shape[2]).clamp(min=0.01)
        return self.weights @ (before - self.confidence(views).mean(0)) / at_stake

    def of_true_class(self, views: Tensor) -> Tensor:
        """From (..., n, C) to the true class's (..., n)."""
        return views[..., torch.arange(len(self.labels), device=views.device), self.labels]
