"""The few directions that hold most of a layer's variance, and the rows that stand for each class."""

import numpy as np


def centred(x: np.ndarray) -> np.ndarray:
    """A float32 copy around the origin and within [-2, 2], where products neither cancel nor overflow."""
    out = np.empty(x.shape, np.float32)
    # Taking off a row before rounding keeps the detail of float64 input, and leaves a constant feature at exactly 0.
    np.subtract(x, x[0], out=out, dtype=np.result_type(x, np.float32), casting="same_kind")
    out /= max(out.max(), -out.min()) or 1
    out -= np.full(len(out), 1 / len(out), np.float32) @ out
    return out


def leading_axes(x: np.ndarray, count: int, rng: np.random.Generator, rounds: int) -> np.ndarray:
    """Orthonormal columns that nearly span the first `count` principal axes of centred rows (Halko et al., 2011)."""
    axes = rng.standard_normal((x.shape[1], count), np.float32)
    for _ in range(rounds):
        axes = np.linalg.qr(((x @ axes).T @ x).T)[0]
    return axes


def plane(x: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each row's first two principal components, up to one common scale."""
    x = centred(x)
    sketch = x @ leading_axes(x, min(16, x.shape[1]), np.random.default_rng(seed), rounds=4)
    points = sketch @ np.linalg.eigh(sketch.T @ sketch)[1][:, :-3:-1]
    # A component's sign is arbitrary: pointing its longer tail up gives every seed the same picture.
    points *= np.where((points**3).sum(0) < 0, -1, 1)
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def nearest_to_centres(x: np.ndarray, labels: np.ndarray, count: int) -> list[np.ndarray]:
    """For each class 0, 1, ..., the positions of the `count` rows nearest its mean, nearest first."""
    found = []
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        distances = np.square(centred(x[rows])).sum(1) if len(rows) else rows
        found.append(rows[np.argsort(distances, kind="stable")[:count]])
    return found
