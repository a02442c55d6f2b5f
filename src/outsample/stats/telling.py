"""How much a column, or a few, tell about the label by themselves."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from outsample.stats import intervals
from outsample.stats.intervals import Spread, Units

MOST_RESPONSES = 8
MOST_LEAVES = 256
TREES = 16


def indicators(y: np.ndarray) -> np.ndarray:
    """A column of 0 and 1 for each class or label. Numbers stay as they are, in one column."""
    if y.ndim == 1 and y.dtype.kind in "iu":
        y = y[:, None] == np.arange(y.max() + 1)
    return y.reshape(len(y), -1).astype(np.float32)


def responses(y: np.ndarray) -> np.ndarray:
    """Like `indicators`, but many columns are projected onto a few, so that no cost grows with the classes."""
    if y.dtype.kind == "f":
        return y.reshape(len(y), -1)
    count = y.shape[1] if y.ndim > 1 else y.max() + 1
    axes = np.eye(count) if count <= MOST_RESPONSES else np.random.default_rng(0).normal(size=(count, MOST_RESPONSES))
    return y @ axes if y.ndim > 1 else axes[y]


def out_of_fold(
    x: np.ndarray, y: np.ndarray, folds: Sequence[tuple[np.ndarray, np.ndarray]], seed: int, trees: int = 1
) -> np.ndarray:
    """What trees on `x` expect each row's `indicators` to be. Classes count as equally common."""
    from sklearn.tree import DecisionTreeRegressor

    x, wanted, guide = x.astype(np.float32), indicators(y), responses(y)
    classes = y.ndim == 1 and y.dtype.kind in "iu"
    leaf = min(math.sqrt(len(y)) / 3, np.median(np.bincount(y)) / 3 if classes else math.inf)
    expected, rng = np.zeros_like(wanted), np.random.default_rng(seed)
    for train, test in folds:
        weights = 1 / np.bincount(y[train])[y[train]] if classes else np.ones(len(train))
        known = sparse.csr_array(wanted[train])
        for _ in range(trees):
            tree = DecisionTreeRegressor(
                min_samples_leaf=max(int(leaf), 2),
                max_leaf_nodes=MOST_LEAVES,
                max_features="sqrt" if trees > 1 else None,
                random_state=rng.integers(2**31),
            ).fit(x[train], guide[train], weights)
            expected[test] += _means(tree.apply(x[train]), known, weights)[tree.apply(x[test])] / trees
    return expected


def _means(codes: np.ndarray, values: np.ndarray | sparse.csr_array, weights: np.ndarray | None = None) -> np.ndarray:
    weights = np.ones(len(codes)) if weights is None else weights
    shares = sparse.csr_array((weights / np.bincount(codes, weights)[codes], (codes, np.arange(len(codes)))))
    means = shares @ values
    return means.toarray() if sparse.issparse(means) else means


def aucs(flags: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each column, the chance that a flagged row scores above another."""
    from scipy.stats import rankdata

    inside = flags.sum(axis=0, dtype=np.float64)
    ranks = np.array([rankdata(column)[flag > 0].sum() for flag, column in zip(flags.T, scores.T, strict=True)])
    return (ranks - inside * (inside + 1) / 2) / (inside * (len(flags) - inside))


def design_effects(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """For each column, how much more a chance association varies if the other property is alike within clusters."""
    centred, codes = values - values.mean(axis=0), np.unique(clusters, return_inverse=True)[1]
    sums = _means(codes, centred) * np.bincount(codes)[:, None]
    return np.maximum((sums**2).sum(axis=0) / (centred**2).sum(axis=0), 1)


def auc_errors(flags: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The standard error of each AUC where the scores tell nothing."""
    inside = flags.sum(axis=0, dtype=np.float64)
    return np.sqrt(design_effects(flags, clusters) * (len(flags) + 1) / (12 * inside * (len(flags) - inside)))


def explained(codes: np.ndarray, values: np.ndarray) -> float:
    """The share of the variance of `values` that lies between codes (0, 1, ...), less what chance would put there."""
    spare, total = len(codes) - codes.max() - 1, values.var(axis=0).sum() * len(codes)
    if not spare or not total > 0:
        return 0.0
    within = ((values - _means(codes, values)[codes]) ** 2).sum()
    return float(1 - within / spare / (total / (len(codes) - 1)))


def identity_gain(codes: np.ndarray, values: np.ndarray, *, ordered: bool) -> Spread:
    """The share of the variance of `values` that only a row's own code explains. Every code needs two rows or more.

    Where codes are `ordered`, whatever the two neighbouring codes explain as well is a trend, and does not count.
    """
    sizes, means = np.bincount(codes), _means(codes, values)

    def squares(guess: np.ndarray) -> np.ndarray:
        return np.bincount(codes, ((values - guess) ** 2).sum(axis=1))

    total = trend = squares(values.mean(axis=0))
    within = squares(means[codes]) * sizes / (sizes - 1)
    if ordered:
        padded = np.pad(means, ((1, 1), (0, 0)), "reflect")
        trend = squares(((padded[:-2] + padded[2:]) / 2)[codes])

    def gain(kept: np.ndarray) -> float:
        whole = total[kept].sum()
        return (min(whole, trend[kept].sum()) - within[kept].sum()) / whole if whole > 0 else 0.0

    return intervals.jackknife(gain, Units(len(sizes)))
