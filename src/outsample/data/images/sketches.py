"""The small summary of an image from which its copies are found."""

import hashlib

import cv2
import numpy as np
from PIL import Image

SIDE = 64
FLAT = 12  # grey levels by which a border may vary: JPEG ripples it
LARGEST = 256  # borders are looked for at no more than this size

# A sketch is these fields' bytes, so that a cache can store it as a plain array.
FIELDS = np.dtype(
    [
        ("digest", "<u8"),  # of all the pixels; 0 for a blank image
        ("size", "<u2", 2),  # the width and height that `grey` was made from
        ("grey", "u1", (SIDE, SIDE)),  # the picture inside its borders, stretched to a square and to full contrast
    ]
)


def sketch(image: Image.Image) -> np.ndarray:
    """A summary of an RGB image: a uint8 vector of fixed length, about 4 KB."""
    record = np.zeros(1, FIELDS)
    pixels = np.asarray(image)
    if not (np.array_equal(pixels[1:], pixels[:-1]) and (pixels[0] == pixels[0, 0]).all()):
        digest = hashlib.sha256(repr(image.size).encode() + pixels.tobytes()).digest()
        grey = _without_borders(np.asarray(image.convert("L").reduce(max(1, min(image.size) // LARGEST))))
        record["digest"] = int.from_bytes(digest[:8]) | 1
        record["size"] = np.minimum(grey.shape[::-1], LARGEST)
        record["grey"] = cv2.normalize(resized(grey, SIDE), None, 0, 255, cv2.NORM_MINMAX).round()
    return record.view(np.uint8)


def fields(sketches: np.ndarray) -> np.ndarray:
    """Stacked sketches as records with named fields."""
    return np.ascontiguousarray(sketches).view(FIELDS)[:, 0]


def resized(grey: np.ndarray, side: int) -> np.ndarray:
    """A square of floats. Pillow's filters, unlike OpenCV's, widen as they shrink, so that nothing aliases."""
    return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((side, side), Image.Resampling.BICUBIC))


def _without_borders(grey: np.ndarray) -> np.ndarray:
    flat = min(FLAT, np.ptp(grey) // 8)  # or a faint picture would be all border
    for _ in range(3):  # a frame may lie inside a letterbox
        rows, columns = (np.flatnonzero(np.ptp(grey, axis=axis) > flat) for axis in (1, 0))
        top, bottom = (rows[0], rows[-1] + 1) if len(rows) else (0, len(grey))
        left, right = (columns[0], columns[-1] + 1) if len(columns) else (0, grey.shape[1])
        if (bottom - top, right - left) == grey.shape:
            break
        grey = grey[top:bottom, left:right]
    return grey
