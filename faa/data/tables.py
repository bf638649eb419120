"""Classes, splits and groups from tables that have a row for each image."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

from faa.data.columns import Columns, Row
from faa.data.findings import Findings, listed
from faa.data.folders import Entry
from faa.data.headings import header_rating
from faa.data.image_files import image_suffixes, suffix_of
from faa.data.images import Split
from faa.data.masks import check_masks
from faa.data.settings import LayoutSettings
from faa.data.table_files import check_quotes, read_table
from faa.data.vocabulary import split_mentioned, words_of
from faa.data.walking import contents_of, selected
from faa.errors import InputError


class ImageFinder:
    """Finds the file that a cell means, though the cell may lack its folder or its suffix."""

    def __init__(self, root: Path, only: str | None) -> None:
        self.root = root
        self.only = only

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in contents_of(self.root).images:
            found[_unpadded(posixpath.splitext(posixpath.basename(name))[0])].append(name)
        return found

    def candidates(self, cell: str, folder: str) -> list[str]:
        """`folder` is the table's, from the root."""
        cell = cell.replace("\\", "/")
        written = posixpath.join(folder, cell)
        if os.path.isfile(self.root / written):
            return [written]
        cell = posixpath.normpath(cell)
        base = posixpath.basename(cell)
        stems = {_unpadded(base), _unpadded(posixpath.splitext(base)[0])}
        names = sorted(name for stem in stems for name in self._by_stem.get(stem, ()))
        return [name for name in names if _is_meant(name, cell)] or (names if cell.isdecimal() else [])

    def find(self, row: Row, table: str, split: Split) -> str | None:
        """None if `--only` leaves the file out. One that isn't there keeps its name, and is reported as broken."""
        folder = posixpath.dirname(table)
        names = self.candidates(row.path, folder)
        if not names:
            missing = posixpath.join(folder, row.path.replace("\\", "/"))
            is_left_out = suffix_of(missing) in image_suffixes() and not selected([missing], self.only)
            return None if is_left_out else missing
        names = selected(names, self.only)
        if len(names) > 1:  # as where train/ and test/ both count from 0
            meant = row.split or split_mentioned(table) or split
            names = [name for name in names if split_mentioned(posixpath.dirname(name)) == meant] or names
        if len(names) > 1:
            raise InputError(
                f"{self.root / table}, row {row.number}: {row.path} could be {listed(names, 3)}. "
                "Pass --only with a pattern for the files that count."
            )
        return names[0] if names else None


def _unpadded(stem: str) -> str:
    """A spreadsheet writes the id 007 as 7."""
    return stem.lstrip("0") if stem.isdecimal() else stem


def _is_meant(name: str, cell: str) -> bool:
    """The cell may lack the start of the path or, if it was written on another machine, have more of it."""
    from_elsewhere = PureWindowsPath(cell).root and cell.endswith(f"/{name}")
    return bool(from_elsewhere) or any(f"/{end}".endswith(f"/{cell}") for end in (name, posixpath.splitext(name)[0]))


def open_table(file: Path, layout: LayoutSettings) -> Columns:
    return Columns(read_table(file, partial(header_rating, layout=layout)), layout)


def table_entries(root: Path, tables: dict[str, Split], layout: LayoutSettings, findings: Findings) -> list[Entry]:
    """`tables` are paths from `root`, each with the split of those of its rows that name none."""
    finder = ImageFinder(root, layout.only)
    entries = [entry for name, split in tables.items() for entry in _entries(finder, name, split, layout, findings)]
    check_masks(root, [entry.name for entry in entries], layout.only, findings)
    return entries


def _entries(
    finder: ImageFinder, name: str, split: Split, layout: LayoutSettings, findings: Findings
) -> Iterator[Entry]:
    file = finder.root / name
    folder = posixpath.dirname(name)
    columns = open_table(file, layout)

    def names_an_image(cell: str) -> bool:
        return suffix_of(cell) in image_suffixes() or bool(finder.candidates(cell, folder))

    check_quotes(columns.table, columns.path_place(), names_an_image)
    first_rows: dict[str, Row] = {}
    for row in columns.rows(findings):
        if (image := finder.find(row, name, split)) is None:
            continue
        first = first_rows.setdefault(image, row)
        if first.label != row.label:
            raise InputError(
                f"{file}: the image {image} is {first.label} in row {first.number} but {row.label} in row "
                f"{row.number}. Give each image one label."
            )
        yield Entry(image, row.label, row.split or split, row.group)


def label_tables(root: Path, names: list[str], layout: LayoutSettings, findings: Findings) -> dict[str, Split]:
    """Those of a folder's tables that hold its labels, each with its split."""
    labelled = []
    problems = []
    for name in names:
        if {"submission", "submissions"} & set(words_of(name)):  # a contest's form, whose labels are made up
            continue
        try:
            columns = open_table(root / name, layout)
            columns.path_place()
            if split_mentioned(name) == "test" and columns.has_one_label():  # a placeholder
                continue
            if columns.has_labels():
                labelled.append(name)
                continue
            columns.rows(Findings())  # which says what is missing
        except InputError as error:
            problems.append((split_mentioned(name) != "train", name, error))
    by_split = defaultdict(list)
    for name in labelled:
        by_split[split_mentioned(name)].append(name)
    if unsplit := by_split.pop(None, None):
        by_split.setdefault("train", unsplit)
    if problems and "train" not in by_split and (not by_split or not min(problems)[0]):
        raise min(problems)[2]
    if rivals := next((found for found in by_split.values() if len(found) > 1), None):
        raise InputError(f"{root} has several tables of labels: {listed(rivals)}. Give the right one as --dataset.")
    chosen = {found[0]: split for split, found in by_split.items() if split}
    if chosen and (unused := [name for name in names if name not in chosen]):
        findings.note(f"Unused tables: {listed(unused)}.")
    return chosen
