"""Rows of the source and of a target as points in one space, where they can be compared."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data.features import is_number
from outsample.engine.views import View
from outsample.stats import posterior
from outsample.stats.scores import Predictions, Task

MOST_CATEGORIES = 20

Part = tuple[View, np.ndarray]


def of_inputs(parts: Sequence[Part]) -> list[np.ndarray]:
    """The model's embedding of each part, or else its inputs on the first part's scale. There may be no columns."""
    if layers := parts[0][0].model.card.layers:
        return [view.embeddings(layers[-1], rows) for view, rows in parts]
    frames = [view.samples.inputs.features(rows) for view, rows in parts]
    return [
        np.column_stack([np.empty((len(frame), 0)), *(_encoded(frame[name], frames[0][name]) for name in frame)])
        for frame in frames
    ]


def of_outputs(predictions: Predictions, task: Task, classes: int) -> np.ndarray:
    if task == "regression":
        return predictions.predicted[:, None]
    if predictions.confidence is None:
        return posterior.evidence(predictions, task, classes)
    assert predictions.scores is not None
    return np.column_stack([predictions.scores, 2 * predictions.confidence])


def column_distance(first: pd.Series, second: pd.Series) -> float:
    """From 0 to 1: the largest gap between the distribution functions, or for categories the total variation."""
    if not _is_ordered(first):
        return float(np.abs(_encoded(first, first).mean(axis=0) - _encoded(second, first).mean(axis=0)).sum() / 2)
    sides = [np.sort(np.nan_to_num(_numbers(side), nan=np.inf)) for side in (first, second)]
    shares = [np.searchsorted(side, np.concatenate(sides), "right") / len(side) for side in sides]
    return float(np.abs(shares[0] - shares[1]).max())


def _is_ordered(column: pd.Series) -> bool:
    return is_number(column) or column.dtype.kind == "M"


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return np.where(column.isna(), np.nan, column.array.asi8)
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _encoded(column: pd.Series, like: pd.Series) -> np.ndarray:
    if not _is_ordered(like):
        counts = like.value_counts()
        common = pd.Index(list(counts.index[counts > 1][:MOST_CATEGORIES]), dtype=object)
        return (common.get_indexer(column.astype(object))[:, None] == np.arange(-1, len(common))).astype(float)
    numbers, known = _numbers(column), _numbers(like)
    known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
    # The inverse sine keeps one wild cell from outweighing all the other columns.
    scaled = np.arcsinh((numbers - np.median(known)) / (known.std() or abs(known[0]) or 1))
    return np.column_stack(
        [np.nan_to_num(scaled), 2.0 * np.isnan(numbers)] if like.hasnans else [np.nan_to_num(scaled)]
    )
