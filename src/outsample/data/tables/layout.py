"""Where the table is in a text file: its separator, its header, and the title rows above that.

DuckDB's sniffer is not asked. It takes whatever reading fits, so one ragged row can make it skip every row above as a
title, and decimal commas can make it split on commas and drop the header.
"""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_high
from typing import NamedTuple, TextIO

from outsample.data.tables.cells import MISSING
from outsample.errors import InputError

_HEAD = 200  # rows enough to tell the layout
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def extent(self) -> int:
        """The count of cells, less the blank ones at the end."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1].strip()), 0)


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool
    first: Row  # the header, or the first row of a file that has none
    has_header: bool

    @property
    def width(self) -> int:
        return self.first.extent if self.has_header else len(self.first.cells)


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def rows_of(path: Path, separator: str, quoted: bool, *, strict: bool = True) -> Iterator[Row]:
    """The rows that are not blank."""
    csv.field_size_limit(2**31 - 1)  # the default refuses a long document
    with open_text(path) as file:
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        reader = csv.reader(file, delimiter=separator, quoting=quoting, strict=strict)  # type: ignore[arg-type]
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Line {line:,} of {path} opens a quote that does not close at the end of its cell. "
                'Put the whole cell in quotes, and write each quote inside it twice ("").'
            ) from error


def find_separator(path: Path) -> str:
    """The one that splits the most rows, and splits them most evenly."""

    def fit(separator: str) -> tuple[float, float]:
        widths = [len(row.cells) for row in islice(rows_of(path, separator, True, strict=False), _HEAD)]
        split = Counter(width for width in widths if width > 1)
        return (split.total() / len(widths), max(split.values()) / len(widths)) if split else (0, 0)

    fits = {separator: fit(separator) for separator in "\t;,|"}  # a tie goes to the one that is rarer inside cells
    best = max(fits, key=fits.__getitem__)
    if fits[best][1] >= 0.5 and not _is_punctuation(path, best):
        return best
    return "," if path.name.lower().endswith((".csv", ".csv.gz")) else "\t"


def _is_punctuation(path: Path, separator: str) -> bool:
    """In a .txt file of sentences, a comma has a space and several words after it."""
    if separator not in ",;" or not path.name.lower().endswith((".txt", ".txt.gz")):
        return False
    ends = [row.cells[-1] for row in islice(rows_of(path, separator, True, strict=False), _HEAD) if row.cells[1:]]
    return 2 * sum(end.startswith(" ") and len(end.split()) > 2 for end in ends) > len(ends)


def find_layout(path: Path, separator: str, quoted: bool) -> Layout:
    head = list(islice(rows_of(path, separator, quoted, strict=False), _HEAD))
    if not head:
        raise InputError(f"{path} is empty. Pass a table with one row for each sample.")
    if any("\0" in cell for cell in head[0].cells):
        raise UnicodeError  # UTF-16 or a binary file that happens to decode
    usual = median_high(row.extent for row in head)
    start = next(place for place, row in enumerate(head) if row.extent >= usual)
    if not (start and _are_titles(head[:start], head[start], head[start + 1 :])):
        start = 0
    return Layout(separator, quoted, head[start], _is_header(head[start], head[start + 1 :]))


def _are_titles(above: list[Row], header: Row, below: list[Row]) -> bool:
    """Narrow rows are skipped only above a header, and only if they cannot be taken for data."""
    if not _is_header(header, below):
        return False
    lone = all(sum(bool(cell.strip()) for cell in row.cells) == 1 for row in above)
    set_off = header.line > above[-1].line + 1
    wordy = not any(_is_number(cell) for row in above for cell in row.cells)
    if _names_numbers(header, below):
        return lone or set_off or wordy
    return len(above) <= len(below) and (lone or (set_off and wordy))


def _is_header(row: Row, below: list[Row]) -> bool:
    if _is_one_of_the_texts(row, below):
        return False
    numbered = {place: cell.strip() for place, cell in enumerate(row.cells) if _is_number(cell)}
    if not numbered or _names_numbers(row, below):
        return True
    # Numbers that count up may be names too: years, or the 0, 1, 2 of an array saved by pandas.
    if len(numbered) < 2 or not all(map(str.isdecimal, numbered.values())):
        return False
    counts = all(int(after) == int(before) + 1 for before, after in pairwise(numbered.values()))
    fractions = any(re.search(r"\d[.,]\d", cell) for place in numbered for cell in _column(below, place))
    return counts and (fractions or len(numbered) >= 5)


def _is_one_of_the_texts(row: Row, below: list[Row]) -> bool:
    """A sentence by itself, or beside a label that other rows have too, is no header."""
    if len(row.cells) == 1:
        return len(row.cells[0].split()) > 2 or row.cells[0].rstrip().endswith((".", "?", "!", "。"))
    recurs = [cell in _column(below, place) for place, cell in enumerate(row.cells)]
    return len(row.cells) == 2 and sum(recurs) == 1 and not _names_numbers(row, below)


def _names_numbers(row: Row, below: list[Row]) -> bool:
    """Whether a word in this row stands over a column of numbers."""
    words = [place for place, cell in enumerate(row.cells) if _column([row], place) and not _is_number(cell)]
    return any(cells and all(map(_is_number, cells)) for cells in (_column(below, place) for place in words))


def _column(rows: list[Row], place: int) -> list[str]:
    cells = (row.cells[place] for row in rows if place < len(row.cells))
    return [cell for cell in cells if cell.strip().lower() not in MISSING]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None
