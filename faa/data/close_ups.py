"""A few images, as sharp as their files allow, for people to look at."""

from dataclasses import replace

import numpy as np

from faa.data.cache import Cached
from faa.data.decoding import Decoding
from faa.data.image_files import Broken, read_in_parallel, sample_sizes
from faa.data.images import Images


def close_ups(images: Images, decoding: Decoding, largest: int) -> Images:
    """They stay as they are if they came from Python, or if a file is gone."""
    if not isinstance(images.pixels, Cached):
        return images
    paths = images.pixels.paths()
    side = min(max((max(size) for size in sample_sizes(paths, 32)), default=0), largest)
    if side <= decoding.side:
        return images
    pixels = [
        each for each in read_in_parallel(replace(decoding, side=side).read, paths) if not isinstance(each, Broken)
    ]
    return replace(images, pixels=np.stack(pixels)) if len(pixels) == len(images) else images
