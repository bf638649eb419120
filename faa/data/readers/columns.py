"""Which of a table's columns hold the image, the label, the split and the group."""

from dataclasses import dataclass
from typing import Self

from faa.data.findings import listed
from faa.data.image_files import has_image_suffix
from faa.data.images import Split
from faa.data.labels import class_name
from faa.data.readers.file_names import label_in
from faa.data.readers.headings import HEADINGS, column_of
from faa.data.readers.records import Record
from faa.data.readers.table_file import Table
from faa.data.readers.words import split_mentioned, words_of
from faa.data.settings import LayoutSettings, Role
from faa.errors import InputError

TRUTH = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


class NoLabelColumn(InputError):
    """The table names images, but none of its headings is a usual one for labels."""


@dataclass(frozen=True)
class Columns:
    table: Table
    layout: LayoutSettings
    path: int
    labels: list[int]  # one column, several one-hot ones, or none with `--label-from`
    split: int | None
    group: int | None

    @classmethod
    def from_table(cls, table: Table, layout: LayoutSettings, path: int | None = None) -> Self:
        indices = {role: _column_for(role, table, layout) for role in HEADINGS if role != "path" or path is None}
        path = _path_column(table, indices["path"], layout) if path is None else path
        if not table.rows:
            raise InputError(f"{table.origin} has a header but no images under it. Add a row for each.")
        if layout.label_from:
            labels = []
        elif indices["label"] is not None:
            labels = [indices["label"]]
        elif not (labels := _one_hot(table, {path, *indices.values()})):
            raise NoLabelColumn(_missing("label", table))
        return cls(table, layout, path, labels, indices["split"], indices["group"])

    def record(self, number: int, cells: list[str], split: Split) -> Record:
        """Read one row. `split` is for a table that has no such column."""
        name = self._filled("path", self.path, number, cells)
        label = label_in(name, self.layout.label_from) if self.layout.label_from else self._label(number, cells)
        group = "" if self.group is None else class_name(cells[self.group])
        return Record(name, label, split if self.split is None else self._split(self.split, number, cells), group)

    def _filled(self, role: Role, index: int, number: int, cells: list[str]) -> str:
        if not cells[index]:
            raise InputError(f"{self.table.origin}, row {number}: the {role} is empty. Fill it in, or remove the row.")
        return cells[index]

    def _label(self, number: int, cells: list[str]) -> str:
        if len(self.labels) == 1:
            return class_name(self._filled("label", self.labels[0], number, cells))
        headings = self.table.headings
        hot = [headings[index] for index in self.labels if TRUTH.get(cells[index].lower())]
        if len(hot) != 1:
            raise InputError(
                f"{self.table.origin}, row {number}: {len(hot)} of the one-hot columns "
                f"{listed(headings[index] for index in self.labels)} are set, and faa learns one label for each image. "
                "Add a label column, or pick one of these with --columns label=HEADING."
            )
        return class_name(hot[0])

    def _split(self, index: int, number: int, cells: list[str]) -> Split:
        """Read a row's split: its name or, under a heading such as `is_valid`, true or false."""
        cell = cells[index]
        if_true = split_mentioned(self.table.headings[index])
        if if_true and cell.lower() in TRUTH:
            return if_true if TRUTH[cell.lower()] else "test" if if_true == "train" else "train"
        if not (split := split_mentioned(cell)):
            raise InputError(
                f"{self.table.origin}, row {number}: unknown split {cell!r}. Write train, validation or test. "
                f"To ignore that column, pass {self.layout.flag_with('columns', {'split': ''})}."
            )
        return split


def _column_for(role: Role, table: Table, layout: LayoutSettings) -> int | None:
    headings = table.headings
    index = column_of(role, headings, layout)
    named = layout.headings.get(role)
    if index is None and (named or (named == "" and role in ("path", "label"))):
        raise InputError(f"--columns {role}={named}: {table.origin} has no such column. It has {listed(headings, 12)}.")
    if index is not None and [heading.lower() for heading in headings].count(headings[index].lower()) > 1:
        raise InputError(f"{table.origin} has two columns called {headings[index]}. Rename or remove one.")
    return index


def _path_column(table: Table, by_heading: int | None, layout: LayoutSettings) -> int:
    """Find the path column. One that names image files comes before a usual heading such as `id`."""
    for index, heading in enumerate(table.headings):
        if has_image_suffix(heading):
            by_position = f"path={index + 1},label={1 if index else 2}"
            raise InputError(
                f"{table.origin} has no header: it begins {listed(table.headings, 4)}. Name its columns by position, "
                f"as in --columns {by_position}, or add a first row such as: path,label"
            )
    cells = next(iter(table.rows.values()), [])
    files = [index for index, cell in enumerate(cells) if has_image_suffix(cell)]
    if len(files) == 1 and "path" not in layout.headings:
        return files[0]
    if by_heading is None:
        raise InputError(
            f"{_missing('path', table)} If it has no header, add one such as path,label, "
            "or pass --columns path=1,label=2."
        )
    return by_heading


def _missing(role: Role, table: Table) -> str:
    return (
        f"Can't tell the {role} among the columns of {table.origin}: {listed(filter(None, table.headings), 12)}. "
        f"Name it with --columns {role}=HEADING."
    )


def _one_hot(table: Table, taken: set[int | None]) -> list[int]:
    """Return the columns of nothing but 0 and 1, if there are several. One such as `is_male` is no class."""
    indices = [
        index
        for index, heading in enumerate(table.headings)
        if index not in taken
        and words_of(heading)[:1] not in (["is"], ["has"])
        and all(cell.lower() in TRUTH for cell in table.column(index))
    ]
    return indices if len(indices) > 1 else []
