"""Where the mean of a stream of rows changes, by one test over the whole stream."""

import math

import numpy as np

from outsample.stats.two_sample import compact, placements

MOST_BLOCKS, FEWEST_BLOCKS = 256, 24
SHORTEST = 4  # blocks in a stretch; a shorter one would stand out just as much wherever a shuffle put it
MOST_CORRELATION = 0.04  # between neighbouring blocks that are shuffled as if they were independent
MOST_ROUNDS = 3


def change_points(x: np.ndarray, alpha: float, seed: int) -> list[int]:
    """The rows at which a new stretch begins. A stable stream gives any with probability at most `alpha`."""
    x = compact(x.reshape(len(x), -1), seed, axes=40)
    return _segment(x, alpha, np.random.default_rng(seed), MOST_ROUNDS)


def rise(values: np.ndarray) -> int:
    """The row from which the values rank most clearly above those before it. Whether they rise is not tested."""
    ranks, before = placements(values, values), np.arange(1, len(values))
    return int(before[(np.cumsum(ranks.mean() - ranks)[:-1] / np.sqrt(before * (len(values) - before))).argmax()])


def _segment(x: np.ndarray, alpha: float, rng: np.random.Generator, rounds: int) -> list[int]:
    cuts = _strongest(x, alpha, rng) if rounds and len(x) >= FEWEST_BLOCKS else []
    if not cuts:
        return []
    pieces = zip([0, *cuts], [*cuts, len(x)], strict=True)
    later = [start + cut for start, end in pieces for cut in _segment(x[start:end], alpha, rng, rounds - 1)]
    return sorted(cuts + later)


def _strongest(x: np.ndarray, alpha: float, rng: np.random.Generator) -> list[int]:
    """The ends of the stretch that differs most from the rest, if shuffled blocks of rows rarely give one as strong."""
    x = x - x.mean(axis=0)
    count = min(len(x), MOST_BLOCKS)
    cuts = _refined(x, *_Scan(x, count).best())
    residual = np.concatenate([_detrended(piece) for piece in np.split(x, cuts)])
    # Neighbours in time resemble each other even when nothing changes, so blocks grow until they no longer do.
    while (left := _correlation(residual, count, len(cuts) + 1)) > MOST_CORRELATION and count > FEWEST_BLOCKS:
        count = max(count * 2 // 3, FEWEST_BLOCKS)
    scan = _Scan(x, count)
    # What correlation is left makes long stretches vary this much more than shuffled ones.
    observed = scan.strengths(np.arange(count)[None]).max() / (1 + 2 * np.clip(left, 1e-5, 0.2))
    shuffles, reached = math.ceil(2 / alpha), 0
    for start in range(0, shuffles, 50):
        orders = rng.permuted(np.tile(np.arange(count), (min(50, shuffles - start), 1)), axis=1)
        reached += int((scan.strengths(orders).max(axis=(1, 2)) >= observed).sum())
        if (reached + 1) / (shuffles + 1) > alpha:
            return []
    return cuts


def _block_sums(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.arange(count + 1) * len(x) // count
    return np.add.reduceat(x, edges[:-1]), edges


def _detrended(x: np.ndarray) -> np.ndarray:
    """Gradual drift is a change to be found, and must not pass for correlation."""
    x, place = x - x.mean(axis=0), np.linspace(-1, 1, len(x))
    return x - np.outer(place, place @ x / (place @ place))


def _correlation(x: np.ndarray, count: int, pieces: int) -> float:
    sums = _block_sums(x, count)[0]
    # Taking off each piece's mean and slope has made it lower by this much.
    return float((sums[1:] * sums[:-1]).sum() / (np.square(sums).sum() or 1)) + 2 * pieces / count


class _Scan:
    """How far the mean of every stretch of blocks is from that of the others, in units of its chance variation."""

    def __init__(self, x: np.ndarray, count: int) -> None:
        self._sums, edges = _block_sums(x, count)
        self._marks = np.unique(np.linspace(0, count, min(count, 64) + 1).round().astype(int))
        self._rows = edges[self._marks]
        lengths = self._marks[None] - self._marks[:, None]
        usable = (lengths >= SHORTEST) & (lengths <= count - SHORTEST)
        self._weights = (usable / np.maximum(lengths * (count - lengths), 1)).astype(np.float32)
        # A stretch that starts at the first row or reaches the last is one change, and is preferred to two.
        self._weights[1:, :-1] *= 0.9

    def strengths(self, orders: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(self._marks), len(orders), self._sums.shape[1]), np.float32)
        for place, (start, end) in enumerate(zip(self._marks, self._marks[1:], strict=False)):
            totals[place + 1] = totals[place] + self._sums[orders[:, start:end].T].sum(axis=0)
        totals = totals.transpose(1, 0, 2).copy()
        products = totals @ totals.transpose(0, 2, 1)
        sizes = np.einsum("oii->oi", products)
        return (sizes[:, None] + sizes[:, :, None] - 2 * products) * self._weights

    def best(self) -> tuple[int, int]:
        found = self.strengths(np.arange(len(self._sums))[None])[0]
        start, end = np.unravel_index(found.argmax(), found.shape)
        return int(self._rows[start]), int(self._rows[end])


def _refined(x: np.ndarray, start: int, end: int) -> list[int]:
    """The stretch's inner ends, to the row."""
    if start and end - start > 1:
        start = _split(x[:end], start, end - start)
    if end < len(x) and end > start:
        end = start + _split(x[start:], end - start, end - start)
    return sorted({start, end} - {0, len(x)})


def _split(x: np.ndarray, near: int, reach: int) -> int:
    before = np.arange(1, len(x))
    strength = np.square(np.cumsum(x - x.mean(axis=0), axis=0)[:-1]).sum(axis=1) / (before * (len(x) - before))
    return int(before[np.where(np.abs(before - near) <= min(reach, len(x) // 16 + 1), strength, -1).argmax()])
