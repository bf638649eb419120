"""A few images, as sharp as their files allow."""

from dataclasses import replace

import numpy as np

from faa.data.decode.cache import Cached
from faa.data.decode.decoding import Decoding
from faa.data.image_files import Broken, read_in_parallel, sample_sizes
from faa.data.images import Images


def close_ups(images: Images, decoding: Decoding, largest: int) -> Images:
    paths = images.pixels.paths() if isinstance(images.pixels, Cached) else []
    side = min(max((max(size) for size in sample_sizes(paths, 32)), default=0), largest)
    return decoded_again(images, replace(decoding, side=side)) if side > decoding.side else images


def decoded_again(images: Images, decoding: Decoding) -> Images:
    """Decode the files anew. Images stay as they are if they came from Python, or if a file is gone."""
    if not isinstance(images.pixels, Cached):
        return images
    pixels = [each for each in read_in_parallel(decoding.read, images.pixels.paths()) if not isinstance(each, Broken)]
    return replace(images, pixels=np.stack(pixels)) if len(pixels) == len(images) else images
