"""From a path or a glob to one table."""

import glob
import gzip
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from outsample.data.tables.arrow import read_parquet
from outsample.data.tables.delimited import read_delimited
from outsample.data.tables.inference import infer_types
from outsample.data.tables.json_lines import read_json_lines
from outsample.data.tables.layout import find_separator
from outsample.data.tables.table import Table, with_rows
from outsample.errors import InputError, first_line, listing

_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".csv.gz", ".tsv.gz", ".tab.gz", ".txt.gz")
_JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
SUFFIXES = _PARQUET + _DELIMITED + _JSON_LINES


def is_table_file(path: str | Path) -> bool:
    """Judged by the name alone, so that it answers for a glob too."""
    return _ends(path, SUFFIXES)


def natural_key(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts `part-2` before `part-10`."""
    pieces = re.split(r"(\d+)", name.casefold())
    return tuple(int(piece) if place % 2 else piece for place, piece in enumerate(pieces)), name


def read_table(path_or_glob: str | Path, by_file: str | None = None) -> Table:
    """The table in a file, or the rows of all a glob's files, in natural order.

    `by_file` is the name for a column that says which file each row is from, unless there is such a column.
    """
    source, paths = str(path_or_glob), _matches(path_or_glob)
    delimited = [path for path in paths if _ends(path, _DELIMITED)]
    if delimited and len(delimited) < len(paths):
        raise InputError(f"{source} matches files of different formats. Narrow it to one format.")
    parts = [_read(path) for path in paths]
    table = with_rows(replace(_joined(parts), source=source))
    if delimited:  # typed only now, so that a column has one type in all the files
        infer_types(table.frame, source, semicolons=all(find_separator(path) == ";" for path in paths))
    if by_file and by_file not in map(str.casefold, table.order):
        table.frame[by_file] = np.repeat(_names(paths), [len(part) for part in parts])
        table.order = [*table.order, by_file]
    return table


def _names(paths: list[Path]) -> list[str]:
    """Without the folders that all share, and without suffixes where that still tells them apart."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    whole = [path.absolute().relative_to(root).as_posix() for path in paths]
    short = [os.path.splitext(name.removesuffix(".gz"))[0] for name in whole]
    return short if len(set(short)) == len(short) else whole


def is_notes(path: str | Path) -> bool:
    """The files that come with a data set, and are no part of it."""
    return bool(re.fullmatch(r"(readme|licen[cs]e)\.txt", os.path.basename(path), re.IGNORECASE))


def _ends(path: str | Path, suffixes: tuple[str, ...]) -> bool:
    return str(path).lower().endswith(suffixes)


def _matches(pattern: str | Path) -> list[Path]:
    path = Path(pattern).expanduser()
    found = [path] if path.exists() else map(Path, sorted(glob.glob(str(path), recursive=True), key=natural_key))
    files = [file for file in found if file.is_file() and (file == path or not is_notes(file))]
    if not files:
        raise InputError(f"No file matches {pattern}. Check the path, which starts from {Path.cwd()}.")
    if not (tables := [file for file in files if is_table_file(file)]):
        raise InputError(f"{pattern} is not a table. Save it as Parquet, CSV, TSV or JSON Lines, with that suffix.")
    return tables


def _joined(parts: list[Table]) -> Table:
    for part in parts[1:]:
        if odd := set(part.order) ^ set(parts[0].order):
            raise InputError(
                f"{parts[0].source} and {part.source} have different columns: only one has {listing(sorted(odd))}. "
                "Give the files the same columns, or narrow the pattern."
            )
    return Table.concat(parts)


def _read(path: Path) -> Table:
    try:
        if _ends(path, _PARQUET):
            return read_parquet(path)
        return read_json_lines(path) if _ends(path, _JSON_LINES) else read_delimited(path)
    except UnicodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({first_line(error)}). Copy or export it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). Check its permissions.") from error
