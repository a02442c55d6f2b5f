"""k-means that gives nearly the same answer for every seed.

Ten starts often miss the best optimum. Many are affordable when they run together, as one matrix product, on the
leading principal components, where the centres nearly lie. The best few then finish in the full space.
"""

import math

import numpy as np

from outsample.stats.projection import centred, leading_axes

MOST_STARTS = 32
FEWEST_STARTS = 3
SEARCH_CENTRES = 320  # over all starts: with many clusters, the luck of a start averages out and fewer are needed
SEARCH_ROWS = 10_000
MOST_STEPS = 300
BLOCK = 2**19  # scores held at once, few enough to stay in the processor's cache
ROUNDING = 1e-5  # a squared distance below this share of the squared norm is float32 noise


def kmeans(x: np.ndarray, k: int, seed: int = 0, fit_on: np.ndarray | None = None) -> np.ndarray:
    """Every row's cluster. With `fit_on`, a mask, only those rows shape the centres, and the rest join the nearest.

    Fewer than `k` clusters come back when there are fewer distinct rows.
    """
    rng = np.random.default_rng(seed)
    if fit_on is None:
        return _fit(centred(x), k, rng)
    clusters = np.empty(len(x), np.intp)
    clusters[fit_on] = fitted = _fit(centred(x[fit_on]), k, rng)
    x = centred(x)
    sums, counts = _totals(x[fit_on], fitted[None], k)
    clusters[~fit_on] = _assign(x[~fit_on], _means(sums, counts), counts)[0]
    return clusters


def _fit(x: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    size = max(SEARCH_ROWS, 20 * k)
    sample = x if len(x) <= size else x[rng.choice(len(x), size, replace=False)]
    width = min(24 + 2 * k, 256)
    sketch = sample @ leading_axes(sample, width, rng, rounds=2) if x.shape[1] > 2 * width else sample

    starts = int(np.clip(SEARCH_CENTRES // k, FEWEST_STARTS, MOST_STARTS))
    found = _seed(sketch, k, starts, rng)
    # Laggards drop out in heats. Few clusters get longer heats: their steps are cheap, and a late move matters more.
    heat = max(100 // k, 8)
    for steps, share in [(heat, 1 / 2), (heat, 1 / 4), (MOST_STEPS, 1 / 8)]:
        found = _lloyd(sketch, found, k, steps)[: math.ceil(starts * share)]
    if sample is not x:
        sums, counts = _totals(sample, found, k)
        found = _assign(x, _means(sums, counts), counts)
    return _lloyd(x, found, k, MOST_STEPS)[0]


def _seed(x: np.ndarray, k: int, starts: int, rng: np.random.Generator) -> np.ndarray:
    """Each start's first clusters, by greedy k-means++: of a few far rows, the best becomes the next centre."""
    norms, each = np.einsum("ij,ij->i", x, x), np.arange(starts)
    clusters = np.zeros((starts, len(x)), np.intp)
    nearest = np.full((starts, len(x)), np.inf, np.float32)
    drawn = rng.integers(len(x), size=(starts, 1))
    for cluster in range(k):
        distances = ((-2 * x[drawn.ravel()]) @ x.T).reshape(starts, -1, len(x))
        distances += norms
        distances += norms[drawn][..., None]
        np.minimum(distances, nearest[:, None], out=distances)
        best = distances[each, distances.sum(2).argmin(1)]
        np.putmask(clusters, best < nearest - ROUNDING * norms, cluster)
        nearest = np.maximum(best, 0)
        draws = rng.random((starts, 2 + int(np.log(k))), np.float32)
        drawn = np.array([np.searchsorted(c, u * c[-1]) for c, u in zip(nearest.cumsum(1), draws, strict=True)])
    return clusters


def _lloyd(x: np.ndarray, clusters: np.ndarray, k: int, steps: int) -> np.ndarray:
    """The distinct clusterings that the starts reach when no row moves or the steps run out, least inertia first."""
    clusters = clusters.copy()
    sums, counts = _totals(x, clusters, k)
    live = np.arange(len(clusters))
    for _ in range(steps):
        before = clusters[live]
        centres = _means(sums[live], counts[live])
        after = _assign(x, centres, counts[live], before)
        for start in np.flatnonzero((counts[live] == 0).any(1)):
            _refill(x, after[start], centres[start], np.flatnonzero(counts[live[start]] == 0))
        moved = after != before
        rows = np.flatnonzero(moved.any(0))
        if not len(rows):
            break
        gained, arrived = _totals(x[rows], after[:, rows], k, less=before[:, rows])
        sums[live] += gained
        counts[live] += arrived
        clusters[live] = after
        live = live[moved.any(1)]
    # Inertia is the total sum of squares, which is fixed, less the part that the centres explain.
    explained = (np.square(sums).sum(2) / np.maximum(counts, 1)).sum(1)
    return clusters[np.unique(-explained.astype(np.float32), return_index=True)[1]]


def _assign(x: np.ndarray, centres: np.ndarray, counts: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
    """Under each start, every row's nearest centre among the clusters that have rows. A tie keeps the guess."""
    starts, k, width = centres.shape
    clusters = np.zeros((starts, len(x)), np.intp) if guess is None else guess.copy()
    offsets = np.where(counts > 0, np.einsum("skd,skd->sk", centres, centres) / 2, np.inf)[..., None]
    for rows in _blocks(len(x), starts * k):
        scores = (centres.reshape(-1, width) @ x[rows].T).reshape(starts, k, -1)
        scores -= offsets
        size = scores.shape[2]
        own = scores.take((clusters[:, rows] + k * np.arange(starts)[:, None]) * size + np.arange(size))
        # max is many times faster than argmax across this axis, and few rows move.
        start, row = np.divmod(np.flatnonzero(own < scores.max(1)), size)
        clusters[start, rows.start + row] = scores[start, :, row].argmax(1)
    return clusters


def _refill(x: np.ndarray, clusters: np.ndarray, centres: np.ndarray, empty: np.ndarray) -> None:
    """Give each empty cluster one of the rows farthest from their centres, unless all rows sit on theirs."""
    gaps = np.concatenate([np.square(x[rows] - centres[clusters[rows]]).sum(1) for rows in _blocks(*x.shape)])
    farthest = np.argsort(-gaps)[: len(empty)]
    farthest = farthest[gaps[farthest] > ROUNDING * np.square(x[farthest]).sum(1)]
    clusters[farthest] = empty[: len(farthest)]


def _totals(
    x: np.ndarray, clusters: np.ndarray, k: int, less: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Under each start, every cluster's sum and count of rows, minus those of the clustering `less`."""
    starts = len(clusters)
    sums, counts = np.zeros((starts * k, x.shape[1])), np.zeros(starts * k)
    first = k * np.arange(starts)[:, None]
    for rows in _blocks(len(x), starts * k):
        size = len(x[rows])
        members = np.zeros((starts * k, size), np.float32)
        members.ravel()[(first + clusters[:, rows]) * size + np.arange(size)] = 1
        if less is not None:
            members.ravel()[(first + less[:, rows]) * size + np.arange(size)] -= 1
        sums += members @ x[rows]
        counts += members.sum(1)
    return sums.reshape(starts, k, -1), counts.reshape(starts, k)


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (sums / np.maximum(counts, 1)[..., None]).astype(np.float32)


def _blocks(n: int, width: int) -> list[slice]:
    step = max(BLOCK // width, 256)
    return [slice(start, start + step) for start in range(0, n, step)]
