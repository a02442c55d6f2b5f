"""Whether two sets of rows come from one distribution, and which rows are unlike any in the first."""

from dataclasses import dataclass

import numpy as np

from outsample.stats import intervals
from outsample.stats.intervals import Spread, Units
from outsample.stats.projection import centred, leading_axes

MOST_AXES = 48
WAVES = 96
FEWEST_ROWS = 10  # of each set


def compact(x: np.ndarray, seed: int, axes: int = MOST_AXES) -> np.ndarray:
    """The rows on their leading axes, with a mean square of 1."""
    x = centred(x)
    if x.shape[1] > axes:
        x = x @ leading_axes(x, axes, np.random.default_rng(seed), rounds=2)
    return x / (np.sqrt(np.mean(x**2)) or 1)


def kernel_features(x: np.ndarray, seed: int) -> np.ndarray:
    """Bounded features whose means move with the rows' location, their spread, or the relation between columns."""
    x, rng = compact(x, seed), np.random.default_rng(seed)
    # Random Fourier features of a Gaussian kernel (Rahimi and Recht, 2007), at two bandwidths.
    frequencies = rng.standard_normal((x.shape[1], WAVES)) * np.resize([1.0, 2.0], WAVES) / np.sqrt(x.shape[1])
    waves = np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, WAVES))
    x = x.clip(-3 * x.std(axis=0), 3 * x.std(axis=0))
    sizes = np.abs(x)
    return np.hstack([x, sizes, waves * np.sqrt(x.shape[1] / WAVES), sizes.mean(axis=1, keepdims=True) * 3])


def placements(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each value, the share of `among` that is lower. Ties count half."""
    among = np.sort(among)
    return (np.searchsorted(among, values, "left") + np.searchsorted(among, values, "right")) / (2 * len(among))


def count(units: Units) -> int:
    """Groups, or rows where there are none."""
    return units.n if units.group is None else len(np.unique(units.group))


def auc(first: np.ndarray, second: np.ndarray, first_units: Units, second_units: Units) -> Spread:
    """The chance that a value of the second set exceeds one of the first, with the error of DeLong et al. (1988)."""
    above, below = intervals.mean(placements(second, first), second_units), placements(first, second)
    spread = above - intervals.mean(below, first_units)
    # Sets that happen not to overlap have no spread, so the error is never less than chance gives to so few units.
    floor = np.sqrt(1 / (12 * len(first)) + 1 / (12 * len(second)))
    rare = 1 / (count(first_units) + count(second_units))
    return Spread(above.value, float(np.max([spread.error, floor, rare])), spread.units)


@dataclass(frozen=True)
class Separation:
    auc: Spread  # 0.5 where a classifier cannot tell the sets apart
    moved: np.ndarray  # for each row of the second set, how unlike the first it is


def separate(features: np.ndarray, first: Units, second: Units, seed: int) -> Separation:
    """A classifier two-sample test. `features` holds the first set's rows, then the second's.

    A classifier is fitted on half of each set and scored on the other half, both ways round. The two results are
    dependent, so their errors are averaged, which is right even if they are one result.
    """
    moved = np.zeros(second.n)
    sides = np.split(features, [first.n])
    halves = [_halves(units, seed) for units in (first, second)]
    if min(first.n, second.n) < FEWEST_ROWS or any(half.all() or not half.any() for half, _ in halves):
        return Separation(Spread(np.nan), moved)
    found = []
    for turn in (True, False):
        direction = _discriminant(
            *(side[(half == turn) & inner] for side, (half, inner) in zip(sides, halves, strict=True))
        )
        old, new = (np.flatnonzero(half != turn) for half, _ in halves)
        scores = sides[0][old] @ direction, sides[1][new] @ direction
        found.append(auc(*scores, first.take(old), second.take(new)))
        moved[new] = (scores[1] - scores[0].mean()) / (scores[0].std() or 1)
    value, error = np.mean([(spread.value, spread.error) for spread in found], axis=0)
    return Separation(Spread(float(value), float(error), min(spread.units for spread in found)), moved)


def _halves(units: Units, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of one half, and of the rows fit to learn from. Groups stay whole, and so do stretches of time."""
    if units.group is None and units.time is not None:
        block, order = units.blockings()[0], np.argsort(units.time, kind="stable")
        # The ends of a stretch resemble the neighbouring one, on which the classifier is scored.
        inner = np.zeros(units.n, bool)
        for rows in (order[block[order] == stretch] for stretch in range(block.max() + 1)):
            inner[rows[len(rows) // 4 : len(rows) - len(rows) // 4]] = True
        return block % 2 == 0, inner
    unit = np.arange(units.n) if units.group is None else np.unique(units.group, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(unit.max(initial=-1) + 1)[unit] % 2 == 0, np.ones(units.n, bool)


def _discriminant(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Fisher's direction, shrunk towards the plain difference of means where rows are few."""
    rest = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    covariance = rest.T @ rest / len(rest)
    ridge = (0.05 + 5 * rest.shape[1] / len(rest)) * np.trace(covariance) / rest.shape[1] + 1e-9
    return np.linalg.solve(covariance + ridge * np.eye(rest.shape[1]), second.mean(axis=0) - first.mean(axis=0))


def neighbours(x: np.ndarray, known: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the positions of its nearest known rows, and its mean distance from them."""
    centre, k = known.mean(axis=0), min(k, len(known))
    known = (known - centre).astype(np.float32)
    sizes, places, distances = np.square(known).sum(axis=1), [], []
    for start in range(0, len(x), 512):
        block = (x[start : start + 512] - centre).astype(np.float32)
        squares = sizes - 2 * block @ known.T
        places.append(np.argpartition(squares, k - 1, axis=1)[:, :k].copy())
        nearest = np.take_along_axis(squares, places[-1], 1) + np.square(block).sum(axis=1, keepdims=True)
        distances.append(np.sqrt(nearest.clip(0)).mean(axis=1))
    return np.concatenate(places), np.concatenate(distances)


def novelty(known: np.ndarray, held_out: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new row, the share of held-out rows that are less remote from the known ones.

    A row is remote if no known row is near, or if it leaves their range: distances hide one column among many.
    """
    rows, low, high = np.vstack([held_out, new]), known.min(axis=0), known.max(axis=0)
    beyond = (np.maximum(low - rows, rows - high).clip(0) / (high - low + 1e-3 * (known.std() or 1))).max(axis=1)
    ranks = [placements(far, far[: len(held_out)]) for far in (neighbours(rows, known, 5)[1], beyond)]
    remote = np.maximum(*ranks)
    return placements(remote[len(held_out) :], remote[: len(held_out)])


def mean_distance(known: np.ndarray, new: np.ndarray) -> float:
    """How far apart the sets' means are, less what chance gives, in units of the known rows' spread."""
    if not len(new):
        return np.nan
    variance = known.var(axis=0).sum() or 1
    squared = np.square(known.mean(axis=0) - new.mean(axis=0)).sum() / variance
    return float(np.sqrt(max(squared - 1 / len(known) - 1 / len(new), 0)))
