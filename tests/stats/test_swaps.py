from functools import partial

import made
import numpy as np
import pytest

from outsample.levels.distributions.background import LEAST_GAP
from outsample.stats import intervals, swaps
from outsample.stats.foreground import foreground, outline
from outsample.stats.intervals import Units

TRIALS = 300


@pytest.mark.parametrize("seed", range(10))
def test_donors_are_of_the_right_kind_and_fold(seed):
    rng = np.random.default_rng(seed)
    kind, fold = rng.integers(0, 2 + seed, 60), rng.integers(0, 3, 60)
    same, other = swaps.donors(kind, fold, rng)
    mates = (kind == kind[:, None]) & (fold == fold[:, None])
    has = np.flatnonzero(mates.sum(axis=1) > 1)
    assert np.array_equal(np.flatnonzero(same >= 0), has) and mates[has, same[has]].all() and (same[has] != has).all()
    assert (kind[other] != kind).all() and (fold[other] == fold).all()


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.2,) * 5])
def test_the_gap_keeps_its_error_rates_when_some_backgrounds_harm_any_object(shares):
    covered = alarms = 0
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        kind, ease, harm = rng.choice(len(shares), 100, p=shares), rng.normal(0.5, 1, 100), rng.normal(0, 1.5, 100)
        same, other = swaps.donors(kind, np.zeros(100, int), rng)
        lead = (ease > harm[same]) * 1.0 - (ease > harm[other])
        gap = swaps.paired(partial(intervals.mean, lead), Units(100), [np.arange(100), same, other])
        covered += abs(gap.value) <= gap.margin()
        alarms += gap.value > LEAST_GAP and gap.above(0, 0.002)
    assert covered >= made.at_least(0.95, TRIALS) and alarms <= made.at_most(0.002, TRIALS)


@pytest.mark.parametrize("seed", range(10))
def test_the_object_is_found_from_patchy_attention(seed):
    rng = np.random.default_rng(seed)
    truth = np.hypot(*(np.indices((16, 16)) - rng.integers(5, 11, (2, 1, 1)))) < rng.uniform(3, 6)
    # The background is of two stuffs, and one of its patches draws the most attention of all.
    stuff = np.where(truth, 0, 1 + (np.arange(16) > 7)).ravel()
    tokens = rng.normal(size=(3, 48))[stuff] + rng.normal(0, 0.7, (256, 48))
    attention = rng.exponential(np.where(truth.ravel(), 4, 1))
    attention[0] = 1000
    mask = outline(foreground(tokens, attention), 16)
    assert (mask & truth).sum() / (mask | truth).sum() > 0.9


def test_a_featureless_picture_has_no_object():
    assert not outline(foreground(np.ones((64, 8)), np.ones(64)), 32).any()
