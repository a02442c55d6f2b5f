"""Shapley values of a game whose players are the parts of an input.

Every coalition is played once, in one batch. Sampling orders of the players would play most of them many times.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

# From coalitions × players, true where a player is in, to coalitions × outputs.
Game = Callable[[np.ndarray], np.ndarray]

FEWEST_EACH = 4  # coalitions for each player, whatever the budget


def is_exact(players: int, budget: int) -> bool:
    return 2**players <= max(budget, FEWEST_EACH * players + 2)


def shapley(game: Game, players: int, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Players × outputs. They always add up to the worth of all the players less that of none."""
    return _enumerated(game, players) if is_exact(players, budget) else _sampled(game, players, budget, rng)


def _enumerated(game: Game, players: int) -> np.ndarray:
    coalitions = (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)
    worth, sizes = game(coalitions), coalitions.sum(axis=1)
    values = []
    for player in range(players):
        without = np.flatnonzero(~coalitions[:, player])
        chance = 1 / (players * special.comb(players - 1, sizes[without]))
        values.append(chance @ (worth[without + (1 << player)] - worth[without]))
    return np.array(values)


def _sampled(game: Game, players: int, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Kernel SHAP (Lundberg and Lee, 2017), each coalition paired with its complement (Covert and Lee, 2021)."""
    sizes = np.arange(2, players - 1)
    kernel = 1 / (sizes * (players - sizes))
    draws = (max(budget, FEWEST_EACH * players + 2) - 2) // 2 - players
    # Single players weigh most, and are all taken. The other sizes are spread evenly over the kernel.
    drawn = sizes[np.searchsorted(np.cumsum(kernel) / kernel.sum(), (np.arange(draws) + rng.random()) / draws)]
    half = np.vstack([np.eye(players, dtype=bool), rng.random((draws, players)).argsort(axis=1) < drawn[:, None]])
    weights = np.append(np.full(players, 2 / (players - 1) / players), np.full(draws, kernel.sum() / draws))
    coalitions, weights = np.vstack([half, ~half]), np.tile(weights, 2)
    worth = game(np.vstack([np.zeros(players, bool), np.ones(players, bool), coalitions]))
    gains, weighted, ones = worth[1:] - worth[0], coalitions.T * weights, np.ones((players, 1))
    system = np.block([[weighted @ coalitions, ones], [ones.T, np.zeros((1, 1))]])
    return np.linalg.solve(system, np.vstack([weighted @ gains[1:], gains[:1]]))[:-1]
