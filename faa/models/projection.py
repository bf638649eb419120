"""The shortcut of a residual block that changes shape."""

from torch import Tensor, nn


class Projection(nn.Conv2d):
    """A strided 1×1 convolution that takes its stride by slicing.

    With few channels in channels-last order, oneDNN's own strided kernel overruns a buffer in the backward pass, and
    crashes or gives wrong gradients (https://github.com/uxlfoundation/oneDNN/issues/6035).
    """

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, kernel_size=1, bias=False)
        self.every = stride

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[:, :, :: self.every, :: self.every])
