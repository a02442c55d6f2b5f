"""A change to a recording that leaves what is heard in it alone."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from outsample.data.audio import decode
from outsample.data.audio.sound import Sound
from outsample.data.kind import Inputs
from outsample.data.stores import Spool, Store
from outsample.data.transforms import Own, Transform, keys, users

if TYPE_CHECKING:
    from outsample.data.audio.kind import Recordings

DECIBELS = 10


def gain(sound: Sound, key: int) -> Sound:
    """Louder only where nothing would be clipped, since that is a distortion."""
    factor = 10 ** (DECIBELS / 20)
    louder = key % 2 and factor * np.abs(sound.wave).max(initial=0) <= 1
    return Sound(sound.wave * np.float32(factor if louder else 1 / factor), sound.rate)


class _Sounds:
    """A store of the recordings that a user's function gave."""

    def __init__(self, results: Iterable[Any]) -> None:
        self._spool, self.rates = Spool(), list[int]()
        for result in results:
            if (pair := decode.with_rate(result)) is None:
                raise TypeError(f"it must return a (wave, rate) pair, not {type(result).__name__}")
            self._spool.append(np.asarray(pair[0]))
            self.rates.append(pair[1])

    def read(self, rows: np.ndarray) -> Iterator[Sound]:
        return (Sound(self._spool[row], self.rates[row]) for row in rows)


def of(recordings: "Recordings", like: Callable[[Store, np.ndarray, None], Inputs], own: Own) -> dict[str, Transform]:
    def make(rows: np.ndarray, seed: int) -> Inputs:
        drawn = keys(recordings, rows, "gain", seed)
        made = recordings.edited(rows, lambda place: partial(gain, key=int(drawn[place])), drawn)
        made.hashes = np.where(recordings.take(rows).silent(), recordings.hashes[rows], made.hashes)
        return made

    def build(results: Iterable[Any]) -> Inputs:
        return like(store := _Sounds(results), np.arange(len(store.rates)), None)

    return {"gain": Transform(f"{DECIBELS} dB quieter or louder", make)} | users(recordings, build, own)
