"""Arrays computed for rows, stored by the rows' content so that no row is computed twice."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

VERSION = 1  # raise it when the same key would now give other arrays
SHARD_SECONDS = 5  # the most work that a killed run loses
SHARD_BYTES = 32 << 20
KEYS = "__rows__"

Arrays = dict[str, np.ndarray]


def digest(*parts: object) -> str:
    """A name for these values. Their repr must say all that matters about them."""
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def derived(hashes: np.ndarray, *parts: object) -> np.ndarray:
    """For each hash, a new one for that row after the change that `parts` describe (by SplitMix64's mixer)."""
    mixed = hashes ^ np.uint64(int(digest(*parts)[:16], 16))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def file_digest(path: Path) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 22):
            state.update(chunk)
    return state.hexdigest()


def _write(path: Path | None, content: bytes) -> bool:
    """Write all or nothing. A cache that cannot be written costs time, not the run."""
    if path is None:
        return False
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True


@dataclass(frozen=True)
class _Shard:
    keys: np.ndarray
    fields: frozenset[str]
    place: Path | Arrays

    def read(self, field: str) -> np.ndarray:
        if isinstance(self.place, dict):
            return self.place[field]
        with safe_open(self.place, "numpy") as file:
            return file.get_tensor(field)


class Shelf:
    """The fields that one computation gives for each row, in shards that never change once written."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._shards: list[_Shard] = []
        for path in sorted(folder.glob("*.safetensors")) if folder else ():
            # A damaged shard is passed over, and its rows are computed again.
            with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
                self._shards.append(_Shard(file.get_tensor(KEYS), frozenset(file.keys()), path))

    def fill(
        self, hashes: np.ndarray, fields: Sequence[str], compute: Callable[[np.ndarray], Iterable[Arrays]]
    ) -> None:
        """Compute what is missing. `compute` gets ascending positions in `hashes` and yields their arrays in parts."""
        known = [shard.keys for shard in self._shards if shard.fields.issuperset(fields)]
        first = np.sort(np.unique(hashes, return_index=True)[1])
        missing = first[~np.isin(hashes[first], np.concatenate(known))] if known else first
        if not len(missing):
            return
        pending: list[Arrays] = []
        done, size, since = 0, 0, time.monotonic()
        try:
            for part in compute(missing):
                count = len(part[fields[0]])
                pending.append({KEYS: hashes[missing[done : done + count]], **part})
                done += count
                size += sum(array.nbytes for array in part.values())
                if size > SHARD_BYTES or time.monotonic() - since > SHARD_SECONDS:
                    self._store(pending)
                    pending, size, since = [], 0, time.monotonic()
        finally:
            if pending:
                self._store(pending)

    def read(self, field: str, hashes: np.ndarray) -> np.ndarray:
        """One field of rows that have been filled."""
        shards = [shard for shard in self._shards if field in shard.fields]
        keys, first = np.unique(np.concatenate([shard.keys for shard in shards]), return_index=True)
        found = np.searchsorted(keys, hashes).clip(max=len(keys) - 1)
        if (keys[found] != hashes).any():
            raise KeyError(f"{field} has not been computed for these rows")
        starts = np.cumsum([0] + [len(shard.keys) for shard in shards])
        position = first[found]
        order = np.argsort(position)
        cuts = np.searchsorted(position[order], starts)
        out = None
        for shard, start, rows in zip(shards, starts, np.split(order, cuts[1:-1]), strict=False):
            if len(rows):
                values = shard.read(field)
                if out is None:
                    out = np.empty((len(hashes), *values.shape[1:]), values.dtype)
                out[rows] = values[position[rows] - start]
        return shards[0].read(field)[:0] if out is None else out

    def _store(self, parts: list[Arrays]) -> None:
        arrays = {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}
        path = self._folder / f"{uuid.uuid4().hex}.safetensors" if self._folder else None
        place = path if path and _write(path, save(arrays)) else arrays
        self._shards.append(_Shard(arrays[KEYS], frozenset(arrays), place))


@dataclass(frozen=True)
class Cache:
    """A folder of shelves and notes. With no folder, everything stays in memory."""

    folder: Path | None = None

    @classmethod
    def default(cls) -> "Cache":
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cls(Path(os.environ.get("OUTSAMPLE_CACHE") or base / "outsample").expanduser())

    def shelf(self, *key: object) -> Shelf:
        return Shelf(self.folder / "arrays" / digest(VERSION, key) if self.folder else None)

    def note(self, key: object, compute: Callable[[], Any]) -> Any:
        """A small JSON value, computed once."""
        path = self.folder / "notes" / f"{digest(VERSION, key)}.json" if self.folder else None
        if path:
            with suppress(OSError, ValueError):
                return json.loads(path.read_bytes())
        text = json.dumps(compute())
        _write(path, text.encode())
        return json.loads(text)
