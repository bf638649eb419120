"""From a program's tables and its draws to what acts on which image. All on the CPU: a GPU never has to answer."""

import numpy as np
from numpy.typing import NDArray

from faa.augment.kernels.draw import Acts
from faa.augment.kernels.jit import jit

_IDLE = -1


@jit
def choose(
    table: NDArray[np.float32],
    ceilings: NDArray[np.float64],
    chance: NDArray[np.float32],
    labels: NDArray[np.int64],
    grey: bool,
    acts: Acts,
) -> list[int]:
    """Fill `acts` with the steps whose coins come up, in groups of one operation at one depth, and return their ends.

    `table` is (rows, depth, 4) and `chance` (n, depth, 5). An unknown label gets the last row of `ceilings`.
    """
    count, depths, _ = chance.shape
    operations = np.empty(count, np.int64)
    amounts = np.empty(count, np.float32)
    ends = [0]
    for depth in range(depths):
        for image in range(count):
            operation, p, amount, p_negative = table[int(np.float64(chance[image, 0, 0]) * len(table)), depth]
            _, coin, side, _, _ = chance[image, depth]
            label = labels[image] if 0 <= labels[image] < len(ceilings) else -1
            amount = min(amount, ceilings[label, int(operation)])
            operations[image] = operation if coin < p and amount >= 0 else _IDLE
            amounts[image] = -amount if side < p_negative else amount
        for index in range(ceilings.shape[1]):
            end = ends[-1]
            for image in range(count):
                if operations[image] == index:
                    act = acts[end]
                    act["image"] = image
                    act["operation"] = index
                    act["amount"] = amounts[image]
                    act["u"] = chance[image, depth, 3]
                    act["v"] = chance[image, depth, 4]
                    act["partner"] = (image + 1 + int(act["u"] * (count - 1))) % count
                    act["grey"] = grey
                    end += 1
            if end > ends[-1]:
                ends.append(end)
    return ends
