"""A CSV or JSON Lines file, as columns of text."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from faa.errors import InputError
from faa.storage import read_limited

LIMIT = 256 * 2**20  # bytes: millions of rows
_SEPARATORS = ",;\t| "
_TITLE_ROWS = 20  # at most, above the first row
_ROW_LENGTH = 2**16  # the characters of the first row that are looked at


@dataclass(frozen=True)
class Table:
    origin: str
    headings: list[str]
    rows: dict[int, list[str]]  # those that aren't blank, by their number as a spreadsheet shows it
    titles: list[list[str]] = field(default_factory=list)  # the rows above it

    def column(self, index: int) -> list[str]:
        return [cells[index] for cells in self.rows.values()]


RowScore = Callable[[list[str], list[str]], int]  # how well a row's cells, and those below, suit a table's first row


def read_table(file: Path, score_row: RowScore, has_header: bool, names_an_image: Callable[[str], bool]) -> Table:
    """Read a table from the row, and with the separator, that `score_row` finds best. Up to 1 means no evidence.

    With no header, the columns are called 1, 2, 3 and so on.
    """
    try:
        text = read_limited(file, LIMIT).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text (byte {error.start}). Save it as CSV UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text: it holds a zero byte. Save it as CSV UTF-8.")
    if not text.strip():
        raise InputError(f"{file} is empty. Give it the header path,label, and a row for each image.")
    lines = io.StringIO(text, newline=None).readlines()
    if file.suffix.lower() == ".jsonl":
        return _from_json_lines(file, lines)

    def rating(start: tuple[str, int]) -> tuple[bool, int]:
        value = score_row(*_first_rows(lines, *start))
        return value > 1 and start[0] != " ", value  # any title has spaces

    separator, above = max(product(_SEPARATORS, range(_TITLE_ROWS)), key=rating)
    width = len(_first_rows(lines, separator, above)[0])
    rows = _rows(file, lines, separator, above, width)
    _check_quotes(file, rows, separator, names_an_image)
    rows = {number: [cell.strip() for cell in cells] for number, cells in rows.items()}
    headings = rows.pop(above + 1, []) if has_header else [str(index + 1) for index in range(width)]
    titles = [_first_rows(lines, separator, number)[0] for number in range(above)]
    return Table(str(file), headings, rows, titles)


def _first_rows(lines: list[str], separator: str, above: int) -> list[list[str]]:
    text = "".join(lines[above : above + _TITLE_ROWS])[:_ROW_LENGTH]  # a quoted cell may hold line breaks
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in next(reader, [])] for _ in range(2)]


def _rows(file: Path, lines: list[str], separator: str, above: int, width: int) -> dict[int, list[str]]:
    import pandas as pd  # which a folder of classes doesn't have to wait for

    advice = f"Close every quote, and put quotes around cells that hold {separator!r}."
    try:
        table = pd.read_csv(
            io.StringIO("\n" * above + "".join(lines[above:])),  # blank, so that pandas counts rows as we do
            sep=separator,
            names=range(2 * width + 1),  # with room for stray separators at the end
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        if unclosed := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _unclosed_quote(file, int(unclosed[1]) + 1) from error
        raise InputError(f"{file}: {str(error).rpartition('error: ')[2].strip()}. {advice}") from error
    rows = dict(enumerate(table.to_numpy().tolist(), 1))
    for number, cells in rows.items():
        if "".join(cells[width:]).strip():
            raise InputError(f"{file}, row {number}: more than {width} cells. {advice}")
    return {number: cells[:width] for number, cells in rows.items() if "".join(cells).strip()}


def _check_quotes(
    file: Path, rows: dict[int, list[str]], separator: str, names_an_image: Callable[[str], bool]
) -> None:
    """Stop at two stray quotes, which are valid CSV but make one row of several images' lines."""
    for number, cells in rows.items():
        if "\n" in (text := separator.join(cells)):
            lines = (line.split(separator) for line in text.split("\n") if separator in line)
            if sum(any(names_an_image(cell.strip(' "')) for cell in line) for line in lines) > 1:
                raise _unclosed_quote(file, number)


def _unclosed_quote(file: Path, row: int) -> InputError:
    return InputError(
        f'{file}, row {row}: a quote (") opens and is not closed, so the cell would swallow the rows below. '
        'Close it or, if it is part of the text, write the cell as "5"" wide".'
    )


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
