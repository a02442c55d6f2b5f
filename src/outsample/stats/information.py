"""How much clusters tell about classes: NMI and AMI, and their values with each block of rows left out.

Both divide by the arithmetic mean of the two entropies, and equal scikit-learn's, except that 0 / 0 (one class in one
cluster, or every row alone in both) scores 0, not 1.
"""

from functools import cache, cached_property

import numpy as np
from scipy import special

SIZE_BINS = 24


def nmi(clusters: np.ndarray, labels: np.ndarray) -> float:
    return Contingency(clusters, labels).nmi


def ami(clusters: np.ndarray, labels: np.ndarray) -> float:
    return Contingency(clusters, labels).ami


class Contingency:
    """The count of rows for each cluster and class. Only occupied cells are held: there may be a million others."""

    def __init__(self, clusters: np.ndarray, labels: np.ndarray) -> None:
        self.n = len(labels)
        _, self.cluster, self.cluster_sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        _, self.label, self.class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        key = self.cluster * len(self.class_sizes) + self.label
        _, self.cell, self.cell_sizes = np.unique(key, return_inverse=True, return_counts=True)
        self.entropy = float(_entropy(self.cluster_sizes) + _entropy(self.class_sizes)) / 2
        self.information = max(2 * self.entropy - float(_entropy(self.cell_sizes)), 0.0)

    @property
    def nmi(self) -> float:
        return self.scaled(self.information)

    @property
    def ami(self) -> float:
        return self.scaled(self.information, self.chance)

    def scaled(self, information: float, chance: float = 0.0) -> float:
        """Mutual information on a scale from 0 at `chance` to 1 at a perfect match."""
        return float(_scaled(information, self.entropy, chance))

    @cached_property
    def chance(self) -> float:
        """The mean mutual information over all shuffles of the labels (Vinh, Epps and Bailey, 2010)."""
        return _chance(self.cluster_sizes, self.class_sizes)

    def chance_among(self, rows: float) -> float:
        """What `chance` would be with these proportions but only so many rows."""
        ends = (np.rint(sizes.cumsum() * int(rows) / self.n) for sizes in (self.cluster_sizes, self.class_sizes))
        return _chance(*(np.diff(np.unique(np.append(end, 0))).astype(int) for end in ends))

    def without_each(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """NMI and AMI with each block (0, 1, ...) of rows left out, from the counts that the block takes away."""
        count, cells = block.max() + 1, len(self.cell_sizes)
        clusters = self.cluster_sizes - _crossed(block, self.cluster)
        classes = self.class_sizes - _crossed(block, self.label)
        rest = np.maximum(classes.sum(1), 1)
        pair, taken = np.unique(block * cells + self.cell, return_counts=True)
        whole = self.cell_sizes[pair % cells]
        lost = np.bincount(pair // cells, xlogx(whole) - xlogx(whole - taken), count)
        joint = np.log(rest) - (xlogx(self.cell_sizes).sum() - lost) / rest
        entropy = (_entropy(clusters) + _entropy(classes)) / 2
        # The exact chance term is slow, and only its small change from the whole table's is needed.
        rough = _rough_chance(np.vstack([self.cluster_sizes, clusters]), np.vstack([self.class_sizes, classes]))
        trivial = ((clusters > 0).sum(1) < 2) | ((classes > 0).sum(1) < 2)
        chance = np.where(trivial, 0, self.chance + rough[1:] - rough[0])
        information = np.where(trivial, 0, 2 * entropy - joint)
        return _scaled(information, entropy, 0.0), _scaled(information, entropy, chance)


def xlogx(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))


def _entropy(counts: np.ndarray) -> np.ndarray:
    n = np.maximum(counts.sum(-1), 1)
    return np.log(n) - xlogx(counts).sum(-1) / n


def _scaled(information: np.ndarray | float, entropy: np.ndarray | float, chance: np.ndarray | float) -> np.ndarray:
    room = entropy - chance
    # Rounding makes a perfect match exactly 1 and a single cluster exactly 0; adding 0 drops the sign of -0.
    return np.where(room > 1e-9, (information - chance) / np.maximum(room, 1e-9), 0).round(11).clip(-1, 1) + 0.0


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    width = second.max() + 1
    return np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width)


def _chance(cluster_sizes: np.ndarray, class_sizes: np.ndarray) -> float:
    n, total = int(class_sizes.sum()), 0.0
    log_factorial = special.gammaln(np.arange(n + 1) + 1)
    b, repeats = (column[:, None] for column in np.unique(class_sizes, return_counts=True))
    for a, times in zip(*np.unique(cluster_sizes, return_counts=True), strict=True):
        # A cell's count is hypergeometric; what lies beyond this window is lost in rounding.
        mean = a * b / n
        reach = int(8 * np.sqrt(mean.max())) + 12
        count = np.maximum(mean.astype(int) - reach, np.maximum(a + b - n, 1)) + np.arange(min(2 * reach, a))
        possible = count <= np.minimum(a, b)
        count = np.minimum(count, np.minimum(a, b))
        ways = sum(log_factorial[size] for size in (a, n - a, b, n - b)) - log_factorial[n]
        ways = ways - sum(log_factorial[size] for size in (count, a - count, b - count, n - a - b + count))
        total += times * np.sum(repeats * possible * np.exp(ways) * count * np.log(count / mean))
    return float(total / max(n, 1))


def _rough_chance(clusters: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The chance information of each row of sizes, as if counts were Poisson."""
    n = np.maximum(classes.sum(1), 1)
    (a, a_times), (b, b_times) = _binned(clusters), _binned(classes)
    cells = _excess(a[:, :, None] * b[:, None, :] / n[:, None, None]) @ b_times @ a_times
    return (cells - _excess(a) @ a_times - _excess(b) @ b_times + _excess(n)) / n


def _binned(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sizes as a few typical ones, and how many each stands for."""
    edges = np.linspace(0, sizes.shape[1], min(sizes.shape[1], SIZE_BINS) + 1).astype(int)
    return np.add.reduceat(np.sort(sizes), edges[:-1], axis=1) / np.diff(edges), np.diff(edges)


def _excess(mean: np.ndarray) -> np.ndarray:
    """By how much the mean of x log x exceeds its value at the mean, for a Poisson count."""
    return np.interp(np.sqrt(mean), *_excess_table())


@cache
def _excess_table() -> tuple[np.ndarray, np.ndarray]:
    roots, count = np.linspace(0, 3, 300) ** 2, np.arange(180)
    mean = roots[:, None] ** 2
    chances = np.exp(special.xlogy(count, mean) - mean - special.gammaln(count + 1))
    return roots, chances @ xlogx(count) - special.xlogy(roots**2, roots**2)
