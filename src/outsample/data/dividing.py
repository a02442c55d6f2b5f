"""A train, validation and test split in which nothing leaks."""

import numpy as np
import pandas as pd

from outsample.data.splits import TEST, TRAIN, UNUSED, deal, stretches

ROUNDS = 80


def divide(
    strata: np.ndarray, clusters: np.ndarray, time: np.ndarray | None, unseen: np.ndarray, shares: np.ndarray, seed: int
) -> np.ndarray:
    """Each row's split. `shares` are those of train, validation and test, among the rows that are not `unseen`.

    No cluster is on two sides, no side is older than the one before, and only the test side holds an unseen row. A row
    that would break one of these rules is unused.
    """
    wanted = shares * np.count_nonzero(~unseen)
    # Unseen rows take their clusters along to the test side, unless that costs the training side half its rows.
    tied = np.isin(clusters, clusters[unseen]) & ~unseen
    tied &= tied.sum() <= wanted[TEST] + wanted[TRAIN] / 2
    if time is None:
        wanted[TEST] = max(wanted[TEST] - tied.sum(), 0)
    free, sides = ~unseen & ~tied, np.flatnonzero(wanted)

    split = np.full(len(strata), TEST)
    if time is None:
        split[free] = sides[_dealt(strata[free], clusters[free], list(wanted[sides]), seed)]
    else:
        part = _in_time(clusters[free], time[free], wanted[sides] / wanted.sum(), seed)
        split[free] = np.append(sides, UNUSED)[part]
        split[tied & (time < time[split < TEST].max(initial=-np.inf))] = UNUSED
    split[unseen & np.isin(clusters, clusters[split < TEST])] = UNUSED
    return split


def _dealt(strata: np.ndarray, clusters: np.ndarray, shares: list[float], seed: int) -> np.ndarray:
    """Each row's part. None stays empty while another has a cluster to spare."""
    part = deal(strata, clusters, shares, seed)
    if len(np.unique(part)) < len(shares):  # every stratum is too small to spare a cluster
        part = deal(np.zeros(len(part), int), clusters, shares, seed)
    for empty in np.setdiff1d(np.arange(len(shares)), part):
        held = [np.unique(clusters[part == side], return_counts=True) for side in range(len(shares))]
        names, sizes = max(held, key=lambda found: len(found[0]))
        if len(names) > 1:
            part[clusters == names[sizes.argmin()]] = empty
    return part


def _in_time(clusters: np.ndarray, time: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Each row's part, or -1. A cluster that spans several stretches of time keeps its rows in one of them."""
    cluster, tries = pd.factorize(clusters)[0], []
    # Where every cluster spans the whole time, a part's size is its share of the time times its share of the
    # clusters, and the cuts are best placed by the roots of the shares.
    for power in (1, 0.75, 0.5):
        part = stretches(time, list(shares**power))
        counts = np.zeros((cluster.max() + 1, len(shares)))
        np.add.at(counts, (cluster, part), 1)
        part = np.where(part == _homes(counts, shares, seed)[cluster], part, -1)
        if (part >= 0).all():
            return part
        tries.append(part)
    return max(tries, key=lambda part: _fullness(np.bincount(part + 1, minlength=len(shares) + 1)[1:], shares))


def _fullness(sizes: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """How well the neediest part is filled, and then all of them."""
    return (sizes / shares).min(), sizes.sum()


def _homes(counts: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Each cluster goes where its rows are worth most, and a part that is short of rows raises its price for them."""
    homes, torn = counts.argmax(axis=1), np.count_nonzero(counts, axis=1) > 1
    settled, counts = counts[~torn].sum(axis=0), counts[torn]
    worth = counts * np.random.default_rng(seed).uniform(0.8, 1.2, counts.shape)  # so that equals do not move as one
    prices, best = np.ones(len(shares)), (-1.0, 0.0)
    for step in range(ROUNDS):
        choice = (worth * prices).argmax(axis=1)
        sizes = settled + np.bincount(choice, counts[np.arange(len(counts)), choice], len(shares))
        if _fullness(sizes, shares) > best:
            homes[torn], best = choice, _fullness(sizes, shares)
        prices[np.argmin(sizes / shares)] *= 1 + 4 / (step + 4)
    return homes
