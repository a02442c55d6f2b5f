"""One column of a table as images, recordings or texts."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outsample import progress
from outsample.cache import Cache
from outsample.data import columns, labels, recognise
from outsample.data.audio import decode as audio
from outsample.data.audio.kind import Recordings
from outsample.data.audio.sound import Sound
from outsample.data.images.kind import Images
from outsample.data.kind import Inputs
from outsample.data.stores import Files, Spooled
from outsample.data.tables import Table
from outsample.data.text.kind import Texts
from outsample.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")  # half an emoji, which no tokenizer accepts


def open_column(table: Table, found: recognise.Found, cache: Cache) -> Inputs:
    rows = np.arange(len(table))
    if found.kind == "image":
        return Images(image_store(table, found.column), rows, cache)
    if found.kind == "audio":
        cells = table.files[found.column] if found.column in table.files else Waves.of(table, found.column)
        return Recordings(Files(file_paths(table, found.column), table.folders, cells), rows, cache)
    if recognise.holds_text(table, found.column):
        return Texts(_text(cell) for cell in table.frame[found.column])
    texts = []
    with progress.task("Reading files", len(rows)) as advance:
        for content in image_store(table, found.column).read(rows):
            texts.append(_decoded(content))
            advance(1)
    return Texts(texts)


def image_store(table: Table, column: str) -> Files:
    cells = table.files[column] if column in table.files else _Pictures(table.frame[column].to_numpy(object))
    return Files(file_paths(table, column), table.folders, cells)


def file_paths(table: Table, column: str) -> list[str | None]:
    if column in table.files:
        return table.files[column].paths
    return [str(cell).strip() if isinstance(cell, str | os.PathLike) else None for cell in table.frame[column]]


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return str(cell) if cell.isascii() else _SURROGATE.sub("\ufffd", cell)
    if isinstance(cell, list | tuple | np.ndarray):  # already cut into words
        return " ".join(map(_text, cell))
    return labels.spelling(cell)


def _decoded(content: bytes | None) -> str:
    """Without what only the file adds: a byte-order mark, Windows' line ends, and the last line's end."""
    try:
        text = (content or b"").decode("utf-8-sig")
    except UnicodeError:
        return ""
    return "" if "\0" in text else text.replace("\r\n", "\n").rstrip("\n")


@dataclass(frozen=True)
class _Pictures:
    """Pictures and arrays in a table's own cells."""

    cells: np.ndarray

    def read(self, rows: np.ndarray) -> Iterator[Any]:
        for cell in self.cells[rows]:
            yield cell.load() if isinstance(cell, Spooled) else cell if columns.is_picture(cell) else None


@dataclass(frozen=True)
class Waves:
    """Waves in a table's own cells, each with its rate."""

    pairs: list[tuple[Any, int] | None]

    @staticmethod
    def of(table: Table, column: str) -> "Waves":
        cells = list(table.frame[column])
        if bare := [row for row, cell in enumerate(cells) if isinstance(cell, np.ndarray | list | Spooled)]:
            name = next(filter(None, (columns.find(name, table.frame) for name in audio.RATE_NAMES)), None)
            rates = pd.to_numeric(table.frame[name], errors="coerce").to_numpy(float) if name else np.zeros(len(cells))
            if not (rates[bare] >= audio.LOWEST_RATE).all():
                raise InputError(
                    f"Column {column!r} of {table.source} holds waves with no sample rate. Add a column sampling_rate, "
                    f"in hertz from {audio.LOWEST_RATE:,} up, or give (wave, rate) pairs."
                )
            for row in bare:
                cells[row] = cells[row], rates[row]
        return Waves([*map(audio.with_rate, cells)])

    def read(self, rows: np.ndarray) -> Iterator[Sound | None]:
        for pair in (self.pairs[row] for row in rows):
            yield pair and Sound(_array(pair[0]), pair[1])


def _array(wave: Any) -> np.ndarray:
    if isinstance(wave, Spooled):
        return wave.load()
    wave = np.asarray(wave.detach().cpu() if hasattr(wave, "detach") else wave)
    return np.array(wave.tolist(), np.float32) if wave.dtype == object else wave  # Arrow's lists of channels
