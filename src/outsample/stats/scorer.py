"""A metric, ready for any check: its value, its interval, and paired differences."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outsample.exhibits import Estimate
from outsample.stats import intervals, scores
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions, Task

_TITLES = {"auc": "AUC", "r2": "R²", "mae": "MAE", "rmse": "RMSE", "macro_f1": "macro F1"}


@dataclass(frozen=True)
class Scorer:
    name: str
    task: Task
    positive: int | None = None  # the one class or label that a one-against-the-rest score is about
    function: Callable[[np.ndarray, Predictions], float] | None = None  # the user's own
    sign: int = 1  # -1 where lower is better
    needs_scores: bool = False

    def named(self, name: str) -> "Scorer":
        """A built-in metric for the same task."""
        return Scorer(
            name, self.task, self.positive, None, -1 if name in ("mae", "rmse") else 1, name in scores.RANKING
        )

    def of_label(self, label: int) -> "Scorer":
        return replace(self, positive=label)

    @property
    def title(self) -> str:
        return self.name if self.function else _TITLES.get(self.name, self.name.replace("_", " "))

    @property
    def heading(self) -> str:
        return self.title if self.function else self.title[0].upper() + self.title[1:]

    @property
    def is_share(self) -> bool:
        return self.function is None and self.task != "regression"

    def accepts(self, predictions: Predictions) -> bool:
        return predictions.scores is not None or not self.needs_scores

    def __call__(self, y: np.ndarray, predictions: Predictions) -> float:
        if not len(y):
            return math.nan
        if self.function:
            return self.function(y, predictions)
        if self.task == "regression":
            return scores.OF_NUMBERS[self.name](y, predictions.predicted)
        if self.task == "classification" and self.name in scores.OF_CLASSES:
            return scores.OF_CLASSES[self.name](y, predictions.predicted)
        score = scores.OF_ONE_LABEL[self.name]
        return scores.average([score(self._is(y, label), self._says(predictions, label)) for label in self._labels(y)])

    def spread(self, y: np.ndarray, predictions: Predictions, units: Units) -> Spread:
        if len(y) and self._plain_accuracy:
            return intervals.mean(y == predictions.predicted, units)
        kept = self._needed(predictions)
        return intervals.jackknife(lambda rows: self(y[rows], kept.take(rows)), units)

    def estimate(self, y: np.ndarray, predictions: Predictions, units: Units) -> Estimate:
        if self._plain_accuracy:
            return intervals.share(y == predictions.predicted, units)
        if self.is_share and self.name in ("sensitivity", "specificity") and self.positive is not None:
            wanted = self.name == "sensitivity"
            rows = np.flatnonzero(self._is(y, self.positive) == wanted)
            return intervals.share(self._says(predictions, self.positive)[rows] == wanted, units.take(rows))
        spread = self.spread(y, predictions, units)
        if self.is_share:
            return intervals.bounded(spread, self.support(y))
        if self.function:
            return spread.estimate()
        return intervals.skewed(spread, ceiling=1.0 if self.name == "r2" else None)

    def advantage(self, y: np.ndarray, first: Predictions, second: Predictions, units: Units) -> Spread:
        """How much better the first predictions are than the second on the same rows."""
        if self._plain_accuracy:
            found = intervals.mean((y == first.predicted).astype(float) - (y == second.predicted), units)
        else:
            first, second = self._needed(first), self._needed(second)
            found = intervals.jackknife(
                lambda rows: self.sign * (self(y[rows], first.take(rows)) - self(y[rows], second.take(rows))), units
            )
        # Models that differ alike on every one of these rows, or on none, may not on the next.
        return replace(found, error=1 / self.support(y)) if self.is_share and found.error < 1e-12 else found

    def scale(self, y: np.ndarray) -> float:
        """The size of a whole difference, so that "two points" means the same for an error in dollars."""
        if self.is_share or (self.name == "r2" and not self.function):
            return 1.0
        if not self.function:
            return float(y.std())
        right = perfect(self.task, y, int(y.max()) + 1)
        mixed = right.take(np.random.default_rng(0).permutation(len(y)))
        return abs(self(y, right) - self(y, mixed)) if self.task == "regression" else 1.0

    def support(self, y: np.ndarray) -> float:
        """How many independent rows a perfect score would rest on. Rare classes weigh most in an average."""
        if self.name == "accuracy" or not len(y):
            return max(len(y), 1)
        if self.task == "classification" and (self.name in scores.OF_CLASSES or self.positive is None):
            counts = np.bincount(y)
        else:
            counts = np.array([np.count_nonzero(self._is(y, label)) for label in self._labels(y)])
            counts = np.concatenate([counts, len(y) - counts]) if self.name in ("balanced_accuracy", "auc") else counts
        counts = counts[counts > 0]
        return float(len(counts) ** 2 / (1 / counts).sum()) if len(counts) else 1.0

    @property
    def _plain_accuracy(self) -> bool:
        return self.name == "accuracy" and self.task == "classification" and not self.function

    def _needed(self, predictions: Predictions) -> Predictions:
        return predictions if self.needs_scores else Predictions(predictions.predicted)

    def _labels(self, y: np.ndarray) -> list[int]:
        if self.positive is not None:
            return [self.positive]
        return list(range(y.shape[1])) if self.task == "multilabel" else np.flatnonzero(np.bincount(y)).tolist()

    def _is(self, y: np.ndarray, label: int) -> np.ndarray:
        return y[:, label] if self.task == "multilabel" else y == label

    def _says(self, predictions: Predictions, label: int) -> np.ndarray:
        if not self.needs_scores:
            return self._is(predictions.predicted, label)
        assert predictions.scores is not None
        return predictions.scores[:, label]


def perfect(task: Task, y: np.ndarray, classes: int) -> Predictions:
    """The predictions that say `y`, with certainty."""
    if task == "regression":
        return Predictions(y)
    return Predictions(y, (y if task == "multilabel" else y[:, None] == np.arange(classes)).astype(np.float32))
