"""Nearest neighbours, a block of rows at a time, so that memory never grows with the square of the row count."""

import numpy as np

from outsample.stats.projection import centred

MOST_QUERIES = 10_000
BLOCK = 2**23  # distances held at once
STRIP = 2**17  # distances ranked at once, few enough to stay in the processor's cache
ROUNDING = 1e-6  # distances closer than this, relative to their terms, are ties that float32 happened to break


def same_class_share(x: np.ndarray, labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """For each row, the share of its k nearest other rows that have its class, where k is its class size − 1.

    Rows tied for the last places share them, so the order of rows counts for nothing. Above `MOST_QUERIES` rows, a
    seeded sample is scored against all rows, and the others get NaN, as does a row that is alone in its class.
    """
    n = len(x)
    order = np.argsort(labels, kind="stable")
    x, labels = centred(x[order]), labels[order]
    ends = np.concatenate([[0], np.cumsum(np.bincount(labels))])
    halves = np.einsum("ij,ij->i", x, x) / 2
    queries = np.sort(np.random.default_rng(seed).permutation(n)[:MOST_QUERIES])
    shares = np.full(n, np.nan)
    for block in _runs(queries, max(BLOCK // n, 64)):
        # NumPy does half the work when it sees an array times its own transpose.
        products = (x if len(block) == n else x[block]) @ x.T
        for members in np.split(np.arange(len(block)), np.flatnonzero(np.diff(labels[block])) + 1):
            label = labels[block[members[0]]]
            own = slice(ends[label], ends[label + 1])
            if own.stop - own.start < 2:
                continue
            for strip in _runs(members, max(STRIP // n, 1)):
                rows = block[strip]
                distances = halves - products[strip[0] : strip[-1] + 1]  # in the order of the Euclidean ones
                distances[np.arange(len(rows)), rows] = np.inf
                shares[order[rows]] = _share(distances, own, halves[rows])
    return shares


def _share(distances: np.ndarray, own: slice, scale: np.ndarray) -> np.ndarray:
    """The share of each row's nearest columns that lie in `own`, the columns of its class."""
    k = own.stop - own.start - 1
    last = np.partition(distances, k - 1, axis=1)[:, k - 1]
    slack = ROUNDING * (np.abs(last) + scale)
    inside, reached = distances < (last - slack)[:, None], distances <= (last + slack)[:, None]
    sure, own_sure = _count(inside), _count(inside[:, own])
    tied, own_tied = _count(reached) - sure, _count(reached[:, own]) - own_sure
    return (own_sure + (k - sure) * own_tied / tied) / k


def _count(mask: np.ndarray) -> np.ndarray:
    """True values in each row. Counting packed bits is several times faster than summing bytes."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(1, dtype=np.int32)


def nearest(queries: np.ndarray, pool: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the positions and cosine similarities of its `k` most similar rows of `pool`, best first.

    A smaller pool gives fewer columns. A row of zeros has similarity 0 to everything.
    """
    k, pool = min(k, len(pool)), _unit(pool)
    indices, similarities = np.empty((len(queries), k), np.intp), np.empty((len(queries), k), np.float32)
    if not k:
        return indices, similarities
    for rows in _runs(np.arange(len(queries)), max(BLOCK // len(pool), 64)):
        cosines = _unit(queries[rows]) @ pool.T
        top = cosines.argmax(1, keepdims=True) if k == 1 else np.argpartition(cosines, -k, axis=1)[:, -k:]
        values = np.take_along_axis(cosines, top, 1)
        rank = np.lexsort((top, -values))
        indices[rows], similarities[rows] = np.take_along_axis(top, rank, 1), np.take_along_axis(values, rank, 1)
    return indices, similarities.clip(-1, 1)


def _unit(x: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", x, x, dtype=np.float64))
    return np.divide(x, np.where(norms > 0, norms, 1)[:, None], dtype=np.float32)


def _runs(rows: np.ndarray, length: int) -> list[np.ndarray]:
    return [rows[start : start + length] for start in range(0, len(rows), length)]
