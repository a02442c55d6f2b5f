"""Which patches of a picture show its object, from a self-supervised encoder's tokens."""

import math

import numpy as np

SEEDS = 0.1  # the share of the patches, those most attended to, that start the object
ROUNDS = 3
HALO = 0.15  # of the highest score
SPECK = 0.1  # of the largest part


def foreground(tokens: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """A square of scores, positive on the object, from one picture's patches × width and its attention to each.

    Nothing is shared between pictures: a direction fitted on a whole set would follow its classes, or their
    backgrounds, which is what the masks are there to tell apart.
    """
    side = math.isqrt(len(tokens))
    tokens = tokens - tokens.mean(axis=0)
    tokens = tokens / (np.linalg.norm(tokens, axis=1, keepdims=True) + 1e-9)
    alike = tokens @ tokens.T
    # Attention is patchy, so each patch shares in that of the patches like it. Ranks tame the few that hog it.
    weights = np.exp(alike / 0.2)
    attended = weights @ np.argsort(np.argsort(attention)) / weights.sum(axis=1)
    rim = np.pad(np.zeros((side - 2, side - 2), bool), 1, constant_values=True).ravel()
    inside = attended >= np.quantile(attended, 1 - SEEDS)
    outside = rim & (attended <= np.median(attended[rim]))
    scores = np.zeros(len(tokens))
    for _ in range(ROUNDS):
        if not (inside.any() and outside.any()):
            break
        scores = alike[:, inside].mean(axis=1) - alike[:, outside].mean(axis=1)
        scores -= (scores[inside].mean() + scores[outside].mean()) / 2
        inside, outside = scores > 0, scores < 0
    if scores[rim].mean() > 0 > scores[~rim].mean() and (scores[rim] > 0).mean() > 0.75:
        scores = -scores  # the attention went to a frame
    return scores.reshape(side, side)


def outline(scores: np.ndarray, side: int) -> np.ndarray:
    """The mask of those scores at a finer size, with no holes and no specks."""
    from scipy import ndimage

    fine = ndimage.zoom(scores, side / len(scores), order=1, mode="nearest", grid_mode=True)
    # A patch on the object's edge is much like the object, so a cut at zero would leave a halo of background.
    parts, count = ndimage.label(ndimage.binary_fill_holes(fine > HALO * max(scores.max(), 0)))
    sizes = np.bincount(parts.ravel(), minlength=count + 1)
    sizes[0] = 0
    return (sizes > SPECK * sizes.max())[parts]
