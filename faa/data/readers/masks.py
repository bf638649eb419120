"""Segmentation masks among the photos. They show the answer, so a model that is scored on them is flattered."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from faa.data.image_files import Broken, Size, open_image, read_each, suffix_of
from faa.data.readers.records import Request
from faa.data.readers.walking import selected
from faa.data.readers.words import is_generic

_WORDS = r"masks?|seg|segmentations?|gt|ground_?truths?|labels?|annotations?|trimaps?"
_IN_NAME = re.compile(rf"([-_. ](?:{_WORDS}))(?:[-_ ]?\d)?$|^((?:{_WORDS})[-_. ])", re.IGNORECASE)
_FOLDER = re.compile(rf"(?:^|/)({_WORDS})/|[-_ ](masks|gt)/", re.IGNORECASE)
_SAMPLE = 24
_MOST_ENDINGS = 4  # after the last digit, as in 12.png and 12m.png
_FLAT = 0.85  # the share of a mask's pixels that have one of four colours


def check_masks(folder: Path, names: list[str], request: Request) -> None:
    """Stop at masks among the photos. Names find candidates and pixels decide, since 1.png may be a photo too."""
    if request.layout.only == "*":
        return
    for glob, twins in _suspects(names):
        sample = list(twins.items())[:: len(twins) // _SAMPLE + 1]
        pairs = [(mask, photo) for mask, photo in sample if _is_mask_of(str(folder / mask), str(folder / photo))]
        if 2 * len(pairs) <= len(sample):
            continue
        mask, photo = pairs[0]
        remedy = f"Pass --only {shlex.quote(glob)}" if _leaves_out_only(glob, twins, names) else "Move them away"
        request.findings.ambiguous(
            "masks",
            f"About {len(twins):,} photos have a mask, such as {mask} beside {photo}, and faa would learn the masks "
            f"as photos. {remedy}. If they are no masks, pass --only '*'.",
        )
        return


def _leaves_out_only(glob: str, twins: dict[str, str], names: list[str]) -> bool:
    """Whether it keeps all photos and no mask. A few masks may have no photo."""
    kept = set(selected(names, glob))
    return kept.isdisjoint(twins) and kept.issuperset(twins.values()) and len(names) - len(kept) <= 1.05 * len(twins)


def _suspects(names: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """For each way of naming masks, yield a glob that leaves them out, and the photo of each."""
    by_marker = _grouped(names, _marker)
    unmarked = by_marker.pop(None, [])
    for glob, masks in by_marker.items():
        yield glob, _twins(masks, unmarked, _place, _numbers)
    by_suffix = _grouped(names, suffix_of)
    if (pngs := by_suffix.pop(".png", [])) and by_suffix:
        glob = f"*{min(by_suffix)}" if len(by_suffix) == 1 else "!*.png"
        yield glob, _twins(pngs, list(chain(*by_suffix.values())), lambda name: posixpath.splitext(name)[0])
    by_ending = _grouped(names, lambda name: re.sub(r".*\d", "", posixpath.basename(name)))
    for ending, masks in by_ending.items() if 1 < len(by_ending) <= _MOST_ENDINGS else ():
        yield f"!*{ending}", _twins(masks, list(set(names).difference(masks)), _place)


def _grouped(names: list[str], key: Callable[[str], Any]) -> dict[Any, list[str]]:
    found = defaultdict(list)
    for name in names:
        found[key(name)].append(name)
    return found


def _twins(masks: list[str], photos: list[str], *keys: Callable[[str], object]) -> dict[str, str]:
    """Match each mask with a photo, by the first of `keys` that finds one."""
    twins = dict[str, str]()
    for key in reversed(keys):
        by_key = {key(photo): photo for photo in sorted(photos)}
        twins |= {mask: by_key[key(mask)] for mask in masks if key(mask) in by_key}
    return twins


def _marker(name: str) -> str | None:
    if folder := _FOLDER.search(name):
        return f"!*{folder[2]}/*" if folder[2] else f"!{'*/' if folder.start(1) else ''}{folder[1]}/*"
    if affix := _IN_NAME.search(_stem(name)):
        return f"!*{affix[1]}*" if affix[1] else f"!{affix[2]}*"
    return None


def _stem(name: str) -> str:
    file = name.rpartition("/")[2]
    return file.rpartition(".")[0] or file


def _numbers(name: str) -> object:
    stem = _IN_NAME.sub("", _stem(name))
    return tuple(re.findall(r"\d+", stem)) or stem


def _place(name: str) -> object:
    """A file's numbers, and its folders other than such as `masks` and `images`."""
    return _numbers(name), _classes_in(posixpath.dirname(name))


@lru_cache
def _classes_in(folder: str) -> tuple[str, ...]:
    return tuple(part for part in _FOLDER.sub("/", f"{folder}/").split("/") if part and not is_generic(part))


def _is_mask_of(mask: str, photo: str) -> bool:
    first, second = read_each(_flatness_and_size, [mask, photo])
    if isinstance(first, Broken) or isinstance(second, Broken):
        return False
    (flat, size), (busy, photo_size) = first, second
    is_much_flatter = flat > _FLAT and 1 - busy > 3 * (1 - flat) + 0.02
    return is_much_flatter and (size == photo_size or _stem(photo) in _stem(mask))


def _flatness_and_size(path: str) -> tuple[float, Size]:
    with open_image(path) as image:
        lossy = image.format == "JPEG"
        size = image.size
        image.draft(None, (384, 384))
        values = np.asarray(image.resize((48, 48), Image.Resampling.NEAREST)).reshape(48 * 48, -1)
    if lossy:  # which frays black and white
        values = np.where(values < 12, 0, np.where(values > 243, 255, values))
    counts = np.unique(values, axis=0, return_counts=True)[1]
    return float(np.sort(counts)[-4:].sum() / len(values)), size
