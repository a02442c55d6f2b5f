"""Changed pictures, each made only when it is needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np
from PIL import Image

from outsample.data.images import decode

Decoded = Image.Image | np.ndarray
Edit = Callable[..., np.ndarray]  # from one or more arrays of 8-bit RGB to one like the first
Read = Callable[[np.ndarray], Iterator[decode.Stored]]

BEFORE_CROP = 8 / 7  # of a network's input: the usual preprocessing resizes to this, and then crops
KEPT_UP_TO = 1.5


@dataclass(frozen=True)
class Edits:
    """A store of functions that make the pictures, so that the work falls to whichever thread decodes."""

    source: Read
    rows: np.ndarray  # for each new picture, the source's row, and then any other that goes into it
    edit: Callable[[int], Edit]  # for each new picture
    side: int

    def read(self, rows: np.ndarray) -> Iterator[Callable[[], Decoded]]:
        streams = [self._opened(column) for column in self.rows[rows].T]
        for row, *sources in zip(rows, *streams, strict=True):
            yield partial(applied, self.edit(row), sources)

    def _opened(self, rows: np.ndarray) -> Iterator[Callable[[], Decoded]]:
        """Neighbours that come from one file share its decoding."""
        runs = [(row, len(list(run))) for row, run in groupby(rows)]
        for stored, (_, count) in zip(self.source(np.array([row for row, _ in runs], int)), runs, strict=True):
            yield from [cache(partial(working_copy, stored, self.side))] * count


def working_copy(stored: decode.Stored, side: int) -> Decoded:
    """A large picture is first reduced to about what the model takes, or its resizing would undo the damage."""
    image = decode.opened(stored)
    if decode.is_ready(image):
        return image
    short = min(image.size if isinstance(image, Image.Image) else sorted(image.shape)[-2:])
    if short <= KEPT_UP_TO * side:
        return decode.picture(image)
    wanted = round(BEFORE_CROP * side)
    picture = decode.reduced(image, 2 * wanted) if isinstance(stored, bytes) else decode.picture(image)
    width, height = (round(length * wanted / min(picture.size)) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def value_range(array: np.ndarray) -> tuple[float, float]:
    """Black and white in a prepared array. Its normalisation is unknown, so its own extremes stand in."""
    low, high = float(array.min()), float(array.max())
    top = next((top for top in (1.0, 255.0) if 0 <= low <= high <= top * 1.01), None)
    return (0.0, top) if top else (low, max(high, low + 1e-6))


def applied(edit: Edit, sources: Sequence[Callable[[], Decoded]]) -> Decoded:
    images = [source() for source in sources]
    arrays = [image for image in images if isinstance(image, np.ndarray)]
    if len(arrays) == len(images):
        return _edit_prepared(edit, arrays)
    return Image.fromarray(edit(*(np.asarray(decode.picture(image)) for image in images)))


def _edit_prepared(edit: Edit, arrays: list[np.ndarray]) -> np.ndarray:
    """The edit is made in 8 bits and added as a difference, so that what it leaves alone stays exact."""
    low, high = value_range(np.concatenate([array.ravel() for array in arrays]))
    step = (high - low) / 255
    pixels = [np.rint((array - low) / step).clip(0, 255).astype(np.uint8).transpose(1, 2, 0) for array in arrays]
    if len(arrays[0]) == 3:
        after = edit(*map(np.ascontiguousarray, pixels))
    else:
        bands = ([part[..., [band] * 3].copy() for part in pixels] for band in range(len(arrays[0])))
        after = np.stack([edit(*band)[..., 1] for band in bands], axis=2)
    changed = (arrays[0] + step * (after.astype(np.float32) - pixels[0]).transpose(2, 0, 1)).clip(low, high)
    if arrays[0].min() < 0 <= changed.min():
        changed.flat[changed.argmin()] = -1e-6  # a negative value is what marks an array as already normalised
    return changed
