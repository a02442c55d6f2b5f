import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from outsample.cache import Cache
from outsample.data import schemes
from outsample.data.load import load


def samples(n=600, seed=0, **roles):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "label": rng.integers(0, 2, n), **roles})
    return load(frame, {"task": None, "coordinates": "lat,lon" if "lat" in roles else None}, Cache.default())


def test_time_is_forward_chaining():
    order = np.random.default_rng(0).permutation(600)
    data = samples(time=order)
    folds = schemes.schemes(data, data.everything, 0)[-1].folds
    for fold, (train, test) in zip(folds, TimeSeriesSplit(5).split(order), strict=True):
        assert (sorted(order[fold.train]), sorted(order[fold.test])) == (list(train), list(test))


@pytest.mark.parametrize("seed", range(6))
def test_each_scheme_keeps_apart_what_the_earlier_ones_do(seed):
    rng = np.random.default_rng(seed)
    group, time = rng.integers(0, 40, 2000), rng.integers(0, 50, 2000)
    place = rng.uniform(-40, 40, (2000, 2))[group if seed % 2 else slice(None)]
    data = samples(2000, group=group, time=time, lat=place[:, 0], lon=place[:, 1])
    found = schemes.schemes(data, data.everything, seed)
    assert [scheme.name for scheme in found] == ["random", "group", "space", "time"]
    for level, scheme in enumerate(found):
        tested = np.concatenate([fold.test for fold in scheme.folds])
        assert len(set(tested)) == len(tested)
        for train, test in scheme.folds:
            assert np.isin(group[test], group[train]).any() == (level < 1)
            assert np.isin(found[2].lots[test], found[2].lots[train]).any() == (level < 2)
            assert (time[train].max() < time[test].min()) == (level == 3)
            assert schemes.ignores(data, scheme.folds[0], scheme.name) is False
    assert all(schemes.ignores(data, found[0].folds[0], name) for name in ("group", "space", "time"))


def test_thinning_keeps_groups_whole_where_many_fit():
    many, few = samples(6000, group=np.arange(6000) // 3), samples(6000, group=np.arange(6000) % 6)
    assert set(np.bincount(many.group[schemes.thinned(many, many.everything, 900, 0)])) == {0, 3}
    rows = schemes.thinned(few, few.everything, 900, 0)
    assert (len(rows), len(set(few.group[rows]))) == (900, 6)
