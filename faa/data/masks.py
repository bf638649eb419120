"""Segmentation masks among the photos. They show the answer, so a model that is scored on them is flattered."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from faa.data.findings import Findings
from faa.data.image_files import Broken, open_image, read_each, suffix_of
from faa.data.vocabulary import is_container
from faa.data.walking import selected

_MASK_WORDS = r"masks?|seg|segmentations?|gt|ground_?truths?|labels?|annotations?"
_AFFIX = re.compile(rf"[-_. ](?:{_MASK_WORDS})(?:[-_ ]?\d)?$|^(?:{_MASK_WORDS})[-_. ]", re.IGNORECASE)
_FOLDER = re.compile(rf"(?:.*[-_ ])?(?:{_MASK_WORDS})", re.IGNORECASE)
_SAMPLE = 24


def check_masks(root: Path, names: list[str], only: str | None, findings: Findings) -> None:
    """Names find the suspects, and pixels decide: 1.jpg and 1.png may well be two photos."""
    if only == "*":
        return
    twins = _twins(names)
    sample = twins[:: len(twins) // _SAMPLE + 1]
    pairs = [pair for files in sample if (pair := _photo_and_mask(root, files))]
    if 2 * len(pairs) <= len(sample):
        return
    photo, mask = pairs[0]
    glob = next((glob for glob in _globs(photo, mask) if _keeps_only_photos(glob, pairs, names, twins)), None)
    findings.doubt(
        "masks",
        f"About {len(twins):,} photos have a mask beside them, such as {mask} beside {photo}, and faa would learn "
        "the masks as photos. "
        + (f"Pass --only '{glob}'." if glob else "Move them away, or pass --only with a pattern for the photos."),
    )


def _twins(names: list[str]) -> list[list[str]]:
    """The files that have one name, but for their suffix and for words such as `mask` and `images`."""
    places: dict[str, str] = {}
    by_name = defaultdict(list)
    for name in names:
        folder, _, file = name.rpartition("/")
        if folder not in places:
            parts = [part for part in folder.split("/") if not (is_container(part) or _FOLDER.fullmatch(part))]
            places[folder] = "/".join(parts)
        by_name[places[folder], _AFFIX.sub("", file.rpartition(".")[0] or file)].append(name)
    return [files for files in by_name.values() if len(set(files)) > 1]


def _photo_and_mask(root: Path, files: list[str]) -> tuple[str, str] | None:
    found = read_each(_flatness, [str(root / file) for file in files[:4]])
    ranked = sorted((share, file) for share, file in zip(found, files, strict=False) if not isinstance(share, Broken))
    if not ranked:
        return None
    (least, photo), (most, mask) = ranked[0], ranked[-1]
    return (photo, mask) if most > 0.85 and 1 - least > 3 * (1 - most) + 0.02 else None


def _flatness(path: str) -> float:
    """The share of the pixels that have one of four colours."""
    with open_image(path) as image:
        lossy = image.format == "JPEG"
        values = np.asarray(image.resize((48, 48), Image.Resampling.NEAREST)).reshape(48 * 48, -1)
    if lossy:  # which frays black and white
        values = np.where(values < 12, 0, np.where(values > 243, 255, values))
    counts = np.unique(values, axis=0, return_counts=True)[1]
    return float(np.sort(counts)[-4:].sum() / len(values))


def _globs(photo: str, mask: str) -> Iterator[str]:
    yield f"*{suffix_of(photo)}"
    yield f"!*{suffix_of(mask)}"
    for folder in mask.split("/")[:-1]:
        if _FOLDER.fullmatch(folder):
            yield f"!{folder}/*" if mask.startswith(f"{folder}/") else f"!*/{folder}/*"
    if affix := _AFFIX.search(Path(mask).stem):
        yield f"!*{affix[0].rstrip('-_ 0123456789')}*"


def _keeps_only_photos(glob: str, pairs: list[tuple[str, str]], names: list[str], twins: list[list[str]]) -> bool:
    kept = set(selected(names, glob))
    singles = set(names).difference(*twins)
    parts_pairs = all(photo in kept and mask not in kept for photo, mask in pairs)
    return parts_pairs and singles <= kept and all(kept.intersection(files) for files in twins)
