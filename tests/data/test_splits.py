import numpy as np
import pytest

from outsample.data.splits import Constraints, deal, linked, stretches


@pytest.mark.parametrize("seed", range(10))
def test_dealing_keeps_clusters_whole_and_strata_even(seed):
    rng = np.random.default_rng(seed)
    clusters = rng.integers(0, 600, 3000)
    strata = rng.choice(3, 600, p=[0.8, 0.15, 0.05])[clusters]
    part = deal(strata, clusters, [0.7, 0.1, 0.2], seed)
    assert all(len(set(part[clusters == cluster])) == 1 for cluster in set(clusters))
    for stratum in range(3):
        assert np.bincount(part[strata == stratum]) / np.sum(strata == stratum) == pytest.approx(
            [0.7, 0.1, 0.2], abs=0.04
        )
    assert np.array_equal(part, deal(strata, clusters, [0.7, 0.1, 0.2], seed))
    assert not np.array_equal(part, deal(strata, clusters, [0.7, 0.1, 0.2], seed + 1))


def test_links_are_followed_through_chains():
    found = linked([np.array([0, 0, 1, 2, 3]), np.array([5, 6, 6, 7, 8])], (np.array([3]), np.array([4])))
    assert found.tolist() == [0, 0, 0, 1, 1]


def test_a_moment_is_never_divided():
    assert stretches(np.array([3, 1, 1, 1, 2, 2, 2, 2, 2, 3]), [1, 1]).tolist() == [1, 0, 0, 0, 1, 1, 1, 1, 1, 1]


def test_few_groups_are_scored_out_of_fold_and_many_on_one_holdout():
    rows = np.arange(1000)
    few = Constraints(rows % 2, rows // 50, grouped=True).holdout(0)
    assert sorted(np.concatenate([fold.test for fold in few])) == list(rows)
    assert all(not set(fold.train // 50) & set(fold.test // 50) for fold in few)
    (one,) = Constraints(rows % 2, rows // 4, grouped=True).holdout(0)
    assert len(one.test) == 200


def test_groups_and_time_are_respected_together():
    rows = np.arange(1000)
    folds = Constraints(rows % 2, rows % 20, time=rows, grouped=True).holdout(0)
    assert sum(len(fold.test) for fold in folds) == 200
    for train, test in folds:
        assert train.max() < test.min()
        assert not set(train % 20) & set(test % 20)
