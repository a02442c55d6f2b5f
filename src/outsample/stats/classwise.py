"""Claims about classes, for which a class is one witness however many rows it has."""

import math
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import special

from outsample.exhibits import Estimate
from outsample.stats import intervals
from outsample.stats.intervals import Spread, Units
from outsample.stats.readout import unit

SHUFFLES = 1999


def p_value(statistic: Callable[[np.ndarray], float], count: int, seed: int, shuffles: int = SHUFFLES) -> float:
    """The share of the orders of `count` names that score as high as the true one. Exact where there are few."""
    rng, true = np.random.default_rng(seed), np.arange(count)
    if count < 20 and math.factorial(count) <= shuffles:
        orders = list(map(np.array, permutations(range(count))))
    else:
        orders = [true, *(rng.permutation(count) for _ in range(shuffles))]
    scores = np.array([statistic(order) for order in orders])
    return float(np.mean(scores >= scores[0] - 1e-9 * abs(scores[0])))


def means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each class 0, 1, ..., all of which have rows."""
    counts = np.bincount(y)
    return np.add.reduceat(x[np.argsort(y, kind="stable")], np.cumsum(counts) - counts, dtype=float) / counts[:, None]


def spreads(values: np.ndarray, y: np.ndarray, units: Units) -> tuple[Spread, Spread]:
    """Of the mean over classes of their mean values: for new rows of these classes, and for new classes."""
    counts = np.bincount(y)
    each = np.bincount(y, values) / counts
    influence = (values - each[y]) * len(y) / len(counts) / np.sqrt(counts * np.maximum(counts - 1, 1))[y]
    return intervals.mean(each.mean() + influence, units), intervals.mean(each, Units(len(counts)))


class Accuracy(NamedTuple):
    """Every class weighs the same."""

    these: Estimate  # for new rows of these classes
    others: Estimate  # and for new classes like them, where there are enough to tell


def accuracy(hits: np.ndarray, y: np.ndarray, units: Units, families: np.ndarray | None = None) -> Accuracy:
    """Classes of one of the `families` stand or fall together, and are one witness where there are families enough."""
    counts = np.bincount(y)
    support = len(counts) ** 2 / (1 / counts).sum()
    over_rows, over_classes = spreads(hits.astype(float), y, units)
    if families is not None:
        over_families = intervals.mean(np.bincount(y, hits) / counts, Units(len(counts), families))
        over_classes = intervals.widest([over_classes, over_families]) if over_families.known else over_classes
    these, others = intervals.bounded(over_rows, support), _wilson(over_classes, support)
    if these.low is None or these.high is None or others.low is None or others.high is None:
        return Accuracy(these, these)
    return Accuracy(these, Estimate(these.value, min(these.low, others.low), max(these.high, others.high)))


def _wilson(spread: Spread, support: float) -> Estimate:
    """Wilson's interval at the effective size, with Student's quantile. An exact one would span nearly 0 to 1."""
    if not spread.known:
        return Estimate(spread.value)
    share = min(max(spread.value, 0.0), 1.0)
    size = (share * (1 - share) + 1 / support) / (spread.error**2 + 1 / (support * spread.units))
    pull = float(special.stdtrit(spread.units - 1, 0.975)) ** 2 / size
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, *((share + pull / 2 + side) / (1 + pull) for side in (-reach, reach)))


def cosines(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Rows × centres, seen from the middle of the centres."""
    middle = centres.mean(axis=0)
    return unit(x - middle) @ unit(centres - middle).T


def agreement(distances: np.ndarray, steps: np.ndarray) -> Spread:
    """Of the triples in which b is fewer steps from a than c is, the share in which it is also the less distant."""
    count = len(steps)
    asked = (steps[:, :, None] < steps[:, None, :]) & ~np.eye(count, dtype=bool)[:, :, None]
    if not asked.any():
        return Spread(math.nan)
    first, second = distances[:, :, None], distances[:, None, :]
    halves = asked * ((first < second).astype(np.int8) + (first <= second))

    def without_each(triples: np.ndarray) -> np.ndarray:
        return triples.sum() - sum(triples.sum(axis=axes) for axes in ((0, 1), (0, 2), (1, 2)))

    left = without_each(asked)
    replicates = without_each(halves) / 2 / np.where(left, left, np.nan)
    return intervals.from_replicates(float(halves.sum() / 2 / asked.sum()), replicates)


def agreement_p_value(distances: np.ndarray, steps: np.ndarray, seed: int) -> float:
    """Mantel's test, on the ranks within each class's row."""
    from scipy.stats import rankdata

    itself = np.eye(len(steps), dtype=bool)
    near, linked = (rankdata(np.where(itself, -np.inf, matrix), axis=1) for matrix in (distances, steps))
    return p_value(lambda order: float(np.vdot(near, linked[order][:, order])), len(steps), seed)
