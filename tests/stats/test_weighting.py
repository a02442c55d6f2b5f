import made
import numpy as np
import pytest
from sklearn import metrics

from outsample.stats import weighting
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

PEERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": lambda *args, **weights: metrics.f1_score(*args, **weights, average="macro"),
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "r2": metrics.r2_score,
    "mae": metrics.mean_absolute_error,
}


@pytest.mark.parametrize("name", PEERS)
def test_weighted_scores_are_scikit_learns(name):
    rng = np.random.default_rng(0)
    truth, weights = rng.normal(size=300), rng.exponential(size=300)
    guess, numbers = truth + rng.normal(size=300), name in ("r2", "mae")
    scorer = Scorer("", "regression" if numbers else "classification", None if numbers else 1).named(name)
    y, said = (truth, guess) if numbers else ((truth > 0).astype(int), (guess > 0).astype(int))
    found = weighting.weighted(scorer, y, Predictions(said, np.column_stack([-guess, guess])), Units(300), weights)
    expected = PEERS[name](y, guess if scorer.needs_scores else said, sample_weight=weights)
    assert found.value == pytest.approx(expected, abs=1e-4)
    assert found.low < expected < found.high


def test_the_interval_covers_the_populations_score():
    rng, scorer, covered = np.random.default_rng(0), Scorer("accuracy", "classification"), 0
    for _ in range(200):
        stratum = (rng.random(300) < 0.1).astype(int)
        hits = (rng.random(300) < np.where(stratum, 0.6, 0.95)).astype(int)
        weights, _ = weighting.rake([(stratum, np.array([0.5, 0.5]))])
        found = weighting.weighted(scorer, np.ones(300, int), Predictions(hits), Units(300), weights)
        covered += found.low <= 0.775 <= found.high
    assert covered >= made.at_least(0.95, 200)


def test_raking_meets_every_margin_or_says_that_it_cannot():
    first, second = np.random.default_rng(0).integers(0, 2, (2, 500))
    weights, unmet = weighting.rake([(first, np.array([0.2, 0.8])), (second, np.array([0.7, 0.3]))])
    assert (weights @ first, weights @ second, unmet) == pytest.approx((0.8, 0.3, 0), abs=1e-5)
    assert weighting.rake([(first, np.array([0.2, 0.8])), (first, np.array([0.7, 0.3]))])[1] == pytest.approx(0.5)


@pytest.mark.parametrize("groups", [None, 8, 40])
@pytest.mark.parametrize("counted", [False, True])
def test_a_fair_sample_seldom_differs(groups, counted):
    rng, shares, alarms = np.random.default_rng(0), np.array([0.5, 0.3, 0.2]), 0
    group = None if groups is None else np.arange(400) % groups
    for _ in range(200):
        stratum = rng.choice(3, groups or 400, p=shares)[slice(None) if group is None else group]
        others = rng.multinomial(100, shares) if counted else shares
        alarms += weighting.differing(stratum, Units(400, group), others, counted, 0.05).any()
    assert alarms <= made.at_most(0.05, 200)
