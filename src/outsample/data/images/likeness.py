"""Whether two pictures, laid over each other, are the same picture or only look alike.

A high correlation is not enough: two discs, two sevens or two chests also have one. Copies agree in their faint
detail as well as at their strong edges, and share more detail than chance could give.
"""

import cv2
import numpy as np

from outsample.data.images.alignment import blurred, without_rim

FAINT = 0.7  # grey levels of fine detail, below which an area is flat and has no say
STRONG = 4.0  # and above which it counts against a pair even if only one has it; compression adds or removes less
PATCH = 1.2  # the reach of one local correlation, in pixels

# The least agreement, by the side of the overlay. A small image is compared at its own resolution, where compression
# and resampling do their damage; a large one has been reduced, which averages that damage away.
SIDES, LEAST_AGREEMENT = (32, 52), (0.88, 0.95)
SPOILT = 0.04  # how far the mean may fall below that, for the patches that an edit clips or covers
SAME_INK = 0.975  # ink on paper has no texture to tell by, and characters share whole parts; but edits spoil it little

# Discs, polygons and single pen strokes stay under both of these, and photos of 32 pixels have about twice as much.
LEAST_DETAIL = 42
LEAST_DETAIL_BY_SIDE = 1.25  # a bare outline gains detail in proportion to the side, a real picture to the area

# How many products of a row pattern and a column pattern it takes to draw each of these.
CHEQUERS, ICON = 3, 7
SAME_ICON = 0.98  # different icons, such as enlarged 8 × 8 digits, agree well but not as well as this
LEAST_OFF_GRID = 0.014  # of the picture's contrast


def likeness(first: np.ndarray, second: np.ndarray, known: np.ndarray) -> float:
    """The mean local correlation of two copies' fine detail, or 0 if they are not shown to be copies."""
    one, other = (blurred(pixels, 0.6) - blurred(pixels, 1.2) for pixels in (first, second))
    gain = ((np.vdot(one * known, one) + 1e-6) / (np.vdot(other * known, other) + 1e-6)) ** 0.25
    one, other = one / gain, other * gain

    ones, others = blurred(one * one, PATCH), blurred(other * other, PATCH)
    agreement = blurred(one * other, PATCH) / np.sqrt(ones * others + 1e-6)
    lesser, greater = np.minimum(ones, others), np.maximum(ones, others)
    # A faint texture has as much say as a strong edge.
    say = known * np.maximum(lesser / (lesser + FAINT**2), greater / (greater + STRONG**2))
    total, least = say.sum() + 1e-6, np.interp(len(first), SIDES, LEAST_AGREEMENT)
    mean = float(np.vdot(say, agreement) / total)
    if mean < least - SPOILT or say[agreement > least].sum() < 0.6 * total:
        return 0.0
    if mean < SAME_INK and _unshaded(first) and _unshaded(second):
        return 0.0

    detail = agreement.clip(0) ** 2 * _shared_corners(one, other) / (blurred(ones + others, 1) / 2 + FAINT**2)
    if without_rim(detail).sum() < max(LEAST_DETAIL, LEAST_DETAIL_BY_SIDE * len(first)):
        return 0.0
    patterns = CHEQUERS if mean > SAME_ICON else ICON
    return min(mean, 1.0) if _agree_off_grid(first, second, known, patterns) else 0.0


def _unshaded(pixels: np.ndarray) -> bool:
    """Whether middle tones lie only along edges, as in writing and line drawings."""
    return bool(cv2.erode(cv2.inRange(pixels, 48, 208), None).astype(bool).mean() < 0.02)


def _shared_corners(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How much the two vary together in the direction where they do so least. Along a plain edge it is 0."""
    (x1, y1), (x2, y2) = (
        [cv2.Sobel(pixels, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))] for pixels in (one, other)
    )
    xx, yy, xy = (blurred(product, 1.5) for product in (x1 * x2, y1 * y2, (x1 * y2 + y1 * x2) / 2))
    return ((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)).clip(0)


def _agree_off_grid(first: np.ndarray, second: np.ndarray, known: np.ndarray, patterns: int) -> bool:
    """Whether they still agree without the first's strongest row and column patterns.

    A chequerboard or an enlarged icon is full of corners, but they repeat a few numbers and so prove nothing.
    """
    box = np.ix_(known.mean(axis=1) > 0.3, known.mean(axis=0) > 0.3)
    one, other = (blurred(pixels, 0.5)[box] for pixels in (first, second))
    one, other = one - one.mean(), other - other.mean()
    rows, _, columns = np.linalg.svd(one)
    rest, other_rest = (rows[:, patterns:].T @ pixels @ columns[patterns:].T for pixels in (one, other))
    norm = np.linalg.norm
    enough = norm(rest) > LEAST_OFF_GRID * norm(one)
    return bool(enough and np.vdot(rest, other_rest) > 0.5 * norm(rest) * norm(other_rest))
