"""When bfloat16 may stand in for float32."""

import numpy as np

from outsample.models.base import Card

CHOICES = ("auto", "float32", "bfloat16")
TRIAL_ROWS = 16
_SHORT_JOB = 2e11  # multiply-adds: about two seconds of float32 on a small CPU
_MOST_NOISE = 0.3  # of the differences between rows; noise of that size adds 9% to their variance


def repays(card: Card, rows: int) -> bool:
    return rows > 4 * TRIAL_ROWS and card.size["multiply_adds"] * rows > _SHORT_JOB


def agrees(exact: np.ndarray, rounded: np.ndarray) -> bool:
    """Whether rounding blurs the rows little beside how much they differ. A shift of all of them changes nothing."""
    signal, noise = (float(np.linalg.norm(part - part.mean(axis=0))) for part in (exact, rounded - exact))
    return noise <= _MOST_NOISE * signal + 1e-5 * float(np.linalg.norm(exact))


def doubt(exact: np.ndarray, rounded: np.ndarray) -> float:
    """A margin between two outputs that rounding all but never overturns."""
    error = np.abs(rounded - exact)
    return float(max(1.5 * error.max(), 6 * np.sqrt(np.mean(error**2))))
