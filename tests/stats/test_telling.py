import made
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from outsample.stats import telling

TRIALS = 200


def test_aucs_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    flags, scores = rng.random((200, 3)) < 0.3, rng.integers(0, 5, (200, 3))
    assert telling.aucs(flags, scores) == pytest.approx(roc_auc_score(flags, scores, average=None))


def test_explained_is_the_adjusted_r2_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    codes = np.arange(90) % 9
    values = codes % 2 + rng.normal(size=90)
    f = stats.f_oneway(*(values[codes == code] for code in range(9))).statistic
    assert telling.explained(codes, values[:, None]) == pytest.approx(8 * (f - 1) / (8 * f + 81))


def test_identity_gain_is_the_intraclass_correlation_less_any_trend():
    rng = np.random.default_rng(0)
    codes = np.arange(8000) % 1000
    noise = rng.normal(size=(8000, 1))
    own, smooth = rng.normal(size=(1000, 1))[codes] + noise, np.sin(codes / 50)[:, None] * 2 + noise
    assert telling.identity_gain(codes, own, ordered=True).value == pytest.approx(0.5, abs=0.05)
    assert telling.identity_gain(codes, smooth, ordered=False).value == pytest.approx(2 / 3, abs=0.05)
    assert telling.identity_gain(codes, smooth, ordered=True).value == pytest.approx(0, abs=0.05)


def test_one_class_of_many_is_told_apart():
    y = np.arange(1500) % 50
    x = np.random.default_rng(0).random((1500, 1)) + (y == 7)[:, None]
    scores = telling.out_of_fold(x, y, list(GroupKFold().split(x, groups=np.arange(1500) // 50)), 0)
    found = telling.aucs(telling.indicators(y), scores)
    assert found[7] > 0.97 and np.delete(found, 7).max() < 0.75


@pytest.mark.parametrize("size", [1, 10])
def test_a_useless_property_is_seldom_significant_even_when_groups_share_it(size):
    alarms, clusters = 0, np.arange(120) // size
    folds = list(GroupKFold().split(clusters, groups=clusters))
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        y, x = rng.permutation(np.arange(120 // size) % 2)[clusters], rng.random((120, 1))[clusters]
        flags = telling.indicators(y)
        found = telling.aucs(flags, telling.out_of_fold(x, y, folds, seed))
        alarms += (found - 0.5 > -special.ndtri(0.002 / 2) * telling.auc_errors(flags, clusters)).any()
    assert alarms <= made.at_most(0.002, TRIALS)
