"""Any stored image to the 8-bit RGB picture that a viewer would show."""

import io

import numpy as np
from PIL import Image, ImageOps

from outsample.data.images import dicom

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm", ".pbm"}
    | {".jp2", ".npy", ".dcm", ".dicom"}
)
CHANNELS = (1, 2, 3, 4)

Stored = bytes | np.ndarray | Image.Image


def opened(stored: Stored) -> Image.Image | np.ndarray:
    """The image in its own mode and size. A file's pixels may not have been read yet."""
    if not isinstance(stored, bytes):
        return stored
    if stored.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(stored), allow_pickle=False)
    if dicom.recognises(stored):
        return dicom.pixels(stored)
    image = Image.open(io.BytesIO(stored))
    if image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in image.tile):
        return _deep_colour(stored)
    return image


def is_ready(image: object) -> bool:
    """Whether this is a float, channels-first array: a tensor that has been prepared for a network."""
    return (
        isinstance(image, np.ndarray) and image.dtype.kind == "f" and image.ndim == 3 and image.shape[2] not in CHANNELS
    )


def picture(image: Image.Image | np.ndarray) -> Image.Image:
    """Upright, 8-bit RGB, with transparency on white."""
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    elif image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")


def reduced(image: Image.Image | np.ndarray, side: int = 128) -> Image.Image:
    """A picture for small uses, from a freshly opened file. A JPEG decodes several times faster at a lower scale."""
    if isinstance(image, Image.Image):
        image.draft(None, (side, side))
    return picture(image)


def _deep_colour(stored: bytes) -> np.ndarray:
    # Pillow keeps only the high byte of 16-bit colour, which turns 12-bit values black.
    import cv2

    array = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_UNCHANGED)
    return array[..., [2, 1, 0, 3][: array.shape[2]]]


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] not in CHANNELS:
        array = np.moveaxis(array if len(array) in CHANNELS else array[:3], 0, 2)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3) or not np.isfinite(array).all():
        raise ValueError(f"an array of shape {array.shape}, or one with missing values, is no image")
    return Image.fromarray(np.ascontiguousarray(array if array.dtype == np.uint8 else _to_bytes(array)))


def _to_bytes(array: np.ndarray) -> np.ndarray:
    """Scale by the range that the values were stored in, so that a dark picture stays dark."""
    low, high = float(array.min()), float(array.max())
    ranges = (1, 255, 4095, 65535) if array.dtype.kind in "fb" else (255, 4095, 65535)
    slack = 0.01 if array.dtype.kind == "f" else 0  # resampling overshoots a little
    top = next((top for top in ranges if -slack * top <= low and high <= top * (1 + slack)), None)
    start, span = (low, max(high - low, 1e-12)) if top is None else (0.0, top)
    return np.rint(((array.astype(np.float32) - start) * (255 / span)).clip(0, 255)).astype(np.uint8)
