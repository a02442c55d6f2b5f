"""`surrogate`: a small decision tree that imitates the model, and how often it does so on rows that it never saw."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.data.parts.base import Setting
from outsample.exhibits import Cell, Estimate, Table, number
from outsample.learn import explained
from outsample.levels.explained.subject import Subject
from outsample.results import Result
from outsample.stats import intervals, scores
from outsample.stats.intervals import Units
from outsample.stats.surrogate import Branch, imitate

NAME, RULES = "surrogate", "rules.csv"
MOST_ROWS, FEWEST_ROWS = 10_000, 20
GOOD = 0.8


def needs(subject: Subject) -> str | None:
    if subject.samples.inputs.kind == "table" and not subject.columns:
        return "There are no inputs to write rules about. Name them with `--input`."
    train, test = _divided(subject)
    if len(train) < FEWEST_ROWS or len(test) < intervals.FEWEST_UNITS:
        return f"It needs {FEWEST_ROWS} rows to fit a tree on, and some others to test it on. Give more rows or groups."
    return None


def _divided(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """The model's own split, if its predictions for the training rows are cheap. Else a split of the scored rows."""
    scoring, study = subject.scoring, subject.study
    train, test = scoring.folds[0]
    train = subject.model.covers(subject.samples, train)
    if len(train) < FEWEST_ROWS or (scoring.own and explained.networks(subject.model) and not subject.columns):
        # The labels play no part, and a class of one row would never be held out.
        folds = replace(subject.samples.constraints(test), strata=np.zeros(len(test), int)).holdout(study.seed)
        train, test = (test[folds[0].train], test[folds[0].test]) if folds else (test[:0], test)
    return study.sample(train, MOST_ROWS), study.sample(test, MOST_ROWS)


def run(subject: Subject) -> Result:
    result, name, (train, test) = Result(NAME, "scopes"), subject.model.name, _divided(subject)
    rows, held = np.append(train, test), np.arange(len(train) + len(test)) >= len(train)
    said = subject.explained().of_rows(rows).predicted
    descriptors = subject.kind.described(Setting(subject.samples, train, subject.columns, [], None), rows)
    if not descriptors:
        return Result(NAME, "scopes", "skipped", "The inputs have nothing in common that a rule could name.")
    branches = imitate(descriptors, said, np.flatnonzero(~held), subject.study.seed)
    imitated = np.empty_like(said)
    for branch in branches:
        imitated[branch.covers] = branch.answer
    numbers, units = subject.samples.targets.task == "regression", subject.samples.units.take(test)
    fidelity = _fidelity(said[held], imitated[held], units, numbers)
    constant = said[~held].mean() if numbers else _commonest(said[~held])
    baseline = _fidelity(said[held], np.broadcast_to(constant, said[held].shape), units, numbers)
    result.measure("fidelity", fidelity, len(test), model=name)
    result.measure("fidelity_baseline", baseline, len(test), model=name)
    tree = f"A tree of {len(branches)} rule{'s' * (len(branches) > 1)} on {subject.kind.descriptors}"
    if math.isnan(fidelity.value):
        result.summary.append("The model predicts one value for all the held-out rows, so there is nothing to imitate.")
    elif numbers:
        result.summary.append(f"{tree} follows the model's predictions with an R² of {fidelity} on held-out rows.")
    else:
        result.summary.append(
            f"{tree} agrees with the model on {fidelity} of held-out rows; its commonest answer alone does on "
            f"{number(baseline.value)}."
        )
    # Where one answer is given nearly always, a tree that gives no other has a high fidelity and says nothing.
    if fidelity.value < GOOD or fidelity.value < (1 + baseline.value) / 2:
        message = (
            f"The tree's fidelity is {number(fidelity.value)}, against {number(baseline.value)} for one answer to "
            f"every row, so its rules are no summary of {name}."
        )
        result.find("low-fidelity", "info", message, model=name)
    if not (subject.kind.quotes and subject.study.options["no_examples"]):
        _show(subject, branches, said, held, result)
    result.notes.append(
        f"The tree is fitted to the model's predictions, not to the labels, on {len(train):,} rows, and judged on "
        f"{len(test):,} others. It may name what only goes along with the model's reasons."
    )
    return result


def _commonest(said: np.ndarray) -> np.ndarray:
    answers, counts = np.unique(said, axis=0, return_counts=True)
    return answers[counts.argmax()]


def _agree(said: np.ndarray, imitated: np.ndarray) -> np.ndarray:
    return (said == imitated).all(axis=tuple(range(1, said.ndim)))


def _fidelity(said: np.ndarray, imitated: np.ndarray, units: Units, numbers: bool) -> Estimate:
    if numbers:
        return intervals.skewed(intervals.jackknife(lambda kept: scores.r2(said[kept], imitated[kept]), units), 1.0)
    return intervals.share(_agree(said, imitated), units)


def _show(subject: Subject, branches: list[Branch], said: np.ndarray, held: np.ndarray, result: Result) -> None:
    targets, rows = subject.samples.targets, []
    for branch in sorted(branches, key=lambda branch: -branch.covers.sum()):
        mine = said[branch.covers & held]
        answer = targets.spelled(np.array([branch.answer]), subject.scoring.other_outputs)[0]
        row: list[Cell] = [
            " and ".join(branch.conditions) or "always",
            answer if targets.task == "regression" else answer or "(none)",
            len(mine),
        ]
        close = np.abs(mine - branch.answer) if targets.task == "regression" else _agree(mine, branch.answer)
        rows.append([*row, float(close.mean()) if len(mine) else None])
    last = "Mean distance" if targets.task == "regression" else "Agreement"
    result.exhibits.append(Table("The tree's rules", ["If", "Then the model says", "Held-out rows", last], rows))
    result.files[RULES] = pd.DataFrame(rows, columns=["if", "then", "rows", last.lower().replace(" ", "_")])
