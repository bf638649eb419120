"""Image folders: `root/<class>/` or `root/<split>/<class>/`."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from faa.data.files import SPLITS, Entry
from faa.errors import InputError

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _folders_in(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and not _is_clutter(entry.name))


def images_under(folder: Path) -> Iterator[str]:
    """Their paths from `folder`."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in images_under(folder / entry.name))
        elif entry.name.lower().endswith(_SUFFIXES):
            yield entry.name


def holds_images(root: Path) -> bool:
    return root.is_dir() and any(next(images_under(folder), None) for folder in _folders_in(root))


def list_folder(root: Path) -> list[Entry]:
    try:
        # macOS spells accents in file names differently from other systems, and data sets pass through both.
        entries = [
            Entry(f"{prefix}/{name}", unicodedata.normalize("NFC", folder.name), split)
            for split, parent in _split_folders(root).items()
            for folder in _folders_in(parent)
            for prefix in [folder.relative_to(root).as_posix()]
            for name in images_under(folder)
        ]
    except OSError as error:
        raise InputError(f"Can't list {error.filename}: {error.strerror}.") from error
    return sorted(entries, key=lambda entry: entry.label)


def _split_folders(root: Path) -> dict[str, Path]:
    named = [(SPLITS[folder.name.lower()], folder) for folder in _folders_in(root) if folder.name.lower() in SPLITS]
    folders = dict(named)
    if "train" not in folders:
        if nested := [folder.name for _, folder in named if holds_images(folder)]:
            raise InputError(f"{root} has a {nested[0]} split but no train folder. Name the training split train.")
        return {"train": root}
    if len(folders) < len(named):
        names = ", ".join(folder.name for _, folder in named)
        raise InputError(f"{root} has two folders for one split, among {names}. Merge them.")
    return folders
