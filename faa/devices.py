"""Choosing where to compute."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from faa.errors import InputError, RunError
from faa.machine import usable_cores

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")


def limit_threads() -> None:
    """Limit torch's threads to the usable cores. It starts one for each of the host's."""
    if (threads := torch.get_num_threads()) > 1 and (cores := usable_cores()) < threads:
        torch.set_num_threads(cores)


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device if it is there; for "auto", CUDA, else an Apple GPU, else the CPU."""
    limit_threads()
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available = ["cuda", *available] if available else []
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name != "auto" and name not in available:
        raise InputError(f"--device {name} is not available here. Choose from auto, {', '.join(available)}.")
    device = torch.device(available[0] if name == "auto" else name)
    if device.type == "cuda":
        with enough_memory():
            _check_kernels(device)
    return device


def _check_kernels(device: torch.device) -> None:
    """Check that torch can compute on this GPU. PyPI's has no kernels for a V100, a P100 or a GTX 10xx."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        if _OUT_OF_MEMORY.search(str(error)):
            raise
        raise InputError(
            f"torch {torch.__version__} can't compute on this GPU: {str(error).splitlines()[0]}\n"
            "For an older card, install torch's build for CUDA 12.6 (cu126). Or pass --device cpu."
        ) from error


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy from the CPU. A plain `to` would wait until a CUDA device has finished all earlier work."""
    if device.type != "cuda":
        return values.to(device)
    return values.contiguous().pin_memory().to(device, non_blocking=True)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device has native bfloat16. Emulating it is far slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def enough_memory() -> Iterator[None]:
    """Turn an out-of-memory error in the block into one that says what to do."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Only CUDA has an error class for this.
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise RunError(
            f"Memory ran out ({str(error).partition('. ')[0]}). Lower --workers, --batch-size, --width or "
            "--image-size, or stop other programs that use it. What was finished is kept."
        ) from error
