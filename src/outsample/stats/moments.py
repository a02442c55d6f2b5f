"""Sufficient statistics of labelled features, which add up, and the linear heads that follow from them.

A head made from the sum of two sets' moments is the head of both sets together, so classes can be added without the
old rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

BLOCK = 4096  # rows converted to float64 at a time


class Linear(NamedTuple):
    """A score for each class. That of a class with no rows is minus infinity."""

    weights: np.ndarray  # features x classes
    bias: np.ndarray

    def scores(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.scores(x).argmax(axis=1)


@dataclass(frozen=True)
class Moments:
    counts: np.ndarray  # of each class
    sums: np.ndarray  # classes x features
    # Features x features, summed over the classes: no head needs them apart, and wide layers would not fit in memory.
    products: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, classes: int = 0) -> "Moments":
        """`y` holds class codes from 0. There is room for at least `classes` of them."""
        classes, width = max(classes, int(y.max(initial=-1)) + 1), x.shape[1]
        sums, products = np.zeros((classes, width)), np.zeros((width, width))
        for start in range(0, len(x), BLOCK):
            block, codes = x[start : start + BLOCK].astype(np.float64), y[start : start + BLOCK]
            for code in np.unique(codes):
                sums[code] += block[codes == code].sum(axis=0)
            products += block.T @ block
        return cls(np.bincount(y, minlength=classes).astype(np.float64), sums, products)

    def __add__(self, other: "Moments") -> "Moments":
        """A code means the same class on both sides. One side may have more classes."""
        classes = max(len(self.counts), len(other.counts))
        counts, sums = np.zeros(classes), np.zeros((classes, self.sums.shape[1]))
        for part in (self, other):
            counts[: len(part.counts)] += part.counts
            sums[: len(part.sums)] += part.sums
        return Moments(counts, sums, self.products + other.products)

    @property
    def means(self) -> np.ndarray:
        """Of each class; zero for one with no rows."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def mean(self) -> np.ndarray:
        return self.sums.sum(axis=0) / self.counts.sum()

    @property
    def scatter(self) -> np.ndarray:
        """The sum of squares and products about the overall mean."""
        return self.products - self.counts.sum() * np.outer(self.mean, self.mean)

    @property
    def within(self) -> np.ndarray:
        """The sum of squares and products about each row's class mean."""
        return self.products - self.sums.T @ self.means

    def nearest_mean(self) -> Linear:
        """Scores that are highest for the class whose mean is nearest in Euclidean distance."""
        return self._head(self.means.T, -0.5 * (self.means**2).sum(axis=1))

    def ridge(self, penalty: float) -> Linear:
        """Least squares on one-hot labels, with `penalty` times the squared weights and a free intercept."""
        from scipy import linalg

        system = self.scatter
        system[np.diag_indices_from(system)] += penalty
        weights = linalg.cho_solve(linalg.cho_factor(system), (self.sums - np.outer(self.counts, self.mean)).T)
        return self._head(weights, self.counts / self.counts.sum() - self.mean @ weights)

    def _head(self, weights: np.ndarray, bias: np.ndarray) -> Linear:
        return Linear(weights, np.where(self.counts > 0, bias, -np.inf))
