import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors

from outsample.stats import neighbours
from outsample.stats.neighbours import nearest, same_class_share


def sample(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(4), [2, 30, 70, 100]))
    return rng.normal(size=(len(labels), 12)) + rng.normal(size=(4, 12))[labels] / 2 + 1000, labels


@pytest.mark.parametrize("block", [1, neighbours.BLOCK])
@pytest.mark.parametrize("seed", range(3))
def test_shares_equal_scikit_learn(seed, block, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", block)
    x, labels = sample(seed)
    ranked = labels[NearestNeighbors(n_neighbors=99).fit(x).kneighbors(return_distance=False)]
    expected = [np.mean(row[: np.sum(labels == own) - 1] == own) for row, own in zip(ranked, labels, strict=True)]
    assert same_class_share(x, labels) == pytest.approx(expected)


def test_a_constant_layer_scores_chance_on_sorted_rows():
    labels = np.repeat([0, 1, 2], [10, 20, 71])
    assert same_class_share(np.full((101, 9), 0.3), labels) == pytest.approx((np.bincount(labels)[labels] - 1) / 100)


def test_tied_rows_share_the_last_places():
    labels, points = np.repeat(np.arange(5), 21), np.random.default_rng(0).normal(size=(2, 77))
    x = points[(np.arange(105) % 21 < 7).astype(int)]
    assert same_class_share(x, labels) == pytest.approx(np.where(np.arange(105) % 21 < 7, 6 / 34, 13 / 69))


def test_many_rows_are_sampled_but_searched_in_full(monkeypatch):
    x, labels = sample(0)
    whole = same_class_share(x, labels)
    monkeypatch.setattr(neighbours, "MOST_QUERIES", 50)
    sampled = same_class_share(x, labels, seed=1)
    scored = np.isfinite(sampled)
    assert scored.sum() == 50
    assert sampled[scored] == pytest.approx(whole[scored])


def test_a_row_alone_in_its_class_has_no_share():
    assert same_class_share(np.array([[0], [1], [9]]), np.array([0, 0, 1])) == pytest.approx(
        [1, 1, np.nan], nan_ok=True
    )


@pytest.mark.parametrize("k", [1, 5, 40, 99])
def test_nearest_equals_scikit_learn(k, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 1)
    rng = np.random.default_rng(k)
    queries, pool = rng.normal(size=(150, 8)), rng.normal(size=(40, 8))
    indices, similarities = nearest(queries, pool, k)
    cosines = cosine_similarity(queries, pool)
    assert (indices == np.argsort(-cosines)[:, :k]).all()
    assert similarities == pytest.approx(-np.sort(-cosines)[:, :k], abs=1e-6)


def test_nearest_takes_zeros_and_an_empty_pool():
    assert nearest(np.zeros((1, 3)), np.eye(3), 2)[1].tolist() == [[0, 0]]
    assert nearest(np.eye(3), np.empty((0, 3)), 2)[0].shape == (3, 0)
