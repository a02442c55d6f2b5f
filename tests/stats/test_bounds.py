import made
import numpy as np
import pytest
from scipy import optimize

from outsample.stats import bounds
from outsample.stats.descent import random_feature_fits


def test_the_published_table_of_sample_sizes():
    assert [bounds.pac_lower_bound(d, 0.05) for d in (10, 100, 1000)] == [13, 125, 1250]
    assert round(bounds.pac_upper_bound(10, 0.01, 0.01) / 1e6, 1) == 13.1
    assert round(bounds.pac_upper_bound(100, 0.01, 0.01) / 1e6) == 126
    assert bounds.pac_upper_bound(10, 0.05, 0.01) == pytest.approx(413_509, abs=1)
    assert bounds.pac_upper_bound(100, 0.05, 0.01) == pytest.approx(3_947_690, abs=1)


@pytest.mark.parametrize("d", [1, 7, 3000, 10**7])
@pytest.mark.parametrize("epsilon", [0.01, 0.3])
def test_the_upper_bound_solves_its_equation(d, epsilon):
    root = optimize.brentq(lambda m: m * epsilon**2 / 8 - d * np.log(2 * np.e * m / d) - np.log(4 / 0.02), d, 1e18)
    assert bounds.pac_upper_bound(d, epsilon, 0.02) == pytest.approx(root, abs=1, rel=1e-9)


def test_the_vc_bound_is_vacuous_with_more_parameters_than_rows():
    assert all(bounds.vc_gap(d, 1000) > 1 for d in (1000, 2001, 10**9))


def test_hoeffdings_margin_holds():
    means = np.random.default_rng(0).binomial(200, 0.5, 2000) / 200
    assert bounds.hoeffding_margin(200) == pytest.approx(0.09603, abs=1e-5)
    assert (np.abs(means - 0.5) > bounds.hoeffding_margin(200)).sum() <= made.at_most(0.05, 2000)


def test_error_peaks_where_random_features_first_interpolate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 20))
    y = x[:, 0] + rng.normal(0, 0.5, 600)
    errors = {width: np.square(outputs - y) for width, outputs in random_feature_fits(x, y[:96], 0)}
    assert max(errors, key=lambda width: errors[width][96:].mean()) == 96
    assert all((error[:96].mean() < 1e-8) == (width >= 96) for width, error in errors.items())
    assert errors[768][96:].mean() < errors[48][96:].mean()
