"""The scores that `--metric` names, each a function of the truth and a model's predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal, get_args

import numpy as np

Task = Literal["classification", "multilabel", "regression"]
TASKS: tuple[Task, ...] = get_args(Task)


@dataclass(frozen=True)
class Predictions:
    """`predicted` has the form of the truth. A class code past the data's classes is some other output of the head."""

    predicted: np.ndarray
    scores: np.ndarray | None = None  # for each class of the data, higher where it is more likely
    confidence: np.ndarray | None = None  # the probability of the predicted class, where scores are probabilities

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(
            self.predicted[rows], *(None if part is None else part[rows] for part in (self.scores, self.confidence))
        )

    def label(self, code: int) -> "Predictions":
        """Of multi-label predictions, one label's column alone."""
        return Predictions(self.predicted[:, [code]], None if self.scores is None else self.scores[:, [code]])

    @staticmethod
    def concat(parts: "list[Predictions]") -> "Predictions":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(Predictions))
        return Predictions(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]


def _ratio(top: float | np.integer, bottom: float | np.integer) -> float:
    return float(top / bottom) if bottom else math.nan


def average(values: np.ndarray | list[float]) -> float:
    """The mean of those that are defined."""
    defined = np.asarray(values)[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan


def recalls(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each class code; NaN where the class has no row."""
    counts = np.bincount(y)
    return np.bincount(y, y == predicted) / np.where(counts, counts, np.nan)


def f1s(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each class code; NaN where the class is neither true nor predicted of any row."""
    size = int(max(y.max(initial=0), predicted.max(initial=0))) + 1
    mentions = np.bincount(y, minlength=size) + np.bincount(predicted, minlength=size)
    return 2 * np.bincount(y, y == predicted, size) / np.where(mentions, mentions, np.nan)


def _by_score(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counts of positives and negatives at or above each distinct score, from the highest down."""
    order = np.argsort(scores)[::-1]
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits = np.cumsum(positive[order])[last]
    return hits, last + 1 - hits


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    if positive.all() or not positive.any():
        return math.nan
    hits, alarms = _by_score(positive, scores)
    return float(np.trapezoid(np.append(0, hits) / hits[-1], np.append(0, alarms) / alarms[-1]))


def average_precision(positive: np.ndarray, scores: np.ndarray) -> float:
    if not positive.any():
        return math.nan
    hits, alarms = _by_score(positive, scores)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + alarms)) / hits[-1])


def sensitivity(positive: np.ndarray, called: np.ndarray) -> float:
    return _ratio(np.count_nonzero(positive & called), np.count_nonzero(positive))


def specificity(positive: np.ndarray, called: np.ndarray) -> float:
    return sensitivity(~positive, ~called)


def f1(positive: np.ndarray, called: np.ndarray) -> float:
    return _ratio(2 * np.count_nonzero(positive & called), np.count_nonzero(positive) + np.count_nonzero(called))


def r2(y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - _ratio(float(np.square(y - predicted).sum()), float(np.square(y - y.mean()).sum()))


def calibration_error(hits: np.ndarray, confidence: np.ndarray, bins: int = 15) -> float:
    """The mean distance between confidence and accuracy, over bins of equal width."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, hits - confidence)).sum() / len(hits))


Function = Callable[[np.ndarray, np.ndarray], float]

# Of class codes.
OF_CLASSES: dict[str, Function] = {
    "accuracy": lambda y, predicted: float(np.mean(y == predicted)),
    "balanced_accuracy": lambda y, predicted: average(recalls(y, predicted)),
    "macro_f1": lambda y, predicted: average(f1s(y, predicted)),
}
# Of one class or label against the rest.
OF_ONE_LABEL: dict[str, Function] = {
    "accuracy": OF_CLASSES["accuracy"],
    "balanced_accuracy": lambda positive, called: (sensitivity(positive, called) + specificity(positive, called)) / 2,
    "macro_f1": f1,
    "auc": auc,
    "average_precision": average_precision,
    "sensitivity": sensitivity,
    "specificity": specificity,
}
OF_NUMBERS: dict[str, Function] = {
    "r2": r2,
    "mae": lambda y, predicted: float(np.abs(y - predicted).mean()),
    "rmse": lambda y, predicted: math.sqrt(np.square(y - predicted).mean()),
}
RANKING = ("auc", "average_precision")
