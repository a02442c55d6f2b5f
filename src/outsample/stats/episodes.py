"""Few-shot episodes drawn from a pool of rows, and the uncertainty that the pool leaves however many are drawn."""

import math
from dataclasses import dataclass

import numpy as np

from outsample.exhibits import Estimate
from outsample.stats import intervals
from outsample.stats.intervals import FEWEST_UNITS, Spread, Units

SHUFFLES = 64
IMBALANCE = 2.0  # the Dirichlet parameter of the queries' class shares, as in Veilleux et al. (2021)


@dataclass(frozen=True)
class Episodes:
    """Each array has a row for each episode."""

    classes: np.ndarray  # episodes x ways
    support: np.ndarray  # positions in the pool, one way's after another's
    queries: np.ndarray
    truth: np.ndarray  # each query's way

    @property
    def ways(self) -> int:
        return self.classes.shape[1]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, part: slice) -> "Episodes":
        return Episodes(self.classes[part], self.support[part], self.queries[part], self.truth[part])


def random_classes(classes: int, ways: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((count, classes)).argsort(axis=1)[:, :ways]


def alike_classes(x: np.ndarray, labels: np.ndarray, ways: int, count: int) -> np.ndarray:
    """Each class in turn, with those whose means are nearest to its own."""
    means = np.array([x[labels == code].mean(axis=0) for code in range(labels.max() + 1)])
    distances = np.square(means).sum(axis=1) - 2 * means @ means.T
    np.fill_diagonal(distances, -np.inf)
    return distances.argsort(axis=1, kind="stable")[np.arange(count) % len(means), :ways]


def draw(
    labels: np.ndarray,
    half: np.ndarray,
    classes: np.ndarray,
    shots: int,
    queries: int,
    rng: np.random.Generator,
    *,
    balanced: bool = True,
) -> Episodes:
    """An episode for each row of `classes`. Its support comes from one half of the pool and its queries from the other.

    The halves share no group or copy, so no query is helped by its twin. Imbalanced queries repeat rows when a class
    has too few.
    """
    (count, ways), cell = classes.shape, 2 * labels + half
    sizes = np.bincount(cell)
    starts = np.cumsum(sizes) - sizes
    # A run of rows from one of a few shuffles is a sample without replacement, and far cheaper than a shuffle each.
    shuffles = (cell + rng.random((SHUFFLES, len(cell)))).argsort(axis=1)
    side = rng.integers(2, size=(count, 1))

    def rows(way: np.ndarray, side: np.ndarray) -> np.ndarray:
        cells = 2 * classes + side
        shuffle, offset = rng.integers(SHUFFLES, size=cells.shape), rng.integers(sizes[cells])
        cells, shuffle, offset = (np.take_along_axis(part, way, 1) for part in (cells, shuffle, offset))
        return shuffles[shuffle, starts[cells] + (offset + np.arange(way.shape[1])) % sizes[cells]]

    counts = (
        np.full((count, ways), queries)
        if balanced
        else rng.multinomial(ways * queries, rng.dirichlet([IMBALANCE] * ways, count))
    )
    truth = np.repeat(np.tile(np.arange(ways), count), counts.ravel()).reshape(count, -1)
    return Episodes(
        classes, rows(np.tile(np.arange(ways).repeat(shots), (count, 1)), side), rows(truth, 1 - side), truth
    )


def accuracy(episodes: Episodes, predicted: np.ndarray, units: Units, *, new_classes: bool = True) -> Estimate:
    """With an interval for new rows and, where there are enough to tell, for new classes like these."""
    hits = predicted == episodes.truth
    spreads = [_over_rows(episodes, hits, units)]
    if new_classes and len(np.unique(episodes.classes)) >= FEWEST_UNITS:
        spreads.append(_over_classes(episodes, hits, predicted))
    rows = int(np.count_nonzero(np.bincount(episodes.queries.ravel())))
    found = [intervals.bounded(spread, rows) for spread in spreads]
    if any(part.low is None for part in found):
        return Estimate(found[0].value)
    _, lows, highs = np.array(found, float).T
    return Estimate(found[0].value, float(lows.min()), float(highs.max()))


def _over_rows(episodes: Episodes, hits: np.ndarray, units: Units) -> Spread:
    """A row moves the accuracy in two roles: as a query by its own hits, and as support by its episodes' scores."""
    value, shots = float(hits.mean()), episodes.support.shape[1]
    as_query = np.bincount(episodes.queries.ravel(), (hits - value).ravel(), units.n) / hits.size
    luck = (hits.mean(axis=1) - value) / len(hits)
    as_support = np.bincount(episodes.support.ravel(), luck.repeat(shots), units.n)
    spreads = []
    for block in units.blockings():
        query, support = np.bincount(block, as_query), np.bincount(block, as_support)
        # Every row of a support is credited with the same episode's luck, which is to be counted once.
        repeated = (shots - 1) * (luck @ luck) * (1 - 1 / len(query))
        variance = max(np.square(query + support).sum() - repeated, query @ query + luck @ luck)
        error = math.sqrt(variance * len(query) / (len(query) - 1)) if len(query) >= FEWEST_UNITS else math.nan
        spreads.append(Spread(value, error, len(query)))
    return intervals.widest(spreads)


def _over_classes(episodes: Episodes, hits: np.ndarray, predicted: np.ndarray) -> Spread:
    """A mistake involves two classes, the true one and the one that it was taken for, and leaves with either."""
    true, said = (np.take_along_axis(episodes.classes, way, 1) for way in (episodes.truth, predicted))
    size = episodes.classes.max() + 1
    asked = np.bincount(true.ravel(), minlength=size)
    involved = np.bincount(true[~hits], minlength=size) + np.bincount(said[~hits], minlength=size)
    value, count = float(hits.mean()), int(np.count_nonzero(asked))
    influence = (involved - 2 * (1 - value) * asked) / hits.size
    return Spread(value, math.sqrt(influence @ influence * count / (count - 1)), count)
