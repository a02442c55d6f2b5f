"""Searching for the rows on which a model does badly. A column of `codes` gives each row's level, or -1."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

Slice = tuple[tuple[int, int], ...]  # conditions that all hold, each a column and a level

FEWEST_ROWS = 10
PAIRED_COLUMNS = 12
PRICE_OF_A_CONDITION = 1.15  # a second condition has to stand out this much more than one alone


def members(codes: np.ndarray, conditions: Slice) -> np.ndarray:
    return np.logical_and.reduce([codes[:, column] == level for column, level in conditions])


def weakest(codes: np.ndarray, surplus: np.ndarray, most: int, barred: Sequence[tuple[int, int]] = ()) -> list[Slice]:
    """The slices of one or two conditions whose `surplus` of error stands out most, leaving out repeats of one.

    `barred` lists pairs of columns, lower first, that are not to be combined.
    """
    surplus, sizes = surplus - surplus.mean(), codes.max(axis=0) + 2

    def standing(cells: np.ndarray, size: int) -> np.ndarray:
        counts = np.bincount(cells, minlength=size)
        z = np.bincount(cells, surplus, size) / np.sqrt(np.maximum(counts * (1 - counts / len(cells)), 1))
        return np.where((counts >= FEWEST_ROWS) & (counts <= len(cells) - FEWEST_ROWS), z, 0)

    alone = [standing(codes[:, column] + 1, size)[1:] for column, size in enumerate(sizes)]
    found: dict[Slice, float] = {
        ((column, int(level)),): z[level] for column, z in enumerate(alone) for level in np.flatnonzero(z > 0)
    }
    promising = np.argsort([-z.max(initial=0) for z in alone], kind="stable")[:PAIRED_COLUMNS]
    for a, b in combinations(sorted(promising.tolist()), 2):
        if (a, b) not in barred:
            z = standing((codes[:, a] + 1) * sizes[b] + codes[:, b] + 1, sizes[a] * sizes[b])
            z = z.reshape(sizes[a], sizes[b])[1:, 1:] / PRICE_OF_A_CONDITION
            if z.max(initial=0) > 0:
                first, second = divmod(int(z.argmax()), z.shape[1])
                found[(a, first), (b, second)] = z.max()

    chosen: list[Slice] = []
    taken = np.zeros(len(codes), bool)
    for conditions in sorted(found, key=lambda conditions: -found[conditions])[: 20 * most]:
        inside = members(codes, conditions)
        if len(chosen) < most and taken[inside].mean() < 0.5:
            chosen.append(conditions)
            taken |= inside
    return chosen


def additive_margin(codes: np.ndarray, truth: np.ndarray, *, exclusive: bool) -> np.ndarray:
    """How far each row is from the decision of an additive model of `truth`, which has a 0/1 column for each label.

    The audited model's own confidence would excuse any region where it knows that it fails. An additive model is
    unsure only where the columns' effects cancel, which is what it is to lie near a boundary.
    """
    from scipy import sparse

    starts = np.cumsum([0, *(codes.max(axis=0) + 2)])
    cells = (codes + 1 + starts[:-1]).ravel()
    x = sparse.csr_array((np.ones(codes.size), cells, np.arange(len(codes) + 1) * codes.shape[1]))
    usual = truth.mean(axis=0)
    shares = usual + x @ np.linalg.solve((x.T @ x).toarray() + 5 * np.eye(x.shape[1]), x.T @ (truth - usual))
    if not exclusive:
        return np.abs(shares - 0.5).mean(axis=1)
    top = np.partition(shares, -2, axis=1)
    return top[:, -1] - top[:, -2]


def worst_mix(codes: np.ndarray, errors: np.ndarray, first: np.ndarray, ratio: float, seed: int) -> np.ndarray:
    """The rows of the worst reweighting of any one column's levels that raises no level's share more than `ratio`-fold.

    That reweighting gives equal weight to the worst levels, up to 1 / `ratio` of the rows, and none to the others.
    Each half chooses the column and the order of its levels for the other.
    """
    lot, kept = np.random.default_rng(seed).random(len(codes)), []

    def worst(column: int, judges: np.ndarray, rows: np.ndarray) -> np.ndarray:
        levels, size = codes[:, column] + 1, codes[:, column].max() + 2
        total, count = (np.bincount(levels[judges], weights, size) for weights in (errors[judges], None))
        means = (total + errors[judges].mean()) / (count + 1)
        return rows[np.lexsort((lot[rows], -means[levels[rows]]))[: int(np.ceil(len(rows) / ratio))]]

    for side in (first, ~first):
        judges, rows = np.flatnonzero(side), np.flatnonzero(~side)
        column = max(range(codes.shape[1]), key=lambda column: errors[worst(column, judges, judges)].mean())
        kept.append(worst(column, judges, rows))
    return np.sort(np.concatenate(kept))
