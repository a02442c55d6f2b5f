"""The rows on which a model's layers are examined."""

import numpy as np

from outsample.learn.scoring import given_fold
from outsample.study import Study


def covered(study: Study, rows: np.ndarray) -> np.ndarray:
    """Those for which every model has results."""
    for model in study.models:
        rows = model.covers(study.samples, rows)
    return rows


def fresh_rows(study: Study) -> np.ndarray:
    """The rows that no model is known to have been trained on: held-out ones, and all those of unseen classes."""
    samples, unseen = study.samples, study.samples.everything[:0]
    if samples.targets.task == "classification":
        unseen = study.rows_of(study.unseen.classes)
    rows = np.union1d(unseen, given_fold(samples, np.setdiff1d(samples.everything, unseen)).test)
    for model in study.models:
        rows = rows[~model.used_rows(samples)[rows]]
    return covered(study, rows)


def of_each_class(study: Study, rows: np.ndarray, most: int) -> np.ndarray:
    """A seeded sample of at most this many rows of each class."""
    y = study.samples.targets.y[rows]
    return np.sort(np.concatenate([rows[:0], *(study.sample(rows[y == code], most) for code in np.unique(y))]))
