"""Weighting rows to match a population, and scoring them so by any metric."""

from collections.abc import Sequence

import numpy as np

from outsample.exhibits import Estimate
from outsample.stats import intervals
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

Margin = tuple[np.ndarray, np.ndarray]  # each row's stratum, and each stratum's wanted share

_FINE_ROWS, _COARSE_ROWS, _MOST_SCORES = 10**6, 10**4, 5 * 10**6


def effective_size(weights: np.ndarray) -> float:
    """How many equally weighted rows would be as precise (Kish, 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def rake(margins: Sequence[Margin], rounds: int = 100) -> tuple[np.ndarray, float]:
    """Weights that meet every margin, by iterative proportional fitting, and the largest share that is left unmet."""
    weights, unmet = np.full(len(margins[0][0]), 1 / len(margins[0][0])), 0.0
    for _ in range(rounds):
        unmet = 0.0
        for stratum, wanted in margins:
            held = np.bincount(stratum, weights, len(wanted))
            unmet = max(unmet, float((wanted - held).clip(0).sum()))
            weights *= np.divide(wanted, held, out=np.zeros(len(held)), where=held > 1e-200)[stratum]
        if unmet < 1e-6:
            break
    return weights, unmet


def weighted(scorer: Scorer, y: np.ndarray, predictions: Predictions, units: Units, weights: np.ndarray) -> Estimate:
    """Rows are repeated in proportion to their weights, which serves every metric, the user's own too.

    The interval takes the weights as fixed. That errs on the wide side, since weighting also evens out the strata.
    """
    scores = predictions.scores if scorer.needs_scores else None
    predictions, width = Predictions(predictions.predicted, scores), y[0].size if scores is None else scores.shape[1]
    # With like rows side by side, what is rounded off one is made up on the next.
    order = np.lexsort([*np.atleast_2d(predictions.predicted.T), *np.atleast_2d(y.T), weights])
    reached = np.append(0, np.cumsum(weights[order]) / weights.sum())

    def repeated(total: int) -> np.ndarray:
        return np.repeat(order, np.diff(np.round(reached * max(total, 2 * len(y)))).astype(int))

    rows = repeated(_COARSE_ROWS if scorer.function else min(_FINE_ROWS, _MOST_SCORES // width))
    value = scorer(y[rows], predictions.take(rows))
    rows = repeated(_COARSE_ROWS)
    alike = Units(len(y), np.arange(len(y)) if units.group is None else units.group, units.time)
    spread = scorer.spread(y[rows], predictions.take(rows), alike.take(rows))
    spread = intervals.Spread(value, spread.error, spread.units)
    if scorer.is_share:
        return intervals.bounded(spread, max(scorer.support(y) * effective_size(weights) / len(y), 1))
    return spread.estimate() if scorer.function else intervals.skewed(spread, 1.0 if scorer.name == "r2" else None)


def differing(stratum: np.ndarray, units: Units, others: np.ndarray, counted: bool, alpha: float) -> np.ndarray:
    """A mask of the strata whose share of the rows differs from that of `others`, with `alpha` for all of them.

    `others` are known shares, or with `counted` the counts of a second sample, which is taken to be as clustered.
    """
    from scipy import stats

    counts = np.bincount(stratum, minlength=len(others))
    tail = alpha / (2 * len(others))
    worth = _worth(stratum, counts, units, tail)
    size = max(round(len(stratum) * worth), 1)
    hits = counts / len(stratum) * size
    if counted:
        pool = max(round(others.sum() * worth), 1)
        null = stats.hypergeom(size + pool, np.round(hits + others / others.sum() * pool), size)
    else:
        null = stats.binom(size, others / others.sum())
    return np.minimum(null.cdf(np.ceil(hits - 1e-9)), null.sf(np.floor(hits + 1e-9) - 1)) < tail


def _worth(stratum: np.ndarray, counts: np.ndarray, units: Units, tail: float) -> float:
    """What one row is worth in independent rows: the inverse of the design effect (Rao and Scott, 1981)."""
    from scipy import special

    shares, worth = counts / units.n, 1.0
    for block in [] if units.independent else units.blockings():
        blocks = block.max() + 1
        table = np.bincount(block * len(counts) + stratum, minlength=blocks * len(counts)).reshape(blocks, -1)
        seen = np.square(table - table.sum(axis=1, keepdims=True) * shares).sum() * blocks / max(blocks - 1, 1)
        if seen == 0 and shares.max() < 1:  # every block has the same mix
            worth = min(worth, 1.0 if blocks > 1 else 0.0)
            continue
        found = units.n * (shares @ (1 - shares)) / seen if seen else blocks / units.n
        worth = min(worth, found * (special.ndtri(tail) / special.stdtrit(max(blocks - 1, 1), tail)) ** 2)
    return worth
