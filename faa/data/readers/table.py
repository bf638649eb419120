"""A table with a row for each image file."""

import os
import posixpath
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from faa.data.findings import listed
from faa.data.image_files import has_image_suffix
from faa.data.images import Split
from faa.data.readers.column_checks import check_columns, with_likely_split
from faa.data.readers.columns import Columns
from faa.data.readers.headings import column_of
from faa.data.readers.masks import check_masks
from faa.data.readers.records import Record, Request
from faa.data.readers.table_file import read_table
from faa.data.readers.walking import contents_of, selected
from faa.data.readers.words import split_mentioned
from faa.data.settings import LayoutSettings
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

    def candidates(self, cell: str, table: str) -> list[str]:
        cell = cell.replace("\\", "/")
        written = posixpath.normpath(posixpath.join(posixpath.dirname(table), cell))
        if os.path.isfile(self.root / written):
            return [written]
        cell = posixpath.normpath(cell)
        base = posixpath.basename(cell)
        stems = {_unpadded(base), _unpadded(posixpath.splitext(base)[0])}
        names = sorted(name for stem in stems for name in self._by_stem.get(stem, ()))
        return [name for name in names if _is_meant(name, cell)] or (names if cell.isdecimal() else [])

    def find(self, cell: str, table: str, split: Split, row: int) -> str | None:
        """Return the cell's file, or None if `--only` leaves it out. A missing one is reported as broken later."""
        names = self.candidates(cell, table)
        if not names:
            missing = posixpath.join(posixpath.dirname(table), cell.replace("\\", "/"))
            return None if has_image_suffix(missing) and not selected([missing], self.only) else missing
        names = selected(names, self.only)
        if len(names) > 1:  # as where train/ and test/ both count from 0
            names = [name for name in names if split_mentioned(posixpath.dirname(name)) == split] or names
        if len(names) > 1:
            raise InputError(
                f"{self.root / table}, row {row}: {cell} could be {listed(names, 3)}. "
                "Pass --only with a pattern for the files that count."
            )
        return names[0] if names else None


def _unpadded(stem: str) -> str:
    """Strip leading zeros, since a spreadsheet writes the id 007 as 7."""
    return stem.lstrip("0") if stem.isdecimal() else stem


def _is_meant(name: str, cell: str) -> bool:
    """Whether `cell` names this file, with less of the path or, from another machine, with more."""
    ends = (name, posixpath.splitext(name)[0])  # in any letter case, as on Windows
    from_elsewhere = PureWindowsPath(cell).root and cell.endswith(f"/{name}")
    return bool(from_elsewhere) or any(f"/{end}".lower().endswith(f"/{cell}".lower()) for end in ends)


def open_table(finder: ImageFinder, name: str, layout: LayoutSettings) -> Columns:
    """Read a table from its header on or, with columns by position, from the first row that names an image."""
    position = layout.headings.get("path", "")
    has_header = not (position.isdecimal() and int(position))

    def names_an_image(cell: str) -> bool:
        return has_image_suffix(cell) or bool(cell and finder.candidates(cell, name))

    def as_header(cells: list[str], below: list[str]) -> int:
        usual = sum(column_of(role, cells, layout) is not None for role in ("path", "label"))
        files = cells + below if len(below) == len(cells) and all(cells[1:]) else cells
        return (len(cells) > 1) * (1 + 2 * usual + any(map(has_image_suffix, files)))

    def as_first_row(cells: list[str], below: list[str]) -> int:
        needed = max(int(index) for index in layout.headings.values() if index.isdecimal())
        has_path = len(cells) >= max(int(position), 2) and names_an_image(cells[int(position) - 1])
        return 2 * has_path + (len(cells) >= needed)

    table = read_table(finder.root / name, as_header if has_header else as_first_row, has_header, names_an_image)
    columns = Columns.from_table(table, layout)
    if not has_header and columns.labels:
        _check_titles(columns)
    return columns


def _check_titles(columns: Columns) -> None:
    """Stop at a skipped row that is a contradicting header, or a row whose file is gone."""
    table = columns.table
    index = columns.labels[0]
    for number, cells in enumerate(table.titles, 1):
        if len(cells) > max(index, columns.path) and cells[index] in table.column(index):
            raise InputError(f"{table.origin}, row {number}: there is no image {cells[columns.path]}. Remove the row.")
        if len(cells) == len(table.headings) and column_of("label", cells, LayoutSettings()) not in (None, index):
            raise InputError(
                f"{table.origin} has a header, by which column {index + 1} is {cells[index]} and not the label. "
                "Drop --columns, or give it headings."
            )


def read_tables(root: Path, tables: dict[str, Split], request: Request) -> list[Record]:
    """Read `tables`: paths from `root`, each with the split of its rows unless it has a column for that."""
    finder = ImageFinder(root, request.layout.only)
    records = [record for name, split in tables.items() for record in _records(finder, name, split, request)]
    check_masks(root, [record.name for record in records], request)
    return records


def _records(finder: ImageFinder, name: str, split: Split, request: Request) -> list[Record]:
    columns = with_likely_split(open_table(finder, name, request.layout), request.findings)
    rows = {number: columns.record(number, cells, split) for number, cells in columns.table.rows.items()}
    check_columns(columns, list(rows.values()), request.findings)
    named_for = split_mentioned(name) if columns.split is None else None
    first_rows: dict[str, int] = {}
    records = []
    for number, row in rows.items():
        if (image := finder.find(row.name, name, named_for or row.split, number)) is None:
            continue
        first = first_rows.setdefault(image, number)
        if rows[first].label != row.label:
            raise InputError(
                f"{finder.root / name}: the image {image} is {rows[first].label} in row {first} but {row.label} in "
                f"row {number}. Give each image one label."
            )
        records.append(row._replace(name=image))
    return records
