"""What the labels of unlabelled rows are likely to be."""

import numpy as np
from scipy import special

from outsample.stats.scores import Predictions, Task
from outsample.stats.two_sample import compact

_FLOOR = 1e-4


def evidence(predictions: Predictions, task: Task, classes: int) -> np.ndarray:
    """Predictions of any form as logits, one for each class."""
    scores = predictions.scores
    if scores is None:
        called = predictions.predicted if task == "multilabel" else predictions.predicted[:, None] == np.arange(classes)
        return 3.0 * called - 1.5
    if task == "multilabel":
        return special.logit(scores.clip(_FLOOR, 1 - _FLOOR)) if 0 <= scores.min() <= scores.max() <= 1 else scores
    return scores if predictions.confidence is None else np.log(scores + _FLOOR)


def calibrated(known: list[np.ndarray], y: np.ndarray, new: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities for the labelled rows and the new ones, from a weighted sum of logits and a bias for each class.

    The penalty keeps few or nearly faultless labelled rows from driving the sum of the weights to extremes.
    """
    from scipy.optimize import minimize

    logits, count = np.stack(known), len(known)
    truth = y if y.ndim == 2 else y[:, None] == np.arange(logits.shape[2])
    start = np.append(np.full(count, 1 / count), np.zeros(logits.shape[2]))
    stiffness = np.append(np.full(count, 0.5), np.full(logits.shape[2], 4.0))

    def probabilities(weights: np.ndarray, parts: np.ndarray) -> np.ndarray:
        summed = np.tensordot(weights[:count], parts, 1) + weights[count:]
        return special.expit(summed) if y.ndim == 2 else special.softmax(summed, axis=1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        said, pull = probabilities(weights, logits), stiffness * (weights - start)
        pull[:count] += 10 * (weights[:count].sum() - 1)
        right = np.where(truth, said, 1 - said) if y.ndim == 2 else said[truth]
        slope = np.append(np.tensordot(logits, said - truth), (said - truth).sum(axis=0))
        return pull @ (weights - start) / 2 - np.log(right + 1e-300).sum(), slope + pull

    weights = minimize(loss, start, jac=True, method="L-BFGS-B").x
    return probabilities(weights, logits), probabilities(weights, np.stack(new))


def with_new_shares(posterior: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The posterior under the class shares that make these rows most likely (Saerens et al., 2002)."""
    ratios, new = posterior / shares.clip(1e-12), shares
    for _ in range(200):
        # One row's worth of the old shares keeps a class from vanishing on no evidence.
        old, new = new, (new * (ratios.T @ (1 / (ratios @ new))) + shares) / (len(ratios) + 1)
        if np.abs(new - old).max() < 1e-5:
            break
    return ratios * new / (ratios @ new)[:, None]


def self_trained(x: np.ndarray, posterior: np.ndarray, seed: int = 0) -> np.ndarray:
    """The posterior once the rows have taught each other, which mends a boundary that cuts through a new cluster.

    A ridge regression is fitted to the present beliefs again and again. Each row gets the prediction made without
    it, or it would only confirm itself.
    """
    x = compact(x, seed, axes=512).astype(np.float64)
    x = np.column_stack([x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12), np.ones(len(x))])
    solved = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T)
    leverage = np.einsum("ij,ji->i", x, solved)[:, None]
    belief, prior = posterior, 0.3 * np.log(posterior + 1e-6)
    for _ in range(10):
        belief = special.softmax(10 * (x @ (solved @ belief) - leverage * belief) / (1 - leverage) + prior, axis=1)
    return belief


def uniforms(draws: int, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Random numbers whose draws are evenly spaced for each row, so that few of them give a steady mean."""
    offset = np.random.default_rng(seed).random(shape)
    return (offset + np.arange(draws).reshape(-1, *[1] * len(shape)) / draws) % 1


def drawn(posterior: np.ndarray, task: Task, draws: int, seed: int) -> np.ndarray:
    """Labels that the posterior makes likely: `draws` arrays like y. For numbers, it lists equally likely values."""
    if task == "multilabel":
        return uniforms(draws, posterior.shape, seed) < posterior
    chance = uniforms(draws, (len(posterior),), seed)
    if task == "regression":
        return posterior[np.arange(len(posterior)), (chance * posterior.shape[1]).astype(int)]
    bounds = np.cumsum(posterior, axis=1)[:, :-1]
    return np.stack([(draw[:, None] >= bounds).sum(axis=1) for draw in chance])


def thresholded_confidence(confidence: np.ndarray, hits: np.ndarray, new: np.ndarray) -> float:
    """ATC (Garg et al., 2022): the share of new rows above the confidence that as many rows pass as are right."""
    return float(np.mean(new >= np.quantile(confidence, 1 - hits.mean())))
