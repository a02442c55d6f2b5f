"""Double descent: least squares on more and more random features (Belkin et al., 2019)."""

from collections.abc import Iterator

import numpy as np

RATIOS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 4 / 3, 2, 4, 8)  # of features to training rows


def random_feature_fits(x: np.ndarray, targets: np.ndarray, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each width, and its outputs for all of `x`. The first rows, as many as `targets` has, are fitted.

    Nothing is penalised: of the solutions that fit equally well, the one of least norm is taken.
    """
    count, rng = len(targets), np.random.default_rng(seed)
    widths = sorted({max(round(ratio * count), 1) for ratio in RATIOS})
    x = x - x[:count].mean(axis=0)
    x = (x / (np.sqrt(np.square(x[:count]).sum(axis=1).mean()) or 1.0)).astype(np.float32)
    projected = x @ rng.standard_normal((x.shape[1], widths[-1]), np.float32)
    # Each feature bends at a training row's value or just short of it, so that none is zero on all of them.
    bends = projected[rng.integers(count, size=widths[-1]), np.arange(widths[-1])] - rng.uniform(0, 0.2, widths[-1])
    features = np.maximum(projected - bends, 0)
    centre = targets.mean(axis=0)
    for width in widths:
        known = features[:count, :width]
        if width <= 2 * count:
            weights = np.linalg.lstsq(known, targets - centre, rcond=1e-8)[0]
        else:  # far from the threshold, the small Gram matrix is well enough conditioned
            weights = known.T @ np.linalg.lstsq(known @ known.T, targets - centre, rcond=1e-13)[0]
        yield width, features[:, :width] @ weights + centre
