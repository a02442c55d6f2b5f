import made
import numpy as np
import pytest
from scipy import special

from outsample.stats import forecast, posterior, two_sample
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions


def binary(logit):
    scores = special.expit(np.column_stack([-logit, logit]))
    return Predictions(scores.argmax(axis=1), scores, scores.max(axis=1))


def trial(seed, change, metric="accuracy", n=300):
    """Classes at ±1 in x0, so that the true logit is 2 x0. The model also leans on x1, which tells nothing."""
    rng, sides = np.random.default_rng(seed), []
    for new in (False, True):
        share = {"shares": (0.5, 0.85), "rare": (0.08, 0.35)}.get(change, (0.5, 0.5))[new]
        y = (rng.random(n) < share).astype(int)
        x = rng.normal(size=(n, 2)) + np.outer(2 * y - 1, [1, 0])
        x[:, 1] += 4 * (new and change == "inputs")
        sides.append((x, y))
    features = np.split(two_sample.kernel_features(np.vstack([x for x, _ in sides]), seed), 2)
    lean = special.logit(0.08) * (change == "rare")
    old, new = (
        forecast.Side(binary(x @ [3, 1] + 2 * lean), binary(2 * x[:, 0] + lean), Units(n), x, part)
        for (x, _), part in zip(sides, features, strict=True)
    )
    scorer, y = Scorer("", "classification", 1).named(metric), sides[0][1]
    judged = forecast.judge(scorer, y, 2, old, new, False, seed)
    novel = np.mean(two_sample.novelty(old.space[::2], old.space[1::2], new.space) > 0.95)
    return forecast.forecast(scorer, y, old, new, judged, novel, seed).interval(), scorer(sides[1][1], new.model)


@pytest.mark.parametrize(("change", "widest"), [("none", 0.075), ("shares", 0.09), ("rare", 0.16), ("inputs", 0.3)])
def test_the_interval_covers_the_truth(change, widest):
    found = np.array([(*estimate, truth) for estimate, truth in (trial(seed, change) for seed in range(200))])
    value, low, high, truth = found.T
    assert np.sum((low <= truth) & (truth <= high)) >= made.at_least(0.95, 200)
    assert np.mean(high - low) / 2 < widest
    assert abs(np.mean(value - truth)) < 0.02


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc", "macro_f1", "sensitivity"])
def test_other_metrics_follow_a_shift(metric):
    estimate, truth = trial(0, "inputs", metric, n=2000)
    assert estimate.value == pytest.approx(truth, abs=0.04)


def test_calibration_undoes_a_known_temperature_and_bias():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    true = special.softmax(logits, axis=1)
    y, said = posterior.drawn(true, "classification", 1, 0)[0], 3 * logits + [1, 0, 0]
    assert np.abs(posterior.calibrated([said], y, [said])[1] - true).mean() < 0.01


def test_new_class_shares_are_recovered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) + np.where(rng.random(20_000) < 0.9, 1, -1)
    shares = posterior.with_new_shares(binary(2 * x).scores, np.array([0.5, 0.5])).mean(axis=0)
    assert shares == pytest.approx([0.1, 0.9], abs=0.01)


def test_self_training_mends_a_boundary_that_cuts_a_cluster():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(size=(400, 10)) + np.outer(2 * y - 1, [1.2] * 10)
    before = binary(x[:, 0] + 0.7)
    assert np.mean(before.predicted == y) < 0.88
    assert np.mean(posterior.self_trained(x, before.scores).argmax(axis=1) == y) > 0.98
