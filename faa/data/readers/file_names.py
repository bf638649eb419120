"""Files whose names give their class, with `--label-from`, or their group, with `--group-by`."""

import posixpath
import re
from functools import cache

from faa.data.images import Split
from faa.data.labels import class_name
from faa.data.readers.masks import check_masks
from faa.data.readers.records import Record, Request
from faa.data.readers.walking import Contents
from faa.data.readers.words import split_named
from faa.errors import InputError


def read_file_names(contents: Contents, request: Request) -> list[Record] | None:
    """Label files by `--label-from`. An image's split is that of its outermost folder with a split's name."""
    pattern = request.layout.label_from
    if not pattern:
        return None
    check_masks(contents.folder, contents.images, request)

    @cache
    def split_of(folder: str) -> Split:
        return next(filter(None, map(split_named, folder.split("/"))), "train")

    return [Record(name, label_in(name, pattern), split_of(posixpath.dirname(name))) for name in contents.images]


def label_in(name: str, pattern: str) -> str:
    if not (label := _part_of(name, pattern)):
        raise InputError(
            f"--label-from {pattern} finds nothing in {name}. Fix it, or leave such files out with --only."
        )
    return class_name(label)


def group_in(name: str, pattern: str) -> str:
    if (group := _part_of(name, pattern)) is None:
        raise InputError(
            f"--group-by {pattern} finds nothing in {name}. Fix it or, if such files have no group, end it with |$."
        )
    return group


def _part_of(name: str, pattern: str) -> str | None:
    """Return what the pattern's parentheses match, or else all of it: in the file's name, or else in its path."""
    match = re.search(pattern, posixpath.basename(name)) or re.search(pattern, name)
    return match and ("/".join(filter(None, match.groups())) if match.re.groups else match[0])
