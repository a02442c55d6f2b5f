"""Names for values, files and rows that change whenever their content does."""

from pathlib import Path

import numpy as np
import xxhash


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
