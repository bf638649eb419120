"""`--masks`: a folder of images, and one with a mask of the same stem for each."""

import posixpath
from collections import Counter
from pathlib import Path

from faa.data.readers.records import Request
from faa.data.readers.walking import contents_of, selected
from faa.data.readers.words import split_named
from faa.errors import InputError


def paired_files(folder: Path | None, masks: Path, request: Request) -> dict[str, Path | None]:
    """Return each training image's path from `folder`, with its mask if it has one."""
    if not (folder and folder.is_dir()):
        raise InputError("--masks needs a folder of images as --dataset. From Python, give items (image, mask).")
    if not masks.is_dir():
        raise InputError(f"--masks {masks} is not a folder.")
    names = selected(contents_of(folder).images, request.layout.only)
    mask_names = contents_of(masks).images
    images_at, masks_at = folder.resolve(), masks.resolve()
    if masks_at != images_at and masks_at.is_relative_to(images_at):
        names = [name for name in names if not (images_at / name).is_relative_to(masks_at)]
    images = {images_at / name for name in names}
    mask_names = [name for name in mask_names if masks_at / name not in images]
    if not (names and mask_names):
        raise InputError(
            f"There are {len(names):,} images in {folder}, and {len(mask_names):,} other ones in {masks}. "
            "If both are in one folder, pass --only with a glob for the images, such as '*.jpg'."
        )

    held_out = {name for name in names if split_named(posixpath.dirname(name).partition("/")[0]) not in (None, "train")}
    if 0 < len(held_out) < len(names):
        request.findings.note(f"Left out: {len(held_out):,} validation and test image(s).")
        names = [name for name in names if name not in held_out]
    # A stem alone counts only where it can't mean another image's mask.
    by_path = {posixpath.splitext(name)[0]: masks / name for name in mask_names}
    uses = Counter(Path(name).stem for name in (*names, *mask_names))
    by_stem = {mask.stem: mask for mask in by_path.values() if uses[mask.stem] == 2}
    pairs = {name: by_path.get(posixpath.splitext(name)[0]) or by_stem.get(Path(name).stem) for name in names}
    if not any(pairs.values()):
        raise InputError(
            f"No mask in {masks} has the stem of an image: there are {names[0]} and {mask_names[0]}. Rename the masks."
        )
    return pairs
