"""Image folders: `root/<class>/` or `root/<split>/<class>/`."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from faa.data.files import SPLITS, Entry
from faa.errors import InputError
from faa.progress import Progress

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_OTHER_IMAGES = (".avif", ".dcm", ".dng", ".heic", ".heif", ".jfif", ".jp2", ".jxl", ".svg")  # not read, but mentioned


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _folders_in(folder: Path) -> list[Path]:
    entries = (entry for entry in os.scandir(folder) if entry.is_dir() and not _is_clutter(entry.name))
    return sorted(folder / entry.name for entry in entries)


def images_under(folder: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> Iterator[str]:
    """Their paths from `folder`."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in images_under(folder / entry.name, suffixes))
        elif entry.name.lower().endswith(suffixes):
            yield entry.name


def holds_images(root: Path) -> bool:
    """In sub-folders, as classes do."""
    return root.is_dir() and any(next(images_under(folder), None) for folder in _folders_in(root))


def list_folder(root: Path, progress: Progress) -> list[Entry]:
    entries, others = [], Counter[str]()
    try:
        for split, parent in _split_folders(root, progress).items():
            for folder in _folders_in(parent):
                # macOS spells accents in file names differently from other systems, and data sets pass through both.
                place, label = folder.relative_to(root).as_posix(), unicodedata.normalize("NFC", folder.name)
                for name in images_under(folder, _SUFFIXES + _OTHER_IMAGES):
                    if name.lower().endswith(_SUFFIXES):
                        entries.append(Entry(f"{place}/{name}", label, split))
                    else:
                        others[f"{Path(name).suffix.lower()} in {place}"] += 1
    except OSError as error:
        raise InputError(f"Can't list {error.filename}: {error.strerror}.") from error
    if others:
        counted = ", ".join(f"{count:,} {what}" for what, count in others.items())
        progress.warn(f"Left out for their format: {counted}. Save them as .jpg or .png to use them.")
    return sorted(entries, key=lambda entry: entry.label)


def _split_folders(root: Path, progress: Progress) -> dict[str, Path]:
    """A split has a split's name and holds class folders. A class of vehicles may be called train too."""
    folders = [folder for folder in _folders_in(root) if next(images_under(folder), None)]
    named = [(SPLITS[f.name.lower()], f) for f in folders if f.name.lower() in SPLITS and holds_images(f)]
    splits = dict(named)
    if not splits:
        return {"train": root}
    if "train" not in splits:
        raise InputError(f"{root} has a {named[0][1].name} split but no train folder. Name the training split train.")
    if len(splits) < len(named):
        names = ", ".join(folder.name for _, folder in named)
        raise InputError(f"{root} has two folders for one split, among {names}. Merge them.")
    if rest := [folder.name for folder in folders if folder not in splits.values()]:
        if len(splits) == 1 and any(name.lower() not in SPLITS for name in rest):
            raise InputError(
                f"{splits['train']} looks like a split, but {', '.join(rest)} beside it may be classes. If it is a "
                "split, give it as --dataset, or name the others val and test. If it is a class, rename it."
            )
        progress.warn(
            f"Left out, as not a train, val or test folder with a sub-folder for each class: {', '.join(rest)}."
        )
    return splits
