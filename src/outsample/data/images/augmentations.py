"""Random changes to a training picture. Each is from and to 8-bit RGB of one size, and goes up to its amount."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from outsample.data.images import corruptions, edits

Generator = np.random.Generator


def apply(decoded: edits.Decoded, change: Callable[[np.ndarray], np.ndarray]) -> edits.Decoded:
    return edits.applied(change, [lambda: decoded])


def _warped(pixels: np.ndarray, warp: np.ndarray) -> np.ndarray:
    # Black corners would appear in training alone.
    return cv2.warpAffine(pixels, warp, pixels.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def rotate(pixels: np.ndarray, degrees: float, rng: Generator) -> np.ndarray:
    height, width = pixels.shape[:2]
    centre = ((width - 1) / 2, (height - 1) / 2)
    return _warped(pixels, cv2.getRotationMatrix2D(centre, rng.uniform(-degrees, degrees), 1))


def shift(pixels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return _warped(pixels, np.column_stack([np.eye(2), rng.uniform(-share, share, 2) * pixels.shape[1::-1]]))


def crop(pixels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    size = np.array(pixels.shape[:2])
    height, width = extent = np.rint(size * math.sqrt(1 - rng.uniform(0, share))).clip(1).astype(int)
    top, left = rng.integers(size - extent + 1)
    return cv2.resize(pixels[top : top + height, left : left + width], pixels.shape[1::-1])


def flip(pixels: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    return cv2.flip(pixels, 1) if rng.random() < chance else pixels


def colour(pixels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Brightness, contrast and saturation."""
    brightness, contrast, saturation = 1 + rng.uniform(-share, share, 3)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    offset = np.full(3, (1 - contrast) * pixels[::4, ::4].mean())
    return cv2.transform(pixels, brightness * np.column_stack([contrast * mix, offset]))


def grey(pixels: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    return cv2.merge([cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] * 3) if rng.random() < chance else pixels


def blur(pixels: np.ndarray, sigma: float, rng: Generator) -> np.ndarray:
    return corruptions.blur(pixels, max(rng.uniform(0, sigma), 0.01), rng)


def noise(pixels: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return corruptions.noise(pixels, rng.uniform(0, deviation), rng)


def erase(pixels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return corruptions.occlusion(pixels, rng.uniform(0, share), rng)
