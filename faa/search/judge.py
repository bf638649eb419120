"""A frozen fold model looking at augmented images. Nothing is trained here."""

import torch
from torch import Tensor

from faa.augment.draw import Fill
from faa.augment.policy import SubPolicy
from faa.augment.program import Program
from faa.data.images import Images, Indices
from faa.models.classifier import Classifier
from faa.training.metrics import logits_of


class Judge:
    """Given the class counts that the model was trained on, it treats all classes alike.

    That takes two things: every class weighs the same in a mean, and the model's bias towards common classes is
    taken out of its logits, or else it would have no confidence in a rare class left to lose.
    """

    def __init__(self, model: Classifier, images: Images, train_counts: Indices | None = None) -> None:
        self.model = model
        self.pixels, self.labels = images.tensors(model.mean.device)
        self.weights = torch.ones_like(self.labels, dtype=torch.float32)  # of each image; they sum to 1
        self._log_prior: Tensor | float = 0.0
        if train_counts is not None:
            self.weights /= self.labels.bincount()[self.labels]
            self._log_prior = torch.tensor(train_counts).clamp(min=1).log().to(self.pixels)
        self.weights /= self.weights.sum()
        self.clean = self.see(self.pixels)

    def see(self, pixels: Tensor) -> Tensor:
        """Log-probabilities, (n, C)."""
        return (logits_of(self.model, pixels) - self._log_prior).log_softmax(1)

    def view(self, steps: SubPolicy, fill: Fill, stream: torch.Generator) -> Tensor:
        """What the model sees after `steps`. Images that come out unchanged skip the network."""
        program = Program.of_steps([steps], fill)
        augmented = program.on_batch(self.pixels, program.draw(len(self.pixels), stream))
        changed = (augmented != self.pixels).flatten(1).any(1)
        view = self.clean.clone()
        if changed.any():
            view[changed] = self.see(augmented[changed])
        return view

    def of_truth(self, views: Tensor) -> Tensor:
        """From (..., n, C) to the true class's (..., n)."""
        return views[..., torch.arange(len(self.labels), device=views.device), self.labels]
