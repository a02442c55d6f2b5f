"""What is fitted on frozen features, as arrays: a projection, an embedding and a linear head."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from outsample.stats.moments import Linear


def unit(x: np.ndarray) -> np.ndarray:
    """Each row at length one, but for a row of zeros."""
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)


class Affine(NamedTuple):
    """`(x - centre) @ matrix + offset`. Centring comes first so that float32 keeps its digits."""

    centre: np.ndarray
    matrix: np.ndarray
    offset: np.ndarray

    @classmethod
    def about(cls, centre: np.ndarray, matrix: np.ndarray) -> "Affine":
        return cls(centre.astype(np.float32), matrix.astype(np.float32), np.zeros(matrix.shape[1], np.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.matrix + self.offset

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.centre, self.matrix @ other.matrix, other(self.offset))


class Prior(NamedTuple):
    """For uneven classes, which a head may treat as equally common: its scores as logits at the true shares."""

    factor: float
    power: float
    counts: list[int]  # of each class's training rows

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.factor * scores + self.power * np.log(np.maximum(self.counts, 1))


@dataclass(frozen=True)
class Readout:
    """Methods take the projected features, which is what `projection` gives."""

    projection: Affine
    whitening: Affine
    normalised: bool
    head: Linear
    centres: np.ndarray  # of the classes, whitened
    sharpness: float = 1.0
    # Of the nearest centre. A row beyond either is unlike every class.
    farthest: float = np.inf
    least_cosine: float = -np.inf
    prior: Prior | None = None

    def embedding(self, z: np.ndarray) -> np.ndarray:
        return unit(self.whitening(z)) if self.normalised else self.whitening(z)

    def scores(self, z: np.ndarray) -> np.ndarray:
        scores = self.head.scores(z.astype(np.float64))
        if self.normalised:
            scores /= np.maximum(np.linalg.norm(self.whitening(z), axis=1, keepdims=True), 1e-30)
        return scores

    def probabilities(self, z: np.ndarray) -> np.ndarray:
        return special.softmax(self.sharpness * self.scores(z), axis=1)

    def chances(self, z: np.ndarray) -> np.ndarray:
        """That each class is right, at the classes' true shares."""
        scores = self.scores(z)
        return special.softmax(self.prior.logits(scores) if self.prior else self.sharpness * scores, axis=1)

    def nearness(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's least distance to a class's centre, and its greatest cosine with one."""
        points = self.whitening(z)
        squares = np.square(points).sum(axis=1, keepdims=True) - 2 * points @ self.centres.T
        squares += np.square(self.centres).sum(axis=1)
        return np.sqrt(squares.min(axis=1).clip(0)), (unit(points) @ unit(self.centres).T).max(axis=1)

    def strange(self, z: np.ndarray) -> np.ndarray:
        distance, cosine = self.nearness(z)
        return (distance > self.farthest) | (cosine < self.least_cosine)
