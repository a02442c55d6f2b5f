"""Intervals and tests for any statistic, by a jackknife over the units that are independent.

The jackknife serves every case: the percentile bootstrap is too narrow with few groups, and needs ten times the
evaluations with many.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from outsample.exhibits import Estimate

FEWEST_UNITS = 5
MOST_BLOCKS = 100
TIME_BLOCKS = 8  # few and long, so that neighbouring blocks are nearly independent even when errors persist

Statistic = Callable[[np.ndarray], float]  # of the positions of the rows that are kept


@dataclass(frozen=True)
class Units:
    """How rows depend on each other: through a shared group, through nearness in time, both or neither."""

    n: int
    group: np.ndarray | None = None
    time: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Units":
        """The units of the rows at these positions."""
        return Units(len(rows), *(None if column is None else column[rows] for column in (self.group, self.time)))

    @property
    def independent(self) -> bool:
        return self.group is None and self.time is None

    def blockings(self) -> list[np.ndarray]:
        """For each kind of dependence, every row's block (0, 1, ...). Blocks are left out one at a time."""
        found = []
        if self.time is not None:
            moments, moment, counts = np.unique(self.time, return_inverse=True, return_counts=True)
            stretch = (np.cumsum(counts) - counts) * TIME_BLOCKS // max(self.n, 1)
            block = moment if len(moments) <= TIME_BLOCKS else np.unique(stretch, return_inverse=True)[1][moment]
            # A few shared dates, such as years, are too coarse to make neighbours of rows.
            if len(np.unique(block)) >= FEWEST_UNITS:
                found.append(block)
        if self.group is not None or not found:
            unit = np.arange(self.n) if self.group is None else np.unique(self.group, return_inverse=True)[1]
            # A fixed shuffle keeps a periodic row order from lining up with the blocks.
            found.append((np.random.default_rng(0).permutation(unit.max(initial=-1) + 1) % MOST_BLOCKS)[unit])
        return found


@dataclass(frozen=True)
class Spread:
    """A statistic with its standard error, which is NaN where there are too few units to tell."""

    value: float
    error: float = math.nan
    units: int = 0
    bias: float = 0.0

    @property
    def known(self) -> bool:
        return math.isfinite(self.error)

    def margin(self, tail: float = 0.025) -> float:
        return float(special.stdtrit(self.units - 1, 1 - tail) * self.error) if self.known else math.inf

    def estimate(self, lowest: float = -math.inf, highest: float = math.inf) -> Estimate:
        if not self.known:
            return Estimate(self.value)
        return Estimate(self.value, max(lowest, self.value - self.margin()), min(highest, self.value + self.margin()))

    def above(self, level: float, alpha: float) -> bool:
        """Whether a one-sided test at `alpha` finds the statistic above `level`."""
        return self.value - self.margin(alpha) > level

    def __neg__(self) -> "Spread":
        return Spread(-self.value, self.error, self.units, -self.bias)

    def __sub__(self, other: "Spread") -> "Spread":
        """The difference from a statistic of other, independent rows."""
        return Spread(self.value - other.value, math.hypot(self.error, other.error), min(self.units, other.units))


def from_replicates(value: float, replicates: np.ndarray) -> Spread:
    """The jackknife's summary of a statistic and its values with each block left out."""
    count = len(replicates)
    if count < FEWEST_UNITS or not np.isfinite(replicates).all():
        return Spread(value)
    # Centring on the full statistic, not on the replicates' mean, errs on the wide side with uneven groups.
    error = math.sqrt((count - 1) * np.mean((replicates - value) ** 2))
    return Spread(value, error, count, (count - 1) * float(replicates.mean() - value))


def widest(spreads: list[Spread]) -> Spread:
    return max(spreads, key=Spread.margin)


def jackknife(statistic: Statistic, units: Units) -> Spread:
    value = float(statistic(np.arange(units.n)))
    if not math.isfinite(value):
        return Spread(value)
    spreads = []
    for block in units.blockings():
        count = block.max(initial=-1) + 1
        left_out = range(count if count >= FEWEST_UNITS else 0)
        spreads.append(from_replicates(value, np.array([statistic(np.flatnonzero(block != b)) for b in left_out])))
    return widest(spreads)


def binomial(share: float, n: float) -> Estimate:
    """The Clopper-Pearson interval, which never covers less than 95%. `n` may be an effective size."""
    hits = share * n
    low = special.betaincinv(hits, n - hits + 1, 0.025) if share > 0 else 0.0
    high = special.betaincinv(hits + 1, n - hits, 0.975) if share < 1 else 1.0
    return Estimate(float(share), float(low), float(high))


def bounded(spread: Spread, support: float) -> Estimate:
    """The interval of a score between 0 and 1 that rests on `support` rows (Korn and Graubard, 1998).

    A symmetric interval shrinks to nothing at a perfect score. This one finds the number of independent rows that
    would give the same variance, and takes their binomial interval.
    """
    if not spread.known:
        return Estimate(spread.value)
    share = min(max(spread.value, 0.0), 1.0)
    # With no variance seen, all that is known is that each unit scored the same.
    certain = support if spread.units >= MOST_BLOCKS else min(support, spread.units)
    size = (share * (1 - share) + 1 / support) / (spread.error**2 + 1 / (support * certain))
    return binomial(share, size * (special.ndtri(0.975) / special.stdtrit(spread.units - 1, 0.975)) ** 2)


def skewed(spread: Spread, ceiling: float | None = None) -> Estimate:
    """The interval of an error, or of a score that is `ceiling` less an error, taken on the log scale.

    Errors have a long upper tail, which a sample usually misses, so a symmetric interval would flatter.
    """
    error = spread.value if ceiling is None else ceiling - spread.value
    if not spread.known or error <= 0:
        return spread.estimate()
    margin = spread.margin() * (1 + 2.5 / spread.units)  # skew costs a t interval coverage in proportion to 1 / units
    low = max(min(error * math.exp(-margin / error), error - margin), 0.0)
    high = error * math.exp(min(margin / error, 5.0))
    return (
        Estimate(spread.value, low, high) if ceiling is None else Estimate(spread.value, ceiling - high, ceiling - low)
    )


def share(hits: np.ndarray, units: Units) -> Estimate:
    """The share of true values, with its interval."""
    if not len(hits):
        return Estimate(math.nan)
    if units.independent:
        return binomial(float(hits.mean()), len(hits))
    return bounded(mean(hits, units), len(hits))


def mean(values: np.ndarray, units: Units) -> Spread:
    """The jackknife of a mean, from block sums. Leaving out single rows gives the usual standard error."""
    if units.independent and units.n >= FEWEST_UNITS:
        return Spread(float(values.mean(dtype=np.float64)), float(values.std(ddof=1)) / math.sqrt(units.n), units.n)
    total, spreads = float(values.sum(dtype=np.float64)), []
    for block in units.blockings():
        rest = np.maximum(units.n - np.bincount(block), 1)
        spreads.append(from_replicates(total / units.n, (total - np.bincount(block, values)) / rest))
    return widest(spreads)
