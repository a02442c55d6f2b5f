"""Comparing parts of the rows: one against the rest, like for like, and the mean and the worst of several."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from outsample.exhibits import Estimate
from outsample.stats import intervals
from outsample.stats.intervals import FEWEST_UNITS, Spread, Units
from outsample.stats.scores import Task

ERRORS = {"classification": "error rate", "multilabel": "share of labels wrong", "regression": "absolute error"}
SMALLEST_EXCESS = 0.1  # of error over like rows: ten points, or a tenth of the label's standard deviation
SMALLEST_RATIO = 0.5  # for regression, the excess must also be this share of the usual error


def row_errors(task: Task, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """How wrong each row is. With several labels, only those that are true or called count."""
    if task == "regression":
        return np.abs(y - predicted)
    if task == "multilabel":
        return (y != predicted).sum(axis=1) / np.maximum((y | predicted).sum(axis=1), 1)
    return (y != predicted).astype(float)


def kinds(task: Task, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Strata that differ in difficulty by nature: the class, the count of labels, or the size of the prediction."""
    return tenths(predicted) if task == "regression" else y.sum(axis=1) if task == "multilabel" else y


def least_excess(task: Task, y: np.ndarray, predicted: np.ndarray) -> float:
    """The excess of error over these rows' that is worth a warning."""
    if task != "regression":
        return SMALLEST_EXCESS
    return float(max(SMALLEST_EXCESS * y.std(), SMALLEST_RATIO * np.abs(y - predicted).mean()))


def tenths(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)


def linearised(value: float, influence: np.ndarray, units: Units, inside: np.ndarray) -> Spread:
    """The spread of a gap between the rows `inside` and the others, from what each row adds to its error.

    The side with fewer units sets the degrees of freedom: two patients are two witnesses, however many rows they have.
    """
    spreads = []
    for block in units.blockings():
        count = min(np.count_nonzero(np.bincount(block[side])) for side in (inside, ~inside))
        if count < FEWEST_UNITS:
            return Spread(value)
        error = math.sqrt(np.square(np.bincount(block, influence)).sum()) * count / (count - 1)
        spreads.append(Spread(value, error, int(count)))
    return intervals.widest(spreads)


def excess(errors: np.ndarray, inside: np.ndarray, strata: np.ndarray, units: Units) -> Spread:
    """How much larger the errors are inside than among other rows of the same strata.

    Rows whose stratum has hardly any row outside cannot be compared, and count for nothing.
    """
    others = np.bincount(strata, ~inside)[strata]
    inside, outside = inside & (others >= 2), ~inside & (others >= 2)
    if not inside.any():
        return Spread(0.0)
    others = np.maximum(others, 2)
    left = errors - np.bincount(strata, errors * outside)[strata] / others
    value = float(left[inside].mean())
    weight = np.bincount(strata, inside)[strata] / np.sqrt(others * (others - 1))
    influence = (inside * (left - value) - outside * weight * left) / inside.sum()
    spread = linearised(value, influence, units, inside)
    # A few rows that are all wrong show no variance, and are no more certain for it.
    least = float(errors[inside | outside].std()) / math.sqrt(inside.sum())
    return Spread(value, max(spread.error, least), spread.units) if spread.known else spread


def mean_of(parts: Sequence[Estimate]) -> Estimate:
    """Of figures from separate rows. Each side of the interval pools that side's margins (Zou and Donner, 2008)."""
    value = float(np.mean([part.value for part in parts]))
    if any(part.low is None for part in parts):
        return Estimate(value)
    values, lows, highs = np.array(parts, float).T
    below, above = (float(np.linalg.norm(side - values)) / len(parts) for side in (lows, highs))
    return Estimate(value, value - below, value + above)


def worst_of(parts: Sequence[Estimate], sign: int, top: float = math.inf) -> tuple[int, Estimate]:
    """Which figure is worst, and an interval for the worst true value, which may be another part's.

    The worst of many looks worse than it is, so the good side of its interval is widened by their number, up to `top`.
    """
    index = int(np.argmin([sign * part.value for part in parts]))
    if parts[index].low is None:
        return index, parts[index]
    values, *ends = sign * np.array([part for part in parts if part.low is not None], float).T
    widening = special.ndtri(0.025 / len(values)) / special.ndtri(0.025)
    bad, good = np.minimum(*ends).min(), min((values + (np.maximum(*ends) - values) * widening).min(), top)
    return index, Estimate(parts[index].value, *sorted((float(sign * bad), float(sign * good))))
