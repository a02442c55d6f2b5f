"""The cells of a CSV or TSV file, all as text."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outsample.data import formulas
from outsample.data.tables.layout import Layout, find_layout, find_separator, rows_of
from outsample.data.tables.table import Table, column_names, same_folder
from outsample.errors import InputError


def read_delimited(path: Path) -> Table:
    separator = find_separator(path)
    layout, cells = _read_tabs(path) if separator == "\t" else _read(path, separator, quoted=True)
    cells = _without_blank_rows(cells.slice(int(layout.has_header)))
    header = layout.first.cells[: layout.width] if layout.has_header else [""] * layout.width
    names = column_names(header, str(path)) if layout.has_header else [f"column{n}" for n in range(layout.width)]
    # A column with neither a name nor a value is only a spreadsheet's margin.
    kept = [place for place, name in enumerate(header) if name.strip() or not _blank(cells[place]).all()]
    frame = formulas.unquoted(cells.rename_columns(names).select(kept).to_pandas())
    return Table(frame, {}, list(frame.columns), {}, same_folder(path.parent, len(frame)), str(path))


def _read_tabs(path: Path) -> tuple[Layout, pa.Table]:
    """Many TSV files quote nothing, and then a `"` is only a character: two of them must not join the lines between."""
    try:
        layout, cells = _read(path, "\t", quoted=True)
    except InputError:
        return _read(path, "\t", quoted=False)
    joined = [pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in cells.columns]
    if any(joined):
        with suppress(InputError):  # the lines are not whole rows, so the quotes were meant
            return _read(path, "\t", quoted=False)
    return layout, cells


def _read(path: Path, separator: str, quoted: bool) -> tuple[Layout, pa.Table]:
    """The rows from the header on. DuckDB reads a regular file fast; any other is read, or refused, row by row."""
    layout = find_layout(path, separator, quoted)
    cells = _with_duckdb(path, layout)
    return layout, _row_by_row(path, layout) if cells is None else cells


def _with_duckdb(path: Path, layout: Layout) -> pa.Table | None:
    import duckdb

    quote = '"' if layout.quoted else ""
    options = {
        "path": glob.escape(str(path.absolute())),
        "separator": layout.separator,
        "quote": quote,
        "skip": layout.first.line - 1,
        "columns": {f"column{place}": "VARCHAR" for place in range(layout.width)},
        "compression": "gzip" if path.suffix.lower() == ".gz" else "none",
    }
    query = """FROM read_csv($path, delim = $separator, quote = $quote, escape = $quote, skip = $skip,
        columns = $columns, compression = $compression, header = false, auto_detect = false, hive_partitioning = false)
    """
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config={**offline, "arrow_large_buffer_size": True, "temp_directory": ""}) as connection:
            connection.execute("SET enable_progress_bar = false")
            cells = pa.table(connection.sql(query, params=options))
    except (duckdb.Error, OSError, pa.ArrowException):
        return None
    # The two parsers must agree on where the table starts.
    first = [(column[0].as_py() or "").strip() for column in cells.columns] if len(cells) else None
    return cells if first == [cell.strip() for cell in layout.first.cells[: layout.width]] else None


def _row_by_row(path: Path, layout: Layout) -> pa.Table:
    rows, batches = _whole_rows(path, layout), []
    names = [f"column{place}" for place in range(layout.width)]
    while batch := list(islice(rows, 20_000)):
        columns = [pa.array([cell or None for cell in cells], pa.large_string()) for cells in zip(*batch, strict=True)]
        batches.append(pa.record_batch(columns, names))
    return pa.Table.from_batches(batches)


def _whole_rows(path: Path, layout: Layout) -> Iterator[list[str]]:
    width = layout.width
    for row in rows_of(path, layout.separator, layout.quoted):
        if row.line < layout.first.line:
            continue
        if len(row.cells) < width or row.extent > width:
            raise InputError(
                f"Line {row.line:,} of {path} has {len(row.cells)} cell(s), but line {layout.first.line} has {width}. "
                f"Give every row the same number of cells, put quotes around a cell that holds {layout.separator!r}, "
                "and remove any notes above or below the table."
            )
        yield row.cells[:width]


def _without_blank_rows(cells: pa.Table) -> pa.Table:
    blank = np.ones(len(cells), dtype=bool)
    for column in cells.columns:
        blank &= _blank(column)
        if not blank.any():
            return cells
    return cells.filter(~blank)


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    return pc.utf8_is_space(column).fill_null(True).to_numpy()
