"""The cache's files: written whole or not at all, kept under a limit, and told from any others by their names."""

import atexit
import os
import re
import shutil
import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from outsample.errors import InputError, first_line

ARRAYS, NOTES, RECEIPTS = "arrays", "notes", "written"
SUFFIX, DRAFT = ".outsample", ".outsample-draft"
LIMIT = 20 * 10**9
RESERVE = 100 * 10**6  # left free on the disk, so that the cache never takes the room that the report needs
_OURS = re.compile(rf"[0-9a-f]{{32}}({re.escape(SUFFIX)}|{re.escape(DRAFT)})")
_ABANDONED = 3600  # seconds after which a draft's writer must be dead
_UNITS = ("", "k", "M", "G", "T")
# What may be written before a folder is measured again. It outlasts a `Disk`, of which each call of a verb has its own.
_room: defaultdict[tuple[Path, int], int] = defaultdict(int)


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


class Disk:
    """Nothing is locked: any file may go at any moment, and its readers then compute it again."""

    def __init__(self, folder: Path, limit: int = LIMIT) -> None:
        self.folder, self.limit = folder, limit
        self._in_use: set[Path] = set()
        self._key = folder, limit
        self._warned = False

    def write(self, path: Path, content: bytes) -> bool:
        """A cache that cannot be written costs time, not the run."""
        draft = path.with_name(uuid.uuid4().hex + DRAFT)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(path.parent).free < len(content) + RESERVE:
                raise OSError("its disk is nearly full")
            # No fsync: what a power cut leaves unfinished fails its checksum.
            draft.write_bytes(content)
            draft.replace(path)
        except (FileNotFoundError, FileExistsError):  # another run removed the folder just now
            return False
        except OSError as error:
            self._warn(error)
            return False
        finally:
            remove(draft)
        self._in_use.add(path)
        _room[self._key] -= len(content)
        return True

    def use(self, path: Path) -> None:
        """Put the file last in line for eviction. Many disks keep no access times, so this sets the other time."""
        if path not in self._in_use:
            self._in_use.add(path)
            with suppress(OSError):
                os.utime(path)

    def entries(self) -> list[Entry]:
        """The files that outsample wrote, least recently used first. The folder may hold anyone else's too."""
        shelves = [Path(shelf.path) for shelf in listed(self.folder / ARRAYS) if not shelf.is_symlink()]
        found = []
        for folder in (self.folder / NOTES, self.folder / RECEIPTS, *shelves):
            for path in ours(folder):
                with suppress(OSError):
                    status = path.stat()
                    found.append(Entry(status.st_mtime, status.st_size, path))
        return sorted(found)

    def keep_to_limit(self) -> None:
        """Evict, but not what this run uses: it would only compute that again. The excess then goes when it ends."""
        if _room[self._key] < 0:
            left = self.limit - self._evict(self._in_use)
            # Other runs write here too, so a measure does not hold for long. A job that is over the limit would else
            # measure all its files for each one that it adds.
            _room[self._key] = min(left, self.limit // 50) if left >= 0 else (self.limit - left) // 50
            if left < 0:
                atexit.unregister(self._evict)
                atexit.register(self._evict, set())

    def clear(self) -> list[Entry]:
        """Remove what outsample wrote, and return what could not be removed."""
        return [entry for entry in self.entries() if not self._remove(entry.path)]

    def _evict(self, spared: set[Path]) -> int:
        entries, now = self.entries(), time.time()
        size = sum(entry.size for entry in entries)
        for entry in entries:
            if entry.path.suffix == DRAFT:
                goes = now - entry.used > _ABANDONED
            else:
                goes = size > self.limit and entry.size > 0 and entry.path not in spared
            if goes and self._remove(entry.path):
                size -= entry.size
        return size

    def _remove(self, path: Path) -> bool:
        gone = remove(path)
        if path.parent.parent == self.folder / ARRAYS:
            with suppress(OSError):  # only an empty folder goes
                path.parent.rmdir()
        return gone

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"The cache in {self.folder} cannot be written ({error.strerror or first_line(error)}), so this run's "
                "work is kept in memory, and the next run will repeat it. Set OUTSAMPLE_CACHE to another folder.",
                stacklevel=2,
            )


def ours(folder: Path) -> list[Path]:
    named = (file for file in listed(folder) if _OURS.fullmatch(file.name))
    return sorted(Path(file.path) for file in named if file.is_file(follow_symlinks=False))


def listed(folder: Path) -> Iterable[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def remove(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def parse_limit(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", text.strip().casefold())
    # A bare 50 may well mean gigabytes, and taken as bytes it would empty the cache.
    if not match or (float(match[1]) and text.strip()[-1].isdigit()):
        raise InputError(f"OUTSAMPLE_CACHE_LIMIT is {text!r}. Give a size with its unit, such as 500MB or 50GB.")
    power = [unit.casefold() for unit in _UNITS].index(match[2] or "")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def size_text(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:,.{1 if power else 0}f} {_UNITS[power]}B"
