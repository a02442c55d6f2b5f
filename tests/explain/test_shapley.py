from itertools import permutations

import numpy as np
import pytest
import torch
from captum import attr as captum

from outsample.stats.shapley import is_exact, shapley


def random_game(players, seed):
    worth = np.random.default_rng(seed).normal(size=(2**players, 2))
    return lambda kept: worth[kept @ (1 << np.arange(players))]


@pytest.mark.parametrize("players", [1, 2, 3, 6])
def test_exact_values_are_the_mean_gain_over_every_order(players):
    game, gains = random_game(players, players), []
    for order in permutations(range(players)):
        joined = np.argsort(order) < np.arange(players + 1)[:, None]
        gains.append(np.diff(game(joined), axis=0)[np.argsort(order)])
    assert shapley(game, players, 64, np.random.default_rng(0)) == pytest.approx(np.mean(gains, axis=0))


def test_exact_values_are_captums():
    game = random_game(4, 0)
    theirs = captum.ShapleyValues(lambda x: torch.tensor(game(x.numpy() > 0))).attribute(torch.ones(1, 4), target=1)
    assert shapley(game, 4, 16, np.random.default_rng(0))[:, 1] == pytest.approx(theirs[0].numpy(), abs=1e-5)


@pytest.mark.parametrize("budget", [1, 300])
def test_a_sample_is_exact_where_players_interact_only_in_pairs(budget):
    rng = np.random.default_rng(0)
    alone, pairs = rng.normal(size=30), np.triu(rng.normal(size=(30, 30)), 1)
    found = shapley(lambda z: (z @ alone + ((z @ pairs) * z).sum(axis=1))[:, None], 30, budget, rng)
    assert not is_exact(30, budget)
    assert found[:, 0] == pytest.approx(alone + (pairs + pairs.T).sum(axis=1) / 2)


def test_samples_add_up_and_close_in_on_the_exact_values():
    weights = np.random.default_rng(0).normal(size=12)

    def game(kept):
        return np.tanh(kept @ weights)[:, None] + kept[:, :3].all(axis=1, keepdims=True)

    exact = shapley(game, 12, 4096, np.random.default_rng(0))
    errors = {}
    for budget in (128, 2048):
        runs = np.array([shapley(game, 12, budget, np.random.default_rng(seed)) for seed in range(40)])
        assert runs.sum(axis=1) == pytest.approx(np.full((40, 1), exact.sum()))
        errors[budget] = np.abs(runs - exact).mean()
    assert errors[2048] < errors[128] / 3
    assert runs.mean(axis=0) == pytest.approx(exact, abs=0.005)
