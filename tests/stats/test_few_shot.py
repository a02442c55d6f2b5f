import made
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from outsample.stats import episodes, few_shot
from outsample.stats.few_shot import METHODS, Pool, unit
from outsample.stats.intervals import Units


def sample(rng, centres, each, shots, count, ways=5, **options):
    y = np.arange(len(centres)).repeat(each)
    x, half = centres[y] + rng.normal(size=(len(y), centres.shape[1])), np.arange(len(y)) % 2 == 0
    classes = episodes.random_classes(len(centres), ways, count, rng)
    return Pool(x), y, episodes.draw(y, half, classes, shots, 10, rng, **options)


def usual(shots, count=20, **options):
    rng = np.random.default_rng(0)
    return sample(rng, 0.6 * rng.normal(size=(8, 32)), 60, shots, count, **options)


@pytest.mark.parametrize("balanced", [True, False])
def test_episodes_hold_the_classes_they_say_and_keep_the_halves_apart(balanced):
    _, y, drawn = usual(3, 100, balanced=balanced)
    np.testing.assert_array_equal(y[drawn.support], drawn.classes.repeat(3, axis=1))
    np.testing.assert_array_equal(y[drawn.queries], np.take_along_axis(drawn.classes, drawn.truth, 1))
    assert (drawn.support[:, :, None] % 2 != drawn.queries[:, None] % 2).all()
    assert all(len(set(rows)) == len(rows) for rows in [*drawn.support, *drawn.queries[: 100 * balanced]])
    assert ((drawn.truth == 0).sum(axis=1).std() == 0) == balanced


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("prototypes", NearestCentroid()),
        ("linear", RidgeClassifier(few_shot.RIDGE)),
        ("matching", KNeighborsClassifier(15, metric="cosine", weights=lambda d: np.exp(-few_shot.ATTENTION * d))),
    ],
)
def test_batched_methods_agree_with_scikit_learn_episode_by_episode(name, peer):
    pool, _, drawn = usual(3)
    pairs = zip(drawn.support, drawn.queries, strict=True)
    truth = [peer.fit(pool.x[support], np.arange(5).repeat(3)).predict(pool.x[queries]) for support, queries in pairs]
    np.testing.assert_array_equal(METHODS[name].predict(pool, drawn), truth)


def test_pemne_from_inner_products_equals_the_same_steps_on_features():
    pool, _, drawn = usual(1, 5)
    for support, queries, found in zip(drawn.support, drawn.queries, few_shot.pemne_bms(pool, drawn), strict=True):
        x = unit(np.sign(pool.x) * np.sqrt(np.abs(pool.x)))[np.append(support, queries)].astype(float)
        x = unit(x - x.mean(axis=0))
        directions = x[:5]
        for _ in range(few_shot.ROUNDS):
            plan = np.exp(few_shot.SHARPNESS * directions @ x[5:].T)
            for _ in range(few_shot.SINKHORN_STEPS):
                plan *= 10 / plan.sum(axis=1, keepdims=True)
                plan /= plan.sum(axis=0)
            directions = unit(x[:5] + plan @ x[5:])
        np.testing.assert_allclose(found, plan, atol=2e-3)


def test_transduction_helps_on_balanced_queries_and_less_on_imbalanced_ones():
    def score(name, **options):
        pool, _, drawn = usual(1, 100, **options)
        return (METHODS[name].predict(pool, drawn) == drawn.truth).mean()

    assert min(score("pemne-bms"), score("sot")) > score("prototypes") + 0.1
    assert score("pemne-bms") > score("pemne-bms", balanced=False) + 0.1


def test_self_transport_beats_prototypes_at_five_shots_too():
    pool, _, drawn = usual(5, 100)
    right = {name: (METHODS[name].predict(pool, drawn) == drawn.truth).mean() for name in ("sot", "prototypes")}
    assert right["sot"] > right["prototypes"] + 0.02


def test_look_alikes_are_the_nearest_classes():
    x = np.array([[0.0], [10], [1], [11]])
    assert episodes.alike_classes(x, np.arange(4), 2, 4).tolist() == [[0, 2], [1, 3], [2, 0], [3, 1]]


def estimate(*arguments):
    pool, y, drawn = sample(*arguments)
    return episodes.accuracy(drawn, METHODS["prototypes"].predict(pool, drawn), Units(len(y)))


@pytest.mark.parametrize(("classes", "ways", "shots"), [(3, 3, 1), (3, 3, 5), (5, 5, 1), (12, 5, 5)])
def test_intervals_cover_the_accuracy_on_new_pools(classes, ways, shots):
    """Of new classes too, where there are five or more."""
    found = []
    for seed in range(200):
        centres = 0.7 * np.random.default_rng(1000 + seed * (classes >= 5)).normal(size=(classes, 8))
        found.append(estimate(np.random.default_rng(seed), centres, 24, shots, 300, ways))
    values, lows, highs = np.array(found).T
    assert ((lows <= values.mean()) & (values.mean() <= highs)).sum() >= made.at_least(0.95, 200)
    assert np.median(highs - lows) < 2.2 * 4 * values.std()


def test_more_episodes_do_not_narrow_the_interval():
    centres = 0.7 * np.random.default_rng(1).normal(size=(3, 8))
    few, many = (estimate(np.random.default_rng(0), centres, 24, 1, count, 3) for count in (500, 20_000))
    assert many.high - many.low > 0.8 * (few.high - few.low)
