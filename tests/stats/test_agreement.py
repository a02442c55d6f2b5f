"""Coverage and false-alarm rates, by simulation of clusterings whose true agreement with the classes is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.stats import binom

from outsample.stats.information import ami
from outsample.stats.intervals import Units
from outsample.stats.separation import confirm, difference


@dataclass(frozen=True)
class World:
    classes: int
    each: int
    right: float  # the share of rows put in their class's cluster; the others land anywhere within `reach` of it
    reach: int = 0
    uneven: bool = False
    groups: int = 0
    nested: bool = False
    together: float = 0.5  # the share of a group's rows that follow the group's luck

    def rows(self, rng):
        sizes = self.each * (np.geomspace(0.2, 2.5, self.classes) if self.uneven else np.ones(self.classes))
        labels = np.repeat(np.arange(self.classes), sizes.astype(int))
        if not self.groups:
            return labels, Units(len(labels))
        choices = self.groups // self.classes if self.nested else self.groups
        return labels, Units(len(labels), self.nested * labels * choices + rng.integers(choices, size=len(labels)))

    def cluster(self, rng, labels, units):
        luck = rng.random((len(labels), 2))
        if self.groups:
            follows = rng.random((len(labels), 1)) < self.together
            luck = np.where(follows, rng.random((self.groups, 2))[units.group], luck)
        astray = (luck[:, 1] * (self.reach or self.classes)).astype(int) + (labels if self.reach else 0)
        return np.where(luck[:, 0] < self.right, labels, astray % self.classes)

    def draw(self, rng):
        labels, units = self.rows(rng)
        return self.cluster(rng, labels, units), labels, units


def plausible(count, trials, rate):
    return count <= binom.ppf(0.999, trials, rate)


WORLDS = [
    *(World(k, each, right) for k, each in [(2, 10), (5, 250), (50, 10)] for right in (0, 0.3, 0.8, 0.99, 1)),
    World(50, 50, 0.9),
    World(50, 10, 0, reach=10),
    World(10, 30, 0.5, uneven=True),
    *(World(5, 100, right, groups=groups) for groups in (6, 20, 100) for right in (0.5, 0.95)),
    *(World(k, 50, 0.5, groups=groups, nested=True) for k, groups in [(2, 6), (5, 20), (20, 100)]),
    World(20, 50, 0, groups=100, nested=True, together=1),
]


@pytest.mark.parametrize(("world", "trials"), [(World(5, 100, 0.6), 1000), *((w, 200) for w in WORLDS)], ids=str)
def test_the_interval_covers_the_ami_of_new_rows(world, trials):
    rng = np.random.default_rng(0)
    truth = ami(*replace(world, each=300_000 // world.classes, groups=0).draw(rng)[:2])
    misses = np.zeros(2)
    for _ in range(trials):
        _, low, high = confirm(*world.draw(rng)).estimate
        misses += [not low - 1e-4 <= new <= high + 1e-4 for new in (truth, ami(*world.draw(rng)[:2]))]
    assert misses.max() <= 0.08 * trials if trials == 1000 else plausible(misses.max(), trials, 0.05)


def test_the_interval_is_narrow_enough_to_use_and_never_a_point():
    rng = np.random.default_rng(0)
    _, low, high = confirm(*World(5, 250, 0.7).draw(rng)).estimate
    assert high - low < 0.14
    value, low, high = confirm(*World(5, 250, 1).draw(rng)).estimate
    assert value == high == 1
    assert 0.97 < low < 0.995


def test_under_five_groups_give_no_interval():
    assert confirm(*World(3, 50, 0.8, groups=4).draw(np.random.default_rng(0))).estimate[1:] == (None, None)


@pytest.mark.parametrize(
    "world",
    [
        World(2, 10, 0),
        World(5, 100, 0),
        World(10, 10, 0, uneven=True),
        World(5, 50, 0, groups=6, together=1),
        World(5, 50, 0, groups=20, uneven=True),
        World(2, 50, 0, groups=6, nested=True, together=1),
        World(20, 25, 0, groups=100, nested=True, together=1),
    ],
    ids=str,
)
def test_chance_is_rarely_taken_for_signal(world):
    rng = np.random.default_rng(1)
    verdicts = [confirm(*world.draw(rng)) for _ in range(300)]
    for alpha in (0.05, 0.002):
        assert plausible(sum(verdict.above_chance(alpha) for verdict in verdicts), 300, alpha)


def test_runs_in_time_are_not_taken_for_signal():
    rng, units = np.random.default_rng(0), Units(400, time=np.arange(400))
    runs = np.repeat(rng.integers(3, size=(200, 2, 16)), 25, axis=2)
    assert plausible(sum(confirm(*pair, units).above_chance(0.05) for pair in runs), 200, 0.05)


@pytest.mark.parametrize(
    "world",
    [World(2, 8, 1), World(5, 6, 0.8), World(5, 250, 0.15), World(2, 60, 1, groups=6), World(5, 50, 0.6, groups=20)],
    ids=str,
)
def test_signal_is_found_in_few_rows(world):
    rng = np.random.default_rng(2)
    assert sum(confirm(*world.draw(rng)).above_chance(0.002) for _ in range(20)) >= 17


def test_one_group_for_each_class_proves_nothing():
    labels = np.repeat(np.arange(20), 30)
    assert not confirm(labels, labels, Units(600, labels)).above_chance(0.002)


@pytest.mark.parametrize(
    ("world", "rival"),
    [
        (World(5, 100, 0.6), {}),
        (World(2, 10, 0.5), {}),
        (World(5, 50, 0.98), {}),
        (World(5, 50, 0.6, groups=6), {}),
        (World(20, 25, 0.3, groups=100, nested=True, together=1), {"together": 0}),
    ],
    ids=str,
)
def test_equal_clusterings_rarely_differ(world, rival):
    rng, spreads = np.random.default_rng(3), []
    for _ in range(300):
        clusters, labels, units = world.draw(rng)
        spreads.append(difference(clusters, replace(world, **rival).cluster(rng, labels, units), labels, units))
    for alpha in (0.05, 0.002):
        assert plausible(sum(spread.above(0, alpha) for spread in spreads), 300, alpha)


def test_pairing_finds_a_gap_smaller_than_either_margin():
    rng = np.random.default_rng(0)
    better, labels, units = World(5, 250, 0.7).draw(rng)
    worse = np.where(np.arange(1250) % 50 == 0, (labels + 1) % 5, better)
    gap = difference(better, worse, labels, units)
    assert gap.value == pytest.approx(ami(better, labels) - ami(worse, labels))
    assert gap.value < confirm(better, labels, units).spread.margin()
    assert gap.above(0, 0.002)
    assert not difference(better, better, labels, units).above(0, 0.4)
