"""Laying one sketch over another."""

import cv2
import numpy as np

from outsample.data.images.sketches import SIDE, resized

RIM = 0.06  # of each side is ignored: it holds what is left of borders, and the corners that a rotation fills in
SMALLEST = 12  # pixels a side; below that, different pictures agree by chance
ROUGH_MATCH = 0.7  # the correlation of two outlines that is worth a closer look


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def evened(pixels: np.ndarray, reach: float) -> np.ndarray:
    """The picture with lighting and local contrast evened out, so that no single edge dominates."""
    detail = pixels - blurred(pixels, reach)
    return detail / np.sqrt(blurred(detail * detail, reach) + 25)  # the floor keeps ripples in flat areas small


def refine(part: np.ndarray, whole: np.ndarray, pose: np.ndarray) -> tuple[float, np.ndarray]:
    """The correlation of two square pictures at the best affine pose near `pose`, and that pose.

    A pose is a 3 × 3 map from `part` to `whole`, both running from -1 to 1.
    """
    rim = max(1, round(len(part) * RIM))
    source, target = _to_pixels(len(part), rim), _to_pixels(len(whole))
    warp = (target @ pose @ np.linalg.inv(source))[:2].astype(np.float32)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 2e-3
    try:
        match, warp = cv2.findTransformECC(part[rim:-rim, rim:-rim], whole, warp, cv2.MOTION_AFFINE, stop, None, 1)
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
    size = np.minimum(np.minimum(part["size"], SIDE), np.minimum(whole["size"], SIDE) * zoom)
    side = int(np.sqrt(size.prod()))
    if side < SMALLEST:
        return None
    first = resized(part["grey"][:, ::-1] if mirrored else part["grey"], side)
    second = resized(whole["grey"], min(SIDE, round(side / np.sqrt(zoom.prod()))))
    _, pose = refine(evened(blurred(first, 0.6), 2.5), evened(blurred(second, 0.6), 2.5), pose)

    warp = (_to_pixels(len(second)) @ pose @ np.linalg.inv(_to_pixels(side)))[:2]
    covered = cv2.warpAffine(np.ones_like(second), warp, (side, side), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
    second = cv2.warpAffine(
        second, warp, (side, side), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    rim = round(side * RIM)
    known = np.pad(cv2.erode(covered, None)[rim:-rim, rim:-rim], rim)
    return (first, second, known) if known.mean() > 0.4 else None


def _to_pixels(side: int, rim: int = 0) -> np.ndarray:
    half = side / 2
    return np.array([[half, 0, half - 0.5 - rim], [0, half, half - 0.5 - rim], [0, 0, 1]])
