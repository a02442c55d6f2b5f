"""Columns whose cells are whole files, read only when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from outsample.errors import InputError, first_line


class Embedded(ABC):
    """One file per row. Where a row has no bytes, its path says where the file is."""

    paths: list[str | None]

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, rows: np.ndarray) -> Iterator[bytes | None]:
        """The files in the order of `rows`: streamed if the rows ascend, else gathered first."""
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"Rows {rows.min()} to {rows.max()} were asked of a column of {len(self)}.")
        if np.all(rows[1:] >= rows[:-1]):
            return self._ascending(rows)
        distinct, places = np.unique(rows, return_inverse=True)
        gathered = list(self._ascending(distinct))
        return (gathered[place] for place in places)

    @abstractmethod
    def _ascending(self, rows: np.ndarray) -> Iterator[bytes | None]: ...


class InList(Embedded):
    """Python cells: bytes, `{bytes, path}` dicts, paths, or anything else for a missing file."""

    def __init__(self, cells: Sequence[Any]) -> None:
        pairs = [(cell["bytes"], cell["path"]) if isinstance(cell, dict) else (cell, cell) for cell in cells]
        self.contents = [content if isinstance(content, bytes) else None for content, _ in pairs]
        self.paths = [path if isinstance(path, str) else None for _, path in pairs]

    def _ascending(self, rows: np.ndarray) -> Iterator[bytes | None]:
        return (self.contents[row] for row in rows)


class InArrow(Embedded):
    """The `chosen` rows of an Arrow column, which may be memory-mapped and so is never copied."""

    def __init__(self, column: pa.ChunkedArray, chosen: np.ndarray) -> None:
        self.column, self.chosen = column, chosen
        paths = _paths(column) if pa.types.is_struct(column.type) else [None] * len(column)
        self.paths = [paths[row] for row in chosen]

    def _ascending(self, rows: np.ndarray) -> Iterator[bytes | None]:
        return (_content(self.column[row]) for row in self.chosen[rows])


class InParquet(Embedded):
    """A column left on disk. Each pass opens the file for itself, so that passes can interleave."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path.absolute(), name
        with self._open() as file:
            named = pa.types.is_struct(file.schema_arrow.field(name).type)
            self.paths = _paths(file.read([f"{name}.path"]).column(0)) if named else [None] * file.metadata.num_rows

    def _open(self) -> Any:
        import pyarrow.parquet as pq

        # Without both options, Arrow loads a row group's whole column before it yields the first batch.
        return pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False)

    def _ascending(self, rows: np.ndarray) -> Iterator[bytes | None]:
        try:
            with self._open() as file:
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
                for group, wanted in _by_part(rows, sizes):
                    batches = file.iter_batches(32, row_groups=[group], columns=[self.name], use_threads=False)
                    start = end = 0
                    for row in wanted.tolist():
                        while row >= end:
                            cells = next(batches).column(0)
                            start, end = end, end + len(cells)
                        yield _content(cells[row - start])
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"Column {self.name!r} of {self.path} cannot be read ({first_line(error)}). Copy or export it again."
            ) from error


class Stacked(Embedded):
    """Several columns, one after another."""

    def __init__(self, parts: Sequence[Embedded]) -> None:
        self.parts = parts
        self.paths = [path for part in parts for path in part.paths]

    def _ascending(self, rows: np.ndarray) -> Iterator[bytes | None]:
        for index, wanted in _by_part(rows, [len(part) for part in self.parts]):
            yield from self.parts[index].read(wanted)


def holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {"bytes", "path"}
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _by_part(rows: np.ndarray, sizes: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each part that holds some of the ascending rows, with those rows counted from its start."""
    starts = np.cumsum([0, *sizes])
    for index, wanted in enumerate(np.split(rows, np.searchsorted(rows, starts[1:-1]))):
        if len(wanted):
            yield index, wanted - starts[index]


def _paths(column: pa.ChunkedArray) -> list[str | None]:
    return column.flatten()[column.type.get_field_index("path")].to_pylist()


def _content(cell: pa.Scalar) -> bytes | None:
    value = cell.as_py()
    return value["bytes"] if isinstance(value, dict) else value
