"""A folder with a sub-folder for each class, or with such a folder for each split."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from faa.data.findings import listed
from faa.data.images import Split
from faa.data.labels import class_name
from faa.data.readers.masks import check_masks
from faa.data.readers.records import Record, Request
from faa.data.readers.walking import Contents
from faa.data.readers.words import is_generic, may_be_unlabelled, split_mentioned, split_named, subject_of
from faa.errors import InputError


@dataclass
class Folder:
    """A folder that has images, in it or further down."""

    name: str
    files: list[str] = field(default_factory=list)
    folders: dict[str, Self] = field(default_factory=dict)

    @classmethod
    def from_files(cls, name: str, files: list[str]) -> Self:
        root = cls(name)
        for file in files:
            folder = root
            for part in file.split("/")[:-1]:
                folder = folder.folders.get(part) or folder.folders.setdefault(part, cls(part))
            folder.files.append(file)
        return root

    def records(self, label: str, split: Split) -> list[Record]:
        name = class_name(label)
        return [Record(file, name, split) for file in sorted(self.all_files(), key=lambda file: file.split("/"))]

    def all_files(self) -> list[str]:
        return self.files + [file for folder in self.folders.values() for file in folder.all_files()]

    def inside(self) -> dict[str, Self]:
        """Return the sub-folders. Unpacking makes `train/train/`, and some loaders need `test/images/`."""
        if len(self.folders) == 1 and not self.files:
            (inner,) = self.folders.values()
            if inner.name == self.name or is_generic(inner.name):
                return inner.inside()
        return self.folders


def read_class_folders(contents: Contents, request: Request) -> list[Record]:
    # First, since `images/` and `masks/` in every class would look like classes themselves.
    check_masks(contents.folder, contents.images, request)
    root = Folder.from_files(contents.folder.resolve().name, contents.images)
    if _is_known(root.name, request) and not any(_is_known(name, request) for name in root.folders):
        return root.records(root.name, "train")
    splits = _splits(contents.folder, _unwrapped(root, request).folders, request)
    records = (record for split, folders in splits for record in _classes(contents.folder, folders, split, request))
    return sorted(records, key=lambda record: record.label)


def _is_known(name: str, request: Request) -> bool:
    label = class_name(name)
    return label in request.known or request.layout.new_labels.get(label) in request.known


def _unwrapped(root: Folder, request: Request) -> Folder:
    """Step into the folders that an archive put around everything."""
    if len(root.folders) != 1:
        return root
    (inner,) = root.folders.values()
    levels = 2 if any(folder.folders for folder in inner.folders.values()) else len(inner.folders) > 0
    if levels < (request.layout.class_level or 1) or split_named(inner.name) or _is_known(inner.name, request):
        return root
    return _unwrapped(inner, request)


def _splits(path: Path, folders: dict[str, Folder], request: Request) -> list[tuple[Split, dict[str, Folder]]]:
    """Return each split's folders. A split has a split's name, and sub-folders."""
    level = request.layout.class_level
    named = {
        name: split
        for name, folder in folders.items()
        if (split := _split_of(name, folders)) and _has_labels(folder) and not _is_known(name, request)
    }
    rest = {name: folder for name, folder in folders.items() if name not in named}
    classes = [name for name in rest if not may_be_unlabelled(name)]
    if classes and "train" not in named.values():  # the training classes are at the top, and a split has them too
        names = {inner for name in classes for inner in rest[name].folders} if level == 2 else set(classes)
        named = {name: split for name, split in named.items() if names.intersection(folders[name].inside())}
        top = {name: folder for name, folder in folders.items() if name not in named}
        return [("train", top), *((split, folders[name].inside()) for name, split in named.items())]
    if not named or (classes and len(named) == 1 and level == 1):
        return [("train", folders)]
    if classes and len(named) == 1:
        train = path / next(iter(named))
        request.findings.ambiguous(
            "splits",
            f"{train} looks like a split, but {listed(classes)} beside it may be classes. If {train.name} is a class "
            f"too, pass --class-level 1. If not, rename the others to val and test, or give {train} as --dataset.",
        )
    if twins := [name for name, split in named.items() if list(named.values()).count(split) > 1]:
        raise InputError(
            f"{path} has two folders for one split: {listed(twins)}. Merge them, or leave one out with "
            f"--only {shlex.quote(f'!*{twins[-1]}/*')}."
        )
    return [(split, folders[name].inside()) for name, split in named.items()]


def _split_of(name: str, folders: dict[str, Folder]) -> Split | None:
    """Return a folder's split: `pets_train` is one beside `pets_test`, but `toy_train` is none beside `test_tube`."""
    alike = {split_mentioned(other) for other in folders if subject_of(other) == subject_of(name)} - {None}
    return split_mentioned(name) if len(alike) > 1 else split_named(name)


def _has_labels(folder: Folder) -> bool:
    return any(name.lower() != "unknown" and not may_be_unlabelled(name) for name in folder.inside())


def _classes(path: Path, folders: dict[str, Folder], split: Split, request: Request) -> Iterator[Record]:
    level = request.layout.class_level
    classes = list(folders.values())
    is_open = not level and not all(_is_known(name, request) for name in folders)
    if not level and _all_hold_splits(classes):
        if is_open:
            _check_below_splits(path, classes, request)
        for folder in classes:
            for name, inner in folder.folders.items():
                yield from inner.records(folder.name, split_named(name) or split)
        return
    if is_open:
        _check_level(path, classes, request)
        classes = _labelled(path, folders, request)
    elif level == 2:
        classes = [inner for outer in classes for inner in outer.folders.values()]
    for folder in classes:
        yield from folder.records(folder.name, split)


def _labelled(path: Path, folders: dict[str, Folder], request: Request) -> list[Folder]:
    """Return the class folders. A model's classes settle whether one such as `test/` is; otherwise the user must."""
    layout = request.layout
    if request.known:
        others = [name for name in folders if may_be_unlabelled(name) or split_named(name)]
        return [folder for name, folder in folders.items() if name not in others or _is_known(name, request)]
    if unclear := [name for name in folders if may_be_unlabelled(name) and name not in layout.new_labels]:
        leave_out = layout.flag_with("relabel", dict.fromkeys(unclear, ""))
        if len(unclear) == 1 and not layout.only:
            at_the_top = folders[unclear[0]].all_files()[0].startswith(f"{unclear[0]}/")
            leave_out = "--only " + shlex.quote(f"!{'' if at_the_top else '*/'}{unclear[0]}/*")
        if all(is_generic(name) or name in unclear for name in folders):
            advice = "Add a sub-folder for each class or a CSV file of labels, or pass --label-from."
        else:
            advice = f"To leave them out, pass {leave_out}."
        request.findings.ambiguous(
            "classes",
            f"In {path}, the images in {listed(unclear)} seem to have no labels. {advice} "
            "If every folder is a class, pass --class-level 1.",
        )
    return list(folders.values())


def _all_hold_splits(classes: list[Folder]) -> bool:
    """Whether the splits are inside the classes, as in `cat/train/` and `cat/test/`."""
    inner = [split_named(name) for folder in classes for name in folder.folders]
    return all(inner) and len(set(inner)) > 1 and not any(folder.files for folder in classes)


def _check_below_splits(path: Path, classes: list[Folder], request: Request) -> None:
    """Stop at `site1/train/{cat,dog}`, where the classes are more likely the innermost folders."""
    inner = [split for folder in classes for split in folder.folders.values()]
    if len(shared := set.intersection(*(set(split.folders) for split in inner))) > 1:
        depth = classes[0].all_files()[0].split("/").index(classes[0].name) + 2
        pattern = f"^(?:[^/]+/){{{depth}}}([^/]+)/"
        request.findings.ambiguous(
            "classes",
            f"In {path}, every split of {listed((folder.name for folder in classes), 4)} holds "
            f"{listed(sorted(shared), 4)}. If those are the classes, pass --label-from '{pattern}'. If the outermost "
            "folders are, pass --class-level 1.",
        )


def _check_level(path: Path, classes: list[Folder], request: Request) -> None:
    """Stop if either level of folders could be the classes, as in `a/{cat,dog}` beside `b/{cat,dog}`."""
    names = {folder.name for folder in classes}
    owners = defaultdict(list)
    for folder in classes:
        if len(repeated := names.intersection(folder.inside()) - {folder.name}) > 1:
            request.findings.ambiguous(
                "classes",
                f"In {path}, {folder.name} holds {listed(sorted(repeated), 4)}, which also stand beside it. If it is "
                f"a copy, pass --only {shlex.quote(f'!*{folder.name}/*')}. If it is a class, pass --class-level 1.",
            )
        for name in folder.inside():
            owners[name].append(folder.name)
    largest = max(classes, key=lambda folder: len(folder.all_files()), default=None)
    if (
        largest
        and len(largest.inside()) > 1
        and len(largest.all_files()) > 0.9 * sum(len(f.all_files()) for f in classes)
    ):
        request.findings.note(
            f"Nearly all images are in {largest.name}, whose sub-folders {listed(largest.inside(), 4)} make one class. "
            "If those are the classes, pass --class-level 2."
        )
    shared = [name for name, folders in owners.items() if len(folders) > 1]
    if len(shared) > 1:
        request.findings.ambiguous(
            "classes",
            f"In {path}, {listed(owners[shared[0]], 4)} have the same sub-folders: {listed(shared, 4)}. Pass "
            "--class-level 1 if the outer folders are the classes, or --class-level 2 if the inner ones are. If the "
            "outer ones are splits, name them train, val and test.",
        )
