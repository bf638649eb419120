"""Muon (Jordan et al., 2024): momentum whose steps are orthogonalised, so that all directions learn equally fast.

`torch.optim.Muon` takes no convolutions, and always computes in bfloat16, which many CPUs only emulate.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from faa.training.cuda_streams import SideBySide

_MOMENTUM = 0.6
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by three Newton–Schulz steps X ← (a + b G + c G²) X, where G = X Xᵀ.

    A convolution's matrix is nine times as wide as G, so the steps are gathered at G's size, and applied once.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    first = _factor(gram)
    gram = first @ gram @ first
    second = _factor(gram)
    third = _factor(second @ gram @ second)
    return third @ second @ first @ matrix


def _factor(gram: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal().add_(a)
    return factor


class Muon(torch.optim.Optimizer):
    """Muon for convolutions before a BatchNorm. Each keeps its norm, and `lr` is a step's size relative to that."""

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._dtype = dtype
        self._side_by_side = SideBySide(self.param_groups[0]["params"][0].device)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            self._side_by_side(partial(self._move, lr=group["lr"]), group["params"])

    def _move(self, weight: Tensor, lr: Tensor | float) -> None:
        if (gradient := weight.grad) is None:
            return
        if weight not in self.state:
            self.state[weight]["momentum"] = torch.zeros_like(weight)
        momentum = self.state[weight]["momentum"].mul_(_MOMENTUM).add_(gradient)
        nesterov = gradient.add(momentum, alpha=_MOMENTUM).movedim(1, -1)  # as channels-last weights lie in memory
        direction = orthogonalised(nesterov.flatten(1).to(self._dtype)).reshape(nesterov.shape).movedim(-1, 1)
        norm = weight.norm()
        weight.addcmul_(direction, lr * norm, value=-(len(weight) ** -0.5))
        weight.mul_(norm / weight.norm().clamp(min=1e-12))
