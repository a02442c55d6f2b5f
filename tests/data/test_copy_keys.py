"""Equal table rows are copies only where chance cannot explain them."""

import made
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from outsample.data.features import Features

TRIALS = 200


def copies(frame):
    keys = Features(frame).copy_keys()
    return np.bincount(keys)[keys] > 1


def levels(rng):
    return pd.DataFrame(rng.integers(0, 7, (1500, 7)))


def rounded(rng):
    """Columns that nearly agree, so that far more rows are equal than independent columns would give."""
    return pd.DataFrame((rng.normal(size=(1000, 1)) * 40 + rng.normal(size=(1000, 4)) * 3).round())


def counts(rng):
    return pd.DataFrame(rng.poisson(rng.gamma(0.7, 2, (600, 1)), (600, 8)))


@pytest.mark.parametrize("table", [levels, rounded, counts])
def test_rows_that_are_equal_by_chance_are_no_copies(table):
    frames = [table(np.random.default_rng(seed)) for seed in range(TRIALS)]
    assert np.mean([frame.duplicated().any() for frame in frames]) > 0.5
    assert sum(copies(frame).any() for frame in frames) <= made.at_most(0.002, TRIALS)


@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_wine, datasets.load_diabetes])
@pytest.mark.parametrize("count", [1, 40])
def test_planted_copies_are_found(load, count):
    frame = load(as_frame=True).data
    found = copies(pd.concat([frame, frame[:count]], ignore_index=True))
    assert np.flatnonzero(found).tolist() == [*range(count), *range(len(frame), len(frame) + count)]


def test_many_copies_are_found_in_a_table_of_categories():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (2000, 12))).astype(str)
    assert copies(pd.concat([frame, frame[:100]], ignore_index=True))[2000:].mean() >= 0.95
