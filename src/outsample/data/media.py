"""What the kinds of input share whose rows are files: they are streamed, hashed, and measured once into the cache."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from outsample import progress, threads
from outsample.cache import Arrays, Filled, Shelf
from outsample.data.kind import Inputs
from outsample.data.stores import Store


class Media(Inputs):
    def __init__(self, store: Store, rows: np.ndarray, shelf: Shelf) -> None:
        self._store, self._rows, self._shelf = store, rows, shelf

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: np.ndarray) -> Self:
        return self._like(self._store, self._rows[rows], self.hashes[rows] if "hashes" in vars(self) else None)

    def read(self, rows: np.ndarray) -> Iterator[Any]:
        return self._store.read(self._rows[rows])

    @cached_property
    def hashes(self) -> np.ndarray:  # type: ignore[override]
        hashes = np.empty(len(self), np.uint64)
        with progress.task("Reading files", len(self)) as advance:
            for row, stored in enumerate(self.read(np.arange(len(self)))):
                hashes[row] = self._hash(stored)
                advance(1)
        return hashes

    @abstractmethod
    def _hash(self, stored: Any) -> int: ...

    def _like(self, store: Store, rows: np.ndarray, hashes: np.ndarray | None) -> Self:
        """Other rows of this kind. Changed rows get hashes that say how they are made, so that none is made twice."""
        made = object.__new__(type(self))
        Media.__init__(made, store, rows, self._shelf)
        if hashes is not None:
            made.hashes = hashes
        return made

    def _fill(self, title: str, rows: np.ndarray, fields: Sequence[str], measure: Callable[..., Arrays]) -> Filled:
        def measure_all(chunk: list[Any]) -> Arrays:
            each = [measure(content(stored)) for stored in chunk]
            return {field: np.stack([arrays[field] for arrays in each]) for field in fields}

        def compute(missing: np.ndarray) -> Iterator[Arrays]:
            with progress.task(title, len(missing)) as advance:
                chunks = threads.chunks(self.read(rows[missing]), 16)
                for part in threads.ahead(measure_all, chunks, min(threads.cores(), 8)):
                    advance(len(part[fields[0]]))
                    yield part

        return self._shelf.fill(self.hashes[rows], fields, compute)


def content(stored: Any) -> Any:
    """A changed row is stored as the function that makes it."""
    return stored() if callable(stored) else stored
