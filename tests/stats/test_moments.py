import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid

from outsample.stats import moments
from outsample.stats.moments import Moments


def blobs(seed, rows=300, width=12, classes=5):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return (3 + rng.normal(size=(classes, width))[y] + rng.normal(size=(rows, width))).astype(np.float32), y


@pytest.mark.parametrize(("seed", "width"), [(0, 12), (1, 400)])
def test_ridge_fitted_class_by_class_equals_ridge_fitted_at_once(seed, width):
    x, y = blobs(seed, width=width)
    parts = [Moments.of(x[y == code], y[y == code]) for code in (3, 0, 4, 1, 2)]
    head = sum(parts[1:], parts[0]).ridge(2.0)
    truth = Ridge(2.0).fit(x.astype(float), np.eye(5)[y])
    np.testing.assert_allclose(head.weights, truth.coef_.T, atol=1e-9)
    np.testing.assert_allclose(head.bias, truth.intercept_, atol=1e-9)


def test_nearest_mean_and_scatter_are_those_of_the_rows(monkeypatch):
    monkeypatch.setattr(moments, "BLOCK", 64)
    x, y = blobs(2)
    found = Moments.of(x, y)
    np.testing.assert_array_equal(found.nearest_mean().predict(x), NearestCentroid().fit(x, y).predict(x))
    within = sum(np.cov(x[y == code].T, ddof=0) * (y == code).sum() for code in range(5))
    np.testing.assert_allclose(found.within, within, atol=1e-8)


def test_a_class_without_rows_is_never_predicted():
    x, y = blobs(3)
    found = Moments.of(x[y != 2], y[y != 2], classes=7)
    for head in (found.nearest_mean(), found.ridge(1.0)):
        assert set(head.predict(np.vstack([x, 0 * x]))) == {0, 1, 3, 4}
