"""`rows.parquet`: each row's id, content hashes, split and outcome. Later releases read it: see docs/compare.md."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data import splits
from outsample.data.features import is_counter, plain, row_hashes
from outsample.data.samples import Samples
from outsample.models.base import Model
from outsample.study import Study

MOST_SCORES = 2 * 10**7  # beyond this many, class scores are kept only if the run's metric needs them
MOST_EXACT_SCORES = 10**6
KEY, MOST_KEYS = "key[", 3


def column_name(name: str, models: Sequence[str], model: str) -> str:
    """The first model's columns are `prediction` and so on; a further one's end in a colon and its name."""
    return name if model == models[0] else f"{name}:{model}"


def score_name(label: str) -> str:
    return f"score[{label}]"


def outcomes(study: Study, scored: Sequence[Model]) -> pd.DataFrame:
    samples, targets = study.samples, study.samples.targets
    split = samples.split.copy()
    for scoring in (study.scoring(model) for model in scored[::-1]):
        if scoring.invented:
            split[np.concatenate([fold.train for fold in scoring.folds])] = splits.TRAIN
            split[scoring.rows] = splits.TEST
    frame = pd.DataFrame(
        {
            "id": samples.ids,
            **_hashes(samples),
            "split": pd.Categorical.from_codes(split, splits.NAMES).astype("str" if (split >= 0).all() else object),
            "label": targets.spelled(targets.y),
            **{name: part for name, part in (("group", samples.group), ("time", samples.time)) if part is not None},
        }
    )
    names, parts = [model.name for model in scored], [frame]
    for model in scored:
        scoring = study.scoring(model)
        predictions = scoring.predictions
        others = scoring.other_outputs if targets.task == "classification" else ()
        columns = {"prediction": pd.Series(targets.spelled(predictions.predicted, others))}
        if targets.task != "regression":
            right = (predictions.predicted == scoring.y).reshape(len(scoring.rows), -1).all(axis=1)
            columns["correct"] = pd.Series(right, dtype="boolean")
        if predictions.confidence is not None:
            columns["confidence"] = pd.Series(predictions.confidence)
        cells, scores = len(samples) * len(targets.classes), predictions.scores
        if scores is not None and (cells <= MOST_SCORES or study.scorer.needs_scores):
            scores = scores.astype(np.float64 if scores.size <= MOST_EXACT_SCORES else np.float32)
            columns |= {score_name(label): pd.Series(scores[:, code]) for code, label in enumerate(targets.classes)}
        named = {column_name(name, names, model.name): column for name, column in columns.items()}
        parts.append(pd.DataFrame(named).set_axis(scoring.rows).reindex(frame.index))
    frame = pd.concat(parts, axis="columns")
    frame.attrs = {"models": names, "classes": list(targets.classes)}
    return frame


def _hashes(samples: Samples) -> dict[str, np.ndarray | None]:
    """A table's rows get further hashes, since two runs may take different columns of it as their input."""
    if samples.inputs.kind != "table":
        return {"hash": hexadecimal(samples.inputs.hashes)}
    frame, roles = plain(samples.table.frame), samples.roles
    aside = {name for role in ("id", "index", "split", "label", "output") for name in roles.get(role, ())}
    content = [name for name in frame if name not in aside] or roles.get("id", [])
    whole = row_hashes(frame[content])
    row = whole[samples.origin]
    # With no input columns, the inputs' own hashes are mere positions.
    inputs = samples.inputs.hashes if samples.inputs.columns else row
    found = {"hash": hexadecimal(inputs), "row_hash": row} if content else {"hash": None}
    if "output" in roles:
        described = [name for name in frame if name not in aside or name in roles["output"]]
        found["full_hash"] = row_hashes(frame[described])[samples.origin]
    keys = _keys(samples.table.frame, content, roles.get("id", []), len(pd.unique(whole)))
    return found | {name: hashes[samples.origin] for name, hashes in keys.items()}


def _keys(frame: pd.DataFrame, content: list[str], ids: list[str], distinct: int) -> dict[str, np.ndarray]:
    """Hashes that tell the rows apart by little of their content, and so outlast a column added or removed.

    An id goes with one more column, since the ids 1, 2, 3 of two tables need not mean the same rows.
    """
    found: dict[str, np.ndarray] = {}
    for name in content:
        if len(found) < MOST_KEYS and name not in ids and not is_counter(frame[name]):
            values = len(pd.unique(row_hashes(frame[[name]])))
            if values > 1 and (ids or values >= distinct):
                found[f"{KEY}{name}]"] = row_hashes(frame[[*ids, name]])
    return found


def hexadecimal(hashes: np.ndarray) -> np.ndarray:
    return np.frombuffer(hashes.astype(">u8").tobytes().hex().encode(), "S16").astype(str)
