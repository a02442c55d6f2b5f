"""`cache`: what the cache holds, and emptying it."""

import time

from outsample.cache import Cache
from outsample.cache.disk import Entry, size_text
from outsample.errors import InputError


def run(*, clear: bool) -> list[str]:
    disk = Cache.default().disk
    assert disk
    entries = disk.entries()
    if clear:
        if left := disk.clear():
            raise InputError(f"{_amount(left)} in {disk.folder} cannot be removed. Check that you may write there.")
        return [f"Removed {_amount(entries)} from {disk.folder}"]
    days = sorted({time.strftime("%Y-%m-%d", time.localtime(entry.used)) for entry in entries[:1] + entries[-1:]})
    return [
        f"Folder  {disk.folder} (OUTSAMPLE_CACHE moves it)",
        f"Holds   {_amount(entries)}" + (f", last used {' to '.join(days)}" if days else ""),
        f"Limit   {size_text(disk.limit)} (OUTSAMPLE_CACHE_LIMIT sets it; the least recently used files go first)",
        *["`outsample cache --clear` empties it."] * bool(entries),
    ]


def _amount(entries: list[Entry]) -> str:
    return f"{size_text(sum(entry.size for entry in entries))} in {len(entries):,} file{'s' * (len(entries) != 1)}"
