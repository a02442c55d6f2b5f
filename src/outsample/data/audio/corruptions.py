"""Ways to spoil a recording, each at five severities."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outsample.data.audio.sound import Sound, resampled


def _noise(sound: Sound, decibels: float, rng: np.random.Generator) -> np.ndarray:
    return sound.wave + sound.wave.std() * 10 ** (-decibels / 20) * rng.standard_normal(len(sound.wave), np.float32)


def _speed(sound: Sound, percent: float, rng: np.random.Generator) -> np.ndarray:
    """As a tape that runs fast or slow, so that the pitch moves too."""
    return resampled(sound.wave, Fraction(100 + int(percent), 100) ** int(rng.choice([-1, 1])))


def _bandwidth(sound: Sound, hertz: float, rng: np.random.Generator) -> np.ndarray:
    from scipy import signal

    if 2 * hertz >= sound.rate:
        return sound.wave
    taps = signal.firwin(sound.rate // 50 | 1, hertz, window=("kaiser", 8.6), fs=sound.rate)
    return signal.fftconvolve(sound.wave, taps, "same")


def _reverberation(sound: Sound, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """A room whose echoes fall by 60 dB in this time, and at 0.6 s hold as much energy as the direct sound."""
    from scipy import signal

    length = round(seconds * sound.rate)
    room = rng.standard_normal(length) * 1000.0 ** (-np.arange(length) / length)
    room *= np.sqrt(seconds / 0.6) / np.linalg.norm(room)
    room[0] = 1
    return signal.fftconvolve(sound.wave, room / np.linalg.norm(room))[: len(sound.wave)]


class Corruption(NamedTuple):
    apply: Callable[[Sound, float, np.random.Generator], np.ndarray]
    amounts: tuple[float, ...]
    wording: str


CORRUPTIONS = {
    "noise": Corruption(_noise, (30, 20, 10, 5, 0), "{} dB below the sound"),
    "speed": Corruption(_speed, (5, 10, 20, 30, 50), "{}% faster or slower"),
    "bandwidth": Corruption(_bandwidth, (3400, 2400, 1600, 1000, 600), "nothing above {} Hz"),
    "reverberation": Corruption(_reverberation, (0.15, 0.3, 0.6, 1, 2), "echoes of {} s"),
}


def corrupt(sound: Sound, name: str, severity: int, seed: int) -> Sound:
    kind = CORRUPTIONS[name]
    wave = kind.apply(sound, kind.amounts[severity - 1], np.random.default_rng(seed))
    return Sound(wave.astype(np.float32), sound.rate)
