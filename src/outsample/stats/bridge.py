"""Two embedding spaces: how alike their geometries are, a map that joins them, and retrieval across it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from outsample.stats import classwise, intervals
from outsample.stats.intervals import Spread, Units
from outsample.stats.readout import Affine, unit

# Of the mean variance. The first space is whitened much, a little or hardly; the second gives the ridge its penalty.
WHITENINGS, PENALTIES = (100.0, 3.0, 0.3), (3.0, 0.3, 0.03)
FEWEST_ITEMS = 6  # the unbiased estimate needs four, and its jackknife more


def gram(x: np.ndarray) -> np.ndarray:
    """Inner products about the mean, with the diagonal at zero as the unbiased estimate wants it."""
    x = x - x.mean(axis=0)
    found = (x @ x.T).astype(float)
    np.fill_diagonal(found, 0)
    return found


def _hsic(first: np.ndarray, second: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Song et al. (2012), but for a constant factor, on the items that each column of `kept` marks."""
    n, a, b = kept.sum(axis=0), kept * (first @ kept), kept * (second @ kept)
    products = (kept * ((first * second) @ kept)).sum(axis=0)
    return products + a.sum(axis=0) * b.sum(axis=0) / (n - 1) / (n - 2) - 2 * (a * b).sum(axis=0) / (n - 2)


def alignment(first: np.ndarray, second: np.ndarray, units: Units) -> Spread:
    """The debiased linear CKA of two `gram` matrices: 0 for unrelated spaces of any width, and 1 for the same one."""
    spreads = []
    for block in units.blockings():
        kept = (block[:, None] != np.arange(-1, block.max() + 1)).astype(float)
        with np.errstate(all="ignore"):
            found = _hsic(first, second, kept) / np.sqrt(_hsic(first, first, kept) * _hsic(second, second, kept))
        found = np.where((kept.sum(axis=0) > 3) & np.isfinite(found), found.clip(-1, 1), math.nan)
        spreads.append(intervals.from_replicates(float(found[0]), found[1:]))
    return intervals.widest(spreads)


def alignment_p_value(first: np.ndarray, second: np.ndarray, seed: int) -> float:
    """By shuffling which item of one space goes with which of the other."""
    a, b, n = first.sum(axis=0), second.sum(axis=0), len(first)

    def statistic(order: np.ndarray) -> float:
        return float(np.vdot(first, second[order][:, order]) - 2 * a @ b[order] / (n - 2))

    return classwise.p_value(statistic, n, seed)


class Bridge(NamedTuple):
    """Each space's way into the one that they share."""

    left: Affine
    right: Affine

    def cosines(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return unit(self.left(x)) @ unit(self.right(t)).T


def bridges(x: np.ndarray, t: np.ndarray) -> Iterator[Bridge]:
    """Ridge regressions from `t` to the whitened `x`, from the most cautious on.

    Mapping the other way would make a few items the neighbours of everything (Shigeto et al., 2015).
    """
    centres = [part.mean(axis=0) for part in (x, t)]
    x, t = (x - centres[0]).astype(float), (t - centres[1]).astype(float)
    (x_values, x_axes), (t_values, t_axes) = (np.linalg.eigh(part.T @ part) for part in (x, t))
    products = t_axes.T @ (t.T @ x) @ x_axes
    maps = [t_axes @ (products / (t_values + share * t_values.mean() + 1e-30)[:, None]) for share in PENALTIES]
    for share in WHITENINGS:
        scale = 1 / np.sqrt(x_values / (x_values.mean() or 1) + share)
        for found in maps:
            yield Bridge(Affine.about(centres[0], x_axes * scale), Affine.about(centres[1], found * scale))


def reciprocal_ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of each row's true column. A tie counts against it."""
    return 1 / (scores >= scores[np.arange(len(truth)), truth][:, None]).sum(axis=1)


def ranked(scores: np.ndarray, right: np.ndarray, seed: int) -> np.ndarray:
    """For each query, whether its first, second, ... answer is right. Ties fall at random, not by the rows' order."""
    order = np.random.default_rng(seed).permutation(scores.shape[1])
    return np.take_along_axis(right[:, order], np.argsort(-scores[:, order], axis=1, kind="stable"), axis=1)


def recall_by_chance(right: np.ndarray, k: int) -> float:
    """That k answers drawn at random hold a right one."""
    pool, drawn = right.shape[1], np.arange(k)
    return float(np.mean(1 - ((pool - right.sum(axis=1, keepdims=True) - drawn).clip(0) / (pool - drawn)).prod(axis=1)))
