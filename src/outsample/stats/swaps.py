"""Pairing rows so that one can lend a part of itself to another, and the error of what is measured on such pairs."""

from collections.abc import Callable, Sequence

import numpy as np

from outsample.stats.intervals import Spread, Units, mean, widest

BANDS = 5  # of a regression target, which then stand in for classes


def kinds(y: np.ndarray) -> np.ndarray:
    """A number for each row, equal where the class, the set of labels or the band of values is."""
    if y.dtype.kind == "f":
        return np.searchsorted(np.sort(y), y) * BANDS // len(y)
    return np.unique(y, axis=0, return_inverse=True)[1].ravel()


def donors(kind: np.ndarray, fold: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each row, another of its kind and one of another kind, or -1. Each lends as seldom as can be.

    Both are of its own fold: a model may know its training rows by heart, backgrounds and all.
    """
    same, other = np.full((2, len(kind)), -1)
    for number in np.unique(fold):
        rows = rng.permutation(np.flatnonzero(fold == number))
        lent = np.zeros(len(kind), int)
        for value in rng.permutation(np.unique(kind[rows])):
            mine, rest = rows[kind[rows] == value], rng.permutation(rows[kind[rows] != value])
            if len(mine) > 1:
                same[mine] = np.roll(mine, 1)
            if len(rest):
                other[mine] = np.resize(rest[np.argsort(lent[rest], kind="stable")], len(mine))
                np.add.at(lent, other[mine], 1)
    return same, other


def lent(kind: np.ndarray, theirs: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Like `donors`, from other rows whose kinds are `theirs`. These are numbered on from the last of `kind`."""
    found = np.full((2, len(kind)), -1)
    for value in np.unique(kind):
        for side, lenders in zip(found, (theirs == value, theirs != value), strict=True):
            if lenders.any():
                side[kind == value] = len(kind) + np.resize(
                    rng.permutation(np.flatnonzero(lenders)), sum(kind == value)
                )
    return found[0], found[1]


def link(x: np.ndarray, kind: np.ndarray, units: Units) -> Spread:
    """How much oftener than by chance a row's nearest neighbour outside its group is of its kind."""
    group = np.arange(len(x)) if units.group is None else units.group
    distances = np.where(group[:, None] == group, np.inf, np.square(x).sum(axis=1) - 2 * x @ x.T)
    return mean((kind[distances.argmin(axis=1)] == kind) - np.bincount(kind)[kind] / len(kind), units)


def paired(measure: Callable[[Units], Spread], units: Units, sources: Sequence[np.ndarray]) -> Spread:
    """Pairs that share a row in any part are not independent: the widest error over the parts is taken."""
    unit = np.arange(units.n) if units.group is None else units.group
    return widest([measure(Units(len(rows), unit[rows], units.take(rows).time)) for rows in sources])
