"""Some rows' arrays in a file that never changes. Each row has a checksum, so a read checks only what it takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from outsample.cache.disk import remove
from outsample.cache.hashes import derived

KEYS, SUMS = "__rows__", "__sums__"
_GAP = 1 << 12  # bytes between two wanted rows that cost less to read than to skip

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Shard:
    keys: np.ndarray
    fields: frozenset[str]
    place: Path | Arrays

    @classmethod
    def open(cls, path: Path) -> "Shard | None":
        try:
            with safe_open(path, "numpy") as file:
                keys, fields = file.get_tensor(KEYS), frozenset(file.keys())
        except OSError:
            return None
        except _DAMAGE:
            keys = None
        if keys is None or keys.dtype != np.uint64 or keys.ndim != 1:
            remove(path)
            return None
        return cls(keys, fields, path)

    def read(self, field: str, rows: np.ndarray) -> np.ndarray | None:
        """Some ascending, distinct rows. None if the file has gone, or if they are not as they were written."""
        if isinstance(self.place, dict):
            return self.place[field][rows]
        try:
            with safe_open(self.place, "numpy") as file:
                values, sums = _rows(file.get_slice(field), rows), file.get_tensor(SUMS + field)[rows]
            if np.array_equal(sums, _sums(field, self.keys[rows], values)):
                return values
        except OSError:
            return None
        except _DAMAGE:
            pass
        remove(self.place)
        return None

    def whole(self) -> Arrays | None:
        arrays = {KEYS: self.keys}
        for field in sorted(field for field in self.fields if field != KEYS and not field.startswith(SUMS)):
            if (values := self.read(field, np.arange(len(self.keys)))) is None:
                return None
            arrays[field] = values
        return arrays


# What reading can raise when a header has been changed and still parses.
_DAMAGE = (SafetensorError, ValueError, TypeError, IndexError, AttributeError)


def encoded(arrays: Arrays) -> bytes:
    sums = {SUMS + field: _sums(field, arrays[KEYS], values) for field, values in arrays.items() if field != KEYS}
    # safetensors writes an array's memory as it lies, whatever its strides.
    return save({name: np.ascontiguousarray(values) for name, values in (arrays | sums).items()})


def _sums(field: str, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """They cover all that gives the bytes their meaning: whose row it is, and the field's name, type and shape."""
    rows: Any = np.ascontiguousarray(values).reshape(len(values), values.size // max(len(values), 1)).view(np.uint8)
    content = np.fromiter((xxhash.xxh3_64_intdigest(row.data) for row in rows), np.uint64, len(rows))
    return content ^ derived(keys, field, values.dtype.str, values.shape[1:])


def _rows(stored: Any, rows: np.ndarray) -> np.ndarray:
    first = stored[:1]
    if not len(rows):
        return first[:0]
    parts = []
    for run in np.split(rows, np.flatnonzero((np.diff(rows) - 1) * first.nbytes > _GAP) + 1):
        span = stored[int(run[0]) : int(run[-1]) + 1]
        parts.append(span if len(span) == len(run) else span[run - run[0]])
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
