"""Finished runs, read back, and their rows paired by content."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import labels, splits
from outsample.data.targets import Targets
from outsample.errors import InputError, listing, unknown
from outsample.models.stored import FORMS
from outsample.report import Report, folder
from outsample.stats.intervals import Units
from outsample.stats.scores import Predictions, Task
from outsample.verbs.rows import KEY, column_name, score_name


@dataclass(frozen=True)
class Run:
    name: str
    document: dict[str, Any]  # report.json
    rows: pd.DataFrame

    @staticmethod
    def open(given: Any, letter: str) -> "Run":
        if isinstance(given, Report):
            tables = (result.files.get(folder.ROWS_NAME) for result in given.results)
            run = Run(f"run {letter}", given.to_dict(), next((t for t in tables if t is not None), pd.DataFrame()))
        elif isinstance(given, str | os.PathLike):
            run = Run(os.fspath(given), *folder.read_run(Path(given).expanduser()))
        else:
            raise InputError(f"Run {letter} must be a run folder or a Report, not {type(given).__name__}.")
        if not run.models:
            raise InputError(f"{run.name} holds no predictions. Pass an audit in which the check 'score' ran.")
        return run

    @property
    def models(self) -> list[str]:
        return self.rows.attrs.get("models", [])

    @property
    def classes(self) -> list[str]:
        return self.rows.attrs["classes"]

    @property
    def config(self) -> dict[str, Any]:
        return self.document["config"]

    def choose(self, model: str | None) -> list[str]:
        if model is not None and model not in self.models:
            raise unknown("model", model, self.models)
        return self.models if model is None else [model]

    def column(self, name: str, model: str) -> pd.Series | None:
        return self.rows.get(column_name(name, self.models, model))

    def said(self, model: str) -> pd.Series:
        return self.rows[column_name("prediction", self.models, model)]

    def hashes(self, name: str) -> pd.Series | None:
        found = self.rows.get(name, self.rows.get("row_hash") if name == "full_hash" else None)
        return None if found is None or found.isna().any() else found


@dataclass(frozen=True)
class Paired:
    """The rows that one model of each run scored, and that have the same label in both."""

    a: np.ndarray  # positions in each run's rows
    b: np.ndarray
    relabelled: np.ndarray  # positions in B of the shared rows whose label differs
    targets: Targets
    before: Predictions
    after: Predictions
    units: Units


def pair(a: Run, b: Run, model_a: str, model_b: str) -> Paired:
    task: Task = a.config["task"]
    if task != b.config["task"]:
        raise InputError(f"{a.name} is {task} and {b.name} is {b.config['task']}. Compare runs of one task.")
    classes = _classes(a, b, task)
    left, right = _keyed(a, b, classes, same_column=model_a == model_b and model_a.partition(":")[0] in FORMS)
    # Among rows that repeat, a differing label may well belong to another of them.
    single = [side[~side["key"].duplicated(keep=False)] for side in (left, right)]
    scored = [run.said(model).notna().to_numpy() for run, model in ((a, model_a), (b, model_b))]
    left, right = left[scored[0][left["row"]]], right[scored[1][right["row"]]]
    both = _matches(left, right, ["key", "label"]).sort_values(["key", "label", "repeat"])
    changed = single[0].merge(single[1], on="key").query("label_x != label_y")
    relabelled = changed["row_y"][scored[0][changed["row_x"]] & scored[1][changed["row_y"]]].to_numpy()
    if not len(both):
        why = (
            f"The {len(relabelled):,} rows that both scored all differ in their labels."
            if len(relabelled)
            else "Rows are matched by content: audit both models on the same data, with the same split and seed. "
            "Tables whose columns differ need an 'id' column."
        )
        raise InputError(f"{a.name} and {b.name} share no scored row. {why}")
    here, there = both["row_x"].to_numpy(), both["row_y"].to_numpy()
    y = _coded(b.rows["label"].iloc[there], task, classes)
    answers = _predictions(a, model_a, here, classes), _predictions(b, model_b, there, classes)
    targets = Targets(task, y, np.ones(len(y), bool), classes)
    return Paired(here, there, relabelled, targets, *answers, _units(a.rows.iloc[here], b.rows.iloc[there]))


def _classes(a: Run, b: Run, task: Task) -> list[str]:
    """Of several labels, those that both runs scored; else every class that either knows."""
    if task != "multilabel":
        return labels.encode([*a.classes, *b.classes])[1] if a.classes else []
    theirs = set(map(labels.key, b.classes))
    if shared := [name for name in a.classes if labels.key(name) in theirs]:
        return shared
    raise InputError(f"{a.name} has the labels {listing(a.classes)}, and {b.name} has none of them.")


def _coded(cells: pd.Series, task: Task, classes: list[str]) -> np.ndarray:
    if task == "regression":
        return cells.to_numpy(np.float64)
    places, distinct = pd.factorize(cells)
    keys = [labels.key(name) for name in classes]
    if task == "multilabel":
        return np.array([[f"|{key}|" in f"|{labels.key(cell)}|" for key in keys] for cell in distinct])[places]
    codes = {key: code for code, key in enumerate(keys)}
    return np.array([codes.setdefault(labels.key(cell), len(codes)) for cell in distinct])[places]


def _keyed(a: Run, b: Run, classes: list[str], *, same_column: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each run's rows under the kind of hash by which the two tables have most in common."""
    y = np.concatenate([_coded(run.rows["label"], a.config["task"], classes) for run in (a, b)])
    # Numbers are matched to float32's precision, which a file of another format may have rounded them to.
    label = np.unique(y.astype(np.float32), axis=0 if y.ndim > 1 else None, return_inverse=True)[1].ravel()
    ids = np.concatenate([pd.util.hash_array(run.rows["id"].to_numpy()) for run in (a, b)])
    row, options = np.concatenate([np.arange(len(run.rows)) for run in (a, b)]), []
    for name in ("row_hash", "full_hash", "hash", *(name for name in a.rows if name.startswith(KEY))):
        first, second = a.hashes(name), b.hashes(name)
        if first is None or second is None:
            continue
        key = pd.factorize(pd.concat([first, second]), sort=True)[0]
        frame = pd.DataFrame({"key": key, "label": label, "row": row, "id": ids})
        # Ids decide only among rows that are the same in all else.
        sides = frame.iloc[: len(first)].sort_values("id"), frame.iloc[len(first) :].sort_values("id")
        count = len(_matches(*sides, ["key", "label"]))
        # A hash that covers the compared column would pair only the rows on which the two models agree, and one of
        # a single column pairs some by chance. Those are trusted only if they pair every row.
        doubtful = name.startswith(KEY) or (name == "full_hash" and same_column)
        if not doubtful or count == min(map(len, sides)):
            options.append((count, sides))
    if not options:
        raise InputError(
            f"Nothing tells the rows of {a.name} and {b.name} apart but their labels and predictions. "
            "Keep the inputs, or an 'id' column, in both tables."
        )
    return max(options, key=lambda option: option[0])[1]


def _matches(left: pd.DataFrame, right: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """One to one: a row that repeats is paired as often as both sides have it."""
    left, right = (side.assign(repeat=side.groupby(on).cumcount()) for side in (left, right))
    return left.merge(right, on=[*on, "repeat"])


def _predictions(run: Run, model: str, rows: np.ndarray, classes: list[str]) -> Predictions:
    predicted = _coded(run.said(model).iloc[rows], run.config["task"], classes)
    stored = {labels.key(name): run.column(score_name(name), model) for name in run.classes}
    known = {key: column.to_numpy(np.float64)[rows] for key, column in stored.items() if column is not None}
    if not known:
        return Predictions(predicted)
    never = np.zeros(len(rows))
    return Predictions(predicted, np.column_stack([known.get(labels.key(name), never) for name in classes]))


def _units(a: pd.DataFrame, b: pd.DataFrame) -> Units:
    """Rows depend on each other if either run says so."""
    groups, times = ([side[name].to_numpy() for side in (a, b) if name in side] for name in ("group", "time"))
    return Units(len(a), splits.linked(groups) if groups else None, times[0] if times else None)
