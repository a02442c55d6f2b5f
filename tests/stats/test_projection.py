import numpy as np
import pytest
from sklearn.decomposition import PCA

from outsample.stats.projection import nearest_to_centres, plane


@pytest.mark.parametrize("shape", [(300, 2), (300, 200), (6, 200)])
def test_the_plane_is_that_of_pca_for_any_seed(shape):
    x = np.random.default_rng(0).exponential(size=shape) / np.arange(1, shape[1] + 1) + 50
    ours, theirs = plane(x, 0), PCA(2, svd_solver="full").fit_transform(x)
    assert np.abs(ours) / np.linalg.norm(ours) == pytest.approx(np.abs(theirs) / np.linalg.norm(theirs), abs=1e-3)
    assert plane(x, 1) == pytest.approx(ours, abs=1e-3)


def test_missing_dimensions_are_flat():
    assert plane(np.full((9, 40), 0.1)).tolist() == [[0, 0]] * 9
    line = plane(np.array([[0.0], [1], [5]]))
    assert line[:, 1].tolist() == [0, 0, 0]
    assert np.argsort(line[:, 0]).tolist() == [0, 1, 2]


def test_rows_nearest_each_class_mean_come_first():
    x, labels = np.array([[0.0], [50], [9], [4], [1], [60], [52]]), np.array([0, 2, 0, 0, 0, 2, 2])
    assert [rows.tolist() for rows in nearest_to_centres(x, labels, 3)] == [[3, 4, 0], [], [6, 1, 5]]
