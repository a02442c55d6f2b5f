"""Laying one sketch over another."""

import cv2
import numpy as np

from outsample.data.images.sketches import SIDE, resized

RIM = 0.06  # of each side is ignored: it holds what is left of borders
SMALLEST = 12  # pixels a side; below that, different pictures agree by chance
TURNED = 0.03  # radians, beyond which a picture's corners may be filling
ROUGH_MATCH = 0.65  # the correlation of two outlines that is worth a closer look


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def evened(pixels: np.ndarray, reach: float) -> np.ndarray:
    """The picture with lighting and local contrast evened out, so that no single edge dominates."""
    detail = pixels - blurred(pixels, reach)
    return detail / np.sqrt(blurred(detail * detail, reach) + 25)  # the floor keeps ripples in flat areas small


def without_rim(pixels: np.ndarray) -> np.ndarray:
    rim = max(1, round(len(pixels) * RIM))
    return pixels[rim:-rim, rim:-rim]


def refine(part: np.ndarray, whole: np.ndarray, pose: np.ndarray) -> tuple[float, np.ndarray]:
    """The correlation of two square pictures at the best affine pose near `pose`, and that pose.

    A pose is a 3 × 3 map from `part` to `whole`, both running from -1 to 1.
    """
    middle = without_rim(part)
    source, target = _to_pixels(len(part), (len(part) - len(middle)) // 2), _to_pixels(len(whole))
    warp = (target @ pose @ np.linalg.inv(source))[:2].astype(np.float32)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 2e-3
    try:
        match, warp = cv2.findTransformECC(middle, whole, warp, cv2.MOTION_AFFINE, stop, None, 1)
    except cv2.error:  # how OpenCV says that the pictures are unrelated
        return 0.0, pose
    return match, np.linalg.inv(target) @ np.vstack([warp, [0, 0, 1]]) @ source


def overlay(
    part: np.void, whole: np.void, pose: np.ndarray, mirrored: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Two sketches on one grid, as fine as the coarser of them allows, and a mask of where both are known."""
    zoom = np.linalg.norm(pose[:2, :2], axis=0)
    # Stretched far enough, a corner of anything fits a corner of anything else.
    if not ((zoom > 0.4) & (zoom < 2)).all():
        return None
    size = np.minimum(part["size"], whole["size"] * zoom)
    # Single pixels are where compression and resampling do their damage, so average them where there are enough.
    size = np.minimum(np.minimum(size, (size + 32) / 2), SIDE * np.minimum(zoom, 1))
    side = int(np.sqrt(size.prod()))
    if side < SMALLEST:
        return None
    first = resized(part["grey"][:, ::-1] if mirrored else part["grey"], side)
    second = resized(whole["grey"], min(SIDE, round(side / np.sqrt(zoom.prod()))))
    turn = abs(pose[1, 0] - pose[0, 1]) / zoom.sum()
    first_sound, second_sound = (_sound(len(pixels), turn) for pixels in (first, second))
    _, pose = refine(
        evened(blurred(first, 0.6), 2.5) * first_sound, evened(blurred(second, 0.6), 2.5) * second_sound, pose
    )

    warp = (_to_pixels(len(second)) @ pose @ np.linalg.inv(_to_pixels(side)))[:2]
    covered = cv2.warpAffine(second_sound, warp, (side, side), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
    second = cv2.warpAffine(
        second, warp, (side, side), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    known = np.zeros_like(first)
    without_rim(known)[:] = without_rim(cv2.erode(covered, None) * first_sound)
    return (first, second, known) if known.mean() > 1 / 3 else None


def _sound(side: int, turn: float) -> np.ndarray:
    """A mask of the pixels to trust. Turning a picture fills its corners with a flat colour, the deeper the more."""
    across = np.linspace(-1, 1, side)
    return (np.hypot(across, across[:, None]) < (1 - turn if turn > TURNED else np.inf)).astype(np.float32)


def _to_pixels(side: int, rim: int = 0) -> np.ndarray:
    half = side / 2
    return np.array([[half, 0, half - 0.5 - rim], [0, half, half - 0.5 - rim], [0, 0, 1]])
