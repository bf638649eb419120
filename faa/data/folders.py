"""Classes and splits from the names of folders."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from faa.data.findings import Findings, listed
from faa.data.images import Split
from faa.data.labels import class_name
from faa.data.vocabulary import is_container, is_unlabelled, split_mentioned, split_named
from faa.errors import InputError

_EITHER_LEVEL = "Pass --class-level 1 if the outer folders are the classes, or --class-level 2 if the inner ones are."


class Entry(NamedTuple):
    name: str  # the file's path, from the data set's folder
    label: str
    split: Split
    group: str = ""


@dataclass
class Folder:
    """One that has images, in it or further down."""

    name: str
    files: list[str] = field(default_factory=list)
    folders: dict[str, Self] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, files: list[str]) -> Self:
        root = cls(name)
        for file in files:
            folder = root
            for part in file.split("/")[:-1]:
                folder = folder.folders.get(part) or folder.folders.setdefault(part, cls(part))
            folder.files.append(file)
        return root

    def all_files(self) -> list[str]:
        below = [file for folder in self.folders.values() for file in folder.all_files()]
        return sorted(self.files + below, key=lambda file: file.split("/"))

    def unwrapped(self) -> Self:
        """Unpacking makes `train/train/`, and loaders that need a sub-folder make `test/images/`."""
        if len(self.folders) == 1 and not self.files:
            (inner,) = self.folders.values()
            if split_mentioned(inner.name) == split_mentioned(self.name) or is_container(inner.name):
                return inner.unwrapped()
        return self


@dataclass(frozen=True)
class FolderReader:
    path: Path
    class_level: int | None
    known: Collection[str]  # a stored model's classes, which need no guessing
    findings: Findings

    def entries(self, files: list[str]) -> list[Entry]:
        root = Folder.of(self.path.resolve().name, files)
        if self._is_known(root) and not any(map(self._is_known, root.folders.values())):
            return [Entry(file, class_name(root.name), "train") for file in files]
        while (inner := self._wrapped_in(root)) is not None:
            root = inner
        splits = self._splits(root)
        entries = [entry for split, folder in splits.items() for entry in self._classes(folder, split)]
        self._note_loose([root, *(folder for folder in splits.values() if folder is not root)])
        return sorted(entries, key=lambda entry: entry.label)

    def _is_known(self, folder: Folder) -> bool:
        return class_name(folder.name) in self.known

    def _wrapped_in(self, root: Folder) -> Folder | None:
        """The one folder that an archive put around everything."""
        if len(root.folders) != 1 or self.class_level:
            return None
        (inner,) = root.folders.values()
        return inner if inner.folders and not split_named(inner.name) and not self._is_known(inner) else None

    def _splits(self, root: Folder) -> dict[Split, Folder]:
        """A split has a split's name and holds class folders. A class of vehicles may be called train too."""
        folders = list(root.folders.values())
        named = [(split, folder) for folder in folders if (split := self._split_of(folder, folders))]
        splits = {split: folder.unwrapped() for split, folder in named}
        if len(splits) < len(named):
            names = listed(folder.name for split, folder in named if [other for other, _ in named].count(split) > 1)
            raise InputError(
                f"{self.path} has two folders for one split: {names}. Merge them, or leave one out with --only."
            )
        rest = {folder.name: folder for folder in folders if all(folder is not other for _, other in named)}
        candidates = [name for name, folder in rest.items() if not self._is_no_class(folder, folders)]
        if "train" not in splits and (candidates or not splits):
            return {"train": Folder(root.name, root.files, rest), **splits} if splits else {"train": root}
        if candidates and len(splits) == 1:
            raise InputError(
                f"{self.path / named[0][1].name} looks like a split, but {listed(candidates)} beside it may be "
                "classes. If it is a split, give it as --dataset, or name the others val and test. If it is a class, "
                "rename it."
            )
        if rest:
            self.findings.note(
                f"Left out, as not a train, val or test folder with a sub-folder for each class: {listed(rest)}."
            )
        return splits

    def _split_of(self, folder: Folder, siblings: list[Folder]) -> Split | None:
        classes = set(folder.unwrapped().folders)
        if not classes or self._is_known(folder):
            return None
        if len(classes) == 1 and all(name.lower() == "unknown" or is_unlabelled(name) for name in classes):
            return None
        shared = any(len(classes & set(other.unwrapped().folders)) > 1 for other in siblings if other is not folder)
        return split_mentioned(folder.name) if shared else split_named(folder.name)

    def _is_no_class(self, folder: Folder, siblings: list[Folder]) -> bool:
        """Whether it is named for a use of images rather than for what they show."""
        if self.class_level == 1 or self._is_known(folder):
            return False
        others = {other.name.lower() for other in siblings if other is not folder}
        match folder.name.lower():
            case "train":
                return any(map(split_named, others))
            case "valid" if "invalid" in others:
                return False
        return bool(split_named(folder.name)) or is_unlabelled(folder.name)

    def _classes(self, parent: Folder, split: Split) -> Iterator[Entry]:
        folders = list(parent.folders.values())
        classes = [folder for folder in folders if not self._is_no_class(folder, folders)]
        if others := [folder.name for folder in folders if self._is_no_class(folder, folders)]:
            remedy = "If these are classes, pass --class-level 1."
            if len(classes) < 2 and not self.known and split == "train":
                raise InputError(
                    f"{self.path} has {listed(others)}, with no sub-folder for each class and no CSV file of labels. "
                    f"Add one or the other. {remedy}"
                )
            self.findings.note(f"Left out, as images with no labels: {listed(others)}. {remedy}")
        if self.class_level == 2:
            self._note_loose(classes)
            classes = [inner for outer in classes for inner in outer.folders.values()]
        elif _all_hold_splits(classes) and not self.class_level:
            for folder in classes:
                for name, inner in folder.folders.items():
                    yield from _entries(inner, folder.name, split_named(name) or split)
            return
        elif not self.class_level and not all(map(self._is_known, classes)):
            self._check_level(classes)
        for folder in classes:
            yield from _entries(folder, folder.name, split)

    def _check_level(self, classes: list[Folder]) -> None:
        """`site1/{cat,dog}` beside `site2/{cat,dog}` looks just like `cat/{day,night}` beside `dog/{day,night}`."""
        names = {folder.name for folder in classes}
        owners = defaultdict(list)
        for folder in classes:
            if len(repeated := names.intersection(folder.unwrapped().folders) - {folder.name}) > 1:
                self.findings.doubt(
                    "classes",
                    f"In {self.path}, {folder.name} holds {listed(sorted(repeated), 4)}, which also stand beside it. "
                    f"If it is a copy, pass --only '!*{folder.name}/*'. If it is a class, pass --class-level 1.",
                )
            for name in folder.unwrapped().folders:
                owners[name].append(folder.name)
        shared = [name for name, folders in owners.items() if len(folders) > 1]
        if len(shared) > 1:
            self.findings.doubt(
                "classes",
                f"In {self.path}, {listed(owners[shared[0]], 4)} have the same sub-folders: {listed(shared, 4)}. "
                f"{_EITHER_LEVEL} If the outer ones are splits, name them train, val and test.",
            )

    def _note_loose(self, folders: list[Folder]) -> None:
        if loose := list(dict.fromkeys(file for folder in folders for file in folder.files)):
            self.findings.note(f"Left out, as in no class's folder: {listed(loose, 3)}.")


def _all_hold_splits(classes: list[Folder]) -> bool:
    """As in `cat/train/` and `cat/test/`."""
    inner = [split_named(name) for folder in classes for name in folder.folders]
    return all(inner) and len(set(inner)) > 1 and not any(folder.files for folder in classes)


def _entries(folder: Folder, label: str, split: Split) -> list[Entry]:
    name = class_name(label)
    return [Entry(file, name, split) for file in folder.all_files()]
