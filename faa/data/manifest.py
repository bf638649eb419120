"""CSV manifests: a path and a label on each row, and perhaps a split and a group."""

import io
import unicodedata
from pathlib import Path

import pandas as pd

from faa.data.files import SPLITS, Entry
from faa.errors import InputError
from faa.storage import read_limited

LIMIT = 256 * 2**20  # bytes: millions of rows
# What each column may be called. Where a manifest has several of these, the earliest here counts.
_HEADINGS = {
    "path": ("path", "filepath", "file_path", "image_path", "file", "filename", "file_name", "image"),
    "label": ("label", "class", "category"),
    "split": ("split",),
    "group": ("group",),
}
_TITLE_ROWS = 20  # at most, above the header


def list_manifest(file: Path) -> list[Entry]:
    entries, first_seen = [], dict[tuple[str, str], tuple[int, str]]()

    def agree(kind: str, key: str, value: str, row: int, advice: str) -> None:
        earlier, expected = first_seen.setdefault((kind, key), (row, value))
        if value != expected:
            raise InputError(
                f"{file}: the {kind} {key} is {expected} in row {earlier} but {value} in row {row}. {advice}"
            )

    for row, cells in _rows(file).items():
        if empty := [column for column, cell in cells.items() if not cell and column != "group"]:
            raise InputError(f"{file}, row {row}: the {empty[0]} is empty. Fill it in, or remove the row.")
        split = SPLITS.get(cells.get("split", "train").lower())
        if split is None:
            raise InputError(f"{file}, row {row}: unknown split {cells['split']!r}. Write train, validation or test.")
        label, group = (unicodedata.normalize("NFC", cells.get(column, "")) for column in ("label", "group"))
        entries.append(Entry(cells["path"].replace("\\", "/"), label, split, group))
        agree("image", entries[-1].name, label, row, "Give each image one label.")
        if group:
            agree("group", group, split, row, "Keep each group in one split, or remove the split column.")
    if not entries:
        raise InputError(f"{file} has a header but no images under it. Add a row for each.")
    return entries


def _rows(file: Path) -> dict[int, dict[str, str]]:
    """The known columns of each row that isn't blank, by its number as a spreadsheet shows it."""
    try:
        text = io.StringIO(read_limited(file, LIMIT).decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text (byte {error.start}). Save it as CSV UTF-8.") from error
    if "\0" in text.getvalue():  # pandas would cut the cell short there
        raise InputError(f"{file} is not UTF-8 text: it holds a zero byte. Save it as CSV UTF-8.")
    above, separator, columns = _header(file, text)
    try:
        # As text, so that 007 and NA stay labels. With no header, a row with too many cells is an error.
        table = pd.read_csv(
            text, sep=separator, header=None, dtype=str, na_filter=False, skip_blank_lines=False, skipinitialspace=True
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{file}, counting from its header: {str(error).strip()}. Put quotes around cells that hold {separator!r}."
        ) from error
    rows = {
        number: {column: cells[place].strip() for column, place in columns.items()}
        for number, cells in enumerate(table.itertuples(index=False), above + 1)
    }
    return {number: cells for number, cells in rows.items() if number > above + 1 and any(cells.values())}


def _header(file: Path, text: io.StringIO) -> tuple[int, str, dict[str, int]]:
    """Leave `text` at the header. Return the number of rows above it, its separator, and each column's place."""
    for above in range(_TITLE_ROWS):
        start, line = text.tell(), text.readline()
        for separator in ",;\t":
            cells = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            found = {column: next(filter(cells.__contains__, names), None) for column, names in _HEADINGS.items()}
            if found["path"] and found["label"]:
                if twice := [name for name in found.values() if name and cells.count(name) > 1]:
                    raise InputError(f"{file} has two columns called {twice[0]}. Rename or remove one.")
                text.seek(start)
                return above, separator, {column: cells.index(name) for column, name in found.items() if name}
    first = text.getvalue().partition("\n")[0]
    raise InputError(
        f"{file} has no header with the columns path and label, parted by commas, semicolons or tabs. "
        f"It begins {first[:80]!r}. Add a first row such as: path,label"
    )
