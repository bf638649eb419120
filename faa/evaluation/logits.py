"""A model's logits of held-out images at several values of β. All figures and thresholds follow from these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from faa.data.images import Images, Indices
from faa.models.classifier import Classifier
from faa.progress import Advance, ignore
from faa.storage import reading_stored
from faa.training.inference import BATCH_SIZE, raw_logits

Table = NDArray[np.float32]  # (n, classes)


@dataclass(frozen=True)
class Logits:
    betas: NDArray[np.float64]  # in rising order
    values: NDArray[np.float32]  # (betas, n, classes)
    labels: Indices
    clusters: Indices

    @classmethod
    def from_model(
        cls,
        model: Classifier,
        images: Images,
        betas: Sequence[float],
        advance: Advance = ignore,
        batch_size: int = BATCH_SIZE,
    ) -> Self:
        """Compute logits before the threshold and the temperature."""
        assert images.clusters is not None
        values = raw_logits(model, images, betas, batch_size=batch_size, advance=advance).float().cpu().numpy()
        return cls(np.array(betas, float), values, images.labels, images.clusters)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].betas,
            np.concatenate([part.values for part in parts], 1),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.clusters for part in parts]),
        )

    @classmethod
    def read(cls, file: Path, remedy: str) -> Self:
        with reading_stored(file, remedy):
            return cls(**safetensors.numpy.load(file.read_bytes()))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in vars(self).items()})

    def at(self, beta: float) -> Table:
        """Return the logits at `beta`, interpolated in log(1 − β), which is the model's input."""
        positions = -np.log((1 - np.r_[beta, self.betas]).clip(min=1e-15))
        position = np.interp(positions[0], positions[1:], np.arange(len(self.betas)))
        below = self.values[int(np.floor(position))]
        above = self.values[int(np.ceil(position))]
        return below + np.float32(position % 1) * (above - below)

    def calibrated(self, model: Classifier) -> Self:
        return replace(self, values=(self.values - model.thresholds.cpu().numpy()) / model.temperature.cpu().numpy())


def leads(logits: Table) -> Table:
    """Return each logit's margin over the largest of the others."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    return logits - np.where(logits == first[:, None], second[:, None], first[:, None])
