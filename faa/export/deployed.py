"""The graph that is exported: faa's preprocessing, in tensor operations, and then the classifier."""

import torch
from torch import Tensor, nn

from faa.models.classifier import Classifier

INPUT = "uint8 (N, H, W, C): upright images of any one size, RGB unless C is 1"


class Deployed(nn.Module):
    """Maps images as Pillow gives them to class probabilities (N, classes)."""

    def __init__(self, classifier: Classifier, side: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        rows, columns = (torch.arange(length).float() + 0.5 for length in pixels.shape[2:])
        short = torch.minimum(rows.max(), columns.max()) + 0.5
        # Pillow scales across and then down, and rounds to 8 bits after each.
        pixels = (pixels @ self._bicubic(columns, short).T + 0.5).floor().clamp(0, 255)
        pixels = (self._bicubic(rows, short) @ pixels + 0.5).floor().clamp(0, 255)
        return self.classifier(pixels / 255).softmax(1)

    def _bicubic(self, centres: Tensor, kept: Tensor) -> Tensor:
        """Pillow's weights (side, length) for scaling the middle `kept` of a line of pixels to `side`.

        ONNX's own Resize differs from Pillow by enough to change a close call.
        """
        scale, start = kept / self.side, (centres.max() + 0.5 - kept) / 2
        targets = start + (torch.arange(self.side).float() + 0.5) * scale
        x = ((centres - targets[:, None]) / scale.clamp(min=1)).abs()
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
        return weights / weights.sum(1, keepdim=True)
