"""A recording as models and checks receive it."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Sound(NamedTuple):
    wave: np.ndarray  # mono float32, with full scale at 1
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.wave) / self.rate

    def at(self, rate: int) -> np.ndarray:
        """The wave at another sample rate."""
        return resampled(self.wave, Fraction(rate, self.rate))


def resampled(wave: np.ndarray, ratio: Fraction) -> np.ndarray:
    """With `ratio` times as many samples."""
    if ratio == 1:
        return wave
    from scipy.signal import resample_poly

    up, down = ratio.numerator, ratio.denominator
    return resample_poly(wave, up, down, window=_low_pass(max(up, down))).astype(np.float32, copy=False)


@lru_cache(maxsize=16)
def _low_pass(factor: int) -> np.ndarray:
    """SciPy's own filter leaves mirror images at -54 dB, well inside the 80 dB that a log spectrogram shows."""
    from scipy.signal import firwin

    return firwin(48 * factor + 1, 0.96 / factor, window=("kaiser", 8.6)).astype(np.float32)
