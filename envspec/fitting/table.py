"""Reads some named columns of numbers from a text file, as loggers and spreadsheets save them."""

import csv
import io
import itertools
import json
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.files import read_bytes

_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 200
_COMMENT = "#"
_MOST_NAMES = 4

Advice = Callable[[list[str], list[str]], str | None]
"""Takes the columns that a header lacks and those that it has to spare, and gives the fix if it knows one."""


class Table(NamedTuple):
    """The columns that were asked for, in that order, and the line of the file that each row is on."""

    values: np.ndarray
    lines: np.ndarray


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]

    def places(self, column: str) -> list[int]:
        """Find where a column is. Letter case counts only where it tells two columns apart."""
        alike = [place for place, name in enumerate(self.names) if name.casefold() == column.casefold()]
        return [place for place in alike if self.names[place] == column] or alike


def read_table(path: Path, columns: Sequence[str], advise: Advice) -> Table:
    """Read some columns. The header is the first line that names them, and its separator is that of the rows."""
    content = read_bytes(path, "check the path")
    text = io.StringIO(content.decode(json.detect_encoding(content), "replace"), newline=None)
    try:
        header = _find_header(path, list(itertools.islice(text, _MOST_TITLE_LINES)), columns, advise)
        text.seek(0)
        return _read_rows(path, itertools.islice(text, header.line, None), header, columns)
    except csv.Error as error:
        raise EnvspecError(f"{path} is not a table of text ({error}); save the log as CSV") from None


def _find_header(path: Path, lines: list[str], columns: Sequence[str], advise: Advice) -> _Header:
    candidates = []
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line.lstrip(f"{_COMMENT} ")], delimiter=separator, skipinitialspace=True), [])
            candidates.append(_Header(number, separator, [cell.strip() for cell in cells]))
    if not any(line.strip() for line in lines):
        raise EnvspecError(f"{path} is empty; give a log with a header and a row for each sample")

    # Where columns are missing, the header is told from a title by its many names.
    header = max(candidates, key=lambda each: (sum(bool(each.places(name)) for name in columns), _count_words(each)))
    missing = [name for name in dict.fromkeys(columns) if not header.places(name)]
    lacking = listing(missing, _MOST_NAMES)
    if missing and _count_words(header) < 2:
        raise EnvspecError(f"{path} has no header with the columns {lacking}; save it as CSV, with their names")
    if missing:
        unused = [name[:60] for name in header.names if name and name.isprintable() and name not in columns]
        hint = "log that too, or leave it out of `logs` in the spec"
        if unused:
            guess = suggest(missing[0], unused, "other columns", _MOST_NAMES)
            hint = advise(missing, unused) or f"name the log's own under `logs` in the spec: {guess}"
        raise EnvspecError(f"{path}:{header.line}: the header has no column {lacking}; {hint}")
    for name in columns:
        if len(header.places(name)) > 1:
            raise EnvspecError(f"{path}:{header.line}: the header has the column {name} twice; rename one of them")
    return header


def _count_words(header: _Header) -> int:
    """Spaces also part the words of a title, so they count for less."""
    count = sum(name[:1].isalpha() for name in header.names)
    return min(count, 2) if header.separator == " " else count


def _read_rows(path: Path, lines: Iterator[str], header: _Header, columns: Sequence[str]) -> Table:
    places = [header.places(name)[0] for name in columns]
    width = len(_without_empty_end(header.names))
    values = array("d")
    numbers = array("q")
    first_with_mark: dict[str, str] = {}
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    for row in rows:
        number = header.line + rows.line_num
        row = _without_empty_end(row)
        if not row or row[0].split()[:1] == [_COMMENT]:  # a spreadsheet's #VALUE! is no comment
            continue
        if len(row) > width:
            hint = "if its numbers have decimal commas, save it with ; between the columns, or with decimal points"
            raise EnvspecError(f"{path}:{number}: this row has {len(row)} cells, and the header {width}; {hint}")

        cells = [row[place].strip() if place < len(row) else "" for place in places]
        parsed = [_number(cell) for cell in cells]
        if not numbers and not any(character.isdigit() for cell in cells for character in cell):
            continue  # such as the units, below the names
        for name, cell, value in zip(columns, cells, parsed, strict=True):
            if not math.isfinite(value):
                found = f"{cell[:40]!r}, which is no number" if cell else "no value"
                raise EnvspecError(f"{path}:{number}: {name} has {found}; mend the row, or remove it")
            for mark in ".,":
                if mark in cell and mark not in first_with_mark:
                    first_with_mark[mark] = f"{cell} on line {number}"
        values.extend(parsed)
        numbers.append(number)

    if len(first_with_mark) > 1:
        examples = f"{first_with_mark['.']}, and {first_with_mark[',']}"
        hint = "save all with one decimal mark, and without marks between the thousands"
        raise EnvspecError(f"{path} has numbers with a point and with a comma: {examples}; {hint}")
    return Table(np.array(values).reshape(-1, len(columns)), np.array(numbers))


def _without_empty_end(cells: list[str]) -> list[str]:
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return cells[:count]


def _number(cell: str) -> float:
    """Read a number with either decimal mark. Anything else gives NaN."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
