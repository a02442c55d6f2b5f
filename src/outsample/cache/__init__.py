"""Arrays computed for rows, stored by the rows' content so that no row is computed twice."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from outsample.cache.disk import ARRAYS, LIMIT, NOTES, SUFFIX, Disk, ours, parse_limit, remove
from outsample.cache.hashes import derived, digest, file_digest
from outsample.cache.shards import KEYS, Arrays, Shard, encoded

__all__ = ["Arrays", "Cache", "Filled", "Shelf", "derived", "digest", "file_digest"]

VERSION = 1  # raise it when the same key would now give other arrays
SHARD_SECONDS = 5  # the most work that a killed run loses
SHARD_BYTES = 32 << 20
MANY_SHARDS = 64  # small ones, before they are merged

Compute = Callable[[np.ndarray], Iterable[Arrays]]


class _Index(NamedTuple):
    """Where each row is, among the shards that have certain fields."""

    shards: list[Shard]
    starts: np.ndarray  # of each shard, with all their rows laid end to end
    keys: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, shards: list[Shard]) -> "_Index":
        keys = np.concatenate([np.empty(0, np.uint64), *(shard.keys for shard in shards)])
        return cls(shards, np.cumsum([0] + [len(shard.keys) for shard in shards]), *np.unique(keys, return_index=True))

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each row's place, or -1."""
        if not len(self.keys):
            return np.full(len(hashes), -1)
        found = np.searchsorted(self.keys, hashes).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == hashes, self.places[found], -1)


class Shelf:
    """The fields that one computation gives for each row, in shards that never change once written."""

    def __init__(self, disk: Disk | None, name: str) -> None:
        self._disk, self._name = disk, name
        self._shards: list[Shard] = []
        self._indexes: dict[frozenset[str], _Index] = {}
        self._scan()
        if disk and len(self._shards) >= MANY_SHARDS and os.access(disk.folder / ARRAYS / name, os.W_OK):
            self._merge(disk)

    def fill(self, hashes: np.ndarray, fields: Sequence[str], compute: Compute) -> "Filled":
        """Compute what is missing. `compute` gets ascending positions in `hashes` and yields their arrays in parts."""
        self._complete(hashes, fields, compute, self._disk)
        return Filled(self, hashes, fields, compute)

    def _scan(self) -> None:
        known = {shard.place for shard in self._shards if isinstance(shard.place, Path)}
        paths = ours(self._disk.folder / ARRAYS / self._name) if self._disk else []
        fresh = (Shard.open(path) for path in paths if path.suffix == SUFFIX and path not in known)
        self._shards, self._indexes = [*self._shards, *filter(None, fresh)], {}

    def _merge(self, disk: Disk) -> None:
        """Join some small shards. Each call of a loop over a few rows adds one, and every later call opens them all."""
        small = {}
        for shard in self._shards:
            with suppress(OSError):
                if isinstance(shard.place, Path) and shard.place.stat().st_size < SHARD_BYTES // 32:
                    small[shard] = shard.place
        if len(small) < MANY_SHARDS:
            return
        alike: dict[str, dict[Shard, Arrays]] = {}
        for shard in list(small)[:MANY_SHARDS]:
            if arrays := shard.whole():
                form = digest([(field, values.dtype, values.shape[1:]) for field, values in arrays.items()])
                alike.setdefault(form, {})[shard] = arrays
        for parts in (parts for parts in alike.values() if len(parts) > 1):
            self._store(list(parts.values()), disk)
            if isinstance(self._shards[-1].place, Path):
                self._shards = [shard for shard in self._shards if shard not in parts]
                for shard in parts:
                    remove(small[shard])

    def _index(self, fields: Sequence[str]) -> _Index:
        if (key := frozenset(fields)) not in self._indexes:
            self._indexes[key] = _Index.of([shard for shard in self._shards if key <= shard.fields])
        return self._indexes[key]

    def _complete(self, hashes: np.ndarray, fields: Sequence[str], compute: Compute, disk: Disk | None) -> None:
        index = self._index(fields)
        places = index.find(hashes)
        for number in np.flatnonzero(np.diff(np.searchsorted(np.sort(places), index.starts))):
            if disk and isinstance(path := index.shards[number].place, Path):
                disk.use(path)
        absent = np.flatnonzero(places < 0)
        missing = np.sort(absent[np.unique(hashes[absent], return_index=True)[1]])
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
                    self._store(pending, disk)
                    pending, size, since = [], 0, time.monotonic()
        finally:
            if pending:
                self._store(pending, disk)

    def _gather(self, field: str, hashes: np.ndarray, fields: Sequence[str]) -> np.ndarray | None:
        """None if a row is missing. Shards that turn out to be gone or damaged are forgotten, all in one go."""
        index = self._index(fields)
        places = index.find(hashes)
        if (places < 0).any():
            return None
        if not len(hashes):
            empty = (shard.read(field, places) for shard in index.shards)
            return next((values for values in empty if values is not None), np.empty((0, 0), np.float32))
        order = np.argsort(places)
        cuts = np.searchsorted(places[order], index.starts)
        out, lost = None, set()
        for number in np.flatnonzero(np.diff(cuts)):
            shard, asked = index.shards[number], order[cuts[number] : cuts[number + 1]]
            rows, repeats = np.unique(places[asked] - index.starts[number], return_inverse=True)
            if (values := shard.read(field, rows)) is None:
                lost.add(shard)
                continue
            if out is None:
                out = np.empty((len(hashes), *values.shape[1:]), values.dtype)
            out[asked] = values if len(rows) == len(asked) else values[repeats]
        if lost:
            self._shards, self._indexes = [shard for shard in self._shards if shard not in lost], {}
        return None if lost else out

    def _store(self, parts: list[Arrays], disk: Disk | None) -> None:
        arrays = {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}
        place: Path | Arrays = arrays
        if disk:
            path = disk.folder / ARRAYS / self._name / (uuid.uuid4().hex + SUFFIX)
            if disk.write(path, encoded(arrays)):
                place = path
                disk.keep_to_limit()
        self._shards.append(Shard(arrays[KEYS], frozenset(arrays), place))
        self._indexes = {}


@dataclass(frozen=True)
class Filled:
    """Rows on a shelf, with the means to compute them again should they be evicted or damaged before they are read."""

    shelf: Shelf
    hashes: np.ndarray
    fields: Sequence[str]
    compute: Compute

    def read(self, field: str, hashes: np.ndarray | None = None) -> np.ndarray:
        """One field of all the rows, or of these among them."""
        if hashes is None:
            hashes = self.hashes
        elif not np.isin(hashes, self.hashes).all():
            raise KeyError("these rows were not filled")
        disk = self.shelf._disk
        while (values := self.shelf._gather(field, hashes, self.fields)) is None:
            if disk:
                self.shelf._scan()  # another run may have merged them
            self.shelf._complete(self.hashes, self.fields, self.compute, disk)
            if (self.shelf._index(self.fields).find(hashes) < 0).any():
                raise KeyError(f"{field} was not computed for all the rows")
            disk = None  # what is lost twice stays in memory, or two runs could evict each other's rows for ever
        return values


class Cache:
    """A folder of shelves and notes. With no folder, everything stays in memory."""

    def __init__(self, folder: Path | None = None, limit: int = LIMIT) -> None:
        self.folder, self.disk = folder, Disk(folder, limit) if folder else None

    @classmethod
    def default(cls) -> "Cache":
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "outsample"
        limit = os.environ.get("OUTSAMPLE_CACHE_LIMIT")
        folder = os.path.abspath(os.path.expanduser(os.environ.get("OUTSAMPLE_CACHE") or home))
        return cls(Path(folder), parse_limit(limit) if limit else LIMIT)

    def shelf(self, *key: object) -> Shelf:
        return Shelf(self.disk, digest(VERSION, key))

    def note(self, key: object, compute: Callable[[], Any]) -> Any:
        """A small JSON value, computed once."""
        if self.disk is None:
            return json.loads(json.dumps(compute()))
        path = self.disk.folder / NOTES / (digest(VERSION, key) + SUFFIX)
        with suppress(OSError, ValueError):
            checksum, _, text = path.read_text("ascii").partition("\n")
            if checksum == digest(path.name, text):
                self.disk.use(path)
                return json.loads(text)
        text = json.dumps(compute())
        self.disk.write(path, f"{digest(path.name, text)}\n{text}".encode())
        return json.loads(text)
