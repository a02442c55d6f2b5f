"""Verbs whose `--out` is one file. outsample replaces the files that it wrote, and no others."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from outsample.cache import Cache, file_digest
from outsample.cache.disk import RECEIPTS, SUFFIX
from outsample.errors import InputError, listing
from outsample.report import folder
from outsample.report.drafts import atomic

if TYPE_CHECKING:
    import pandas as pd

_ATTRIBUTE = "user.outsample"


def claim_file(path: Path, suffixes: Sequence[str], *sources: object) -> Path:
    """`sources` are the data, which may well be a file that `split` wrote."""
    if path.suffix.casefold() not in suffixes:
        raise InputError(f"--out {path} must end in one of {listing(suffixes)}.")
    for source in sources if path.exists() else ():
        if isinstance(source, str | os.PathLike):
            files = [pattern := os.path.expanduser(source), *glob.glob(pattern, recursive=True)]
            if any(os.path.exists(file) and path.samefile(file) for file in files):
                raise InputError(f"--out {path} is the data itself. Pass another --out.")
    _require_ours(path)
    if not os.access(next(parent for parent in path.absolute().parents if parent.exists()), os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is not writable. Pass another --out.")
    return path


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path`. It is marked first, so that no kill leaves a file that blocks a rerun."""
    with atomic(path) as draft:
        yield draft
        mark(draft)
        _require_ours(path)  # again, since the user may have saved a file there while the job ran


def mark(path: Path) -> None:
    """Record that this content is outsample's: .npy and .csv have no room for that inside.

    An attribute of the file outlives the cache, and a receipt in the cache serves where there are no attributes.
    """
    content = file_digest(path)
    with suppress(OSError, AttributeError):
        os.setxattr(path, _ATTRIBUTE, content.encode())
    with suppress(OSError):
        _receipt(content).parent.mkdir(parents=True, exist_ok=True)
        _receipt(content).touch()


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    with writing(path) as draft:
        folder.dump_table(frame, draft)


def write_embeddings(path: Path, ids: np.ndarray, embeddings: np.ndarray) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with writing(path) as draft, open(draft, "wb") as file:
        if path.suffix.casefold() == ".npy":
            # Given a real file, NumPy writes it in C, and does not say that the disk is full.
            np.save(SimpleNamespace(write=file.write), embeddings)
        else:
            vectors = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
            pq.write_table(pa.table({"id": ids, "embedding": vectors}), file)


def _require_ours(path: Path) -> None:
    if path.exists() and not (path.is_file() and _is_marked(path)):
        raise InputError(f"{path} exists, and is not as outsample wrote it. Remove it, or pass another --out.")


def _is_marked(path: Path) -> bool:
    content = file_digest(path)
    with suppress(OSError, AttributeError):
        if os.getxattr(path, _ATTRIBUTE) == content.encode():
            return True
    return os.path.exists(_receipt(content))


def _receipt(content: str) -> Path:
    cache = Cache.default().folder
    assert cache
    return cache / RECEIPTS / (content + SUFFIX)
