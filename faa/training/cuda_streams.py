"""Independent pieces of work at the same time, where each alone would leave most of a GPU idle."""

from collections.abc import Callable, Iterable
from itertools import cycle

import torch
from torch import Tensor

_STREAMS = 8


class SideBySide:
    """Calls a function on each tensor: on CUDA in several streams, and else in turn. A CUDA graph can record it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._streams = [torch.cuda.Stream(device) for _ in range(_STREAMS)] if device.type == "cuda" else []

    def __call__(self, function: Callable[[Tensor], None], tensors: Iterable[Tensor]) -> None:
        if not self._streams:
            for tensor in tensors:
                function(tensor)
            return
        main = torch.cuda.current_stream(self._device)
        for stream in self._streams:
            stream.wait_stream(main)
        for tensor, stream in zip(tensors, cycle(self._streams)):
            with torch.cuda.stream(stream):
                function(tensor)
        for stream in self._streams:
            main.wait_stream(stream)
