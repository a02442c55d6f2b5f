"""Ways to draw a step's rows. Each depends on the seed and the step alone, so a resumed run draws the same."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np


def pools(codes: np.ndarray) -> list[np.ndarray]:
    """The rows of each code that occurs, in the codes' order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


@lru_cache(maxsize=64)
def _order(count: int, seed: int, stream: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, stream, epoch]).permutation(count)


def shuffled(count: int, size: int, seed: int, step: int, stream: int = 0) -> np.ndarray:
    """The next rows of one shuffle after another, so that all are used equally often."""
    size = min(size, count)
    epoch, start = divmod(step * size, count)
    rows = _order(count, seed, stream, epoch)[start : start + size]
    if len(rows) == size:
        return rows.copy()
    return np.concatenate([rows, _order(count, seed, stream, epoch + 1)[: size - len(rows)]])


def balanced(pools: Sequence[np.ndarray], size: int, seed: int, step: int, least: int = 4) -> np.ndarray:
    """As many rows from each pool, pool after pool. Where there are too many to give `least` each, from some."""
    count = min(len(pools), max(2, size // least))
    each = max(2, size // count)
    if count == len(pools):
        return np.concatenate([pool[shuffled(len(pool), each, seed, step, k + 1)] for k, pool in enumerate(pools)])
    return blocks(pools, count, each, np.random.default_rng([seed, step]))


def blocks(pools: Sequence[np.ndarray], count: int, each: int, random: np.random.Generator) -> np.ndarray:
    """`each` different rows (or all that it has) from each of `count` pools, pool after pool."""
    chosen = [pools[k] for k in random.choice(len(pools), min(count, len(pools)), replace=False)]
    return np.concatenate([random.choice(pool, min(each, len(pool)), replace=False) for pool in chosen])
