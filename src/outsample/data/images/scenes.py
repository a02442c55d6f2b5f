"""Masks of where the object is, and pictures whose object and background have been taken apart."""

import cv2
import numpy as np
from PIL import Image, ImageOps

from outsample.data.images import decode
from outsample.data.images.corruptions import GREY

SIDE = 128  # every mask is stretched to a square of this side
GRID = 32  # the cells in which free background is looked for
FLAT = 25  # the variance of brightness below which a picture has no slope to speak of
LEAST_OBJECT, LEAST_FREE = 0.002, 0.02  # of the picture


def read_mask(stored: decode.Stored | None) -> np.ndarray:
    """True on the object; nowhere, if there is no mask that can be read."""
    try:
        return stretched(_marked(decode.opened(stored))) if stored is not None else np.zeros((SIDE, SIDE), bool)
    except Exception:  # decoders raise many kinds of error on a damaged file
        return np.zeros((SIDE, SIDE), bool)


def _marked(image: Image.Image | np.ndarray) -> np.ndarray:
    """Whatever is not zero, so that 0/1, 0/255 and numbered objects all serve."""
    lossy = isinstance(image, Image.Image) and image.format == "JPEG"
    values = np.squeeze(np.asarray(ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else image))
    if values.ndim == 3:
        values = values if values.shape[2] in decode.CHANNELS else np.moveaxis(values, 0, 2)
        has_alpha = values.shape[2] in (2, 4)
        cut_out = has_alpha and values[..., -1].min() < values[..., -1].max()
        values = values[..., -1] if cut_out else values[..., : values.shape[2] - has_alpha].max(axis=2)
    if values.ndim != 2:
        raise ValueError("a mask has two axes")
    return values > (values.max() / 2 if lossy else 0.5)


def stretched(mask: np.ndarray, side: int = SIDE) -> np.ndarray:
    return cv2.resize(mask.astype(np.uint8) * 255, (side, side), interpolation=cv2.INTER_AREA) > 127


def separable(mask: np.ndarray) -> bool:
    """Whether it shows an object, and enough background to stand in for it."""
    rows, columns = _free_rectangle(_near(mask))
    free = (rows.stop - rows.start) * (columns.stop - columns.start) / GRID**2
    return bool(mask.mean() >= LEAST_OBJECT and free >= LEAST_FREE)


def compose(front: np.ndarray, back: np.ndarray, mask: np.ndarray | None, hole: np.ndarray | None) -> np.ndarray:
    """What `mask` covers of `front`, if given, before `back` less its `hole`; or with no `hole`, before grey."""
    size = front.shape[1::-1]
    if hole is None:
        ground = np.full_like(front, GREY)
    else:
        ground = cv2.resize(background(back, hole), size, interpolation=cv2.INTER_AREA)
    if mask is None:
        return ground
    weight = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.blendLinear(front, ground, weight, 1 - weight)


def recolour(front: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """`front` in the colours of `donor`. Brightness stays, and so does any colour that it does not account for."""
    grey = front.mean(axis=2, keepdims=True, dtype=np.float32)
    cast, slope = _palette(donor) - _palette(front)
    return np.rint(front + cast + slope * grey).clip(0, 255).astype(np.uint8)


def _palette(pixels: np.ndarray) -> np.ndarray:
    """Each channel's departure from grey, as a line in the brightness: its value at black, and its slope."""
    values = pixels.reshape(-1, 3).astype(np.float32)
    grey = values.mean(axis=1, keepdims=True)
    colour, centred = values - grey, grey - grey.mean()
    slope = (centred * colour).mean(axis=0) / (centred.var() + FLAT)
    return np.array([colour.mean(axis=0) - slope * grey.mean(), slope])


def background(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object's whole bounding box is tiled with free background: a hole of its shape would give it away."""
    near = _near(mask)
    spans = (np.flatnonzero(near.any(axis=axis)) for axis in (1, 0))
    box = _in_pixels([slice(span[0], span[-1] + 1) for span in spans], pixels)
    free = _in_pixels(_free_rectangle(near), pixels)
    margins = [(span.start, length - span.stop) for span, length in zip(free, pixels.shape, strict=False)]
    filled = pixels.copy()
    filled[box] = cv2.copyMakeBorder(pixels[free], *margins[0], *margins[1], cv2.BORDER_REFLECT)[box]
    return filled


def _near(mask: np.ndarray) -> np.ndarray:
    """The cells that the object touches, and their neighbours, which hold what a mask's edge missed."""
    touched = cv2.resize(mask.astype(np.uint8) * 255, (GRID, GRID), interpolation=cv2.INTER_AREA)
    return cv2.dilate(touched, None) > 0


def _free_rectangle(taken: np.ndarray) -> list[slice]:
    """The rows and columns of the largest rectangle with no cell taken."""
    steps = np.arange(GRID)
    counts = np.vstack([np.zeros(GRID, int), taken.cumsum(axis=0)])
    blocked = counts[None, 1:] != counts[:-1, None]  # top × bottom × column
    width = steps - np.maximum.accumulate(np.where(blocked, steps, -1), axis=2)
    area = width * (steps - steps[:, None] + 1).clip(0)[..., None]
    top, bottom, right = map(int, np.unravel_index(area.argmax(), area.shape))
    return [slice(top, bottom + 1), slice(right + 1 - int(width[top, bottom, right]), right + 1)]


def _in_pixels(cells: list[slice], pixels: np.ndarray) -> tuple[slice, ...]:
    spans = zip(cells, pixels.shape, strict=False)
    return tuple(slice(span.start * length // GRID, -(-span.stop * length // GRID)) for span, length in spans)
