"""Segmentation masks among the photos. They show the answer, so a model that is scored on them is flattered."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from faa.data.findings import Findings
from faa.data.image_files import Broken, Size, open_image, read_each, suffix_of
from faa.data.vocabulary import is_container
from faa.data.walking import selected

_MASK_WORDS = r"masks?|seg|segmentations?|gt|ground_?truths?|labels?|annotations?|trimaps?"
_AFFIX = re.compile(rf"[-_. ](?:{_MASK_WORDS})(?:[-_ ]?\d)?$|^(?:{_MASK_WORDS})[-_. ]", re.IGNORECASE)
_FOLDER = re.compile(rf"(?:.*[-_ ])?(?:{_MASK_WORDS})", re.IGNORECASE)
_SAMPLE = 24
_MOST_TWINS = 6  # of a photo's, that are opened


class _Looks(NamedTuple):
    flatness: float  # the share of the pixels that have one of four colours
    size: Size


def check_masks(root: Path, names: list[str], only: str | None, findings: Findings) -> None:
    """Names find the suspects, and pixels decide: 1.jpg and 1.png may well be two photos."""
    if only == "*":
        return
    for twins in _suspects(names):
        sample = twins[:: len(twins) // _SAMPLE + 1]
        pairs = [pair for files in sample if (pair := _photo_and_mask(root, files))]
        if 2 * len(pairs) <= len(sample):
            continue
        photo, mask = pairs[0]
        glob = next((glob for glob in _globs(photo, mask) if _keeps_only_photos(glob, pairs, names, twins)), None)
        remedy = f"Pass --only '{glob}'." if glob else "Move them away, or pass --only with a pattern for the photos."
        findings.doubt(
            "masks",
            f"About {len(twins):,} photos have a mask, such as {mask} beside {photo}, and faa would learn the masks "
            f"as photos. {remedy}",
        )
        return


def _suspects(names: list[str]) -> Iterator[list[list[str]]]:
    """Lists of files that may show one thing: by ever looser likeness of their names."""
    place = cache(_place)
    yield _alike(names, lambda folder, stem: (place(folder), _AFFIX.sub("", stem)))
    yield _alike(names, lambda folder, stem: (place(folder), _numbers(stem)))
    if apart := set(filter(_in_masks, names)):
        twins = _alike(names, lambda folder, stem: _numbers(stem))
        mixed = (sorted(files, key=apart.__contains__) for files in twins if apart.intersection(files))
        yield [[files[0], files[-1]] for files in mixed]  # a photo, and one from a folder of masks


def _alike(names: list[str], key: Callable[[str, str], object]) -> list[list[str]]:
    found = defaultdict(list)
    for name in dict.fromkeys(names):
        folder, _, file = name.rpartition("/")
        found[key(folder, file.rpartition(".")[0] or file)].append(name)
    return [files for files in found.values() if len(files) > 1]


def _place(folder: str) -> str:
    """Without parts such as `masks` and `images`."""
    return "/".join(part for part in folder.split("/") if not (is_container(part) or _FOLDER.fullmatch(part)))


def _in_masks(name: str) -> bool:
    return _is_for_masks(posixpath.dirname(name))


@lru_cache
def _is_for_masks(folder: str) -> bool:
    return any(map(_FOLDER.fullmatch, folder.split("/")))


def _numbers(stem: str) -> object:
    return tuple(re.findall(r"\d+", stem)) or _AFFIX.sub("", stem)


def _photo_and_mask(root: Path, files: list[str]) -> tuple[str, str] | None:
    found = read_each(_looks_of, [str(root / file) for file in files[:_MOST_TWINS]])
    ranked = sorted((looks, file) for looks, file in zip(found, files, strict=False) if not isinstance(looks, Broken))
    if not ranked:
        return None
    busiest, photo = ranked[0]
    flattest, mask = ranked[-1]
    much_flatter = 1 - busiest.flatness > 3 * (1 - flattest.flatness) + 0.02
    fits = flattest.size == busiest.size or Path(photo).stem in Path(mask).stem
    return (photo, mask) if flattest.flatness > 0.85 and much_flatter and fits else None


def _looks_of(path: str) -> _Looks:
    with open_image(path) as image:
        lossy = image.format == "JPEG"
        size = image.size
        image.draft(None, (384, 384))
        values = np.asarray(image.resize((48, 48), Image.Resampling.NEAREST)).reshape(48 * 48, -1)
    if lossy:  # which frays black and white
        values = np.where(values < 12, 0, np.where(values > 243, 255, values))
    counts = np.unique(values, axis=0, return_counts=True)[1]
    return _Looks(float(np.sort(counts)[-4:].sum() / len(values)), size)


def _globs(photo: str, mask: str) -> Iterator[str]:
    yield f"*{suffix_of(photo)}"
    yield f"!*{suffix_of(mask)}"
    for folder in filter(_FOLDER.fullmatch, mask.split("/")[:-1]):
        yield f"!{folder}/*" if mask.startswith(f"{folder}/") else f"!*/{folder}/*"
        yield f"!*{re.split('[-_ ]', folder)[-1]}/*"
    if affix := _AFFIX.search(Path(mask).stem):
        yield f"!*{affix[0].rstrip('-_ 0123456789')}*"
    yield "!" + re.sub(r"\d+", "*", Path(mask).name)
    yield "!" + re.sub(r".*\d", "*", Path(mask).name)


def _keeps_only_photos(glob: str, pairs: list[tuple[str, str]], names: list[str], twins: list[list[str]]) -> bool:
    kept = set(selected(names, glob))
    singles = {name for name in set(names).difference(*twins) if not _in_masks(name)}
    if all(_in_masks(mask) for _, mask in pairs) and any(map(_in_masks, kept)):
        return False
    parts_pairs = all(photo in kept and mask not in kept for photo, mask in pairs)
    return parts_pairs and singles <= kept and all(kept.intersection(files) for files in twins)
