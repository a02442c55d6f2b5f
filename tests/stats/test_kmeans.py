import numpy as np
import pytest
from sklearn.cluster import KMeans

from outsample.stats import kmeans as module
from outsample.stats.information import nmi
from outsample.stats.kmeans import kmeans


def blobs(k, each, width, gap, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(k), each)
    x = rng.normal(size=(k * each, width)) + gap * rng.normal(size=(k, width))[labels]
    return (x / np.sqrt(np.arange(1, width + 1))).astype(np.float32), labels


def centres(x, clusters):
    return np.array([x[clusters == c].mean(0, dtype=float) for c in range(clusters.max() + 1)])


def closest(x, points):
    return np.square(x[:, None] - points).sum(2).argmin(1)


@pytest.mark.parametrize(("k", "width"), [(2, 3), (5, 40), (5, 300), (12, 200)])
def test_agrees_with_scikit_learn_and_with_itself(k, width):
    x, labels = blobs(k, 800 // k, width, gap=1.0)
    theirs = KMeans(k, n_init=10, random_state=0).fit(x)
    ours = [kmeans(x, k, seed) for seed in range(4)]
    for clusters in ours:
        assert np.square(x - centres(x, clusters)[clusters]).sum() <= 1.002 * theirs.inertia_
        assert nmi(clusters, labels) == pytest.approx(nmi(theirs.labels_, labels), abs=0.03)
    assert np.ptp([nmi(clusters, labels) for clusters in ours]) < 0.02


@pytest.mark.parametrize("seed", range(8))
def test_every_row_ends_at_its_nearest_centre(seed):
    rng = np.random.default_rng(seed)
    x, k = rng.normal(size=(rng.integers(12, 300), rng.integers(1, 150))), int(rng.integers(2, 12))
    clusters = kmeans(x, k, seed)
    assert len(set(clusters)) == k
    assert (closest(x, centres(x, clusters)) == clusters).all()
    assert (kmeans(x, k, seed) == clusters).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e30, 0), (1e-30, 0), (1, 1e9)])
def test_scale_and_offset_change_nothing(scale, offset):
    x, labels = blobs(4, 30, 10, gap=8)
    assert nmi(kmeans(x.astype(float) * scale + offset, 4), labels) == 1


@pytest.mark.parametrize("distinct", [1, 2, 3])
@pytest.mark.parametrize("width", [3, 333])
def test_copies_of_a_row_are_never_parted(distinct, width):
    which = np.repeat(np.arange(distinct), 67)
    clusters = kmeans(np.random.default_rng(0).normal(size=(distinct, width))[which], 5)
    assert len(set(clusters)) == len(set(zip(clusters, which, strict=True))) == distinct


def test_an_empty_cluster_is_refilled():
    x = np.array([[-3], [-2.9], [0], [0.1], [6]], np.float32)
    assert nmi(module._lloyd(x, np.array([[0, 0, 1, 1, 1]]), 3, 20)[0], np.array([0, 0, 1, 1, 2])) == 1


def test_other_rows_join_the_nearest_centre_and_move_none():
    x, _ = blobs(3, 60, 20, gap=0.5)
    first = np.arange(len(x)) % 2 == 0
    clusters = kmeans(x, 3, fit_on=first)
    assert (clusters[first] == kmeans(x[first], 3)).all()
    assert (clusters[~first] == closest(x[~first], centres(x[first], clusters[first]))).all()


def test_a_large_input_is_searched_on_a_sample_and_finished_on_all_rows(monkeypatch):
    monkeypatch.setattr(module, "SEARCH_ROWS", 200)
    monkeypatch.setattr(module, "BLOCK", 1)
    x, _ = blobs(4, 300, 100, gap=1)
    clusters = kmeans(x, 4)
    assert (closest(x, centres(x, clusters)) == clusters).all()
    assert np.square(x - centres(x, clusters)[clusters]).sum() <= 1.002 * KMeans(4, random_state=0).fit(x).inertia_
