"""What a clustering's score on some rows says about new rows: its interval, and tests against chance or a rival."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from outsample.exhibits import Estimate
from outsample.stats.information import Contingency, xlogx
from outsample.stats.intervals import TIME_BLOCKS, Spread, Units, from_replicates, widest

UNLUCKY = 3.7  # an event seen 0 times may be expected this often, at the upper end of a 95% interval
FEWEST_LOTS = 12  # fewer match two classes perfectly by luck more than once in 2,000 tries
RIVALS = 4  # a shuffle test ends once this many shuffles score as well as the labels


class Agreement:
    """A fixed clustering set against the classes of the same rows."""

    def __init__(self, clusters: np.ndarray, labels: np.ndarray, units: Units) -> None:
        self.table, self.units = Contingency(clusters, labels), units
        self.blockings = units.blockings() if len(labels) else []
        self.replicates = [self.table.without_each(block) for block in self.blockings]

    @cached_property
    def nmi(self) -> Spread:
        return self._jackknife(self.table.nmi, [nmi for nmi, _ in self.replicates])

    @cached_property
    def ami(self) -> Spread:
        return self._jackknife(self.table.ami, [ami for _, ami in self.replicates])

    def minus(self, other: "Agreement") -> Spread:
        """The paired difference in AMI from another clustering of the same rows."""
        gaps = [ours - theirs for (_, ours), (_, theirs) in zip(self.replicates, other.replicates, strict=True)]
        spread = self._jackknife(self.table.ami - other.table.ami, gaps)
        # A clustering must not win by following the groups more closely.
        return replace(spread, error=math.hypot(spread.error, self.inflation - other.inflation))

    def _jackknife(self, value: float, replicates: list[np.ndarray]) -> Spread:
        spread = widest([from_replicates(value, values) for values in replicates] or [Spread(value)])
        # A perfect score shows no variance, yet no score is finer than one row.
        return replace(spread, error=math.hypot(spread.error, 1 / max(self.table.n, 1)))

    def interval(self, spread: Spread, between: tuple[float, float] | None = None) -> Estimate:
        """The 95% interval of a score whose centre is `spread.value`, or lies `between` two values.

        As in Wilson's interval, each end reaches further where the variance grows, away from 0 and from 1.
        """
        if not spread.known:
            return Estimate(spread.value)
        low, high = between or (spread.value, spread.value)
        entropy, margin = max(self.table.entropy, 0.1), spread.margin()
        others = max(len(self.table.class_sizes) - 1, 1)
        witnesses = min(int(kin.max()) + 1 for kin in self.kinships)
        wrong = min(UNLUCKY / witnesses, 0.5)
        unseen_errors = (special.entr(wrong) + special.entr(1 - wrong) + wrong * math.log(others)) / entropy
        unseen_signal = 2 * UNLUCKY / (self.effective_rows * entropy)
        down, up = unseen_errors * max(low, 0) ** 2 / 2, unseen_signal * (1 - high) ** 2 / 2
        low, high = low - down - math.hypot(margin, down), high + up + math.hypot(margin, up)
        # AMI is least at no information; twice that leaves room for new rows, whose chance level differs.
        floor = min(2 * self.table.scaled(0, self.table.chance), spread.value)
        return Estimate(spread.value, float(max(low, floor, -1)), float(min(high, 1)))

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Bounds on the centre of the AMI at any sample size, from this one's up.

        With few rows to a cell, AMI has a bias of either sign that no sample can reveal. Digamma in place of the
        logarithm (Grassberger, 1988) removes all of it but what hides in the cells seen once. Those may be all the
        confusions that there are, or a glimpse of errors scattered over every empty cell.
        """
        table = self.table
        clusters, classes, joint = (
            special.digamma(table.n) - sizes @ special.digamma(sizes) / table.n
            for sizes in (table.cluster_sizes, table.class_sizes, table.cell_sizes)
        )
        empty = len(table.cluster_sizes) * len(table.class_sizes) - len(table.cell_sizes)
        once = int(np.count_nonzero(table.cell_sizes == 1))
        scattered = once / table.n * math.log1p(empty / max(once, 1))
        entropy = max((clusters + classes) / 2, 1e-9)
        most = (clusters + classes - joint) / entropy
        least = min(table.ami, most - scattered / entropy) - self.inflation
        return float(max(least, min(table.ami, 0))), float(max(most, table.ami))

    @cached_property
    def inflation(self) -> float:
        """How much AMI owes to dependent rows, which match by chance as often as a smaller sample does."""
        if self.effective_rows >= self.table.n:
            return 0.0
        adjusted = self.table.scaled(self.table.information, self.table.chance_among(self.effective_rows))
        return max(self.table.ami - max(adjusted, 0), 0.0)

    @cached_property
    def effective_rows(self) -> float:
        """How many independent rows would make the table vary as much as these do (Rao and Scott, 1981)."""
        table, effect = self.table, 1.0
        for kin in [] if self.units.independent else self.kinships:
            # Pairs of rows with kin, class and cluster in common, beyond what the cell's share of the class explains.
            lot = np.unique(kin * len(table.class_sizes) + table.label, return_inverse=True)[1]
            _, alike, alike_sizes = np.unique(lot * table.n + table.cell, return_inverse=True, return_counts=True)
            lot_size, class_size = np.bincount(lot)[lot], table.class_sizes[table.label]
            within = (alike_sizes[alike] - 1) / np.maximum(lot_size - 1, 1)
            across = (table.cell_sizes[table.cell] - alike_sizes[alike]) / np.maximum(class_size - lot_size, 1)
            room = (lot_size - 1) @ (1 - across)
            correlation = (lot_size - 1) @ (within - across) / room if room > 0 else 1.0
            effect = max(effect, 1 + correlation * float(np.mean(lot_size - 1)))
        return table.n / effect

    @cached_property
    def kinships(self) -> list[np.ndarray]:
        """As `Units.blockings`, but with every group, or every independent row, a block of its own."""
        if self.units.group is not None:
            return [*self.blockings[:-1], np.unique(self.units.group, return_inverse=True)[1]]
        in_time = self.units.time is not None and self.blockings[0].max() < TIME_BLOCKS
        return self.blockings if in_time else [np.arange(self.table.n)]

    def above_chance(self, alpha: float) -> bool:
        """Whether the clusters tell something about the classes, by a one-sided test at level `alpha`.

        Half of `alpha` goes to the jackknife, which settles clear cases at once and has power with few groups; half
        goes to shuffling, which has power with few rows.
        """
        if min(len(self.table.cluster_sizes), len(self.table.class_sizes)) < 2:
            return False
        lots = [_Lots.of(self.table, kin) for kin in self.kinships]
        enough = all(len(lot.label) >= FEWEST_LOTS for lot in lots)
        # `inflation` is too rough to test on: a case is clear only if it would be so with twice as much.
        if enough and replace(self.ami, value=self.limits[0] - self.inflation).above(0, alpha / 2):
            return True
        if not self.units.independent:
            # Lots differ in size, and their shuffles alone can take a pattern in the sizes for one in the clusters.
            lots.append(_Lots.of(self.table, np.arange(self.table.n)))
        return all(lot.beat_shuffles(self.table, alpha / 2) for lot in lots)


@dataclass(frozen=True)
class _Lots:
    """The rows of one group and one class form a lot, which keeps one label through any shuffle.

    Lots trade labels within their group. Groups of a single class, and so independent rows, trade with each other.
    """

    of_row: np.ndarray
    label: np.ndarray
    pool: np.ndarray

    @staticmethod
    def of(table: Contingency, kin: np.ndarray) -> "_Lots":
        keys, of_row = np.unique(kin * len(table.class_sizes) + table.label, return_inverse=True)
        group, label = np.divmod(keys, len(table.class_sizes))
        return _Lots(of_row, label, np.where(np.bincount(group)[group] > 1, group, -1))

    def beat_shuffles(self, table: Contingency, alpha: float) -> bool:
        """A permutation test that stops as soon as it cannot pass (Besag and Clifford, 1991)."""
        rng, width = np.random.default_rng(0), len(table.class_sizes)
        cells, places = len(table.cluster_sizes) * width, np.argsort(self.pool, kind="stable")

        def information(labels: np.ndarray) -> np.ndarray:
            """Up to constants, for each row of `labels`, which has a column for each lot."""
            keys = cells * np.arange(len(labels))[:, None] + table.cluster * width + labels[:, self.of_row]
            counts = np.bincount(keys.ravel(), minlength=cells * len(labels)).reshape(len(labels), -1, width)
            return xlogx(counts).sum((1, 2)) - xlogx(counts.sum(1)).sum(1)

        observed, rivals = information(self.label[None])[0], 0
        left, batch = math.ceil(RIVALS / alpha), 16
        while left > 0 and rivals < RIVALS:
            labels = np.empty((min(batch, left), len(places)), np.intp)
            labels[:, places] = self.label[np.argsort(self.pool + rng.random(labels.shape), axis=1)]
            rivals += int(np.count_nonzero(information(labels) >= observed - 1e-7))
            left, batch = left - batch, min(2 * batch, 1 + 2**20 // max(cells, table.n))
        return rivals < RIVALS
