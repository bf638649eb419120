"""Image folders: `root/<class>/` or `root/<split>/<class>/`."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faa.data.decoding import decode_files, sizes_of, typical_side
from faa.data.images import Images, Source
from faa.errors import InputError
from faa.progress import Progress

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_SPLITS = {"train": "train", "val": "validation", "valid": "validation", "validation": "validation", "test": "test"}


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _folders_in(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and not _is_clutter(entry.name))


def _images_under(folder: Path) -> Iterator[Path]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from _images_under(folder / entry.name)
        elif entry.name.lower().endswith(_SUFFIXES):
            yield folder / entry.name


def holds_images(root: Path) -> bool:
    return root.is_dir() and any(next(_images_under(folder), None) for folder in _folders_in(root))


def _list_files(root: Path) -> dict[str, dict[str, list[Path]]]:
    """Split → class → files."""
    named = [(_SPLITS[folder.name.lower()], folder) for folder in _folders_in(root) if folder.name.lower() in _SPLITS]
    folders = dict(named) if "train" in dict(named) else {"train": root}
    if "train" in dict(named) and len(folders) < len(named):
        raise InputError(
            f"{root} has two folders for one split, among {', '.join(f.name for _, f in named)}. Merge them."
        )
    if "train" not in dict(named) and (nested := [folder.name for _, folder in named if holds_images(folder)]):
        raise InputError(f"{root} has a {nested[0]} split but no train folder. Name the training split train.")
    listing = {}
    for split, folder in folders.items():
        # macOS spells accents in file names differently from other systems, and data sets pass through both.
        found = {unicodedata.normalize("NFC", sub.name): list(_images_under(sub)) for sub in _folders_in(folder)}
        listing[split] = {name: files for name, files in found.items() if files}
    return listing


def read_folder(root: Path, side: int | None, largest: int, skip_broken: bool, progress: Progress) -> Source:
    try:
        listing = _list_files(root)
    except OSError as error:
        raise InputError(f"Can't list {error.filename}: {error.strerror}.") from error
    classes = tuple(sorted(listing["train"]))
    if len(classes) < 2:
        raise InputError(
            f"{root} has images in {len(classes)} class folder(s), and needs two or more. Lay it out as "
            "<class>/<image>, or as train/<class>/<image> beside test/<class>/<image>."
        )
    for split, files in listing.items():
        if unknown := sorted(files.keys() - set(classes)):
            raise InputError(
                f"The {split} split of {root} has classes with no training images: {', '.join(unknown)}. "
                "Rename or remove those folders, or add training images."
            )

    training = [path for files in listing["train"].values() for path in files]
    side = side or typical_side(sizes_of(training[:: len(training) // 256 + 1]), largest)
    splits, problems = {}, []
    total = sum(len(paths) for files in listing.values() for paths in files.values())
    with progress.stage("Reading images", total) as advance:
        for split, files in listing.items():
            paths = [path for name in classes for path in files.get(name, ())]
            labels = np.repeat(np.arange(len(classes)), [len(files.get(name, ())) for name in classes])
            pixels, broken = decode_files(paths, side, advance)
            problems += [f"  {paths[index]}: {reason}" for index, reason in broken.items()]
            images = Images(pixels, labels)
            splits[split] = images[np.delete(np.arange(len(paths)), list(broken))] if broken else images
    if problems:
        message = "\n".join([f"{len(problems)} file(s) can't be read:", *problems])
        if not skip_broken:
            raise InputError(f"{message}\nMend or remove them, or pass --skip-broken.")
        progress.warn(f"{message}\nGoing on without them.")
    return Source(classes, {split: images for split, images in splits.items() if len(images) or split == "train"})
