"""Seven ways to spoil a picture, each at five severities.

Amounts are given for a picture of 224 pixels on the short side, and follow the size of any other.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import special

SIDE = 224
GREY = 128


class Corruption(NamedTuple):
    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]  # from and to 8-bit RGB, of one size
    amounts: tuple[float, ...]
    wording: str


def _scale(pixels: np.ndarray) -> float:
    """Less than in proportion for a small picture, where a fraction of a pixel would do nothing."""
    ratio = min(pixels.shape[:2]) / SIDE
    return max(ratio, math.sqrt(ratio))


@cache
def _normal_quantiles() -> np.ndarray:
    return special.ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


def noise(pixels: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    # A grey sensor has no coloured noise.
    coloured = np.ptp(pixels[::8, ::8], axis=2).any()
    # Looking quantiles up is several times faster than drawing normal numbers.
    draws = _normal_quantiles().take(
        rng.integers(0, 1 << 16, pixels.shape if coloured else pixels.shape[:2], np.uint16)
    )
    draws = draws if coloured else cv2.merge([draws] * 3)
    return cv2.addWeighted(pixels, 1, draws, 255 * deviation * min(_scale(pixels), 1), 0, dtype=cv2.CV_8U)


def blur(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma * _scale(pixels))


def low_resolution(pixels: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    size, factor = pixels.shape[1::-1], 1 + (factor - 1) * _scale(pixels)
    small = cv2.resize(pixels, [max(round(side / factor), 1) for side in size], interpolation=cv2.INTER_AREA)
    return cv2.resize(small, size, interpolation=cv2.INTER_LINEAR)


def compression(pixels: np.ndarray, quality: float, rng: np.random.Generator) -> np.ndarray:
    settings = [cv2.IMWRITE_JPEG_QUALITY, round(min(quality / min(_scale(pixels), 1), 90))]
    _, file = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)
    return cv2.cvtColor(cv2.imdecode(file, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def lighting(pixels: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    # A stop doubles the light, and pixel values go as light to the power 1 / 2.2.
    return cv2.convertScaleAbs(pixels, alpha=2 ** (_sign(rng) * stops / 2.2))


def occlusion(pixels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    size = np.array(pixels.shape[:2])
    height, width = extent = np.rint(size * math.sqrt(share)).astype(int)
    top, left = (rng.random(2) * (size - extent + 1)).astype(int)
    covered = pixels.copy()
    covered[top : top + height, left : left + width] = GREY
    return covered


def geometry(pixels: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    size = np.array(pixels.shape[1::-1])
    warp = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), _sign(rng) * degrees, 1)
    warp[:, 2] += rng.uniform(-1, 1, 2) * size * degrees / 300
    # Black corners would be a corruption of their own.
    return cv2.warpAffine(pixels, warp, size.tolist(), borderMode=cv2.BORDER_REFLECT)


def _sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


CORRUPTIONS = {
    "noise": Corruption(noise, (0.04, 0.08, 0.12, 0.18, 0.26), "deviation {:.0%}"),
    "blur": Corruption(blur, (1, 2, 3, 4, 6), "{} px"),
    "low-resolution": Corruption(low_resolution, (2, 3, 4, 6, 8), "1/{} size"),
    "compression": Corruption(compression, (40, 25, 15, 10, 5), "JPEG quality {}"),
    "lighting": Corruption(lighting, (1, 2, 3, 4, 5), "±{} EV"),
    "occlusion": Corruption(occlusion, (0.05, 0.1, 0.2, 0.35, 0.5), "{:.0%} covered"),
    "geometry": Corruption(geometry, (5, 10, 20, 30, 45), "turned {}°"),
}


def corrupt(pixels: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    """The draws do not depend on the severity, so each severity is more of the same."""
    apply, amounts, _ = CORRUPTIONS[name]
    return apply(pixels, amounts[severity - 1], np.random.default_rng(seed))
