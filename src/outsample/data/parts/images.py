"""A picture, whose parts are the squares of a grid over what the model sees of it."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from outsample.cache import Cache
from outsample.data.changed import with_inputs
from outsample.data.images import decode, edits, traits
from outsample.data.images.kind import USUAL_SIDE, Images
from outsample.data.parts import painting
from outsample.data.parts.base import Attribution, Made, Parts, Prepare, Setting, leading
from outsample.data.samples import Samples
from outsample.explanations import Picture
from outsample.stats.surrogate import Descriptor

GRID, DETAIL = 7, 56
FILL_ROWS = 32
_THIRDS = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")


class Window(NamedTuple):
    """Where the edges of a prepared input's rows and columns lie in the picture, in its pixels."""

    rows: np.ndarray
    columns: np.ndarray


class Patches(Parts):
    noun = "patches"
    deletion = (
        f"A picture is cut into {GRID} × {GRID} patches over what the model sees of it, and only that is shown. A "
        "deleted patch is filled with the data's median colour."
    )
    descriptors = "the brightness and hue of each ninth of a picture"
    has_maps = True

    def __init__(self, setting: Setting, row: int) -> None:
        super().__init__(setting, row)
        inputs, side = setting.samples.inputs, setting.side or USUAL_SIDE
        self._image = edits.working_copy(next(inputs.read(np.array([row]))), side)
        self._picture = decode.picture(self._image)
        self._windows = {prepare: self._window(prepare) for prepare in setting.preparers}
        seen = list(self._windows.values())
        self._edges = [
            _cuts([None if window is None else window[axis] for window in seen], length)
            for axis, length in enumerate(self._picture.size[::-1])
        ]
        self._shape = tuple(len(edges) - 1 for edges in self._edges)
        self.names = [f"{down},{across}" for down, across in product(*map(range, self._shape))]
        usual = np.sort(setting.usual[:FILL_ROWS])
        if isinstance(self._image, np.ndarray):
            arrays = [np.asarray(inputs.decode(stored)) for stored in inputs.read(usual)]
            alike = [array for array in arrays if decode.is_ready(array)] or [self._image]
            self._fill = np.median(np.hstack([array[:, ::4, ::4].reshape(len(array), -1) for array in alike]), axis=1)
        else:
            self._fill = np.rint(255 * np.median(inputs.raw(usual).reshape(-1, 3), axis=0))

    def versions(self, kept: np.ndarray) -> Samples:
        store = Made([partial(self._without, ~mask) for mask in kept])
        made = Images(store, np.arange(len(kept)), Cache())
        made.hashes = store.hashes
        return with_inputs(self.setting.samples, np.full(len(kept), self.row), made)

    def _without(self, deleted: np.ndarray) -> edits.Decoded:
        ready = isinstance(self._image, np.ndarray)
        array = np.array(self._image)
        pixels, (rows, columns) = np.moveaxis(array, 0, 2) if ready else array, self._edges
        for down, across in np.argwhere(deleted.reshape(self._shape)):
            pixels[rows[down] : rows[down + 1], columns[across] : columns[across + 1]] = self._fill
        return array if ready else Image.fromarray(array)

    def gathered(self, values: np.ndarray, prepare: Prepare) -> Attribution:
        window = self._windows[prepare] if prepare in self._windows else self._window(prepare)
        if window is None:
            return super().gathered(values, prepare)
        flat = values.reshape(-1, *values.shape[-2:]).sum(axis=0)

        def onto(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return _overlaps(rows, window.rows) @ flat @ _overlaps(columns, window.columns).T

        fine = (np.linspace(edges[0], edges[-1], DETAIL + 1) for edges in self._edges)
        return Attribution(onto(*self._edges).ravel(), onto(*fine))

    def _window(self, prepare: Prepare) -> Window | None:
        """Found by preparing ramps, since preprocessing may crop or pad. None unless it keeps an upright picture."""
        (width, height), prepared = self._picture.size, leading(prepare(self._image))[1]
        if isinstance(self._image, np.ndarray) and np.array_equal(prepared, self._image):
            return Window(np.arange(height + 1.0), np.arange(width + 1.0))
        if prepared.ndim not in (2, 3) or min(prepared.shape[-2:]) <= max(decode.CHANNELS):
            return None

        def seen(levels: np.ndarray | float) -> np.ndarray:
            grey = np.rint(255 * np.broadcast_to(levels, (height, width))).astype(np.uint8)
            return leading(prepare(Image.fromarray(grey).convert("RGB")))[1].reshape(-1, *prepared.shape[-2:])[0]

        with np.errstate(all="ignore"):
            black, white = seen(0.0), seen(1.0)
            down, across = ((np.arange(length) + 0.5) / length for length in (height, width))
            ramps = [(seen(ramp) - black) / (white - black) for ramp in (down[:, None], across)]
        rows, columns = _edges_of(ramps[0]), _edges_of(ramps[1].T)
        return None if rows is None or columns is None else Window(rows * height, columns * width)

    def original(self) -> Picture:
        return Picture(painting.jpeg(self._shown))

    def drawn(self, attribution: Attribution) -> Picture:
        values = attribution.values.reshape(self._shape) if attribution.detail is None else attribution.detail
        return Picture(painting.jpeg(painting.heated(self._shown, values, smooth=attribution.detail is not None)))

    @property
    def _shown(self) -> Image.Image:
        (top, *_, bottom), (left, *_, right) = (edges.tolist() for edges in self._edges)
        return painting.fitted(self._picture.crop((left, top, right, bottom)))

    def places(self) -> pd.DataFrame:
        rows, columns = (edges / length for edges, length in zip(self._edges, self._picture.size[::-1], strict=True))
        down, across = np.indices(self._shape).reshape(2, -1)
        sides = {"left": columns[across], "top": rows[down], "right": columns[across + 1], "bottom": rows[down + 1]}
        return pd.DataFrame({"part": self.names, **sides})

    @classmethod
    def described(cls, setting: Setting, rows: np.ndarray) -> list[Descriptor]:
        pixels = setting.samples.inputs.raw(rows).reshape(len(rows), traits.SIDE, traits.SIDE, 3)
        found = []
        for place, (down, across) in zip(
            _THIRDS, product(np.array_split(range(traits.SIDE), 3), repeat=2), strict=True
        ):
            red, green, blue = pixels[:, down][:, :, across].mean(axis=(1, 2)).T
            colours = {
                "brightness": (red + green + blue) / 3,
                "redness": red - green,
                "blueness": blue - (red + green) / 2,
            }
            found += [Descriptor(f"{place} {name}", values, None, "{:.2f}".format) for name, values in colours.items()]
        return found


def _cuts(seen: list[np.ndarray | None], length: int) -> np.ndarray:
    """The grid's lines along one side, in whole pixels, over what any of the networks sees."""
    spans = np.array([(0, length) if edges is None else edges[[0, -1]] for edges in seen or [None]]).clip(0, length)
    return np.unique(np.rint(np.linspace(spans.min(), spans.max(), GRID + 1)).astype(int))


def _edges_of(ramp: np.ndarray) -> np.ndarray | None:
    """From how far down the picture each prepared pixel lies, the edges of their rows, if they are evenly spaced."""
    inside = (ramp > 0.15) & (ramp < 0.85)  # resampling bends a ramp at its ends
    centres = np.nonzero(inside)[0] + 0.5
    if len(np.unique(centres)) < 3:
        return None
    slope, start = np.polyfit(centres, ramp[inside], 1)
    straight = slope > 0 and np.std(ramp[inside] - start - slope * centres) < 0.01 + slope / 2
    return start + slope * np.arange(len(ramp) + 1) if straight else None


def _overlaps(cells: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The share of each pixel that lies in each cell, from the edges of both."""
    shared = np.minimum(cells[1:, None], pixels[1:]) - np.maximum(cells[:-1, None], pixels[:-1])
    return shared.clip(0) / np.diff(pixels)
