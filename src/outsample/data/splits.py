"""The names of splits, and seeded splits that keep related rows on one side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from outsample.data import labels
from outsample.errors import InputError

NAMES = ("train", "validation", "test", "unused")
TRAIN, VALIDATION, TEST, UNUSED = range(4)
UNKNOWN = -1

_SPELLINGS = {
    TRAIN: ("train", "training"),
    VALIDATION: ("val", "valid", "validation", "validate", "dev", "development"),
    TEST: ("test", "testing", "eval", "evaluation", "holdout", "heldout"),
    UNUSED: ("unused",),
}
FOLDS = 5
FEW_GROUPS = 150  # below this, a fifth of the groups is under 30, and one holdout is mostly luck
_MOST_LOTS = 500


def code(name: object) -> int | None:
    word = re.sub(r"[\W_]|(set|data|split)$", "", labels.key(name))
    return next((split for split, spellings in _SPELLINGS.items() if word in spellings), None)


def read_splits(column: pd.Series, source: str) -> np.ndarray:
    cells, names = labels.encode(column)
    if not names:
        return np.full(len(column), UNKNOWN)
    codes = [code(name) for name in names]
    if None in codes:
        raise InputError(
            f"{source} has a split called {names[codes.index(None)]!r} in column {column.name!r}. "
            f"Use train, validation, test or unused, or pass --drop {column.name} to ignore the column."
        )
    if (cells < 0).any():
        raise InputError(f"Row {np.argmin(cells) + 1} of {source} has no split. Give every row one, or none.")
    return np.array(codes)[cells]


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def linked(keys: Sequence[np.ndarray], pairs: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """A number for each row, shared by all rows that any chain of equal keys or listed pairs connects."""
    from scipy.sparse import coo_array, csgraph

    rows = np.arange(len(keys[0]))
    edges = [] if pairs is None else [pairs]
    for key in keys:
        _, first, same = np.unique(key, return_index=True, return_inverse=True)
        edges.append((rows, first[same]))
    ends = tuple(np.concatenate(side) for side in zip(*edges, strict=True))
    return csgraph.connected_components(coo_array((np.ones(len(ends[0]), bool), ends), (len(rows),) * 2), False)[1]


def deal(strata: np.ndarray, clusters: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each row's part. Clusters stay whole, and each stratum is divided as nearly in `shares` as they allow."""
    rng = np.random.default_rng(seed)
    cluster = pd.factorize(clusters)[0]
    count, sizes = cluster.max() + 1, np.bincount(strata)
    # A cluster counts towards its rarest stratum, which is the one that most needs spreading.
    rarity = np.argsort(np.argsort(sizes, kind="stable"))
    stratum = np.full(count, len(sizes))
    np.minimum.at(stratum, cluster, rarity[strata])

    # Many clusters are tied into lots first, which keeps the loop below short on a million rows.
    order = rng.permutation(count)
    order = order[np.argsort(stratum[order], kind="stable")]
    rank = np.empty(count, int)
    rank[order] = np.arange(count) - np.searchsorted(stratum[order], stratum[order])
    lots, lot = np.unique((stratum * _MOST_LOTS + rank % _MOST_LOTS)[cluster], return_inverse=True)
    weights = np.bincount(lot)

    order = rng.permutation(len(lots))
    order = order[np.argsort(-np.floor(np.log2(weights[order])), kind="stable")]  # the large first, to even out after
    share = np.array(shares, float)
    filled, total, part = np.zeros((len(sizes), len(share))), np.zeros(len(share)), np.empty(len(lots), int)
    for index in order:
        row, weight = filled[lots[index] // _MOST_LOTS], weights[index]
        part[index] = np.argmin((row + weight / 2 + 1e-9 * total) / share)
        row[part[index]] += weight
        total[part[index]] += weight
    return part[lot]


def stretches(time: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Each row's part in time order. Rows of one moment stay together."""
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    middle = (np.cumsum(counts) - counts / 2) / len(time)
    part = np.searchsorted(np.cumsum(shares)[:-1] / sum(shares), middle)
    if len(counts) > 1:
        part[0], part[-1] = 0, len(shares) - 1
    return part[moment]


@dataclass(frozen=True)
class Constraints:
    """What a split of some rows has to respect."""

    strata: np.ndarray
    clusters: np.ndarray  # groups and copies
    time: np.ndarray | None = None
    grouped: bool = False

    def folds(self, seed: int, count: int = FOLDS) -> list[Fold]:
        """Every cluster is tested once."""
        part = deal(self.strata, self.clusters, [1.0] * count, seed)
        return _usable([Fold(np.flatnonzero(part != fold), np.flatnonzero(part == fold)) for fold in range(count)])

    def holdout(self, seed: int) -> list[Fold]:
        """The split that a score rests on: a fifth of the rows, or every fold in turn where groups are few."""
        if self.time is not None:
            late = stretches(self.time, [FOLDS - 1, 1]) == 1
            if self.grouped and np.isin(self.clusters[late], self.clusters[~late]).any():
                return _usable([Fold(train[~late[train]], test[late[test]]) for train, test in self.folds(seed)])
            return _usable([Fold(np.flatnonzero(~late), np.flatnonzero(late))])
        if self.grouped and len(np.unique(self.clusters)) < FEW_GROUPS:
            return self.folds(seed)
        test = deal(self.strata, self.clusters, [FOLDS - 1, 1], seed) == 1
        return _usable([Fold(np.flatnonzero(~test), np.flatnonzero(test))])


def _usable(folds: list[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.train) and len(fold.test)]
