"""The ways to cross-validate: at random, by group, by region, and forward in time.

Each scheme also keeps apart whatever the ones before it do, so the last that applies is the strictest.
"""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data.regions import regions
from outsample.data.samples import Samples
from outsample.data.splits import FOLDS, Fold, deal, stretches
from outsample.stats.intervals import Units

REGIONS = 15  # few, so that most rows lie far from a border, yet enough for an interval
ENOUGH_GROUPS = 200


@dataclass(frozen=True)
class Scheme:
    """Folds hold rows of the samples, and the arrays have an entry for every one of those."""

    name: str
    folds: list[Fold]
    units: Units
    lots: np.ndarray  # what more data would come in: rows, groups or regions


def schemes(samples: Samples, rows: np.ndarray, seed: int) -> list[Scheme]:
    """Those that these rows allow, the strictest last."""
    constraints, units = samples.constraints(rows), samples.units
    copies, apart = samples.inputs.copy_keys()[rows], [constraints.clusters]
    found = []

    def add(name: str, folds: list[Fold], lots: np.ndarray) -> None:
        if folds := [Fold(rows[train], rows[test]) for train, test in folds if len(train) and len(test)]:
            found.append(Scheme(name, folds, units, lots))

    add("random", replace(constraints, clusters=copies).folds(seed), samples.everything)
    if samples.group is not None:
        add("group", constraints.folds(seed), samples.group)
    if samples.coordinates is not None:
        region = np.zeros(len(samples), int)
        region[rows] = regions(samples.coordinates[rows], REGIONS, seed)
        if region.any():
            units = replace(units, group=region)
            folds = replace(constraints, strata=np.zeros(len(rows), int), clusters=region[rows]).folds(seed)
            add("space", _kept_apart(folds, constraints.clusters, seed), region)
            apart.append(region[rows])
    if samples.time is not None:
        stretch = stretches(samples.time[rows], [1] * (FOLDS + 1))
        folds = [Fold(np.flatnonzero(stretch < s), np.flatnonzero(stretch == s)) for s in np.unique(stretch)[1:]]
        for clusters in apart:
            folds = _kept_apart(folds, clusters, seed)
        add("time", folds, samples.everything)
    return found


def _kept_apart(folds: list[Fold], clusters: np.ndarray, seed: int) -> list[Fold]:
    """The folds without the training rows whose cluster is tested.

    Where clusters run through all folds, as patients do through time, that would leave little to train on. Each fold
    then tests another fifth of the clusters, and trains on the rest.
    """
    if (clusters == clusters[0]).all():
        return folds

    def purged(train: np.ndarray, test: np.ndarray) -> Fold:
        return Fold(train[~np.isin(clusters[train], clusters[test])], test)

    whole = [purged(*fold) for fold in folds]
    if 2 * sum(len(fold.train) for fold in whole) >= sum(len(fold.train) for fold in folds):
        return whole
    part = deal(np.zeros(len(clusters), int), clusters, [1] * FOLDS, seed)
    return [purged(train, test[part[test] == turn % (part.max() + 1)]) for turn, (train, test) in enumerate(folds)]


def thinned(samples: Samples, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most this many of the rows, from the whole span of time. Groups stay whole where enough of them fit."""
    rng = np.random.default_rng(seed)
    if len(rows) > most and samples.group is not None:
        groups = rng.permutation(np.unique(samples.group[rows]))
        rows = rows[np.isin(samples.group[rows], groups[: max(ENOUGH_GROUPS, len(groups) * most // len(rows))])]
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def shrunk(samples: Samples, scheme: Scheme, train: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A share of some training rows: the latest in time, else whole lots. A smaller share lies within a larger."""
    count = max(round(share * len(train)), 1)
    if scheme.name == "time" and samples.time is not None:
        return np.sort(train[np.argsort(samples.time[train], kind="stable")[-count:]])
    lots, lot = np.unique(scheme.lots[train], return_inverse=True)
    return np.sort(train[np.argsort(np.random.default_rng(seed).permutation(len(lots))[lot], kind="stable")[:count]])


def ignores(samples: Samples, fold: Fold, scheme: str) -> bool:
    """Whether a split mixes what this scheme keeps apart."""
    train, test = fold
    if not len(train) or not len(test):
        return False
    if scheme == "group" and samples.group is not None:
        return bool(np.isin(samples.group[test], samples.group[train]).mean() > 0.5)
    if scheme == "time" and samples.time is not None:
        return bool((samples.time[test] < samples.time[train].max()).mean() > 0.5)
    if scheme == "space" and samples.coordinates is not None:
        from scipy.spatial import KDTree

        # In a split that takes no notice of place, test rows lie as near to training rows as those do to each other.
        places, tree = samples.coordinates, KDTree(np.unique(samples.coordinates[train], axis=0))
        across = tree.query(places[test[:: 1 + len(test) // 1000]])[0]
        within = tree.query(places[train[:: 1 + len(train) // 1000]], k=2)[0][:, 1]
        shared = len(train) > 2 * tree.n  # rows come in sites, so a training row's nearest is at its own
        return bool(np.median(across) <= (0 if shared else 2 * np.median(within)))
    return False
