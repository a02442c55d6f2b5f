"""A recording in a report: its spectrogram, and the sound itself if it is short."""

import io

import numpy as np
from PIL import Image

from outsample.data.audio import decode, spectra
from outsample.data.audio.sound import Sound
from outsample.errors import InputError
from outsample.exhibits import Example

SIDE, RATE, DEPTH = 64, 16000, 70
LONGEST_PLAYED = 10  # seconds
_COLOURS = np.array([(16, 12, 40), (88, 24, 112), (190, 56, 84), (248, 142, 16), (252, 250, 180)])


def example(name: str, sound: Sound) -> Example:
    wave = sound.at(RATE)
    return Example(name, _picture(wave), sound=_mp3(wave) if sound.seconds <= LONGEST_PLAYED else None)


def _picture(wave: np.ndarray) -> bytes:
    levels, stops = spectra.mel_picture(wave, RATE, SIDE, SIDE, DEPTH)[::-1], np.linspace(0, 1, len(_COLOURS))
    pixels, file = np.dstack([np.interp(levels, stops, channel) for channel in _COLOURS.T]), io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=75, optimize=True)
    return file.getvalue()


def _mp3(wave: np.ndarray) -> bytes | None:
    """MP3 is the one small format that every browser plays. Quiet recordings are turned up, so as to be heard."""
    file, wave = io.BytesIO(), wave * (0.7 / max(float(np.abs(wave).max()), 0.01))
    try:
        decode.library().write(file, wave, RATE, format="MP3", compression_level=0.9, bitrate_mode="CONSTANT")
    except (InputError, RuntimeError, ValueError):  # arrays need no soundfile, and some builds of it write no MP3
        return None
    return file.getvalue()
