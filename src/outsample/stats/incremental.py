"""Heads that meet classes in stages. Each function takes every row's stage, and yields after each stage."""

from collections.abc import Iterator

import numpy as np

from outsample.stats.moments import Linear, Moments

RIDGE = 1.0  # for rows of unit length
EPOCHS, FEWEST_STEPS, BATCH, STEP = 5, 100, 32, 10.0


def closed_form(x: np.ndarray, y: np.ndarray, stage: np.ndarray) -> Iterator[dict[str, Linear]]:
    """Heads that keep only sums, and so end where they would have with all the rows at once."""
    total = None
    for now in range(stage.max() + 1):
        new = Moments.of(x[stage == now], y[stage == now])
        total = new if total is None else total + new
        yield {"nearest-mean": total.nearest_mean(), "ridge": total.ridge(RIDGE)}


def descended(x: np.ndarray, y: np.ndarray, stage: np.ndarray, seed: int, *, joint: bool) -> Iterator[Linear]:
    """A softmax head that goes on training: on each stage's rows alone or, if `joint`, on all the rows so far."""
    rng, classes = np.random.default_rng(seed), y.max() + 1
    weights, bias = np.zeros((classes, x.shape[1]), x.dtype), np.full(classes, -np.inf, x.dtype)
    for now in range(stage.max() + 1):
        bias[np.unique(y[stage == now])] = 0
        rows = np.flatnonzero(stage <= now if joint else stage == now)
        steps = max(EPOCHS * len(rows) // BATCH, FEWEST_STEPS)
        for step, batch in enumerate(np.resize(rng.permutation(rows), (steps, BATCH))):
            logits = x[batch] @ weights.T + bias
            error = np.exp(logits - logits.max(axis=1, keepdims=True))
            error /= error.sum(axis=1, keepdims=True)
            error[np.arange(BATCH), y[batch]] -= 1
            error *= STEP * (1 - step / steps) / BATCH
            weights -= error.T @ x[batch]
            bias -= error.sum(axis=0) / 4  # a full step would overshoot, since every row pushes the bias alike
        yield Linear(weights.T.copy(), bias.copy())


def heads(x: np.ndarray, y: np.ndarray, stage: np.ndarray, seed: int) -> Iterator[dict[str, Linear]]:
    """After each stage, every method's head."""
    naive, joint = (descended(x, y, stage, seed, joint=joint) for joint in (False, True))
    for first, exact, last in zip(naive, closed_form(x, y, stage), joint, strict=True):
        yield {"naive": first, **exact, "joint": last}
