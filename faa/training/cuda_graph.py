"""A training step as a CUDA graph. On small images, launching its kernels one by one takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP = 3  # calls that run as usual, since cuDNN and cuBLAS can't set themselves up during a recording


class CudaGraphStep:
    """Calls `step`, then records it once, and replays that. Each result is overwritten by the next.

    `step` must take tensors of the same shapes every time, and move nothing between the device and the CPU.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= _WARM_UP:
                torch.cuda.synchronize()
                with torch.cuda.stream(self._stream):
                    result = self._step(*inputs)
                torch.cuda.synchronize()
                return result
            if self._calls == _WARM_UP + 1:  # recording runs nothing, so this call is replayed like the later ones
                self._inputs = [tensor.clone() for tensor in inputs]
                with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._result = self._step(*self._inputs)
            for recorded, tensor in zip(self._inputs, inputs, strict=True):
                recorded.copy_(tensor)
            self._graph.replay()
        return self._result
