import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from command import command

from outsample import InputError
from outsample import cache as caching
from outsample.cache import Cache, disk, shards

HASHES = np.random.default_rng(0).integers(0, 2**64, 60, np.uint64)
FIELDS = ["layer1", "layer3"]  # one bit apart


def truth(hashes, width=3):
    values = np.sin((hashes % np.uint64(9973))[:, None] + np.arange(width)).astype(np.float32)
    return {"layer1": values, "layer3": -values}


class Job:
    """Fills a shelf ten rows at a time, and counts the rows that it computes."""

    def __init__(self, hashes=HASHES, width=3):
        self.hashes, self.width, self.computed = hashes, width, 0

    def __call__(self, missing):
        for start in range(0, len(missing), 10):
            self.computed += len(missing[start : start + 10])
            yield truth(self.hashes[missing[start : start + 10]], self.width)

    def fill(self, cache, name="shelf"):
        return cache.shelf(name).fill(self.hashes, FIELDS, self)

    def check(self, filled):
        for field, expected in truth(self.hashes, self.width).items():
            found = filled.read(field)
            assert found.dtype == expected.dtype
            assert np.array_equal(found, expected)

    def run(self, cache, name="shelf"):
        before = self.computed
        self.check(self.fill(cache, name))
        return self.computed - before


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(caching, "SHARD_BYTES", 0)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def size(folder):
    return sum(path.stat().st_size for path in files(folder))


@pytest.mark.parametrize("width", [1, 3000])
@pytest.mark.parametrize("stored", [True, False])
def test_any_rows_in_any_order_read_back(cache, width, stored):
    rng, store = np.random.default_rng(0), Cache(cache if stored else None)
    shelf = store.shelf("shelf")
    for count in (0, 1, 7, 30, 200, 0, 5):
        job = Job(rng.choice(HASHES, count), width)
        found = shelf.fill(job.hashes, FIELDS, job).read("layer1")
        assert np.array_equal(found.ravel(), truth(job.hashes, width)["layer1"].ravel())
    assert job.computed == 0


def test_a_read_loads_only_the_rows_that_are_asked_for(cache, monkeypatch):
    import tracemalloc

    monkeypatch.setattr(caching, "SHARD_BYTES", 2**30)
    Job(width=10_000).run(Cache(cache))
    job = Job(HASHES[[0, 30, 59]], 10_000)
    filled = job.fill(Cache(cache))
    tracemalloc.start()
    found = filled.read("layer1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.nbytes <= peak < 5 * found.nbytes < size(cache) / 5


def test_no_changed_byte_and_no_cut_gives_a_wrong_value(cache):
    job, rng = Job(HASHES[:4]), np.random.default_rng(0)
    job.run(Cache(cache))
    (path,) = files(cache)
    whole = path.read_bytes()
    flips = [(place, 1 << int(bit)) for place in range(len(whole)) for bit in rng.choice(8, 2, replace=False)]
    flipped = [whole[:place] + bytes([whole[place] ^ mask]) + whole[place + 1 :] for place, mask in flips]
    swapped = whole.replace(b"layer1", b"layer?").replace(b"layer3", b"layer1").replace(b"layer?", b"layer3")
    retyped = [whole.replace(b"F32", b"I32"), whole.replace(b"U64", b"I64"), whole.replace(b"[4,3]", b"[3,4]")]
    for damaged in [*flipped, swapped, *retyped, whole[:-1], whole[:20], b"", bytes(len(whole))]:
        for file in files(cache):
            file.unlink()
        path.write_bytes(damaged)
        job.run(Cache(cache))
    assert job.computed > 0.7 * len(flips)  # the rest touched padding, or nothing that was read


def test_only_the_damaged_shard_is_redone_and_only_once(cache):
    job = Job()
    job.run(Cache(cache))
    path = files(cache)[2]
    path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    assert [job.run(Cache(cache)) for _ in range(2)] == [10, 0]
    assert len(files(cache)) == 6


def test_a_damaged_note_is_made_again(cache):
    assert Cache(cache).note("key", lambda: {"layers": 12}) == {"layers": 12}
    assert Cache(cache).note("key", pytest.fail) == {"layers": 12}
    (path,) = files(cache)
    for damaged in (path.read_bytes().replace(b": 12", b": 13"), b"\xff", b""):
        path.write_bytes(damaged)
        assert Cache(cache).note("key", lambda: {"layers": 12}) == {"layers": 12}


def test_rows_that_are_cleared_before_they_are_read_are_computed_again(cache):
    job = Job()
    filled = job.fill(Cache(cache))
    Cache(cache).disk.clear()
    job.check(filled)
    assert job.computed == 120
    assert job.run(Cache(cache)) == 0


def test_a_run_ends_even_if_all_that_it_writes_is_evicted(cache, monkeypatch):
    monkeypatch.setattr(disk.Disk, "keep_to_limit", lambda self: self.clear())
    assert Job().run(Cache(cache)) == 180


@pytest.mark.filterwarnings("error")
def test_runs_that_evict_and_clear_each_others_rows_all_get_the_truth(cache):
    def work(number):
        for turn in range(25):
            store = Cache(cache, limit=3000)
            Job(HASHES[turn:]).run(store, f"shelf {number % 2}")
            if turn % 3 == number:
                store.disk.clear()

    with ThreadPoolExecutor(3) as pool:
        assert len(list(pool.map(work, range(3)))) == 3


def test_the_least_recently_used_go_first(cache):
    job = Job()
    for age, name in enumerate("cba"):
        before = set(files(cache))
        job.run(Cache(cache), name)
        for path in set(files(cache)) - before:
            os.utime(path, (0, 1000 - age))
    limit = size(cache)
    assert job.run(Cache(cache, limit), "a") == 0  # written first, but now used last
    assert job.run(Cache(cache, limit), "d") == 60
    assert size(cache) == limit
    assert [job.run(Cache(cache), name) for name in "acdb"] == [0, 0, 0, 60]


def test_a_run_over_the_limit_keeps_its_rows_until_it_ends(cache):
    script = """
import numpy as np
from outsample import cache
cache.SHARD_BYTES, calls = 0, []
compute = lambda missing: (calls.append(row) or {"x": np.ones((1, 250), "f4")} for row in missing)
print(cache.Cache.default().shelf().fill(np.arange(20, dtype="u8"), ["x"], compute).read("x").sum(), len(calls))
"""
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"OUTSAMPLE_CACHE_LIMIT": "5 kB"})
    assert said.split() == [b"5000.0", b"20"]
    assert 3000 < size(cache) <= 5000


def test_only_an_old_draft_is_taken_for_a_killed_runs(cache):
    (cache / "notes").mkdir()
    old, fresh = (cache / "notes" / (digit * 32 + disk.DRAFT) for digit in "01")
    old.touch(), fresh.touch(), os.utime(old, (0, 0))
    Job().run(Cache(cache))
    assert (old.exists(), fresh.exists()) == (False, True)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES, None])
def test_a_full_or_read_only_cache_is_still_read_and_warns_once(cache, monkeypatch, code):
    Job(HASHES[:20]).run(Cache(cache))
    before, write = files(cache), Path.write_bytes

    def failing(path, content):
        write(path, content[:10])
        raise OSError(code, os.strerror(code))

    if code:
        monkeypatch.setattr(Path, "write_bytes", failing)
    else:
        monkeypatch.setattr(disk, "RESERVE", shutil.disk_usage(cache).total)
    with pytest.warns(UserWarning, match="OUTSAMPLE_CACHE") as caught:
        assert Job().run(Cache(cache)) == 40
    assert len(caught) == 1
    assert files(cache) == before


def test_damage_that_cannot_be_removed_is_passed_over(cache, monkeypatch):
    Job().run(Cache(cache))
    for path in files(cache):
        path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    monkeypatch.setattr(shards, "remove", lambda path: False)
    assert Job().run(Cache(cache)) == 60


def test_the_command_shows_and_clears_and_touches_nothing_else(cache, tmp_path):
    Job().run(Cache(cache))
    Cache(cache).note("key", lambda: 1)
    ours, shelf, name = size(cache), next((cache / "arrays").iterdir()), "a" * 32
    others = ["thesis.tex", f"notes/{name}.json", f"written/{name}", f"arrays/{name}/{name}.safetensors"]
    others = [*(cache / other for other in others), shelf / "mine.outsample", tmp_path / f"{name}.outsample"]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    (cache / "arrays" / ("b" * 32)).symlink_to(tmp_path)
    (cache / "arrays" / "empty").mkdir()
    shown = command(tmp_path, "cache").output
    assert f"{ours / 1000:.1f} kB in 7 files" in shown
    assert str(cache) in shown
    Job().run(Cache(cache))
    Job().run(Cache(cache, limit=0), "another")  # eviction is as careful
    assert command(tmp_path, "cache --clear").exit_code == 0
    assert "0 B in 0 files" in command(tmp_path, "cache").output
    assert all(path.read_text() == "mine" for path in others)
    assert (cache / "arrays" / "empty").is_dir()
    assert set(files(cache)) <= set(others)


@pytest.mark.parametrize(("text", "limit"), [("500MB", 5e8), ("1.5 g", 1.5e9), ("2GiB", 2**31), ("0", 0), ("9b", 9)])
def test_limits_as_people_write_them(text, limit, monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_CACHE_LIMIT", text)
    assert Cache.default().disk.limit == limit


@pytest.mark.parametrize("text", ["50", "lots", "-1GB", "1,5GB"])
def test_an_unclear_limit_is_refused(text, monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_CACHE_LIMIT", text)
    with pytest.raises(InputError, match="OUTSAMPLE_CACHE_LIMIT"):
        Cache.default()


def test_a_loop_of_small_calls_neither_piles_up_files_nor_measures_the_cache(cache, monkeypatch):
    monkeypatch.setattr(caching, "SHARD_BYTES", 2**20)
    monkeypatch.setattr(caching, "MANY_SHARDS", 8)
    scans, entries = [], disk.Disk.entries
    monkeypatch.setattr(disk.Disk, "entries", lambda self: scans.append(1) or entries(self))
    first = Job(HASHES[:1])
    held = first.fill(Cache(cache))
    for row in range(1, len(HASHES)):
        assert Job(HASHES[row : row + 1]).run(Cache(cache)) == 1
        assert len(files(cache)) <= 8
    assert len(scans) == 1
    first.check(held)  # its file has been merged away
    assert (first.computed, Job().run(Cache(cache))) == (1, 0)


def test_merging_gives_damage_no_new_checksum(cache, monkeypatch):
    Job().run(Cache(cache))
    path = files(cache)[2]
    path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    monkeypatch.setattr(caching, "SHARD_BYTES", 2**20)
    monkeypatch.setattr(caching, "MANY_SHARDS", 6)
    assert Job().run(Cache(cache)) == 10
    assert len(files(cache)) == 2


def test_a_job_over_the_limit_measures_the_cache_ever_more_seldom(cache, monkeypatch):
    scans = []
    monkeypatch.setattr(disk.Disk, "_evict", lambda self, spared: scans.append(1) or 100 * len(spared))
    store = Cache(cache, limit=0).disk
    for number in range(1000):
        store.write(cache / str(number), bytes(100))
        store.keep_to_limit()
    assert len(scans) < 250
