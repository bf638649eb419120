"""What a table's columns mean: which holds the image, the label, the split and the group."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from faa.data.findings import Findings, listed
from faa.data.headings import HEADINGS, place_of, plain
from faa.data.image_files import image_suffixes, suffix_of
from faa.data.images import Split
from faa.data.labels import check_single, class_name
from faa.data.settings import LayoutSettings, Role
from faa.data.table_files import Table
from faa.data.unused_columns import check_unused
from faa.data.vocabulary import SPLIT_WORDS, words_of
from faa.errors import InputError

_IF_TRUE: dict[str, tuple[Split, Split]] = {
    "isvalid": ("validation", "train"),
    "isval": ("validation", "train"),
    "istest": ("test", "train"),
    "istrain": ("train", "test"),
    "istrainingimage": ("train", "test"),
}
_TRUTH = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


class NoLabelColumn(InputError):
    """The table names images, but none of its headings is a usual one for labels."""


class Row(NamedTuple):
    number: int
    path: str
    label: str
    split: Split | None
    group: str


@dataclass(frozen=True)
class Columns:
    table: Table
    layout: LayoutSettings
    hidden: Collection[str] = ()  # roles whose column we named, and the user doesn't know of

    def has_labels(self) -> bool:
        label = self._place("label")
        return bool(self._one_hot()) if label is None else any(self.table.column(label))

    def has_one_label(self) -> bool:
        label = self._place("label")
        return label is not None and len(set(self.table.column(label))) == 1

    def path_place(self) -> int:
        """Failing a usual heading, the column whose cells are the names of image files."""
        place = self._place("path")
        cells = next(iter(self.table.rows.values()), [])
        files = [place for place, cell in enumerate(cells) if suffix_of(cell) in image_suffixes()]
        if any(suffix_of(heading) in image_suffixes() for heading in self.table.headings):
            raise self._no_header()
        if place is not None and (place in files or not files or "path" in self.layout.headings):
            return place
        if len(files) != 1 and place is None:
            raise self._missing("path")
        return files[0] if len(files) == 1 or place is None else place

    def rows(self, findings: Findings) -> list[Row]:
        table = self.table
        self._check_named()
        path = self.path_place()
        label = self._place("label")
        group = self._place("group")
        if not table.rows:
            raise InputError(f"{table.origin} has a header but no images under it. Add a row for each.")
        one_hot = self._one_hot() if label is None else []
        labels = self._hot_labels(one_hot) if label is None else list(map(class_name, table.column(label)))
        split = self._split_place()
        groups = [""] * len(labels) if group is None else list(map(class_name, table.column(group)))
        rows = list(map(Row, table.rows, table.column(path), labels, self._splits(split), groups))
        for row in rows:
            if not (row.path and row.label):
                empty = "label" if row.path else "path"
                raise InputError(
                    f"{table.origin}, row {row.number}: the {empty} is empty. Fill it in, or remove the row."
                )
        used = {path, label, split, group, *one_hot}
        named = self.layout.headings
        check_unused(
            table,
            [place for place, heading in enumerate(table.headings) if heading and place not in used],
            labels,
            groups=None if "group" in named or self.layout.group_by else groups,
            label_heading=None if "label" in named or label is None else table.headings[label],
            named={role: heading for role, heading in named.items() if role not in self.hidden},
            findings=findings,
        )
        check_single(labels, findings, chosen="label" in named)
        return rows

    def _place(self, role: Role) -> int | None:
        headings = self.table.headings
        place = place_of(role, headings, self.layout)
        if place is not None and [heading.lower() for heading in headings].count(headings[place].lower()) > 1:
            raise InputError(f"{self.table.origin} has two columns called {headings[place]}. Rename or remove one.")
        return place

    def _check_named(self) -> None:
        for role, heading in self.layout.headings.items():
            if self._place(role) is None and (heading or role in ("path", "label")):
                raise InputError(
                    f"--columns {role}={heading}: {self.table.origin} has no such column. "
                    f"It has {listed(self.table.headings, 12)}."
                )

    def _no_header(self) -> InputError:
        return InputError(
            f"{self.table.origin} has no header: it begins {','.join(self.table.headings)[:80]!r}. "
            "Add a first row that names the columns, such as: path,label"
        )

    def _missing(self, role: Role) -> InputError:
        if len(self.table.headings) < 2:
            return self._no_header()
        headings = listed(self.table.headings[len(self.hidden) :], 12)
        otherwise = "" if self.hidden else " or, if those are no headings, add a header such as path,label"
        return (NoLabelColumn if role == "label" else InputError)(
            f"Can't tell the {role} among the columns of {self.table.origin}: {headings}. "
            f"Name it with --columns {role}=HEADING{otherwise}."
        )

    def _one_hot(self) -> list[int]:
        """The columns of nothing but 0 and 1, if there are several. One such as `is_male` tells of something else."""
        others = {self._place(role) for role in HEADINGS}
        places = [
            place
            for place, heading in enumerate(self.table.headings)
            if place not in others
            and words_of(heading)[:1] not in (["is"], ["has"])
            and all(cell.lower() in _TRUTH for cell in self.table.column(place))
        ]
        return places if len(places) > 1 else []

    def _hot_labels(self, places: list[int]) -> list[str]:
        if not places:
            raise self._missing("label")
        labels = []
        for number, cells in self.table.rows.items():
            hot = [class_name(self.table.headings[place]) for place in places if _TRUTH[cells[place].lower()]]
            if len(hot) != 1:
                raise InputError(
                    f"{self.table.origin}, row {number}: {len(hot)} of the one-hot columns "
                    f"{listed(self.table.headings[place] for place in places)} are set, and faa learns one label for "
                    "each image. Add a label column, or pick one of these with --columns label=HEADING."
                )
            labels += hot
        return labels

    def _split_place(self) -> int | None:
        """Failing a usual heading, a column that is mostly the names of splits."""
        if (place := self._place("split")) is not None or "split" in self.layout.headings:
            return place
        for place in set(range(len(self.table.headings))) - {self._place("label")}:
            splits = [SPLIT_WORDS.get(cell.lower()) for cell in self.table.column(place)]
            named = len(splits) - splits.count(None)
            if "train" in splits and 2 * named > len(splits) and place != self._place("path"):
                return place
        return None

    def _splits(self, place: int | None) -> list[Split | None]:
        if place is None:
            return [None] * len(self.table.rows)
        meanings: Mapping[str, Split] = SPLIT_WORDS
        advice = "train, validation or test"
        if sides := _IF_TRUE.get(plain(self.table.headings[place])):
            meanings = {word: sides[0] if truth else sides[1] for word, truth in _TRUTH.items()}
            advice = "true or false"
        for number, cells in self.table.rows.items():
            if cells[place].lower() not in meanings:
                raise InputError(f"{self.table.origin}, row {number}: unknown split {cells[place]!r}. Write {advice}.")
        return [meanings[cell.lower()] for cell in self.table.column(place)]
