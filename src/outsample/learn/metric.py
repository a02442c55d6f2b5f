"""`--metric`, `--positive` and `--threshold`, resolved against the labels."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from outsample.data import labels
from outsample.data.targets import Targets
from outsample.errors import InputError, first_line, listing, unknown
from outsample.models.resolve import function_in
from outsample.stats import scores
from outsample.stats.scorer import Scorer, perfect
from outsample.stats.scores import Predictions

_SYNONYMS = {
    "acc": "accuracy",
    "f1_macro": "macro_f1",
    "roc_auc": "auc",
    "auroc": "auc",
    "ap": "average_precision",
    "recall": "sensitivity",
    "r²": "r2",
}
_YES = ("1", "true", "yes", "y", "positive", "pos")
_EVEN = 0.8  # the effective number of classes, as a share of their count; for two classes, a quarter against the rest


def built_in(metric: Any) -> str | None:
    """The metric's standard name, unless it is the user's own function."""
    if not isinstance(metric, str) or ".py:" in metric:
        return None
    name = re.sub(r"[\s-]", "_", metric.strip().casefold())
    name = _SYNONYMS.get(name, name)
    if name not in scores.OF_ONE_LABEL and name not in scores.OF_NUMBERS:
        raise unknown("metric", metric, [*scores.OF_ONE_LABEL, *scores.OF_NUMBERS, "file.py:function"])
    return name


def conventional_positive(targets: Targets) -> int | None:
    found = [code for code, name in enumerate(targets.classes) if labels.key(name) in _YES]
    return found[0] if len(found) == 1 and len(targets.classes) == 2 else None


def choose_scorer(targets: Targets, rows: np.ndarray, metric: Any, positive: Any) -> Scorer:
    """`rows` are those of the seen classes."""
    y, regression = targets.y[rows], targets.task == "regression"
    if positive is not None and targets.task != "classification":
        raise InputError(f"--positive names one class, and this is a {targets.task} task.")
    label = None if positive is None else targets.require(positive)
    if label is None and targets.task == "classification" and len(present := np.unique(y)) == 2:
        label = conventional_positive(targets)
        label = int(present[::-1][np.bincount(y)[present[::-1]].argmin()]) if label is None else label
    base = Scorer("", targets.task, label)
    if metric is None:
        return base.named("r2" if regression else "accuracy" if _even(targets, y) else "balanced_accuracy")
    name = built_in(metric)
    if name is None:
        return _own(base, targets, y, metric)
    if regression != (name in scores.OF_NUMBERS):
        fitting = listing(scores.OF_NUMBERS if regression else scores.OF_ONE_LABEL)
        raise InputError(f"{name} is no metric for {targets.task}. Use one of {fitting}, or pass --task.")
    return base.named(name)


def _even(targets: Targets, y: np.ndarray) -> bool:
    if targets.task == "multilabel":
        return bool((np.abs(y.mean(axis=0) - 0.5) <= 0.25).all())
    shares = np.unique(y, return_counts=True)[1] / max(len(y), 1)
    return bool(np.sum(shares**2) * _EVEN * len(shares) <= 1 + 1e-9)


def _own(base: Scorer, targets: Targets, y: np.ndarray, metric: Any) -> Scorer:
    """A function of (y_true, y_pred) or (y_true, y_score), called as scikit-learn calls its own."""
    function: Callable[..., Any] = metric
    if isinstance(metric, str):
        file, _, name = metric.rpartition(":")
        function = function_in(Path(file), name)
    if not callable(function):
        raise InputError("The metric must be a name, file.py:function, or a function of (y_true, y_pred).")
    name = getattr(getattr(function, "func", function), "__name__", "<lambda>").replace("<lambda>", "custom")
    second = [*inspect.signature(function).parameters, "", ""][1]
    needs_scores = targets.task != "regression" and (bool(re.search("score|prob", second)) or name == "log_loss")
    values = targets.values()
    given = getattr(function, "keywords", {})
    if base.positive is not None and "pos_label" in inspect.signature(function).parameters and "pos_label" not in given:
        function = partial(function, pos_label=1 if needs_scores else values[base.positive])

    def score(y: np.ndarray, predictions: Predictions) -> float:
        guess = predictions.scores if needs_scores else predictions.predicted
        assert guess is not None
        if targets.task == "multilabel":
            y, guess = y.astype(int), guess if needs_scores else guess.astype(int)
        elif targets.task == "classification" and needs_scores:
            binary = base.positive is not None
            y, guess = ((y == base.positive).astype(int), guess[:, base.positive]) if binary else (y, guess)
        elif targets.task == "classification":
            y, guess = values[y], values[np.minimum(guess, len(values) - 1)]
        return float(function(y, guess))

    def defined(y: np.ndarray, predictions: Predictions) -> float:
        try:
            return score(y, predictions)
        except (ValueError, ZeroDivisionError):  # on some subset, as when it lacks a class
            return math.nan

    right = perfect(targets.task, y, len(targets.classes))
    try:
        gain = score(y, right) - score(y, right.take(np.random.default_rng(0).permutation(len(y))))
    except Exception as error:
        raise InputError(
            f"The metric {name} fails on these labels: {type(error).__name__}: {first_line(error)}."
        ) from error
    # Which way is better shows in how it scores the right answers against shuffled ones.
    return replace(base, name=name, function=defined, sign=-1 if gain < 0 else 1, needs_scores=needs_scores)
