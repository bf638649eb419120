"""Choosing where to compute."""

import torch

from faa.errors import InputError


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device if it is there; for "auto", CUDA, else an Apple GPU, else the CPU."""
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available = ["cuda", *available] if available else []
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name != "auto" and name not in available:
        raise InputError(f"--device {name} is not available here. Choose from auto, {', '.join(available)}.")
    return torch.device(available[0] if name == "auto" else name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
