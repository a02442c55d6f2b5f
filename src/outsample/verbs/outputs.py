"""Verbs whose `--out` is one file. outsample replaces the files that it wrote, and no others."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from outsample.cache import Cache, file_digest
from outsample.errors import InputError, listing
from outsample.report.folder import atomic


def claim_file(path: Path, suffixes: Sequence[str]) -> Path:
    if path.suffix.casefold() not in suffixes:
        raise InputError(f"--out {path} must end in one of {listing(suffixes)}.")
    if path.exists() and not (path.is_file() and _receipt(path).exists()):
        raise InputError(f"{path} exists, and is not as outsample wrote it. Remove it, or pass another --out.")
    if not os.access(next(folder for folder in path.absolute().parents if folder.exists()), os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is not writable. Pass another --out.")
    return path


def mark(path: Path) -> None:
    """Record that this content is outsample's. The receipt is in the cache: .npy and .csv have no room for one."""
    with suppress(OSError):
        _receipt(path).parent.mkdir(parents=True, exist_ok=True)
        _receipt(path).touch()


def write_embeddings(path: Path, ids: np.ndarray, embeddings: np.ndarray) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with atomic(path) as temporary, open(temporary, "wb") as file:
        if path.suffix.casefold() == ".npy":
            np.save(file, embeddings)
        else:
            vectors = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
            pq.write_table(pa.table({"id": ids, "embedding": vectors}), file)
    mark(path)


def _receipt(path: Path) -> Path:
    folder = Cache.default().folder
    assert folder
    return folder / "written" / file_digest(path)
