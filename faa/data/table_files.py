"""A CSV or JSON Lines file, as columns of text."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from faa.errors import InputError
from faa.storage import read_limited

LIMIT = 256 * 2**20  # bytes: millions of rows
_TITLE_ROWS = 20  # at most, above the header
_HEADER_LINES = 10  # at most; a quoted heading may hold line breaks
_END = "\0"  # in no file that we accept

Rater = Callable[[list[str]], int]  # how much a row looks like the header


@dataclass(frozen=True)
class Table:
    origin: str
    headings: list[str]
    rows: dict[int, list[str]]  # those that aren't blank, by their number as a spreadsheet shows it
    # Rows that run over several lines, as those lines would read with no quoting
    unquoted: dict[int, list[list[str]]] = field(default_factory=dict)

    def column(self, place: int) -> list[str]:
        return [cells[place] for cells in self.rows.values()]


def read_table(file: Path, rate: Rater) -> Table:
    try:
        text = read_limited(file, LIMIT).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text (byte {error.start}). Save it as CSV UTF-8.") from error
    if _END in text:
        raise InputError(f"{file} is not UTF-8 text: it holds a zero byte. Save it as CSV UTF-8.")
    lines = io.StringIO(text, newline=None).readlines()
    if file.suffix.lower() == ".jsonl":
        return _from_json_lines(file, lines)
    with _long_cells():
        return _from_csv(file, lines, rate)


@contextmanager
def _long_cells() -> Iterator[None]:
    """An unused column may hold a run-length mask."""
    before = csv.field_size_limit(LIMIT)
    try:
        yield
    finally:
        csv.field_size_limit(before)


class _Record(NamedTuple):
    cells: list[str]
    lines: list[str]


def _records(lines: list[str], separator: str) -> Iterator[_Record]:
    """The one parser, for the header and the rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        yield _Record([cell.strip() for cell in cells], lines[start : reader.line_num])
        start = reader.line_num


def _from_csv(file: Path, lines: list[str], rate: Rater) -> Table:
    def likelihood(candidate: tuple[int, str]) -> tuple[int, int]:
        """Failing known headings, the header is the first of the widest rows."""
        above, separator = candidate
        cells = next(_records([*lines[above : above + _HEADER_LINES], ""], separator)).cells
        return rate(cells), 0 if rate(cells) else sum(map(bool, cells))

    above, separator = max(product(range(_TITLE_ROWS), ",;\t"), key=likelihood)
    *records, last = _records([*lines[above:], _END], separator)
    if last.cells != [_END]:
        raise _unclosed_quote(file, above + len(records) + 1)
    table = Table(str(file), records[0].cells if records else [], {})
    width = len(table.headings)
    for number, (cells, spanned) in enumerate(records[1:], above + 2):
        if any(cells[width:]) and len(spanned) > 1:
            raise _unclosed_quote(file, number)
        if any(cells[width:]):
            raise InputError(
                f"{file}, row {number}: {len(cells)} cells under {width} headings. "
                f"Put quotes around cells that hold {separator!r}."
            )
        if any(cells):
            table.rows[number] = (cells + [""] * width)[:width]
        if len(spanned) > 1:
            table.unquoted[number] = [line.split(separator) for line in spanned]
    return table


def _unclosed_quote(file: Path | str, row: int) -> InputError:
    return InputError(
        f'{file}, row {row}: a quote (") opens and is not closed, so the cell would swallow the rows below. '
        'Close it or, if it is part of the text, write the cell as "5"" wide".'
    )


def check_quotes(table: Table, place: int, names_an_image: Callable[[str], bool]) -> None:
    """A second stray quote closes the first, which is valid CSV. Then one row holds the lines of several images."""
    for number, lines in table.unquoted.items():
        if sum(len(cells) > place and names_an_image(cells[place].strip().strip('"')) for cells in lines) > 1:
            raise _unclosed_quote(table.origin, number)


def _from_json_lines(file: Path, lines: list[str]) -> Table:
    records = {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{file}, line {number}: not a JSON object. Write one on each line.") from error
    headings = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = {
        number: ["" if record.get(key) is None else str(record[key]).strip() for key in headings]
        for number, record in records.items()
    }
    return Table(str(file), headings, rows)
