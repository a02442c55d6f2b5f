from functools import partial

import numpy as np
import pytest
from made import at_least, at_most
from scipy import signal, special, stats
from sklearn import metrics

from outsample.stats import intervals, scores
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scorer(name, task="classification", positive=None):
    return Scorer("", task, positive).named(name)


@pytest.mark.parametrize("seed", range(8))
def test_every_metric_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, 200, p=[0.6, 0.25, 0.1, 0.05])
    p = special.softmax((np.eye(4)[y] + rng.normal(size=(200, 4))).round(), axis=1)
    said = np.where(rng.random(200) < 0.05, 7, p.argmax(1))  # 7 is an output that is no class of the data
    flags, chances = np.eye(4, dtype=bool)[y] | (rng.random((200, 4)) < 0.1), p.round(1)
    values, guesses = rng.normal(5, 2, 200), rng.normal(5, 1, 200)
    recall = partial(metrics.recall_score, average="macro")
    cases = {
        ("classification", None): (y, Predictions(said, p), {
            "accuracy": metrics.accuracy_score(y, said),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
            "macro_f1": metrics.f1_score(y, said, average="macro"),
            "auc": metrics.roc_auc_score(y, p, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(np.eye(4)[y], p),
            "sensitivity": recall(y, said, labels=range(4)),
        }),
        ("classification", 2): (y, Predictions(said, chances), {
            "auc": metrics.roc_auc_score(y == 2, chances[:, 2]),
            "average_precision": metrics.average_precision_score(y == 2, chances[:, 2]),
            "sensitivity": metrics.recall_score(y == 2, said == 2),
            "specificity": metrics.recall_score(y != 2, said != 2),
        }),
        ("multilabel", None): (flags, Predictions(chances > 0.3, chances), {
            "accuracy": 1 - metrics.hamming_loss(flags, chances > 0.3),
            "macro_f1": metrics.f1_score(flags, chances > 0.3, average="macro"),
            "auc": metrics.roc_auc_score(flags, chances),
            "average_precision": metrics.average_precision_score(flags, chances),
            "sensitivity": recall(flags, chances > 0.3),
            "specificity": recall(~flags, chances <= 0.3),
        }),
        ("regression", None): (values, Predictions(guesses), {
            "r2": metrics.r2_score(values, guesses),
            "mae": metrics.mean_absolute_error(values, guesses),
            "rmse": metrics.root_mean_squared_error(values, guesses),
        }),
    }  # fmt: skip
    for (task, positive), (truth, predictions, expected) in cases.items():
        for name, value in expected.items():
            found = scorer(name, task, positive).estimate(truth, predictions, Units(200))
            assert found.value == pytest.approx(value), (task, name)
            assert found.low <= found.value <= found.high


def test_calibration_error_is_zero_when_calibrated_and_the_excess_when_not():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 100_000)
    assert scores.calibration_error(rng.random(100_000) < confidence, confidence) < 0.005
    assert scores.calibration_error(rng.random(100_000) < confidence - 0.2, confidence) == pytest.approx(0.2, abs=0.005)


def test_the_binomial_interval_is_scipys_exact_one():
    for hits, n in ((0, 10), (7, 10), (150, 150), (113, 150)):
        assert intervals.binomial(hits / n, n)[1:] == pytest.approx(tuple(stats.binomtest(hits, n).proportion_ci()))


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("n", "truth"), [(30, 0.9), (150, 0.75), (500, 0.995)])
def test_accuracys_interval_covers(n, truth):
    rng, y = np.random.default_rng(0), np.ones(n, int)
    trials = (scorer("accuracy").estimate(y, Predictions((rng.random(n) < truth) * 1), Units(n)) for _ in range(1000))
    assert sum(covers(found, truth) for found in trials) >= 920


@pytest.mark.parametrize("groups", [6, 20, 100])
@pytest.mark.parametrize("shape", [(4, 1), (1, 1), (9, 0.5)])
def test_intervals_cover_with_uneven_groups(groups, shape):
    rng, covered = np.random.default_rng(groups), 0
    for _ in range(1000):
        group = np.repeat(np.arange(groups), rng.integers(5, 40, groups))
        hits = rng.random(len(group)) < rng.beta(*shape, groups)[group]
        covered += covers(intervals.share(hits, Units(len(group), group)), shape[0] / sum(shape))
    assert covered >= 920


@pytest.mark.parametrize("memory", [0.9, 0.98])
def test_intervals_cover_with_rows_correlated_in_time(memory):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        state = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=2500))[500:]
        covered += covers(intervals.share(state < stats.norm.ppf(0.8), Units(2000, time=np.arange(2000.0))), 0.8)
    assert covered >= 920


@pytest.mark.parametrize("groups", [6, 20])
def test_r2_covers_when_errors_belong_to_groups(groups):
    rng, group, covered = np.random.default_rng(0), np.repeat(np.arange(groups), 20), 0
    for _ in range(300):
        predicted = rng.normal(size=len(group))
        y = predicted + rng.normal(0, 0.8, groups)[group] + rng.normal(0, 0.6, len(group))
        covered += covers(scorer("r2", "regression").estimate(y, Predictions(predicted), Units(len(y), group)), 0.5)
    assert covered >= at_least(0.92, 300)


@pytest.mark.parametrize("name", ["auc", "balanced_accuracy"])
def test_intervals_cover_with_a_rare_class(name):
    rng, y, covered = np.random.default_rng(0), (np.arange(600) < 12) * 1, 0
    truth = stats.norm.cdf(2 / np.sqrt(2) if name == "auc" else 1)
    for _ in range(200):
        score = 2 * y + rng.normal(size=600)
        predictions = Predictions((score > 1) * 1, np.column_stack([-score, score]))
        covered += covers(scorer(name, positive=1).estimate(y, predictions, Units(600)), truth)
    assert covered >= at_least(0.94, 200)


def test_fewer_than_five_groups_give_no_interval():
    assert intervals.share(np.arange(400) % 3 > 0, Units(400, np.arange(400) % 4))[1:] == (None, None)


def test_equal_models_are_rarely_told_apart():
    rng, y, group, alarms = np.random.default_rng(0), np.ones(400, int), np.arange(400) // 20, 0
    for _ in range(500):
        first, second = (Predictions((rng.random(400) < rng.beta(8, 2, 20)[group]) * 1) for _ in range(2))
        alarms += scorer("accuracy").advantage(y, first, second, Units(400, group)).above(0, 0.025)
    assert alarms <= at_most(0.025, 500)


def test_a_paired_difference_of_independent_rows_is_the_t_interval():
    first, second = (np.random.default_rng(0).random((2, 700)) < [[0.8], [0.7]]) * 1
    found = scorer("accuracy").advantage(np.ones(700, int), Predictions(first), Predictions(second), Units(700))
    assert found.estimate()[1:] == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))
