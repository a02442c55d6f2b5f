"""How little a change moves predictions, embeddings and feature maps, beside how much they differ anyway."""

import math

import numpy as np
from scipy import special

from outsample.stats import intervals
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions

SAME_AMOUNT = 0.1  # of the predictions' standard deviation
ROUNDING = 1e-5  # relative differences that reordered float32 sums can give
_PAIRED_ROWS = 500


def agree(before: Predictions, after: Predictions, tolerance: float) -> np.ndarray:
    """For each row, whether it keeps its class, all its labels, or its amount to within `tolerance`."""
    if before.predicted.dtype.kind == "f":
        return np.abs(before.predicted - after.predicted) <= tolerance
    same = (before.predicted == after.predicted).reshape(len(before.predicted), -1).all(axis=1)
    if before.confidence is None or after.confidence is None:
        return same
    # Between two classes that are tied, rounding decides.
    return same | (np.maximum(_moved(before, after), np.abs(before.confidence - after.confidence)) < ROUNDING)


def tolerance(predictions: Predictions) -> float:
    """The move that counts as a change: of the amount in a regression, else of any class's score."""
    values = predictions.predicted if predictions.scores is None else predictions.scores
    if values.dtype.kind != "f":
        return 0.0
    return max(SAME_AMOUNT * float(values.std(axis=0).max()), 10 * ROUNDING * float(np.abs(values).max()))


def scores_agree(before: Predictions, after: Predictions, tolerance: float) -> np.ndarray:
    return agree(before, after, tolerance) & (_moved(before, after) <= tolerance)


def _moved(before: Predictions, after: Predictions) -> np.ndarray:
    if before.scores is None or after.scores is None:
        return np.zeros(len(before.predicted))
    return np.abs(before.scores - after.scores).max(axis=1)


def chance(before: Predictions, after: Predictions, tolerance: float) -> float:
    """How often a row's prediction agrees with that for another, changed, row. A constant answer gives 1."""
    some = np.unique(np.linspace(0, len(before.predicted) - 1, _PAIRED_ROWS).astype(int))
    first, second = (some[part] for part in np.nonzero(~np.eye(len(some), dtype=bool)))
    pairs = Predictions(before.predicted[first]), Predictions(after.predicted[second])
    return float(agree(*pairs, tolerance).mean()) if len(first) else math.nan


def exceeds(flags: np.ndarray, units: Units, level: float, alpha: float) -> bool:
    """Whether an exact one-sided test finds the share of flags above `level`. Dependent rows count for fewer."""
    share, size = float(flags.mean()), float(len(flags))
    if not units.independent and (spread := intervals.mean(flags, units)).known:
        size = min(size, share * (1 - share) / spread.error**2 if spread.error else spread.units)
    return share > level and bool(special.betainc(share * size, (1 - share) * size + 1, level) < alpha)


def of_embeddings(before: np.ndarray, after: np.ndarray, units: Units) -> Spread:
    """1 less the squared distance from a row to its changed self, as a share of that to the other changed rows.

    It is 1 where nothing moves, and 0 where a row is no nearer to itself than to any other, as in a collapsed layer.
    """
    size = float(np.square(before, dtype=np.float64).sum(axis=1).mean())
    centre = before.mean(axis=0, dtype=np.float64)
    first, second = before - centre, after - centre
    own = np.square(first - second).sum(axis=1)
    # Sums over rows, from which the statistic of any subset follows without another look at the embeddings.
    lengths = np.square(first).sum(axis=1) + np.square(second).sum(axis=1)
    totals = first.sum(axis=0), second.sum(axis=0)

    def statistic(kept: np.ndarray) -> float:
        count, out = len(kept), np.setdiff1d(np.arange(len(own)), kept, assume_unique=True)
        if count < 2:
            return math.nan
        cross = (totals[0] - first[out].sum(axis=0)) @ (totals[1] - second[out].sum(axis=0))
        others = (count * lengths[kept].sum() - 2 * cross - own[kept].sum()) / (count * (count - 1))
        return 0.0 if others <= ROUNDING**2 * size else float(1 - own[kept].mean() / others)

    return intervals.jackknife(statistic, units)


def of_maps(expected: np.ndarray, found: np.ndarray) -> float:
    """Lin's concordance of two feature maps over their positions: 0 for a flat map. NaN marks unknown positions."""
    if expected.shape != found.shape:
        return math.nan
    expected, found = (part.reshape(-1, part.shape[-1]) for part in (expected, found))
    known = ~np.isnan(expected[:, 0])
    if known.sum() < 2:
        return math.nan
    expected, found = expected[known], found[known]
    means = expected.mean(axis=0, dtype=np.float64), found.mean(axis=0, dtype=np.float64)
    apart = _power(expected - means[0].astype(found.dtype)) + _power(found - means[1].astype(found.dtype))
    apart += float(np.square(means[0] - means[1]).sum())
    if apart <= ROUNDING**2 * np.square(means[0]).sum():
        return 0.0
    return 1 - _power(expected - found) / apart


def _power(rows: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", rows, rows).mean(dtype=np.float64))
