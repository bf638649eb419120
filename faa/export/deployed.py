"""The graph that is exported: a model's decoding, in tensor operations, and then the classifier."""

import torch
from torch import Tensor, nn

from faa.data.decode.decoding import PADDING, Decoding
from faa.models.classifier import Classifier


def describe_input(decoding: Decoding, static: bool) -> str:
    shape = f"1, {decoding.side}, {decoding.side}" if static else "N, H, W"
    images = f"one upright image, at that size by --fit {decoding.fit}" if static else "upright images of any one size"
    if channels := decoding.deep_channels:
        return f"float32 ({shape}, {channels}): {images}, with values as stored"
    return f"uint8 ({shape}, {decoding.channels}): {images}, {'in RGB' if decoding.channels == 3 else 'in grey'}"


class Deployed(nn.Module):
    """Maps images as Pillow gives them to class probabilities (N, classes)."""

    def __init__(self, classifier: Classifier, decoding: Decoding, static: bool = False) -> None:
        """A `static` one takes images that have the model's size already."""
        super().__init__()
        self.static = static
        self.classifier = classifier
        self.decoding = decoding

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.float().permute(0, 3, 1, 2)
        if self.decoding.deep_channels and (levels := self.decoding.levels):
            pixels = (255 * ((pixels - levels.black) / (levels.white - levels.black)).clamp(0, 1)).round()
        if not self.static:
            pixels = self._square(pixels)
        return self.classifier(pixels.expand(-1, self.decoding.channels, -1, -1) / 255).softmax(1)

    def _square(self, pixels: Tensor) -> Tensor:
        rows, columns = (torch.arange(length) for length in pixels.shape[2:])
        across, within_width = self._bicubic(columns, rows)
        down, within_height = self._bicubic(rows, columns)
        # Pillow scales across and then down, and rounds to 8 bits after each.
        pixels = (pixels @ across.T + 0.5).floor().clamp(0, 255)
        pixels = (down @ pixels + 0.5).floor().clamp(0, 255)
        if self.decoding.fit == "pad":
            pixels = torch.where(within_height[:, None] & within_width, pixels, PADDING)
        return pixels

    def _bicubic(self, line: Tensor, other_line: Tensor) -> tuple[Tensor, Tensor]:
        """Pillow's weights (side, length) for scaling a line of pixels, and which of the results aren't padding.

        ONNX's own Resize differs from Pillow by enough to change a close call.
        """
        side = self.decoding.side
        fit = self.decoding.fit
        length = line.max() + 1
        other = other_line.max() + 1
        kept = torch.minimum(length, other) if fit == "crop" else length
        longest = torch.maximum(length, other) if fit == "pad" else length
        filled = (length * side + longest - 1) // longest
        positions = torch.arange(side) - (side - filled) // 2
        within = (positions >= 0) & (positions < filled)

        scale = kept.float() / filled.float()
        targets = (length - kept).float() / 2 + ((positions * within).float() + 0.5) * scale
        x = ((line.float() + 0.5 - targets[:, None]) / scale.clamp(min=1)).abs()
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
        return weights / weights.sum(1, keepdim=True), within
