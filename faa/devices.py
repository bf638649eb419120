"""Choosing where to compute."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from faa.errors import InputError, RunError


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device if it is there; for "auto", CUDA, else an Apple GPU, else the CPU."""
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available = ["cuda", *available] if available else []
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name != "auto" and name not in available:
        raise InputError(f"--device {name} is not available here. Choose from auto, {', '.join(available)}.")
    return torch.device(available[0] if name == "auto" else name)


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy from the CPU. A plain `to` would wait until a CUDA device has finished all earlier work."""
    if device.type != "cuda":
        return values.to(device)
    return values.contiguous().pin_memory().to(device, non_blocking=True)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def enough_memory() -> Iterator[None]:
    """Say what to do if the block runs out of it."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Only CUDA has an error class for this.
        if not isinstance(error, MemoryError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise RunError(
            f"Memory ran out ({str(error).partition('. ')[0]}). Lower --workers, --width or --image-size, or stop "
            "other programs that use it. What was finished is kept."
        ) from error
