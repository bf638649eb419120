"""Checking an exported file against the trained model."""

import numpy as np
import torch
from PIL import Image

from faa.data.decode.decoding import Decoding
from faa.data.images import to_pillow
from faa.export.formats import Runner
from faa.models.classifier import Classifier


@torch.inference_mode()
def largest_difference(
    runner: Runner, trained: Classifier, beta: float | None, decoding: Decoding, static: bool
) -> float:
    """Return the largest difference in probability from the trained model, on random pictures."""
    side = decoding.side
    differences = []
    squares = random_inputs(decoding, 8, (side, side))
    others = (
        random_inputs(decoding, 1, (2 * side + 1, 3 * side)),
        random_inputs(decoding, 3, (side + 1, side // 2 + 1)),
    )
    for inputs in squares[:, None] if static else (squares, *others):
        frames = inputs if decoding.deep_channels else [to_pillow(image.transpose(2, 0, 1)) for image in inputs]
        expected = trained(torch.from_numpy(np.stack([decoding.pixels(frame) for frame in frames])) / 255, beta)
        differences.append(np.abs(runner(inputs) - expected.softmax(1).numpy()).max())
    return float(np.max(differences))


def random_inputs(decoding: Decoding, count: int, size: tuple[int, int]) -> np.ndarray:
    blobs = np.random.default_rng(size).integers(256, size=(count, 6, 6, 3), dtype=np.uint8)
    pictures = np.stack([np.asarray(Image.fromarray(blob).resize(size)) for blob in blobs])
    pictures = np.ascontiguousarray(pictures[..., : decoding.deep_channels or decoding.channels])
    if not (decoding.deep_channels and decoding.levels):
        return pictures
    return np.interp(pictures, (0, 255), decoding.levels).astype(np.float32)
