"""Scoring a candidate: a frozen model's loss on augmented D_A. Nothing is trained here."""

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.draw import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.data.images import Images
from faa.models.classifier import Classifier
from faa.training.metrics import logits_of


class Judge:
    """A fold model, and images that it wasn't trained on."""

    def __init__(self, model: Classifier, images: Images) -> None:
        self.model = model
        self.pixels, self.labels = images.tensors(model.mean.device)
        self.clean = logits_of(model, self.pixels)

    def view(self, steps: SubPolicy, fill: Fill, stream: torch.Generator) -> Tensor:
        """The logits after `steps`. Images that come out unchanged skip the network."""
        program = Program.of_steps([steps], fill)
        augmented = program.on_batch(self.pixels, program.draw(len(self.pixels), stream))
        changed = (augmented != self.pixels).flatten(1).any(1)
        logits = self.clean.clone()
        if changed.any():
            logits[changed] = logits_of(self.model, augmented[changed])
        return logits


def mean_loss(views: Tensor, labels: Tensor) -> Tensor:
    """The paper's: cross-entropy on the union of D_A's copies, one for each sub-policy. `views` is (copies, n, C)."""
    return F.cross_entropy(views.flatten(0, 1), labels.repeat(len(views)))
