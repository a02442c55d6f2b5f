"""What one look at each recording tells: whether it can be read, a small spectrogram, and how it was made."""

import zlib

import numpy as np
import pandas as pd
import xxhash

from outsample.cache import Arrays
from outsample.data.audio import decode, spectra
from outsample.data.audio.sound import Sound
from outsample.errors import InputError

BANDS, STEPS, RATE, DEPTH = 24, 12, 16000, 60
FIELDS = ("readable", "samples", "spectrogram", "measures")
MEASURES = ("seconds", "rate", "channels", "format", "level", "peak", "floor", "offset", "lead", "tail", "bandwidth")
SILENT = -80  # a peak in decibels: the last bit or two of a 16-bit file
_LEAST = 1e-7


def look(stored: decode.Stored | None) -> Arrays:
    """The FIELDS of one recording. `samples` is a hash of what it sounds like, whatever file holds it."""
    try:
        found = None if stored is None else decode.opened(stored)
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, MemoryError):  # a damaged header may ask for any amount of memory
        found = None
    if found is None:
        blanks = False, np.uint64(0), np.zeros((BANDS, STEPS), np.uint8), np.zeros(len(MEASURES))
        return dict(zip(FIELDS, map(np.asarray, blanks), strict=True))
    sound = found.sound
    saved = [sound.seconds, sound.rate, found.channels, zlib.crc32(found.format.encode())]
    return {
        "readable": np.array(True),
        "samples": np.array(xxhash.xxh3_64_intdigest(sound.wave.tobytes(), sound.rate), np.uint64),
        "spectrogram": np.rint(255 * spectra.mel_picture(sound.at(RATE), RATE, BANDS, STEPS, DEPTH)).astype(np.uint8),
        "measures": np.array([*saved, *_levels(sound), _bandwidth(sound)]),
    }


def _levels(sound: Sound) -> list[float]:
    wave, size = sound.wave, min(max(sound.rate // 50, 1), len(sound.wave))
    frames = wave[: len(wave) // size * size].reshape(-1, size).std(axis=1)
    # A smaller offset, or padding of less than a frame, is the doing of the sound itself.
    offset = abs(wave.mean()) if abs(wave.mean()) > 0.02 * wave.std() else 0
    amplitudes = np.array([wave.std(), np.abs(wave).max(), np.quantile(frames, 0.05), offset])
    heard = np.abs(wave) > 10 ** (SILENT / 20)
    padding = [part.argmax() // size * size / sound.rate for part in (heard, heard[::-1])]
    return [*20 * np.log10(np.maximum(amplitudes, _LEAST)), *padding]


def _bandwidth(sound: Sound) -> float:
    """Where the spectrum falls off a cliff, as after a telephone line or a lower sample rate; else its top."""
    size = 256
    power = (np.abs(spectra.short_time(sound.wave, size, 200)) ** 2).mean(axis=0) + _LEAST**2
    # Sounds of themselves lose their highs gradually, and never by 30 dB in a sixteenth of the range.
    above = np.maximum.accumulate(power[::-1])[::-1]
    broad = np.array([power[start : start + 8] for start in range(len(power) - 16)]).min(axis=1)
    cliffs = broad / above[16:]
    return float((cliffs.argmax() + 12) * sound.rate / size) if cliffs.max() > 1000 else sound.rate / 2


def named(measures: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(measures, columns=MEASURES).astype({"format": "category"})


def by_source(measures: np.ndarray) -> dict[str, pd.DataFrame]:
    frame = named(measures)
    return {
        "length": frame[["seconds"]],
        "sample_rate": frame[["rate"]],
        "format": frame[["format"]],
        "channels": frame[["channels"]],
        "loudness": frame[["level", "peak"]],
        "noise_floor": frame[["floor", "offset"]],
        "padding": frame[["lead", "tail"]],
        "bandwidth": (frame["bandwidth"] / frame["rate"]).to_frame("share"),
    }
