"""Where the stored form of each row comes from. Every store streams, so that none needs the data in memory."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from outsample.errors import InputError


class Store(Protocol):
    def read(self, rows: np.ndarray) -> Iterator[Any]:
        """Each row's content, in the order given; None where there is none."""


class Files:
    """Files on disk, for the rows that `embedded` (a table's column of files) does not hold itself."""

    def __init__(self, paths: Sequence[str | None], folders: np.ndarray, embedded: Store) -> None:
        self._paths, self._folders, self._embedded = paths, folders, embedded

    def locate(self, row: int) -> Path | None:
        """A relative path starts at the manifest's folder, or failing that at the working folder."""
        name = self._paths[row]
        if not name:
            return None
        places = (Path(base, spelling) for base in (self._folders[row], "") for spelling in _spellings(name))
        return next((place for place in places if place.is_file()), None)

    def read(self, rows: np.ndarray) -> Iterator[Any]:
        for row, content in zip(rows, self._embedded.read(rows), strict=True):
            if content is None:
                try:
                    path = self.locate(row)
                    content = path.read_bytes() if path else None
                except OSError:
                    content = None
            yield content


def _spellings(name: str) -> list[str]:
    return [name, name.replace("\\", "/")] if "\\" in name else [name]


class Spool:
    """Arrays in a temporary file, for those that are costly to make twice and too many to hold."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        with self._lock:
            try:
                self._file.seek(self._ends[-1])
                self._ends.append(self._ends[-1] + self._file.write(buffer.getbuffer()))
                self._file.flush()
            except OSError as error:
                self._file.raw.close()  # or what is buffered would be tried again
                raise InputError(
                    f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
                ) from None

    def __getitem__(self, row: int) -> np.ndarray:
        with self._lock:
            self._file.seek(self._ends[row])
            content = self._file.read(self._ends[row + 1] - self._ends[row])
        return np.load(io.BytesIO(content))

    def read(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (self[row] for row in rows)


@dataclass(frozen=True, slots=True)
class Spooled:
    """A table cell whose array waits in a temporary file."""

    spool: Spool
    row: int

    def load(self) -> np.ndarray:
        return self.spool[self.row]
