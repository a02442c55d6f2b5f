import numpy as np
import pytest

from outsample.stats.halves import halves, with_copies
from outsample.stats.intervals import Units


def parted(keys, first):
    return set(keys[first]) & set(keys[~first])


def test_each_class_is_split_evenly_by_the_seed():
    labels = np.repeat(np.arange(4), [2, 3, 40, 101])
    first = halves(labels, Units(146), None, 0)
    assert np.abs(np.bincount(labels, first) - np.bincount(labels, ~first)).tolist() == [0, 1, 0, 1]
    assert (halves(labels, Units(146), None, 0) == first).all()
    assert (halves(labels, Units(146), None, 1) != first).any()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_groups_and_copies_stay_on_one_side(seed, nested):
    rng = np.random.default_rng(seed)
    labels, copies = rng.integers(4, size=600), np.arange(600)
    group = (labels * 15 + rng.integers(15, size=600) if nested else rng.integers(60, size=600)).astype(str)
    copies[:12] = rng.integers(600, size=12)
    first = halves(labels, Units(600, group), copies, seed)
    assert not parted(group, first)
    assert not parted(copies, first)
    assert np.bincount(labels, first) / np.bincount(labels) == pytest.approx(0.5, abs=0.1)


def test_only_a_class_with_one_group_is_split_across_it():
    labels, group, copies = np.repeat([0, 1], 20), np.repeat([0, 0, 1, 2], 10), np.arange(40) // 2
    first = halves(labels, Units(40, group), copies, 0)
    assert np.bincount(labels, first).tolist() == [10, 10]
    assert parted(group, first) == {0}
    assert not parted(copies, first)


def test_a_class_of_copies_stays_whole():
    labels, copies = np.repeat([0, 1], 4), np.array([0, 0, 0, 0, 1, 2, 3, 4])
    assert not parted(copies, halves(labels, Units(8, labels), copies, 0))


def test_copies_join_their_groups():
    units = Units(5, np.array(list("aabcd")))
    assert with_copies(units, np.arange(5)) is units
    assert with_copies(units, np.array([9, 7, 7, 5, 3])).group.tolist() == [0, 0, 0, 1, 2]
    assert with_copies(Units(3), np.array([4, 8, 4])).group.tolist() == [0, 1, 0]
