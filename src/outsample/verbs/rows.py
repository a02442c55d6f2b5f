"""`rows.parquet`: each row's id, content hash, split and outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data import splits
from outsample.models.base import Model
from outsample.study import Study


def outcomes(study: Study, scored: Sequence[Model]) -> pd.DataFrame:
    """The first model's columns are `prediction` and so on; a further one's end in a colon and its name."""
    samples, targets = study.samples, study.samples.targets
    split = samples.split.copy()
    for scoring in (study.scoring(model) for model in scored[::-1]):
        if scoring.invented:
            split[np.concatenate([fold.train for fold in scoring.folds])] = splits.TRAIN
            split[scoring.rows] = splits.TEST
    frame = pd.DataFrame(
        {
            "id": samples.ids,
            "hash": hexadecimal(samples.inputs.hashes),
            "split": pd.Categorical.from_codes(split, splits.NAMES).astype("str" if (split >= 0).all() else object),
            "label": targets.spelled(targets.y),
        }
    )
    for place, model in enumerate(scored):
        scoring = study.scoring(model)
        predictions = scoring.predictions
        columns = {"prediction": pd.Series(targets.spelled(predictions.predicted, scoring.other_outputs))}
        if targets.task != "regression":
            right = (predictions.predicted == scoring.y).reshape(len(scoring.rows), -1).all(axis=1)
            columns["correct"] = pd.Series(right, dtype="boolean")
        if predictions.confidence is not None:
            columns["confidence"] = pd.Series(predictions.confidence)
        for name, column in columns.items():
            frame[f"{name}:{model.name}" if place else name] = column.set_axis(scoring.rows)
    return frame


def hexadecimal(hashes: np.ndarray) -> np.ndarray:
    return np.frombuffer(hashes.astype(">u8").tobytes().hex().encode(), "S16").astype(str)
