"""A recording, whose parts are equal stretches of time."""

from functools import partial

import numpy as np
import pandas as pd
from PIL import Image

from outsample.cache import Cache
from outsample.data.audio import traits
from outsample.data.audio.kind import Recordings
from outsample.data.audio.sound import Sound
from outsample.data.changed import with_inputs
from outsample.data.parts import painting
from outsample.data.parts.base import Attribution, Made, Parts, Setting
from outsample.data.samples import Samples
from outsample.explanations import Picture
from outsample.stats.surrogate import Descriptor

STRETCHES = 10
FADE = 0.005  # seconds; a sudden cut would be a click, which is a sound of its own
WIDTH, HEIGHT = 800, 72


class Stretches(Parts):
    noun = "stretches"
    deletion = f"A recording is cut into {STRETCHES} equal stretches of time, and a deleted one is silenced."
    descriptors = "the loudness of low, middle and high sounds in each third of a recording"
    coalitions = 64

    def __init__(self, setting: Setting, row: int) -> None:
        super().__init__(setting, row)
        inputs = setting.samples.inputs
        self._sound: Sound = inputs.decode(next(inputs.read(np.array([row]))))
        self._edges = np.unique(np.linspace(0, len(self._sound.wave), STRETCHES + 1).astype(int))
        self.names = [str(place) for place in range(len(self._edges) - 1)]

    def versions(self, kept: np.ndarray) -> Samples:
        store = Made([partial(self._with, mask) for mask in kept])
        made = Recordings(store, np.arange(len(kept)), Cache())
        made.hashes = store.hashes
        return with_inputs(self.setting.samples, np.full(len(kept), self.row), made)

    def _with(self, kept: np.ndarray) -> Sound:
        from scipy.ndimage import uniform_filter1d

        gain = np.repeat(kept, np.diff(self._edges)).astype(np.float32)
        return Sound(self._sound.wave * uniform_filter1d(gain, max(int(FADE * self._sound.rate), 1)), self._sound.rate)

    def drawn(self, attribution: Attribution) -> Picture:
        """The wave, dark on the colours."""
        wave = np.abs(self._sound.wave)
        starts = np.linspace(0, len(wave), WIDTH, endpoint=False).astype(int)
        peaks = painting.weights(np.maximum.reduceat(wave, starts))
        heat = painting.weights(attribution.values)[np.searchsorted(self._edges, starts, "right") - 1]
        pixels = np.array(painting.tinted(np.full((HEIGHT, WIDTH), 245.0), np.tile(heat, (HEIGHT, 1))))
        pixels[np.abs(np.linspace(-1.05, 1.05, HEIGHT))[:, None] <= np.maximum(peaks, 1.1 / HEIGHT)] = 40
        return Picture(painting.jpeg(Image.fromarray(pixels)), wide=True)

    def places(self) -> pd.DataFrame:
        seconds = self._edges / self._sound.rate
        return pd.DataFrame({"part": self.names, "start": seconds[:-1], "end": seconds[1:]})

    @classmethod
    def described(cls, setting: Setting, rows: np.ndarray) -> list[Descriptor]:
        spectra = setting.samples.inputs.raw(rows).reshape(len(rows), traits.BANDS, traits.STEPS)
        return [
            Descriptor(f"{when} {pitch} sounds", part.mean(axis=(1, 2)), None, "{:.2f}".format)
            for pitch, bands in zip(("low", "middle", "high"), np.array_split(spectra, 3, axis=1), strict=True)
            for when, part in zip(("early", "midway", "late"), np.array_split(bands, 3, axis=2), strict=True)
        ]
