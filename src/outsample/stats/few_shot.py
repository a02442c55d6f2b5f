"""Few-shot methods, each for a batch of episodes at once.

All of them need only inner products, so they read those of the pool, computed once, and never touch a feature.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from outsample.stats.episodes import Episodes

BATCH = 2**19  # inner products gathered at once, few enough to stay in the processor's cache
ATTENTION = 10.0
RIDGE = 0.1
POWER, SHARPNESS, ROUNDS = 0.5, 8.5, 20  # of PEMnE-BMS
TRANSPORT_SHARPNESS = 10.0
SINKHORN_STEPS = 10


def unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


class Pool:
    """The features of the rows that episodes are drawn from. It holds rows x rows numbers, so it is for a sample."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = unit(x.astype(np.float32))

    @cached_property
    def cosines(self) -> np.ndarray:
        return self.x @ self.x.T

    @cached_property
    def powered(self) -> np.ndarray:
        """The cosines after a power transform, which keeps signs so that it suits transformers too."""
        x = unit(np.sign(self.x) * np.abs(self.x) ** POWER)
        x -= x.mean(axis=0)  # episodes are centred anyway, and this keeps float32 exact enough for it
        return x @ x.T


def _between(products: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return products.take(rows[:, :, None] * len(products) + columns[:, None, :])


def _among(products: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Of all an episode's rows, the support first."""
    rows = np.hstack([episodes.support, episodes.queries])
    return _between(products, rows, rows)


def _members(episodes: Episodes) -> np.ndarray:
    """Ways x support: 1 where the row is of that way."""
    return np.eye(episodes.ways, dtype=np.float32).repeat(episodes.support.shape[1] // episodes.ways, axis=1)


def _nearest_mean(episodes: Episodes, inner: np.ndarray, cross: np.ndarray) -> np.ndarray:
    mean = _members(episodes) / _members(episodes).sum(axis=1, keepdims=True)
    return mean @ cross - 0.5 * (mean @ inner * mean).sum(axis=2, keepdims=True)


def _centred(products: np.ndarray) -> np.ndarray:
    """In place: the cosines of the rows once their mean is taken off."""
    means = products @ np.full((products.shape[1], 1), 1 / products.shape[1], np.float32)
    means -= means.mean(axis=1, keepdims=True) / 2
    products -= means
    products -= means.transpose(0, 2, 1)
    scale = 1 / np.sqrt(np.maximum(products.diagonal(axis1=1, axis2=2), 1e-6))
    products *= scale[:, :, None]
    products *= scale[:, None, :]
    return products


def sinkhorn(kernel: np.ndarray) -> np.ndarray:
    """Each matrix rescaled so that its columns sum to one and its rows to equal amounts."""
    columns = np.ones((len(kernel), 1, kernel.shape[2]), kernel.dtype)
    for _ in range(SINKHORN_STEPS):
        rows = kernel.shape[2] / kernel.shape[1] / (kernel @ columns.transpose(0, 2, 1))
        columns = 1 / (rows.transpose(0, 2, 1) @ kernel)
    return rows * kernel * columns


def prototypes(pool: Pool, episodes: Episodes) -> np.ndarray:
    """The nearest class mean (Snell et al., 2017). Like each method, it gives scores: episodes x ways x queries."""
    inner, cross = (_between(pool.cosines, episodes.support, rows) for rows in (episodes.support, episodes.queries))
    return _nearest_mean(episodes, inner, cross)


def matching(pool: Pool, episodes: Episodes) -> np.ndarray:
    """A vote of the support rows, weighted by attention (Vinyals et al., 2016)."""
    return _members(episodes) @ np.exp(ATTENTION * _between(pool.cosines, episodes.support, episodes.queries))


def linear(pool: Pool, episodes: Episodes) -> np.ndarray:
    """Ridge regression on the support's labels, with a free intercept."""
    inner, cross = (_between(pool.cosines, episodes.support, rows) for rows in (episodes.support, episodes.queries))
    identity = np.eye(inner.shape[1], dtype=np.float32)
    centring = identity - np.float32(1 / len(identity))
    dual = np.linalg.solve(centring @ inner @ centring + RIDGE * identity, (_members(episodes) @ centring).T[None])
    return dual.transpose(0, 2, 1) @ centring @ (cross - inner.mean(axis=2, keepdims=True))


def _shared_out(episodes: Episodes, products: np.ndarray) -> np.ndarray:
    """Class directions, refined in rounds by the queries that Sinkhorn shares evenly between the classes."""
    cosines, known = _centred(products), episodes.support.shape[1]
    weights = np.zeros((len(episodes), episodes.ways, cosines.shape[1]), np.float32)
    weights[:, :, :known] = _members(episodes)
    for _ in range(ROUNDS):
        along = weights @ cosines
        lengths = np.sqrt(np.maximum(np.einsum("ewr,ewr->ew", along, weights), 1e-6))[:, :, None]
        weights[:, :, known:] = sinkhorn(np.exp(SHARPNESS * (along[:, :, known:] / lengths).clip(-1, 1)))
    return weights[:, :, known:]


def pemne_bms(pool: Pool, episodes: Episodes) -> np.ndarray:
    """Sinkhorn assignment after a power transform (Hu et al., 2022)."""
    return _shared_out(episodes, _among(pool.powered, episodes))


def sot(pool: Pool, episodes: Episodes) -> np.ndarray:
    """The same, on the rows of the plan that transports an episode to itself (Shalam and Korman, 2022)."""
    kernel = np.exp(TRANSPORT_SHARPNESS * _centred(_among(pool.powered, episodes)).clip(-1, 1))
    diagonal = np.arange(kernel.shape[1])
    kernel[:, diagonal, diagonal] = 0
    plan = sinkhorn(kernel)
    plan /= plan.max(axis=(1, 2), keepdims=True)
    plan[:, diagonal, diagonal] = 1
    x = unit(plan)
    return _shared_out(episodes, x @ x.transpose(0, 2, 1))


class Method(NamedTuple):
    scores: Callable[[Pool, Episodes], np.ndarray]
    transductive: bool = False  # it looks at all of an episode's queries together

    def predict(self, pool: Pool, episodes: Episodes) -> np.ndarray:
        """Each query's way."""
        known, rows = episodes.support.shape[1], episodes.support.shape[1] + episodes.queries.shape[1]
        size = max(BATCH // (rows * (rows if self.transductive else known)), 1)
        batches = (episodes[start : start + size] for start in range(0, len(episodes), size))
        return np.concatenate([self.scores(pool, batch).argmax(axis=1) for batch in batches])


METHODS = {
    "prototypes": Method(prototypes),
    "matching": Method(matching),
    "linear": Method(linear),
    "pemne-bms": Method(pemne_bms, transductive=True),
    "sot": Method(sot, transductive=True),
}
