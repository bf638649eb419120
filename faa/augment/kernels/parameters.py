"""The kernels' parameters. Kernels are deterministic: all randomness arrives in these."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Fill = Literal["grey", "reflect"]
GREY = 128
Batch = NDArray[Any]  # (n, C, H, W), contiguous: uint8, or float32 in [0, 1]

# Maps an amount (a float or an array), a width and a height to (a, b, c, d, e, f): the output pixel at (x, y) from
# the centre shows the input at (ax + by + c, dx + ey + f).
Affine = Callable[[Any, int, int], tuple[Any, Any, Any, Any, Any, Any]]

# One operation's chance for one image
SAMPLED_OP = np.dtype(
    [
        ("image", np.int64),
        ("operation", np.int64),
        ("amount", np.float64),  # sign × magnitude × the operation's limit
        ("u", np.float64),  # u and v are uniform in [0, 1): where to cut, how often to turn, whom to pair with
        ("v", np.float64),
        ("partner", np.int64),  # another image of the batch; a single image is its own
        ("grey", np.bool_),  # the fill
    ],
    align=True,
)
SampledOps = NDArray[np.void]


def quarter_turns(u: Any) -> Any:
    """Return Rotate90's number of turns: 1, 2 or 3, anticlockwise."""
    return 1 + 3 * u // 1


class OpParameters(NamedTuple):
    """Sampled operations for torch's kernels. The (n,) tensors stay on the CPU, so reading them never stalls a GPU."""

    amount: Tensor
    u: Tensor
    v: Tensor
    fill: Fill
    partners: Callable[[], Tensor]  # for each image, another one of its batch
