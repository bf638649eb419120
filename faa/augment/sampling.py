"""Sampling: from a program's table and uniform draws to each image's operations. It runs on the CPU alone."""

import numpy as np
from numpy.typing import NDArray

from faa.augment.kernels.jit import jit
from faa.augment.kernels.parameters import SampledOps

_IDLE = -1


@jit
def sample_operations(
    table: NDArray[np.float32],
    max_amounts: NDArray[np.float64],
    uniforms: NDArray[np.float32],
    labels: NDArray[np.int64],
    grey: bool,
    sampled: SampledOps,
) -> list[int]:
    """Fill `sampled` with the operations that apply, grouped by depth and operation. Return the groups' ends.

    `table` is (rows, depth, 4) and `uniforms` (n, depth, 5). An unknown label gets the last row of `max_amounts`.
    """
    count, depths, _ = uniforms.shape
    operations = np.empty(count, np.int64)
    amounts = np.empty(count, np.float32)
    ends = [0]
    for depth in range(depths):
        for image in range(count):
            operation, p, amount, p_negative = table[int(np.float64(uniforms[image, 0, 0]) * len(table)), depth]
            _, uniform, side, _, _ = uniforms[image, depth]
            label = labels[image] if 0 <= labels[image] < len(max_amounts) else -1
            amount = min(amount, max_amounts[label, int(operation)])
            operations[image] = operation if uniform < p and amount >= 0 else _IDLE
            amounts[image] = -amount if side < p_negative else amount
        for index in range(max_amounts.shape[1]):
            end = ends[-1]
            for image in range(count):
                if operations[image] == index:
                    op = sampled[end]
                    op["image"] = image
                    op["operation"] = index
                    op["amount"] = amounts[image]
                    op["u"] = uniforms[image, depth, 3]
                    op["v"] = uniforms[image, depth, 4]
                    op["partner"] = (image + 1 + int(op["u"] * (count - 1))) % count
                    op["grey"] = grey
                    end += 1
            if end > ends[-1]:
                ends.append(end)
    return ends
