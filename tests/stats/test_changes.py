import made
import numpy as np
import pytest
from scipy.signal import lfilter

from outsample.stats.changes import change_points


@pytest.mark.parametrize(("memory", "width"), [(0, 1), (0, 6), (0.9, 1), (0.9, 6)])
def test_a_stable_stream_keeps_to_the_level_even_if_neighbours_are_alike(memory, width):
    alarms = 0
    for seed in range(200):
        x = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(2600, width)), axis=0)[100:]
        alarms += bool(change_points(x, 0.05, seed))
    assert alarms <= made.at_most(0.05, 200)


@pytest.mark.parametrize(("start", "end"), [(1234, 2000), (1960, 2000), (800, 840), (0, 100)])
def test_a_step_is_placed_whether_it_is_late_brief_or_early(start, end):
    x = np.random.default_rng(0).normal(size=(2000, 5))
    x[start:end, 0] += 3
    assert change_points(x, 0.0005, 0) == pytest.approx(sorted({start, end} - {0, 2000}), abs=2)


def test_a_small_early_change_is_found_beside_a_large_late_one():
    x = np.random.default_rng(0).normal(size=3000) + np.repeat([0, 1, 5], 1000)
    assert change_points(x, 0.0005, 0) == pytest.approx([1000, 2000], abs=15)


def test_gradual_drift_is_not_taken_for_memory():
    x = np.random.default_rng(0).normal(size=2000) + np.linspace(0, 3, 2000)
    assert change_points(x, 0.0005, 0)[0] < 700


def test_a_constant_stream_has_no_change():
    assert change_points(np.ones(100), 0.05, 0) == []
