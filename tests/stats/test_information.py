import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from outsample.stats.information import Contingency, ami, nmi
from outsample.stats.intervals import Units, from_replicates, jackknife


def noisy(rng, n, k, right):
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 2)))
    return np.where(rng.random(n) < right, labels, rng.integers(k + 2, size=n)), labels


@pytest.mark.parametrize("seed", range(30))
def test_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    clusters, labels = noisy(rng, rng.choice([12, 100, 5000]), rng.choice([2, 5, 40]), rng.choice([0, 0.5, 0.95]))
    assert nmi(clusters, labels) == pytest.approx(normalized_mutual_info_score(labels, clusters), abs=1e-9)
    assert ami(clusters, labels) == pytest.approx(adjusted_mutual_info_score(labels, clusters), abs=1e-8)


def test_the_ends_of_the_scale_are_exact():
    labels = np.arange(35) % 7
    assert nmi(6 - labels, labels) == ami(6 - labels, labels) == 1
    assert nmi(0 * labels, labels) == ami(0 * labels, labels) == 0


def test_a_match_that_could_not_have_failed_scores_nothing():
    assert ami(np.zeros(5), np.zeros(5)) == ami(np.arange(5), np.arange(5)) == ami(np.arange(0), np.arange(0)) == 0


@pytest.mark.parametrize(("n", "k", "groups"), [(20, 2, 0), (50, 5, 0), (300, 40, 0), (600, 5, 6), (200, 10, 20)])
@pytest.mark.parametrize("right", [0, 0.7])
def test_the_fast_jackknife_matches_the_plain_one(n, k, groups, right):
    rng = np.random.default_rng(n)
    clusters, labels = noisy(rng, n, k, right)
    units = Units(n, rng.integers(groups, size=n) if groups else None)
    replicates = Contingency(clusters, labels).without_each(units.blockings()[0])
    for score, values, tolerance in zip((nmi, ami), replicates, (1e-6, 0.1), strict=True):
        plain = jackknife(lambda rows, score=score: score(clusters[rows], labels[rows]), units)
        assert from_replicates(plain.value, values).error == pytest.approx(plain.error, rel=tolerance)
