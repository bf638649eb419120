"""Operations that OpenCV 4's DNN module reads only in another form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _flip(values: Tensor, dims: list[int]) -> Tensor:
    """Flip by indexing, since OpenCV can't slice backwards."""
    for dim in dims:
        values = values.index_select(dim % values.ndim, torch.arange(values.shape[dim] - 1, -1, -1))
    return values


def _gelu(values: Tensor, approximate: str = "none") -> Any:
    """Spell out GELU, since OpenCV crashes on the order in which torch's exporter multiplies."""
    return values * ((values / 2**0.5).erf() + 1) * 0.5 if approximate == "none" else NotImplemented


FOR_OPENCV: dict[Any, Callable[..., Any]] = {torch.ops.aten.flip.default: _flip, torch.ops.aten.gelu.default: _gelu}
