"""Where the object is in each picture: from the user's column of masks, or from a self-supervised encoder."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from outsample import progress, threads
from outsample.cache import Arrays, Cache
from outsample.data.images.kind import Images
from outsample.data.opening import image_store
from outsample.data.samples import Samples
from outsample.engine.memory import Halving
from outsample.errors import InputError
from outsample.models.base import Network
from outsample.models.resolve import resolve
from outsample.stats.foreground import foreground, outline

ENCODER = "facebook/dinov2-small"
VERSION = 1  # raise it when the same tokens would now give other masks


class Masks:
    """Called with rows, it gives their masks; an empty one where object and background cannot be parted."""

    def __init__(self, samples: Samples, options: Mapping[str, Any], cache: Cache) -> None:
        self._samples, self._device, self._cache = samples, options.get("device"), cache
        self.column = samples.roles["mask"][0] if "mask" in samples.roles else None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._given.masks(rows) if self.column else self._found(rows)

    @cached_property
    def _given(self) -> Images:
        assert self.column
        return Images(image_store(self._samples.table, self.column), self._samples.origin, self._cache)

    @cached_property
    def _encoder(self) -> Network:
        try:
            (model,) = resolve(ENCODER, {"device": self._device}, self._cache)
            model.attach(self._samples)
        except InputError as error:
            raise InputError(
                f"The check 'background' needs --mask COLUMN, or {ENCODER} to find masks. {error}"
            ) from None
        assert isinstance(model, Network)
        return model

    def _found(self, rows: np.ndarray) -> np.ndarray:
        from outsample.data.images import scenes

        inputs, encoder, halving = self._samples.inputs, self._encoder, Halving(ENCODER)

        def compute(missing: np.ndarray) -> Iterator[Arrays]:
            decoded = map(inputs.decode, inputs.read(rows[missing]))
            with progress.task(f"Finding objects with {ENCODER}", len(missing)) as advance:
                for images in threads.chunks(decoded, encoder.batch_size("float32")):
                    for patches in halving(encoder.patches, images):
                        yield {"scores": np.stack([*map(foreground, *patches)]).astype(np.float32)}
                    advance(len(images))

        shelf = self._cache.shelf("masks", VERSION, encoder.key)
        filled = shelf.fill(inputs.hashes[rows], ["scores"], compute)
        masks = (outline(scores, scenes.SIDE) for scores in filled.read("scores"))
        return np.stack([mask & scenes.separable(mask) for mask in masks])
