"""Whether a concept can be read from a layer, and whether predictions move with it among rows of one label."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outsample.stats import contrasts, projection
from outsample.stats.intervals import Spread, Units
from outsample.stats.readout import Affine
from outsample.stats.scores import Predictions, Task

MOST_AXES = 256
PENALTIES = (0.01, 0.1, 1.0, 10.0)  # of the mean variance


def principal(x: np.ndarray, seed: int, *, standardised: bool = True) -> Affine:
    """To the leading principal axes of these rows, few enough for many quick fits."""
    centre, deviations = x.mean(axis=0), x.std(axis=0)
    # A channel that hardly varies holds rounding noise, which is not to be blown up.
    scale = 1 / (np.maximum(deviations, 1e-4 * deviations.max()) + 1e-30) if standardised else np.ones(x.shape[1])
    scale = np.where(deviations > 0, scale, 0)
    if x.shape[1] <= MOST_AXES:
        return Affine.about(centre, np.diag(scale))
    scaled = ((x - centre) * scale).astype(np.float32)
    axes = projection.leading_axes(scaled, min(MOST_AXES, len(x)), np.random.default_rng(seed), rounds=2)
    return Affine.about(centre, scale[:, None] * axes)


def ridges(x: np.ndarray, targets: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """For each of `PENALTIES`, what ridge regression says of the new rows."""
    centre, usual = x.mean(axis=0, dtype=float), targets.mean(axis=0)
    x, new = x - centre, new - centre
    values, axes = np.linalg.eigh(x.T @ x)
    products, new = axes.T @ (x.T @ (targets - usual)), new @ axes
    return [usual + new @ (products / (values + share * values.mean() + 1e-30)[:, None]) for share in PENALTIES]


class Dependence(NamedTuple):
    level: int  # the concept's value that is set against the others
    shift: Spread


def dependence(
    task: Task, y: np.ndarray, predictions: Predictions, codes: np.ndarray, first: np.ndarray, units: Units
) -> Dependence | None:
    """How far predictions differ between rows of the same label with one value of a concept and with another.

    The `first` half picks the value, and the answers that it seems to favour. The other half measures how much more
    often those are given, which is 0 on average if the label explains all. None where the label leaves no variation.
    """
    strata, outcomes = _outcomes(task, y, predictions.predicted)
    second, best = np.flatnonzero(~first), None
    for level in np.unique(codes[first]):
        inside = codes == level
        lifts, weights = _lifts(outcomes[first], inside[first], strata[first], strata.max() + 1)
        if not weights.any():
            continue
        if task == "classification":
            favoured = (lifts > 0).astype(float)
        else:
            pooled = weights @ lifts
            favoured = np.tile(np.sign(pooled) * (np.arange(len(pooled)) == np.abs(pooled).argmax()), (len(lifts), 1))
        # Scaled as a z score, or the noise of a rare value would win.
        strength = weights @ (lifts * favoured).sum(axis=1) / math.sqrt(weights.sum())
        if best is None or strength > best[0] * (1 + 1e-9):
            best = strength, int(level), (outcomes * favoured[strata]).sum(axis=1)
    if best is None or not len(second):
        return None
    _, level, given = best
    inside = codes[second] == level
    if not _lifts(outcomes[second], inside, strata[second], strata.max() + 1)[1].any():
        return None
    shift = contrasts.excess(given[second], inside, strata[second], units.take(second))
    # Answers that agree on every one of these rows may still differ on the next.
    least = (task != "regression") / min(inside.sum(), (~inside).sum())
    return Dependence(level, replace(shift, error=max(shift.error, least)) if shift.known else shift)


def _outcomes(task: Task, y: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if task == "multilabel":
        return np.unique(y, axis=0, return_inverse=True)[1].ravel(), predicted.astype(np.float32)
    if task == "classification":
        return y, (predicted[:, None] == np.unique(predicted)).astype(np.float32)
    # Within a tenth the label still varies, and a concept that follows it must not get the credit.
    strata, left = contrasts.tenths(y), np.zeros(len(y))
    for stratum in np.unique(strata):
        rows = strata == stratum
        design = np.column_stack([np.ones(rows.sum()), y[rows] - y[rows].mean()])
        left[rows] = predicted[rows] - design @ np.linalg.lstsq(design, predicted[rows])[0]
    return strata, left.round(12)[:, None] / (y.std() or 1)


def _lifts(outcomes: np.ndarray, inside: np.ndarray, strata: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each stratum, the mean outcomes inside less those outside, and how much that difference rests on."""
    sums, sizes = np.zeros((2, count, outcomes.shape[1])), np.zeros((2, count))
    np.add.at(sums, (inside.astype(int), strata), outcomes)
    np.add.at(sizes, (inside.astype(int), strata), 1)
    means, both = sums / np.maximum(sizes, 1)[:, :, None], (sizes[0] > 1) & (sizes[1] > 0)
    return (means[1] - means[0]) * both[:, None], both * sizes.prod(axis=0) / np.maximum(sizes.sum(axis=0), 1)
