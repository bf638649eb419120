"""The files under a folder that may be part of a data set."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from faa.data.image_files import is_image, suffix_of
from faa.errors import InputError

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")
_OUR_PICTURE = re.compile(r"(show|inspect)-.*\.(png|csv)")


@dataclass(frozen=True)
class Contents:
    """A folder's files, as paths from it with forward slashes."""

    folder: Path
    images: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def contents_of(folder: Path) -> Contents:
    contents = Contents(folder)
    try:
        for name, file in _walk(folder, "", ()):
            if is_image(file):
                contents.images.append(name)
            elif suffix_of(name) in _TABLE_SUFFIXES:
                contents.tables.append(name)
            else:
                contents.others.append(name)
    except OSError as error:
        raise InputError(f"Can't list {error.filename}: {error.strerror}.") from error
    return contents


def describe_other_files(names: list[str]) -> str:
    """Count files that are no images by their folders, so that a class of them doesn't vanish unnoticed."""
    counts = Counter(posixpath.dirname(name) for name in names)
    examples = {posixpath.dirname(name): posixpath.basename(name) for name in reversed(names)}
    places = [f"{count:,} in {folder or '.'} ({examples[folder]})" for folder, count in counts.most_common(6)]
    more = f", and others in {len(counts) - len(places):,} more folder(s)" if len(counts) > len(places) else ""
    return f"{len(names):,} file(s) are left out, since they are not images that faa reads: {', '.join(places)}{more}."


def holds_classes(folder: Path) -> bool:
    return folder.is_dir() and any("/" in name and is_image(file) for name, file in _walk(folder, "", ()))


def selected(names: list[str], only: str | None) -> list[str]:
    """Those whose name or path matches the glob, in any letter case. After a leading `!`, those that don't."""
    if only is None:
        return names
    glob = re.compile(translate(only.removeprefix("!").replace("\\", "/")), re.IGNORECASE)
    wanted = not only.startswith("!")
    return [name for name in names if bool(glob.match(name) or glob.match(name.rpartition("/")[2])) == wanted]


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    real = folder.resolve()
    if real in ancestors:  # a link that leads back up
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FILES:
            continue
        if not _is_folder(entry):
            if not (real.name == "runs" and _OUR_PICTURE.fullmatch(entry.name)):
                yield prefix + entry.name, entry
        elif not _is_a_programs(folder / entry.name):
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()  # the latter fails on a link to itself


def _is_a_programs(folder: Path) -> bool:
    """Whether it is one of our run folders, or a Python environment."""
    record = folder / "run.json"
    return (record.is_file() and b'"faa-' in record.read_bytes()) or (folder / "pyvenv.cfg").is_file()
