import made
import numpy as np
import pytest

from outsample.stats import contrasts, intervals, slices
from outsample.stats.intervals import Units

TRIALS = 300


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("grouped", [False, True])
def test_excess_covers_the_true_gap_whatever_the_mix_of_strata(grouped):
    covered = 0
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        group = np.arange(600) // (15 if grouped else 1)
        inside = group % 4 == 0
        strata = (rng.random(600) < np.where(inside, 0.8, 0.3)).astype(int)
        errors = 2.0 * strata + 0.3 * inside + rng.normal(size=600)[group] + rng.normal(size=600)
        covered += covers(
            contrasts.excess(errors, inside, strata, Units(600, group if grouped else None)).estimate(), 0.3
        )
    assert covered >= made.at_least(0.95, TRIALS)


def test_a_slice_of_two_groups_proves_nothing_and_a_whole_stratum_has_no_excess():
    group = np.arange(400) // 20
    errors = (group < 2) * 1.0
    assert not contrasts.excess(errors, group < 2, 0 * group, Units(400, group)).known
    assert contrasts.excess(errors, group < 2, (group < 2) * 1, Units(400)).value == 0


@pytest.mark.parametrize("truths", [[0.8] * 12, [0.6, 0.9, 0.99]])
def test_intervals_of_the_mean_and_the_worst_cover(truths):
    mean = worst = 0
    for seed in range(TRIALS):
        parts = [intervals.binomial(hits / 80, 80) for hits in np.random.default_rng(seed).binomial(80, truths)]
        mean += covers(contrasts.mean_of(parts), np.mean(truths))
        worst += covers(contrasts.worst_of(parts, 1)[1], min(truths))
    assert min(mean, worst) >= made.at_least(0.95, TRIALS)


def test_the_worst_error_is_the_largest():
    index, worst = contrasts.worst_of([intervals.binomial(share, 100) for share in (0.1, 0.5, 0.2)], -1)
    assert index == 1
    assert worst.low < worst.value == 0.5 < worst.high


def test_the_search_finds_a_conjunction():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(3000, 6))
    errors = rng.random(3000) < np.where((codes[:, 1] == 2) & (codes[:, 4] == 0), 0.6, 0.1)
    assert slices.weakest(codes, errors * 1.0, 3)[0] == ((1, 2), (4, 0))


def test_the_worst_mix_is_the_optimum_of_the_linear_programme_and_does_not_chase_noise():
    from scipy.optimize import linprog

    rng, rates, shares = np.random.default_rng(0), np.array([0.05, 0.5, 0.2, 0.1]), np.array([0.4, 0.1, 0.2, 0.3])
    codes = np.column_stack([rng.choice(4, 40_000, p=shares), rng.integers(5, size=40_000)])
    errors, first = (rng.random(40_000) < rates[codes[:, 0]]) * 1.0, np.arange(40_000) % 2 == 0
    truth = -linprog(-rates, A_eq=[[1] * 4], b_eq=[1], bounds=[(0, 2 * share) for share in shares]).fun
    assert errors[slices.worst_mix(codes, errors, first, 2, 0)].mean() == pytest.approx(truth, abs=0.01)
    noise = rng.integers(50, size=(2000, 20))
    assert errors[slices.worst_mix(noise, errors[:2000], first[:2000], 2, 0)].mean() < errors[:2000].mean() + 0.03
