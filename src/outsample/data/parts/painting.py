"""Attributions as colour over a picture: orange where it speaks for a class, and blue where it speaks against."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

SIDE = 200
FOR, AGAINST = np.array([240, 80, 0]), np.array([0, 114, 200])
STRONGEST = 0.85  # the opacity of the largest attribution


def fitted(picture: Image.Image) -> Image.Image:
    scale = SIDE / max(picture.size)
    return picture.resize([max(round(length * scale), 1) for length in picture.size], Image.Resampling.LANCZOS)


def weights(values: np.ndarray) -> np.ndarray:
    """From -1 to 1, by the largest."""
    return values / max(float(np.abs(values).max(initial=0)), 1e-30)


def heated(picture: Image.Image, values: np.ndarray, *, smooth: bool) -> Image.Image:
    """The picture turns grey and pale, so that the only colour is the attribution's."""
    if smooth:
        values = ndimage.gaussian_filter(values, 1.0)
        # A few pixels would otherwise take the whole scale.
        values = values.clip(*np.quantile(np.abs(values), 0.995) * np.array([-1, 1]))
    way = Image.Resampling.BICUBIC if smooth else Image.Resampling.NEAREST
    heat = np.asarray(Image.fromarray(weights(values).astype(np.float32)).resize(picture.size, way))
    return tinted(80 + np.asarray(picture.convert("L")) * (175 / 255), heat)


def tinted(grey: np.ndarray, heat: np.ndarray) -> Image.Image:
    opacity = STRONGEST * np.abs(heat).clip(0, 1)[..., None]
    # Some of the picture's shading stays under the strongest colour.
    colour = np.where(heat[..., None] > 0, FOR, AGAINST) * (0.7 + 0.3 * grey[..., None] / 255)
    return Image.fromarray(np.rint((1 - opacity) * grey[..., None] + opacity * colour).astype(np.uint8))


def jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    # A fresh image carries none of the file's metadata into the report.
    Image.fromarray(np.asarray(picture)).save(buffer, "JPEG", quality=82, optimize=True)
    return buffer.getvalue()
