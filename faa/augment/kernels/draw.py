"""What a kernel is told. Kernels are deterministic: all chance arrives in a draw."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Fill = Literal["grey", "reflect"]
GREY = 128
Words = NDArray[np.int32]  # 8-bit pixels, as packed.py lays them out; (H, W) for one image

# Maps an amount (a float or an array), a width and a height to (a, b, c, d, e, f): the output pixel at (x, y) from
# the centre shows the input at (ax + by + c, dx + ey + f).
Affine = Callable[[Any, int, int], tuple[Any, Any, Any, Any, Any, Any]]


class Draw(NamedTuple):
    """One operation's chance for one image."""

    amount: float  # sign × magnitude × the operation's limit
    u: float  # u and v are uniform in [0, 1): where to cut, how often to turn, whom to pair with
    v: float
    fill: Fill
    partner: Words  # another image of the batch; a single image is its own


class Draws(NamedTuple):
    """The same for n images. The (n,) tensors stay on the CPU, so that reading them never stalls a GPU."""

    amount: Tensor
    u: Tensor
    v: Tensor
    fill: Fill
    partners: Callable[[], Tensor]  # for each image, another one of its batch
