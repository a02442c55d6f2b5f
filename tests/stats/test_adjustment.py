import made
import numpy as np
import pytest
from scipy import special

from outsample.errors import InputError
from outsample.stats.adjustment import adjusted_gap


def confounded(seed, n=500):
    """The effect is 1, and the first column drives both treatment and outcome, the latter not linearly."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    treated = rng.random(n) < special.expit(x[:, 0] - 1)
    return treated + 2 * x[:, 0] + x[:, 0] ** 2 + x[:, 0] * x[:, 1] + rng.normal(size=n), treated, x


def test_adjusted_intervals_cover_the_effect_that_the_raw_gap_misses():
    found = np.array([adjusted_gap(*confounded(seed), seed=seed)[:3] for seed in range(200)])
    raw, matched, robust = ((found[:, :, 1] <= 1) & (found[:, :, 2] >= 1)).sum(axis=0)
    assert raw < 10
    assert min(matched, robust) >= made.at_least(0.95, 200)
    assert found[:, 1:, 0].mean(axis=0) == pytest.approx(1, abs=0.06)
    assert np.median(found[:, 2, 2] - found[:, 2, 1]) < 0.8


def test_with_one_discrete_confounder_it_is_the_stratified_effect_on_the_treated():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=4000)
    treated = rng.random(4000) < np.where(x, 0.6, 0.1)
    y = 3 * x + treated * (1 + 2 * x) + rng.normal(size=4000)
    truth = np.mean(y[treated] - np.array([y[~treated & (x == level)].mean() for level in (0, 1)])[x[treated]])
    found = adjusted_gap(y, treated, x)
    assert found.raw.value == pytest.approx(y[treated].mean() - y[~treated].mean())
    assert [found.matched.value, found.doubly_robust.value] == pytest.approx([truth, truth], abs=0.01)
    assert found.overlap.value == 1


def test_groups_that_do_not_overlap_are_told():
    y, _, x = confounded(0)
    assert adjusted_gap(y, x[:, 0] > 0, x).overlap.value < 0.5


def test_repeated_rows_are_no_more_evidence_when_grouped():
    y, treated, x = confounded(0)
    rows = np.arange(500).repeat(6)
    once, again = adjusted_gap(y, treated, x), adjusted_gap(y[rows], treated[rows], x[rows], groups=rows)
    assert again.doubly_robust.high - again.doubly_robust.low > 0.7 * (once.doubly_robust.high - once.doubly_robust.low)


def test_odd_confounders_give_numbers_and_bad_arrays_are_refused():
    y, treated, x = confounded(0)
    x[::7, 0] = np.nan
    assert np.isfinite(adjusted_gap(y, treated, np.column_stack([x, np.ones(500), np.full(500, np.nan)]))).all()
    assert np.isfinite(adjusted_gap(y, treated, np.ones(500))).all()
    for arguments in ((y, 2 * treated, x), (y[1:], treated, x), (y, 0 * treated, x), (y, treated, ["a"] * 500)):
        with pytest.raises(InputError):
            adjusted_gap(*arguments)
