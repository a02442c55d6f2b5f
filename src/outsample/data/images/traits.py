"""What one quick look at each image tells: whether it can be read, a thumbnail, and how it was saved."""

import zlib

import numpy as np
import pandas as pd
from PIL import Image

from outsample.cache import Arrays
from outsample.data.images import decode
from outsample.errors import InputError

SIDE = 16
FIELDS = ("readable", "thumbnail", "saved")
_PLAIN = 12  # the most that the levels along an edge of one colour differ by
SAVED = ("width", "height", "format", "mode", "quantisation")


def look(stored: decode.Stored | None) -> Arrays:
    """The FIELDS of one image."""
    if stored is not None:
        try:
            image = decode.opened(stored)
            saved = _saved(image)
            # A picture that the user holds must not be reduced in place.
            small = decode.reduced(image, 2 * SIDE) if isinstance(stored, bytes) else decode.picture(image)
            thumbnail = np.asarray(small.resize((SIDE, SIDE), Image.Resampling.BOX))
            return {"readable": np.array(True), "thumbnail": thumbnail, "saved": saved}
        except InputError:
            raise
        except Exception:  # decoders raise many kinds of error on a damaged file
            pass
    return {"readable": np.array(False), "thumbnail": np.zeros((SIDE, SIDE, 3), np.uint8), "saved": np.zeros(5)}


def _saved(image: Image.Image | np.ndarray) -> np.ndarray:
    if isinstance(image, np.ndarray):
        height, width = image.shape[1:] if decode.is_ready(image) else image.shape[:2]
        container, mode, step = "array", f"{image.dtype}{image.ndim}", 0.0
    else:
        (width, height), container, mode = image.size, str(image.format), image.mode
        tables = getattr(image, "quantization", None)
        step = sum(tables[0]) / 64 if tables else 0.0
    return np.array([width, height, zlib.crc32(container.encode()), zlib.crc32(mode.encode()), step])


def by_source(thumbnails: np.ndarray, saved: np.ndarray) -> dict[str, pd.DataFrame]:
    frame = pd.DataFrame(saved, columns=SAVED).astype({"format": "category", "mode": "category"})
    frame["aspect"] = frame["width"] / frame["height"]
    # Grey pictures are often stored as RGB; JPEG leaves them a trace of colour.
    frame["grey"] = (thumbnails.max(axis=3) - thumbnails.min(axis=3)).max(axis=(1, 2)) <= 2
    return {
        "size": frame[["width", "height", "aspect"]],
        "format": frame[["format"]],
        "compression": frame[["quantisation"]],
        "colour_mode": frame[["mode", "grey"]],
        "border": pd.DataFrame(_border(thumbnails)).rename(columns=str),
    }


def _border(thumbnails: np.ndarray) -> np.ndarray:
    """The ground, bands, corners and tint. An object that reaches a part of an edge, as a glyph does, moves none."""
    edges = [thumbnails[:, 0], thumbnails[:, -1], thumbnails[:, :, 0], thumbnails[:, :, -1]]
    rim = np.hstack(edges).astype(np.int16)
    ground = np.median(rim, axis=1)
    bands = [np.where(np.ptp(edge, axis=1).max(axis=1, keepdims=True) <= _PLAIN, edge[:, 0], ground) for edge in edges]
    inwards = [np.arange(3), SIDE - 1 - np.arange(3)]
    corners = [thumbnails[:, down, across].reshape(len(rim), -1) for down in inwards for across in inwards]
    return np.hstack([ground, *bands, *corners, np.median(rim - np.roll(rim, 1, axis=2), axis=1)])
