"""Any stored recording to a `Sound`, and back to a file."""

import io
import re
from collections.abc import Mapping
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from outsample.data.audio.sound import Sound
from outsample.errors import InputError

SUFFIXES = frozenset({".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".sph"})
RATE_NAMES = ("sampling_rate", "sample_rate", "rate", "sr")
LOWEST_RATE = 1000  # a smaller number beside an array is taken for its label
_OPENING = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF|fLaC|OggS|ID3|\.snd|NIST_1A|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", re.DOTALL
)
_UNKNOWN_SIZE = 0x7FFF0000  # programs that write to a pipe declare about this size, or more

Stored = bytes | Sound  # the wave of a stored `Sound` may still have channels, and any type


class Opened(NamedTuple):
    sound: Sound
    channels: int
    format: str


def library() -> ModuleType:
    try:
        import soundfile
    except (ImportError, OSError):
        raise InputError("Audio files need soundfile: install outsample with its `audio` extra.") from None
    return soundfile


def recognises(content: object) -> bool:
    return isinstance(content, bytes) and _OPENING.match(content) is not None


def with_rate(cell: object) -> tuple[Any, int] | None:
    """The wave and rate of a `Sound`, of a (wave, rate) pair, or of Hugging Face's `{array, sampling_rate}`."""
    if isinstance(cell, Mapping) and "array" in cell:
        cell = cell["array"], next((cell[name] for name in RATE_NAMES if name in cell), None)
    if not isinstance(cell, tuple) or len(cell) != 2 or not isinstance(cell[1], Real):
        return None
    wave, rate = cell
    is_wave = wave is not None and not isinstance(wave, str | bytes | Real)
    return (wave, int(rate)) if is_wave and rate >= LOWEST_RATE else None


def opened(stored: Stored) -> Opened:
    """Mixed down to one channel. A recording with no samples, or with some missing, is an error."""
    if isinstance(stored, bytes):
        if stored.startswith(b"RIFF") and len(stored) + 64 < int.from_bytes(stored[4:8], "little") < _UNKNOWN_SIZE:
            raise ValueError("the file is cut short")  # libsndfile would give its first part in silence
        with library().SoundFile(io.BytesIO(stored)) as file:
            samples = file.read(dtype="float32", always_2d=True)
            rate, format = file.samplerate, f"{file.format} {file.subtype}"
    else:
        samples, rate, format = _samples(stored.wave), stored.rate, "array"
    wave = samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1)
    if not len(wave) or not np.isfinite(wave).all():
        raise ValueError("the recording is empty, or has missing values")
    return Opened(Sound(np.ascontiguousarray(wave), rate), samples.shape[1], format)


def _samples(array: np.ndarray) -> np.ndarray:
    """Time × channels, from either order. Whole numbers are scaled by their type, as in a WAV file."""
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "fiu":
        raise ValueError(f"an array of shape {array.shape} and type {array.dtype} is no recording")
    array = array[:, None] if array.ndim == 1 else array.T if len(array) < array.shape[1] else array
    if array.dtype.kind == "f":
        return array.astype(np.float32)  # a copy, since a user's preprocessing may work in place
    # 64 bits are what NumPy makes of a list, not a depth that anything records in.
    half = 2.0 ** (15 if array.itemsize == 8 else 8 * array.itemsize - 1)
    return (array / half - (array.dtype.kind == "u")).astype(np.float32)


def as_wav(stored: Sound) -> bytes | None:
    """A wave held in memory as a file, with its channels and float32's precision."""
    from scipy.io import wavfile

    file = io.BytesIO()
    try:
        wavfile.write(file, stored.rate, np.ascontiguousarray(_samples(stored.wave)))
    except ValueError:
        return None
    return file.getvalue()
