"""Train–test overlap: held-out images that are training photos, and those that only look like them."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.data.decode.close_ups import close_ups
from faa.data.decode.decoding import Decoding
from faa.data.decode.perceptual_hashes import LUMA, phashes_for
from faa.data.duplicates.sets import FEW
from faa.data.images import Images, Mask

_LARGEST_SIDE = 256  # at which two images are compared
# Grey levels, at half size. JPEG at quality 75 moves a pixel by up to 5, and ELPV's closest cells differ by 12.
_COMPRESSION = 6
_LOSSLESS = ("", "BMP", "GIF", "PNG", "PPM", "TIFF")


class Overlap(NamedTuple):
    learned: Mask  # the same photo, or one of the same group
    suspects: Mask  # of the others, those that may be the same photo, or just the same product


def overlap(held_out: Images, train: Images, decoding: Decoding) -> Overlap:
    """Find the overlap. Both must have their clusters from one call of `with_clusters`."""
    assert held_out.look_alikes is not None and train.look_alikes is not None
    learned = same_photos(held_out, train, decoding)
    if held_out.groups is not None and train.groups is not None:
        shared = set(train.groups) - {""}
        learned |= [group in shared for group in held_out.groups]
    return Overlap(learned, np.isin(held_out.look_alikes, train.look_alikes) & ~learned)


def same_photos(held_out: Images, train: Images, decoding: Decoding) -> Mask:
    """Find identical images, and near-duplicates with the same label whose pixels agree in a close look.

    In a large set, images may agree because a fixed camera shows one product. There only identical ones count.
    """
    assert held_out.look_alikes is not None and train.look_alikes is not None
    keys, train_keys = (phashes_for(images)["key"] for images in (held_out, train))
    same = np.isin(keys, train_keys)
    _, distinct = np.unique(np.r_[keys, train_keys], return_index=True)
    sizes = np.bincount(np.r_[held_out.look_alikes, train.look_alikes][distinct])
    in_small_set = np.isin(held_out.look_alikes, train.look_alikes) & (sizes[held_out.look_alikes] <= FEW)
    for row in np.flatnonzero(in_small_set & ~same):
        twins = np.flatnonzero(
            (train.look_alikes == held_out.look_alikes[row]) & (train.labels == held_out.labels[row])
        )
        twins = twins[np.unique(train_keys[twins], return_index=True)[1]]
        same[row] = any(_agree(held_out[row : row + 1], train[twin : twin + 1], decoding) for twin in twins)
    return same


def _agree(first: Images, second: Images, decoding: Decoding) -> bool:
    """Whether two images differ by no more than a flip, a turn, and what saving again or resizing explains."""
    sizes = [sorted(phashes_for(image)["size"][0]) for image in (first, second)]
    formats = ["" if image.formats is None else image.formats[0].partition(" ")[0] for image in (first, second)]
    may_differ = sizes[0] != sizes[1] or any(name not in _LOSSLESS for name in formats)
    pixels = [close_ups(image, decoding, _LARGEST_SIDE).tensors(torch.device("cpu"))[0] for image in (first, second)]
    side = max(min(sizes[0][0] // 2, sizes[1][0] // 2, *(each.shape[-1] for each in pixels)), 1)
    return difference(pixels[0], pixels[1], side) <= (_COMPRESSION if may_differ else 1)


def difference(first: Tensor, second: Tensor, side: int) -> float:
    """Return the largest difference of any pixel's brightness or any channel's mean, under the best flip or turn."""
    one, other = (255 * F.interpolate(each, side, mode="bilinear", antialias=True)[0] for each in (first, second))
    tint = (one.mean((1, 2)) - other.mean((1, 2))).abs().max()
    luma = one.new_tensor(LUMA if len(one) == 3 else [1])
    one, other = (torch.tensordot(luma, each, 1) for each in (one, other))
    views = (each.rot90(turns) for each in (other, other.T) for turns in range(4))
    return float(max(tint, min((one - view).abs().max() for view in views)))
