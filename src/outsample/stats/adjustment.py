"""Back-door adjustment: the gap between two groups that is left when confounders are held fixed."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from outsample.errors import InputError
from outsample.exhibits import Estimate
from outsample.stats import arrays, contrasts, intervals
from outsample.stats.intervals import Spread, Units

FOLDS = 5
FEWEST_ROWS = 10  # in each group
MATCHES = 4
HIGHEST_ODDS = 20  # a row is without counterparts where its group outnumbers the other by more than this
INTERACTING = 12  # only the first columns are multiplied in pairs
POINT_MASS = 0.05


class Gaps(NamedTuple):
    """The treated rows' mean, less that of the others: as they are, or as if they had the treated rows' confounders."""

    raw: Spread
    matched: Spread
    doubly_robust: Spread


class AdjustedGap(NamedTuple):
    raw: Estimate
    matched: Estimate
    doubly_robust: Estimate
    overlap: Estimate  # the share of treated rows that have counterparts


def adjusted_gap(outcome: Any, treated: Any, confounders: Any, *, groups: Any = None, seed: int = 0) -> AdjustedGap:
    """The effect on the treated, with 95% intervals: raw, by matching, and by cross-fitted doubly robust estimation.

    `treated` is true or false for each row, and `confounders` is numbers of shape (rows, columns), NaN where missing.
    Rows that share a value of `groups` are dependent. The result is causal only if no confounder is left out.
    """
    try:
        y, side, x = (np.asarray(values, float) for values in (outcome, treated, confounders))
    except (TypeError, ValueError):
        raise InputError("adjusted_gap takes numbers. Give each category of a confounder a 0/1 column.") from None
    if y.ndim != 1 or side.shape != y.shape or x.shape[:1] != y.shape or not x.size or not np.isfinite(y).all():
        raise InputError("adjusted_gap needs, for each row, a finite outcome, a treatment and a row of confounders.")
    if not np.isin(side, (0, 1)).all() or min(side.sum(), (1 - side).sum()) < FEWEST_ROWS:
        raise InputError(f"`treated` must be true or false in every row, and each in at least {FEWEST_ROWS} rows.")
    units = Units(len(y), None if groups is None else arrays.groups(groups, len(y)))
    (gaps,), overlap = adjust(y[:, None], side == 1, x.reshape(len(y), -1), units, seed)
    return AdjustedGap(gaps.raw.estimate(), gaps.matched.estimate(), gaps.doubly_robust.estimate(), overlap)


def adjust(
    outcomes: np.ndarray, treated: np.ndarray, confounders: np.ndarray, units: Units, seed: int
) -> tuple[list[Gaps], Estimate]:
    """The gaps in each column of `outcomes`, and the overlap."""
    x = _standard(np.column_stack([np.where(np.isfinite(confounders), confounders, np.nan), np.isnan(confounders)]))
    expected, odds = _cross_fitted(_basis(x), outcomes, treated, _folds(treated, units, seed))
    highest = HIGHEST_ODDS * max(treated.sum() / (~treated).sum(), 1)
    matches, weights = _matches(x, treated), np.minimum(odds, highest)
    gaps = [
        Gaps(
            _gap(y, treated, np.ones(len(y)), units),
            _gap(left, treated, matches, units),
            _gap(left, treated, weights, units),
        )
        for y, left in zip(outcomes.T, (outcomes - expected).T, strict=True)
    ]
    return gaps, intervals.share(odds[treated] <= highest, units.take(np.flatnonzero(treated)))


def _gap(values: np.ndarray, treated: np.ndarray, weights: np.ndarray, units: Units) -> Spread:
    """The treated rows' mean less the weighted mean of the others."""
    own, other = treated / treated.sum(), weights * ~treated / weights[~treated].sum()
    # A row that carries much of the weight draws the mean towards itself, and so hides its own error.
    influence = own * (values - own @ values) - other * (values - other @ values) / np.maximum(1 - other, 0.1)
    return contrasts.linearised(float((own - other) @ values), influence, units, treated)


def _standard(x: np.ndarray) -> np.ndarray:
    """The columns that vary, at unit variance, with the mean for what is missing. Zeros if none varies."""
    x = x[:, np.fmax.reduce(x) > np.fmin.reduce(x)]
    return np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)) if x.size else np.zeros((len(x), 1))


def _basis(x: np.ndarray) -> np.ndarray:
    """The columns, then bends at their quartiles, flags for a heaped extreme (no income), and products of pairs."""
    extra = [a * b for a, b in combinations(x.T[:INTERACTING], 2)]
    for column in x.T:
        if len(np.unique(column)) > 2:
            extra += [np.maximum(column - knot, 0) for knot in np.unique(np.quantile(column, [0.25, 0.5, 0.75]))]
            extra += [flag for end in (column.min(), column.max()) if (flag := column == end).mean() > POINT_MASS]
    # The smaller scale puts a heavier penalty on these terms than on the plain ones.
    return np.column_stack([x, 0.3 * _standard(np.column_stack(extra))]) if extra else x


def _folds(treated: np.ndarray, units: Units, seed: int) -> np.ndarray:
    """Groups stay whole where there are enough of them on each side. Otherwise each side is dealt evenly."""
    rng = np.random.default_rng(seed)
    if units.group is not None:
        group = np.unique(units.group, return_inverse=True)[1]
        fold = (rng.permutation(group.max() + 1) % FOLDS)[group]
        if all(len(np.unique(fold[side])) > 2 for side in (treated, ~treated)):
            return fold
    return np.argsort(np.lexsort((rng.random(len(treated)), treated))) % FOLDS


def _cross_fitted(x: np.ndarray, y: np.ndarray, treated: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's expected outcomes if untreated, and its odds of being treated, from models of the other folds."""
    from sklearn.linear_model import LogisticRegression

    expected, odds = np.empty(y.shape), np.empty(len(y))
    for part in np.unique(fold):
        held, others = fold == part, (fold != part) & ~treated
        centre, usual = x[others].mean(axis=0), y[others].mean(axis=0)
        known = x[others] - centre
        slopes = np.linalg.solve(known.T @ known + np.eye(x.shape[1]), known.T @ (y[others] - usual))
        expected[held] = usual + (x[held] - centre) @ slopes
        propensity = LogisticRegression(solver="newton-cholesky", tol=1e-6).fit(x[~held], treated[~held])
        odds[held] = np.exp(propensity.decision_function(x[held]).clip(-30, 30))
    return expected, odds


def _matches(x: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """How much each untreated row is used as one of a treated row's nearest. Equal rows share their use."""
    from scipy.spatial import KDTree

    patterns, pattern, counts = np.unique(x[~treated], axis=0, return_inverse=True, return_counts=True)
    nearest = KDTree(patterns).query(x[treated], np.arange(min(MATCHES, len(patterns))) + 1)[1]
    used = counts[nearest] * (counts[nearest].cumsum(axis=1) - counts[nearest] < MATCHES)
    uses = np.bincount(nearest.ravel(), (used / used.sum(axis=1, keepdims=True)).ravel(), len(patterns))
    weights = np.zeros(len(x))
    weights[~treated] = (uses / counts)[pattern.ravel()]
    return weights
