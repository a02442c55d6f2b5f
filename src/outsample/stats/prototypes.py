"""Guessing a class's centre from its text, and how many examples such a guess is worth."""

from dataclasses import dataclass

import numpy as np

from outsample.stats.readout import unit

FEWEST_CLASSES = 4  # to learn from
PENALTIES = (100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01)  # of the texts' mean squared distance from their middle
MOST_WORTH, USUAL_WORTH = 10.0, 1.0


@dataclass(frozen=True)
class Guesser:
    """Ridge regression from the known classes' texts to their centres.

    A guess is a row of weights on those centres, so that it holds in any linear image of their space.
    """

    texts: np.ndarray
    dual: np.ndarray
    left_out: np.ndarray  # each known class's guess, from the others alone
    worth: float  # in examples: a row's squared error as a guess of its class's centre, over that of the text

    @classmethod
    def of(cls, texts: np.ndarray, centres: np.ndarray, within: float) -> "Guesser":
        """`within` is the mean squared distance of rows from their class's centre, or 0 where that is unknown."""
        texts, count = unit(texts.astype(float)), len(texts)
        centred, centring = texts - texts.mean(axis=0), np.eye(count) - 1 / count
        values, axes = np.linalg.eigh(centred @ centred.T)
        tried = []
        for share in PENALTIES:
            dual = centring @ (axes / (values + share * (values.mean() or 1))) @ axes.T @ centring
            # What is left of a class once it is fitted is in proportion to its row of the dual.
            errors = dual / dual.diagonal()[:, None]
            tried.append((float(np.square(errors @ centres).sum(axis=1).mean()), dual, np.eye(count) - errors))
        error, dual, left_out = min(tried, key=lambda one: one[0])
        return cls(texts, dual, left_out, min(within / (error + 1e-30), MOST_WORTH) if within > 0 else USUAL_WORTH)

    def weights(self, texts: np.ndarray) -> np.ndarray:
        middle = self.texts.mean(axis=0)
        return 1 / len(self.texts) + (unit(texts.astype(float)) - middle) @ (self.texts - middle).T @ self.dual


def blended(sums: np.ndarray, counts: np.ndarray, guesses: np.ndarray, worth: float) -> np.ndarray:
    """The mean of each class's rows and of `worth` more at its guess."""
    return (sums + worth * guesses) / (counts[:, None] + worth)
