"""Images behind the `Inputs` interface."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from PIL import Image

from outsample.cache import Arrays, Cache, derived
from outsample.data.images import decode, dicom, edits, traits
from outsample.data.kind import Pairs
from outsample.data.media import Media, content
from outsample.data.stores import Store
from outsample.data.transforms import Own, Transform
from outsample.exhibits import Example

EXAMPLE_SIDE = 96
USUAL_SIDE = 224
EDITS_VERSION = 1  # raise it when a corruption or a composition would now give another picture


class Images(Media):
    kind = "image"
    raw_name = f"raw pixels ({traits.SIDE} × {traits.SIDE})"
    default_model = "timm/resnet18.a1_in1k"
    amounts_note = f"Amounts are those for a picture of {USUAL_SIDE} pixels."
    has_background = True
    second_opinion = "facebook/dinov2-small"

    def __init__(self, store: Store, rows: np.ndarray, cache: Cache) -> None:
        super().__init__(store, rows, cache.shelf("images", Image.__version__))

    def decode(self, stored: decode.Stored) -> Image.Image | np.ndarray:
        image = decode.opened(content(stored))
        return image if decode.is_ready(image) else decode.picture(image)

    def _hash(self, stored: Any) -> int:
        return _content_hash(stored)

    def unreadable(self) -> np.ndarray:
        return ~self._look("readable", np.arange(len(self)))

    def raw(self, rows: np.ndarray) -> np.ndarray:
        return self._look("thumbnail", rows).reshape(len(rows), -1).astype(np.float32) / 255

    def traits(self) -> dict[str, pd.DataFrame]:
        rows = np.arange(len(self))
        return traits.by_source(self._look("thumbnail", rows), self._look("saved", rows))

    def near_copies(self, queries: np.ndarray, pool: np.ndarray) -> Pairs:
        from outsample.data.images import copies

        # Every row takes part, so that `split` and a later audit of its result find the same families of copies.
        rows = np.flatnonzero(~self.unreadable())
        filled = self._fill("Sketching images", rows, ["sketch"], lambda one: {"sketch": copies.sketch(_small(one))})
        sketches = filled.read("sketch")
        row, other, score = copies.near_copies(sketches, np.searchsorted(rows, queries), np.searchsorted(rows, pool))
        return Pairs(rows[row], rows[other], score)

    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]:
        order = np.argsort(rows)
        pictures = dict(zip(order, map(_jpeg, map(content, self.read(rows[order]))), strict=True))
        return [Example(name, pictures[position]) for position, name in enumerate(names)]

    def corruptions(self) -> dict[str, list[str]]:
        from outsample.data.images.corruptions import CORRUPTIONS

        return {name: [*map(kind.wording.format, kind.amounts)] for name, kind in CORRUPTIONS.items()}

    def corrupted(self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None) -> "Images":
        from outsample.data.images.corruptions import corrupt

        seeds = derived(self.hashes[rows], name, seed)

        def edit(row: int) -> edits.Edit:
            return partial(corrupt, name=name, severity=severities[row], seed=int(seeds[row]))

        return self._edited(rows[:, None], edit, seeds + severities.astype(np.uint64), side)

    def transforms(self, own: Own) -> dict[str, Transform]:
        from outsample.data.images import transforms

        return transforms.of(self, self._like, own)

    def masks(self, rows: np.ndarray) -> np.ndarray:
        from outsample.data.images import scenes

        def measure(stored: decode.Stored | None) -> Arrays:
            mask = scenes.read_mask(stored)
            return {"mask": np.packbits(mask & scenes.separable(mask), axis=1)}

        filled = self.take(rows)._fill("Reading masks", np.arange(len(rows)), ["mask"], measure)
        return np.unpackbits(filled.read("mask"), axis=2).view(bool)

    def composed(self, masks: np.ndarray, objects: np.ndarray, grounds: np.ndarray, side: int | None) -> "Images":
        from outsample.data.images.scenes import compose

        def edit(row: int) -> edits.Edit:
            mask, hole = (masks[source] if source >= 0 else None for source in (objects[row], grounds[row]))
            return partial(compose, mask=mask, hole=hole)

        masked = derived(self.hashes) + np.array([_content_hash(mask) for mask in masks], np.uint64)
        masked = np.append(masked, np.uint64(0))  # for -1
        keys = derived(masked[objects], "object") + derived(masked[grounds], "background")
        sources = np.column_stack([np.where(objects < 0, grounds, objects), np.where(grounds < 0, objects, grounds)])
        return self._edited(sources, edit, keys, side)

    def recoloured(self, rows: np.ndarray, donors: np.ndarray, side: int | None) -> "Images":
        from outsample.data.images.scenes import recolour

        keys = derived(self.hashes[rows], "shape") + derived(self.hashes[donors], "colour")
        return self._edited(np.column_stack([rows, donors]), lambda row: recolour, keys, side)

    def patients(self) -> pd.Series | None:
        """Each film's patient id, when these are DICOM files."""
        if not any(map(dicom.recognises, self.read(np.arange(min(len(self), 5))))):
            return None
        return pd.Series(map(dicom.patient, self.read(np.arange(len(self)))), dtype=object)

    def _edited(
        self, sources: np.ndarray, edit: Callable[[int], edits.Edit], keys: np.ndarray, side: int | None
    ) -> "Images":
        """Their hashes say how they are made, so that a cached row is never made again."""
        store = edits.Edits(self.read, sources, edit, side or USUAL_SIDE)
        return self._like(store, np.arange(len(sources)), derived(keys, EDITS_VERSION, store.side))

    def _look(self, field: str, rows: np.ndarray) -> np.ndarray:
        return self._fill("Checking images", rows, traits.FIELDS, traits.look).read(field)


def _content_hash(stored: decode.Stored | None) -> int:
    if stored is None or isinstance(stored, bytes):
        return xxhash.xxh3_64_intdigest(stored or b"")
    try:
        array = np.asarray(decode.picture(stored)) if isinstance(stored, Image.Image) else stored
    except OSError:
        return _content_hash(None)
    return xxhash.xxh3_64_intdigest(f"{array.dtype}{array.shape}".encode() + array.tobytes())


def _small(stored: decode.Stored) -> Image.Image:
    return decode.reduced(decode.opened(stored)) if isinstance(stored, bytes) else decode.picture(stored)


def _jpeg(stored: decode.Stored | None) -> bytes | None:
    if stored is None:
        return None
    # A fresh image carries none of the file's metadata into the report.
    small, buffer = Image.fromarray(np.asarray(_small(stored))), io.BytesIO()
    small.thumbnail((EXAMPLE_SIDE, EXAMPLE_SIDE))
    small.save(buffer, "JPEG", quality=78 if max(small.size) > 48 else 92, optimize=True)
    return buffer.getvalue()
