"""Predictions that need no model. A score means little until it beats them."""

import numpy as np

from outsample.learn.scoring import Scoring
from outsample.stats.scorer import perfect
from outsample.stats.scores import Predictions

TITLES = {
    "majority": "always answering the commonest class",
    "mean": "always answering the mean",
    "last": "repeating the last value",
}


def baselines(scoring: Scoring) -> dict[str, Predictions]:
    """For the scored rows, by name."""
    samples = scoring.view.samples
    targets, y = samples.targets, samples.targets.y
    # One answer for all folds: each fold's own would vary against its test rows, and so score below chance.
    known = np.unique(np.concatenate([fold.train for fold in scoring.folds]))
    known = y[known if len(known) else scoring.rows]
    if targets.task == "regression":
        name, usual = "mean", known.mean()
    else:
        name, usual = (
            "majority",
            known.mean(axis=0) > 0.5 if targets.task == "multilabel" else np.bincount(known).argmax(),
        )
    constant = np.broadcast_to(usual, scoring.y.shape)
    found = {name: perfect(targets.task, constant, len(targets.classes))}
    if targets.task != "regression":
        shares = perfect(targets.task, known, len(targets.classes)).scores
        assert shares is not None
        found[name] = Predictions(constant, np.broadcast_to(shares.mean(axis=0), (len(constant), shares.shape[1])))
    if samples.time is not None:
        before = _previous(samples.time, samples.group)[scoring.rows]
        last = constant.copy()
        last[before >= 0] = y[before[before >= 0]]
        found["last"] = perfect(targets.task, last, len(targets.classes))
    return found


def _previous(time: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    """For each row, the latest row of its group from a strictly earlier time, or -1."""
    group = np.zeros(len(time), int) if group is None else group
    order = np.lexsort((time, group))
    begins = np.append(True, (np.diff(time[order]) != 0) | (np.diff(group[order]) != 0))
    earlier = np.maximum.accumulate(np.where(begins, np.arange(len(order)), 0)) - 1
    found = np.empty(len(order), int)
    found[order] = np.where((earlier >= 0) & (group[order[earlier]] == group[order]), order[earlier], -1)
    return found
