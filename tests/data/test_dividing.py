import numpy as np
import pandas as pd
import pytest

from outsample.data.dividing import divide
from outsample.data.regions import regions
from outsample.data.splits import TEST, TRAIN, UNUSED, VALIDATION

SHARES = np.array([0.7, 0.1, 0.2])


@pytest.mark.parametrize("timed", [False, True])
def test_no_rule_is_ever_broken(timed):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        count = rng.integers(10, 400)
        strata, clusters = rng.integers(0, 6, count), rng.integers(0, rng.integers(1, 3 * count), count)
        time = rng.integers(0, rng.integers(1, 100), count).astype(float) if timed else None
        unseen = strata == (5 if seed % 2 else -1)
        split = divide(strata, clusters, time, unseen, SHARES, seed)
        used = split != UNUSED
        assert pd.Series(split[used]).groupby(clusters[used]).nunique().max() == 1
        assert np.isin(split[unseen], [TEST, UNUSED]).all()
        if timed:
            order = np.lexsort((split, time))
            assert (np.diff(split[order][(used & ~unseen)[order]]) >= 0).all()
        else:
            assert used[~unseen].all()


def test_each_class_is_divided_in_the_shares():
    strata = np.repeat([0, 1, 2], [3000, 300, 30])
    split = divide(strata, np.arange(3330), None, strata < 0, SHARES, 0)
    assert pd.crosstab(strata, split, normalize="index").to_numpy() == pytest.approx(np.tile(SHARES, (3, 1)), abs=0.01)


def test_three_groups_fill_three_sides():
    clusters = np.arange(90) % 3
    assert set(divide(0 * clusters, clusters, None, clusters < 0, SHARES, 0)) == {TRAIN, VALIDATION, TEST}


def test_groups_that_span_all_time_keep_nearly_as_many_rows_as_can_be():
    clusters, time = np.divmod(np.arange(6000), 100)
    sizes = np.bincount(divide(0 * time, clusters, time.astype(float), time < 0, SHARES, 0))[:UNUSED]
    # A side with a share t of the time and g of the groups holds t·g of the rows; the best has t = g ∝ √share.
    assert sizes.sum() / 6000 >= 0.95 / np.sqrt(SHARES).sum() ** 2
    assert sizes / sizes.sum() == pytest.approx(SHARES, abs=0.03)


def test_short_groups_lose_only_rows_near_the_cuts():
    time = np.arange(3000.0)
    split = divide(np.zeros(3000, int), (time.astype(int) + 3) // 7, time, time < 0, SHARES, 0)
    assert (split == UNUSED).sum() <= 14
    assert {TRAIN, VALIDATION, TEST} <= set(split)


def test_regions_follow_towns_even_across_the_date_line():
    towns, town = np.array([[10, 180], [10, 170], [-40, 0], [60, 30]]), np.arange(400) % 4
    places = towns[town] + np.random.default_rng(0).normal(0, 0.3, (400, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    assert len(set(zip(town, regions(places, 4, 0), strict=True))) == len(set(regions(places, 4, 0))) == 4
    assert set(regions(towns[town], 30, 0)) == {0, 1, 2, 3}
