import math

import made
import numpy as np
import pytest
from scipy import special

from outsample.stats import selective

TRIALS = 400


@pytest.mark.parametrize("n", [70, 300, 3000])
@pytest.mark.parametrize("shape", ["calibrated", "just too high", "backwards", "tied"])
def test_the_error_above_the_cut_keeps_its_rate(n, shape):
    """Confidence is uniform over a grid, so the true error above any cut is known."""
    grid = np.linspace(0, 1, 5 if shape == "tied" else 10_001)
    error = {"just too high": 0 * grid + 0.0501, "backwards": 0.04 + 0.03 * grid}.get(shape, 0.3 * (1 - grid) ** 2)
    rng, broken, useful = np.random.default_rng(0), 0, 0
    for _ in range(TRIALS):
        drawn = rng.integers(len(grid), size=n)
        above = grid > selective.cut(grid[drawn], rng.random(n) < error[drawn], 0.05)
        broken += above.any() and error[above].mean() > 0.05
        useful += above.mean() > 0.5
    assert broken <= made.at_most(0.05, TRIALS)
    if shape == "calibrated" and n == 3000:
        assert useful >= made.at_least(0.9, TRIALS)


def test_one_row_of_each_group_keeps_the_rate_where_whole_groups_go_wrong():
    rng, group, broken = np.random.default_rng(0), np.repeat(np.arange(80), 20), np.zeros(2)
    for seed in range(TRIALS):
        confidence, wrong = rng.random(len(group)), (rng.random(80) < 0.055)[group]
        for place, rows in enumerate((selective.one_of_each(group, seed), slice(None))):
            broken[place] += selective.cut(confidence[rows], wrong[rows], 0.05) < math.inf
    assert broken[0] <= made.at_most(0.05, TRIALS) < broken[1]


def test_the_fewest_rows_are_just_enough():
    n = selective.fewest_rows(0.05)
    cuts = [selective.cut(np.ones(rows), np.zeros(rows, bool), 0.05) for rows in (0, n - 1, n)]
    assert n == 59 and cuts == [math.inf, math.inf, -math.inf]


def test_sharpness_recovers_the_temperature_and_stays_finite():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert selective.sharpness(logits / 7, y) == pytest.approx(7, rel=0.03)
    flawless = np.eye(2)[[0, 1] * 4]
    assert special.expit(selective.sharpness(flawless, flawless.argmax(axis=1))) == pytest.approx(0.9, abs=1e-3)
