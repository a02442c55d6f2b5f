"""Short-time spectra, which the baseline, the pictures and the copy test all rest on."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


def short_time(wave: np.ndarray, size: int, most: int | None = None) -> np.ndarray:
    """Frames × frequencies, complex. Frames overlap by half, or lie further apart where they would exceed `most`."""
    frames = sliding_window_view(np.pad(wave, (0, max(size - len(wave), 0))), size)
    step = max(size // 2, len(frames) // most if most else 0)
    return fft.rfft(frames[::step] * np.hanning(size).astype(np.float32))


def mel_picture(wave: np.ndarray, rate: int, bands: int, steps: int, depth: float) -> np.ndarray:
    """Bands × steps, over the whole length: 1 in the loudest cell, and 0 from `depth` decibels below it."""
    size = round(0.032 * rate)
    power = np.abs(short_time(wave, size, 32 * steps)) ** 2 @ _mel_filters(rate, size, bands)
    starts = np.arange(steps) * len(power) // steps
    counts = np.maximum(np.diff(starts, append=len(power)), 1)
    power = np.add.reduceat(power, starts).T / counts
    if not power.any():
        return power.astype(np.float32)
    return (1 + 10 * np.log10(np.maximum(power / power.max(), 10 ** (-depth / 10))) / depth).astype(np.float32)


@cache
def _mel_filters(rate: int, size: int, bands: int) -> np.ndarray:
    mels = np.log1p(fft.rfftfreq(size, 1 / rate) / 700)
    places = mels / mels[-1] * (bands + 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(1, bands + 1)), 0).astype(np.float32)
