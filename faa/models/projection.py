"""The shortcut of a residual block that changes shape."""

import torch.nn.functional as F
from torch import Tensor, nn


class Projection(nn.Conv2d):
    """A strided 1×1 convolution that, on a CPU, takes its stride beforehand.

    With few channels in channels-last order, oneDNN's own strided kernel overruns a buffer in the backward pass, and
    crashes or gives wrong gradients (https://github.com/uxlfoundation/oneDNN/issues/6035).
    """

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, kernel_size=1, bias=False)
        self.every = stride

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda:  # where the pooling would be a tenth of a training step
            return F.conv2d(input, self.weight, stride=self.every)
        # Unlike a slice, pooling keeps the gradient channels-last.
        return super().forward(F.avg_pool2d(input, 1, self.every))
