"""Recordings behind the `Inputs` interface."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from outsample.cache import Arrays, Cache, derived
from outsample.data.audio import copies, corruptions, decode, shown, traits, transforms
from outsample.data.audio.sound import Sound
from outsample.data.kind import Pairs
from outsample.data.media import Media, content
from outsample.data.stores import Store
from outsample.data.transforms import Own, Transform
from outsample.exhibits import Example

VERSION = 2  # raise it when a measure, a sketch or an edit would now give other numbers

Edit = Callable[[Sound], Sound]


class Recordings(Media):
    kind = "audio"
    raw_name = f"the raw spectrogram ({traits.BANDS} × {traits.STEPS})"
    default_model = "openai/whisper-tiny"
    second_opinion = "openai/whisper-base"

    def __init__(self, store: Store, rows: np.ndarray, cache: Cache) -> None:
        super().__init__(store, rows, cache.shelf("audio", VERSION))

    def decode(self, stored: Any) -> Sound:
        return decode.opened(content(stored)).sound

    def unreadable(self) -> np.ndarray:
        return ~self._look("readable")

    def silent(self) -> np.ndarray:
        return (traits.named(self._look("measures"))["peak"] <= traits.SILENT).to_numpy()

    def raw(self, rows: np.ndarray) -> np.ndarray:
        return self._look("spectrogram", rows).reshape(len(rows), traits.BANDS * traits.STEPS).astype(np.float32) / 255

    def traits(self) -> dict[str, pd.DataFrame]:
        return traits.by_source(self._look("measures"))

    def copy_keys(self) -> np.ndarray:
        """The same samples are a copy in any file. One silence is no copy of another."""
        return np.where(self.silent(), np.arange(len(self), dtype=np.uint64), self._look("samples"))

    def near_copies(self, queries: np.ndarray, pool: np.ndarray) -> Pairs:
        rows = np.flatnonzero(~self.unreadable() & ~self.silent())
        if len(rows) < 2:
            return Pairs.none()
        sketches = self._fill("Sketching recordings", rows, ["sketch"], self._sketch).read("sketch")
        queries, pool = (np.flatnonzero(np.isin(rows, side)) for side in (queries, pool))
        row, other, score = copies.near_copies(
            sketches, queries, pool, lambda wanted: map(self.decode, self.read(rows[wanted]))
        )
        return Pairs(rows[row], rows[other], score)

    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]:
        order = np.argsort(rows)
        sounds = zip(order, map(self.decode, self.read(rows[order])), strict=True)
        made = {place: shown.example(names[place], sound) for place, sound in sounds}
        return [made[place] for place in range(len(rows))]

    def corruptions(self) -> dict[str, list[str]]:
        return {name: [*map(kind.wording.format, kind.amounts)] for name, kind in corruptions.CORRUPTIONS.items()}

    def corrupted(
        self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None
    ) -> "Recordings":
        seeds = derived(self.hashes[rows], name, seed)

        def edit(place: int) -> Edit:
            return partial(corruptions.corrupt, name=name, severity=severities[place], seed=int(seeds[place]))

        return self.edited(rows, edit, seeds + severities.astype(np.uint64))

    def transforms(self, own: Own) -> dict[str, Transform]:
        return transforms.of(self, self._like, own)

    def edited(self, rows: np.ndarray, edit: Callable[[int], Edit], keys: np.ndarray) -> "Recordings":
        """`edit(place)` changes `rows[place]`, when it is needed. Two places share a key only if they end up alike."""
        return self._like(_Edits(self, rows, edit), np.arange(len(rows)), derived(keys, VERSION))

    def _hash(self, stored: bytes | Sound | None) -> int:
        if not isinstance(stored, Sound):
            return xxhash.xxh3_64_intdigest(stored or b"")
        wave = stored.wave
        return xxhash.xxh3_64_intdigest(f"{wave.dtype}{wave.shape}{stored.rate}".encode() + wave.tobytes())

    def _look(self, field: str, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(self)) if rows is None else rows
        return self._fill("Checking recordings", rows, traits.FIELDS, traits.look).read(field)

    def _sketch(self, stored: Any) -> Arrays:
        return {"sketch": copies.sketch(self.decode(stored))}


@dataclass(frozen=True)
class _Edits:
    """A store of functions that make the recordings, so that the work falls to whichever thread decodes."""

    source: Recordings
    rows: np.ndarray
    edit: Callable[[int], Edit]

    def read(self, rows: np.ndarray) -> Iterator[Callable[[], Sound]]:
        for place, stored in zip(rows, self.source.read(self.rows[rows]), strict=True):
            yield partial(self._made, place, stored)

    def _made(self, place: int, stored: Any) -> Sound:
        return self.edit(place)(self.source.decode(stored))
