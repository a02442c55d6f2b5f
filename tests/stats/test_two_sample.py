import made
import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from outsample.stats import two_sample
from outsample.stats.intervals import Units


def separated(first, second, units=None):
    features = two_sample.kernel_features(np.vstack([first, second]), 0)
    return two_sample.separate(features, units or Units(len(first)), units or Units(len(second)), 0)


def test_auc_agrees_with_scikit_learn_where_values_tie():
    values = np.random.default_rng(0).integers(0, 6, 90) + (np.arange(90) >= 50)
    found = two_sample.auc(values[:50], values[50:], Units(50), Units(40))
    assert found.value == pytest.approx(roc_auc_score(np.arange(90) >= 50, values))


def test_a_moved_mean_gives_nearly_the_best_possible_auc_and_the_rows_that_moved():
    first, second = np.random.default_rng(0).normal(size=(2, 2000, 4))
    second[:, 0] += 1
    found = separated(first, second)
    assert found.auc.value == pytest.approx(special.ndtr(1 / np.sqrt(2)), abs=0.025)
    assert np.corrcoef(found.moved, second[:, 0])[0, 1] > 0.85


def test_a_changed_relation_between_unchanged_columns_is_seen():
    first, second = np.random.default_rng(0).normal(size=(2, 600, 3))
    second[:, 1] = 0.9 * second[:, 0] + np.sqrt(0.19) * second[:, 1]
    assert separated(first, second).auc.above(0.55, 0.001)


@pytest.mark.parametrize("kind", ["rows", "groups", "time"])
def test_false_alarms_keep_to_the_level(kind):
    alarms, group = 0, np.arange(240) // 12
    units = Units(240, group if kind == "groups" else None, np.arange(240) if kind == "time" else None)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        sides = rng.normal(size=(2, 240, 3)) + (kind != "rows") * 2 * rng.normal(size=(2, 20, 3))[:, group]
        alarms += separated(*sides, units).auc.above(0.5, 0.05)
    assert alarms <= made.at_most(0.05, 200)


def test_neighbours_agree_with_scikit_learn():
    known, x = np.random.default_rng(0).normal(size=(2, 600, 5))
    distances, places = NearestNeighbors(n_neighbors=4).fit(known).kneighbors(x)
    found = two_sample.neighbours(x, known, 4)
    assert (np.sort(found[0]) == np.sort(places)).all()
    assert found[1] == pytest.approx(distances.mean(axis=1), abs=1e-4)


def test_one_column_out_of_range_makes_a_row_novel_among_many_that_are_not():
    known, held_out, new = np.random.default_rng(0).normal(size=(3, 1000, 60))
    assert np.mean(two_sample.novelty(known, held_out, new) > 0.95) == pytest.approx(0.05, abs=0.025)
    new[:, 0] += 7
    assert np.mean(two_sample.novelty(known, held_out, new) > 0.95) > 0.95
