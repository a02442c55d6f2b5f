"""Confidence that means what it says, and the confidence from which answers keep to a stated error rate."""

import math

import numpy as np
from scipy import special

from outsample.stats.readout import Prior

RISK = 0.05  # that the stated error rate is exceeded after all
MOST_CUTS = 16


def sharpness(scores: np.ndarray, y: np.ndarray) -> float:
    """The factor on held-out scores whose softmax is likeliest: one over the temperature of Guo et al. (2017)."""
    from scipy import optimize

    known = np.isfinite(scores[np.arange(len(y)), y])  # a class with no training rows scores minus infinity
    scores, y = scores[known] - scores[known].max(axis=1, keepdims=True), y[known]
    finite = np.isfinite(scores)
    spread = float(-scores[finite].mean()) if len(y) else 0.0
    if not spread > 0:
        return 1.0
    # A share of one row's doubt, as in Platt's targets. Without it, a flawless sample would claim certainty.
    doubt = 1 / (len(y) + 2)
    rivals = np.where(np.arange(scores.shape[1]) == y[:, None], -np.inf, scores).max(axis=1)
    rivals[np.isinf(rivals)] = 0
    wanted = (1 - doubt) * scores[np.arange(len(y)), y] + doubt * rivals

    def loss(power: float) -> float:
        factor = math.exp(power) / spread
        return float(np.mean(special.logsumexp(factor * scores, axis=1) - factor * wanted))

    return math.exp(optimize.minimize_scalar(loss, bounds=(-5, 10), method="bounded").x) / spread


def prior(scores: np.ndarray, y: np.ndarray, counts: np.ndarray, start: float) -> Prior:
    """The likeliest factor on held-out scores, from `start`, and power of each class's count."""
    from scipy import optimize

    known = np.isfinite(scores[np.arange(len(y)), y])
    scores, y = scores[known], y[known]

    def at(point: np.ndarray) -> Prior:
        return Prior(start * math.exp(point[0]), float(point[1]), counts.tolist())

    def loss(point: np.ndarray) -> float:
        logits = at(point).logits(scores)
        # The penalty holds a flawless sample near the plain temperature.
        return float(np.sum(special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]) + point @ point)

    return at(optimize.minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-3, 3), (-2, 2)]).x)


def fewest_rows(max_error: float, risk: float = RISK) -> int:
    """How many rows it takes to show this error rate, if none of them is wrong."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))


def cut(confidence: np.ndarray, wrong: np.ndarray, max_error: float) -> float:
    """The confidence above which the error is at most `max_error`, but for a chance of `RISK`. It may be infinite.

    Learn then Test (Angelopoulos et al., 2021): each of a few cuts gets an exact binomial test at its share of the
    risk, and the lowest that passes is taken. The cuts are at fixed ranks, and the rows above the row of a fixed rank
    are a fair sample of all that lie above it. Rows must be independent, and must have had no say in the confidence.
    """
    n = len(confidence)
    count = min(max(n // (2 * fewest_rows(max_error)), 1), MOST_CUTS)
    ranked = np.append(np.sort(confidence)[::-1], -np.inf)
    # Closer together at the top, where a cut decides whether hardly any rows are refused or many.
    for share in 1 - (np.arange(count) / count) ** 1.5:
        level = ranked[round(share * n)]
        kept = wrong[confidence > level]
        if len(kept) and special.bdtr(int(kept.sum()), len(kept), max_error) <= RISK / count:
            return float(level)
    return math.inf


def one_of_each(clusters: np.ndarray, seed: int) -> np.ndarray:
    """The position of one row of each cluster, drawn by the seed: rows that are independent of each other."""
    order = np.random.default_rng(seed).permutation(len(clusters))
    return np.sort(order[np.unique(clusters[order], return_index=True)[1]])
