"""`capacity`: the model's size beside its gap, what theory guarantees, and a double-descent curve."""

import math
from collections import Counter
from typing import Any

import numpy as np

from outsample.exhibits import Cell, Curves, Estimate, Table, number
from outsample.learn.learners import Trained
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.samples.gaps import gap_rows
from outsample.models import frames
from outsample.results import Result
from outsample.stats import bounds
from outsample.stats.descent import random_feature_fits
from outsample.stats.intervals import Units
from outsample.stats.scorer import perfect
from outsample.stats.scores import Predictions
from outsample.stats.weighting import effective_size
from outsample.study import Study

EPSILON, DELTA = 0.05, 0.01
FEWEST_CURVE_ROWS, CURVE_ROWS, CURVE_TEST_ROWS = 16, 256, 1000
SIZES = {
    "parameters": "Parameters",
    "probe_parameters": "Of the probe",
    "weight_norm": "Weight norm",
    "multiply_adds": "Multiply-adds",
}


def run(study: Study) -> Result:
    result = Result("capacity")
    sizes, guarantees, drawn = [], [], set()
    for model in study.models:
        scoring, name = study.scoring(model), model.name
        size, trained = _size(scoring), len(scoring.folds[0].train)
        for metric, value in size.items():
            result.measure(metric, value, None, model=name)
        gap = _gap(study, scoring)
        sizes.append([name, *(size.get(metric) for metric in SIZES), trained or None, gap])
        count = size.get("probe_parameters", size.get("parameters"))
        said = f"{count:,} parameters{' in the probe' * ('probe_parameters' in size)}" if count else "Size unknown"
        said += f", {trained:,} training rows" * bool(trained) + (f", a gap of {number(gap)}." if gap else ".")
        if study.scorer.task != "regression":
            promised, rows = _test_bound(study, scoring, result)
            guarantees += rows + (_training_bounds(scoring, count, result) if count else [])
            vacuous = count and trained and bounds.vc_gap(count, trained, DELTA) >= 1
            said += f" {promised}{'; the VC bound is vacuous' * bool(vacuous)}."
        result.summary.append(about(study, name) + said)
        source = name if model.card.layers else None  # models without embeddings would all draw the same curve
        if source not in drawn:
            drawn.add(source)
            _double_descent(study, scoring, result)

    columns = ["Model", *SIZES.values(), "Training rows", f"Gap in {study.scorer.title}"]
    known = [place for place in range(len(columns)) if any(row[place] is not None for row in sizes)]
    caption = "Multiply-adds are for one row. A tree's parameters are its leaves. The gap is training less held-out."
    tables = [Table("Size and gap", [columns[p] for p in known], [[row[p] for p in known] for row in sizes], caption)]
    if guarantees:
        start, columns = int(len(study.models) == 1), ["Model", "Bound", "Value", "Meaning"]
        tables.append(Table("What theory guarantees", columns[start:], [row[start:] for row in guarantees]))
        result.notes.append(
            "The count of fitted parameters stands in for the VC dimension. That is exact for a linear model of two "
            "classes, and a rough guide otherwise. The VC figures take rows to be independent."
        )
    else:
        result.notes.append("The Hoeffding and VC bounds need a bounded loss, so there are none for regression.")
    result.exhibits[:0] = tables
    return result


def _size(scoring: Scoring) -> dict[str, float]:
    size = dict(scoring.view.model.card.size)
    if isinstance(fitted := scoring.predictors[0], Trained):
        parts, total = [frames.size(part) for part in fitted.parts if not isinstance(part, float)], Counter[str]()
        for part in parts:
            total.update(part)
        if fitted.learner.layer:
            size |= {"probe_parameters": total["parameters"]} if total else {}
        else:
            size = dict(total)
            if "weight_norm" in size:
                size["weight_norm"] = math.hypot(*(part["weight_norm"] for part in parts))
    return {name: value if name == "weight_norm" else round(value) for name, value in size.items()}


def _gap(study: Study, scoring: Scoring) -> float | None:
    rows = gap_rows(study, scoring, scoring.folds[0].train)
    if not len(rows):
        return None
    trained = study.scorer(study.samples.targets.y[rows], scoring.predictors[0].predict(scoring.view, rows))
    gap = trained - study.scorer(scoring.y, scoring.predictions)
    return gap if math.isfinite(gap) else None


def _independent_draws(weights: np.ndarray, units: Units) -> float:
    """Hoeffding's inequality holds for a weighted mean of independent groups, with this in place of the rows."""
    lots = [] if units.group is None else [np.unique(units.group, return_inverse=True)[1]]
    lots += [] if units.time is None else Units(units.n, time=units.time).blockings()
    return min([effective_size(weights), *(effective_size(np.bincount(lot, weights)) for lot in lots)])


def _test_bound(study: Study, scoring: Scoring, result: Result) -> tuple[str, list[list[Cell]]]:
    name, y = scoring.view.model.name, scoring.y
    balanced = study.scorer.name == "balanced_accuracy" and study.scorer.task == "classification"
    scorer = study.scorer.named("balanced_accuracy" if balanced else "accuracy")
    draws = _independent_draws(1 / np.bincount(y)[y] if balanced else np.ones(len(y)), scoring.units)
    margin, score = bounds.hoeffding_margin(draws), scorer(y, scoring.predictions)
    result.measure("hoeffding_bound", margin, round(draws), model=name)
    floor = f"at least {number(score - margin)}" if score > margin else "at least 0, which is vacuous"
    meaning = f"With 95% confidence, from {draws:,.0f} independent draws, true {scorer.title} is {floor}."
    promised = f"Hoeffding's bound on {scorer.title} is ±{number(margin)}"
    return promised, [[name, "Test set (Hoeffding)", margin, meaning]]


def _training_bounds(scoring: Scoring, dimension: float, result: Result) -> list[list[Cell]]:
    name, trained = scoring.view.model.name, len(scoring.folds[0].train)
    lower, upper = bounds.pac_lower_bound(dimension, EPSILON), bounds.pac_upper_bound(dimension, EPSILON, DELTA)
    result.measure("pac_lower_bound", lower, None, model=name)
    result.measure("pac_upper_bound", upper, None, model=name)
    rows: list[list[Cell]] = [
        [name, "Rows needed (PAC)", lower, f"With fewer, no learner of this size can promise a gap under {EPSILON}."],
        [name, "Rows enough (PAC)", upper, f"With these, the gap is under {EPSILON} with {1 - DELTA:.0%} confidence."],
    ]
    if trained:
        gap = bounds.vc_gap(dimension, trained, DELTA)
        result.measure("vc_bound", gap, trained, model=name)
        meaning = "Vacuous: no gap can exceed 1. Only held-out rows can tell." if gap >= 1 else "The worst case."
        rows.append([name, f"Gap on {trained:,} rows (VC)", gap, meaning])
    return rows


def _double_descent(study: Study, scoring: Scoring, result: Result) -> None:
    samples, scorer, model = study.samples, study.scorer, scoring.view.model
    train, test = scoring.folds[0]
    if not len(train):  # a small model of our own is fitted here, so any split of the scored rows is fair
        halves = samples.constraints(test).holdout(study.seed)
        train, test = (test[part] for part in halves[0]) if halves else (train, test)
    train, test = study.sample(gap_rows(study, scoring, train), CURVE_ROWS), study.sample(test, CURVE_TEST_ROWS)
    if len(train) < FEWEST_CURVE_ROWS:
        return
    rows, layers = np.concatenate([train, test]), model.card.layers
    x = scoring.view.embeddings(layers[-1], rows) if layers else samples.inputs.raw(rows)
    if not x[: len(train)].std(axis=0).any():
        return
    y, units = samples.targets.y, samples.units.take(test)
    wanted = perfect(scorer.task, y[train], len(samples.targets.classes))
    targets = (wanted.predicted if wanted.scores is None else wanted.scores).astype(float)
    where: dict[str, Any] = {"model": model.name} if layers else {}
    quick = not (scorer.needs_scores or scorer.function or scorer.task == "multilabel")
    curves: dict[str, dict[int, Estimate]] = {"train": {}, "test": {}}
    for width, outputs in random_feature_fits(x, targets, study.seed):
        fitted, new = (_decided(study, part, targets) for part in np.split(outputs, [len(train)]))
        curves["train"][width] = Estimate(scorer(y[train], fitted))
        curves["test"][width] = scorer.estimate(y[test], new, units) if quick else Estimate(scorer(y[test], new))
        for split, count in (("train", len(train)), ("test", len(test))):
            result.measure("double_descent", curves[split][width], count, features=width, split=split, **where)
    result.measure("interpolation_threshold", len(train), len(train), **where)
    widths = list(curves["test"])
    caption = (
        f"Not your model: unpenalised least squares on random features of "
        f"{f'the `{layers[-1]}` embeddings' if layers else samples.inputs.raw_name}, fitted on {len(train)} rows. "
        "Held-out scores tend to be worst where it can only just fit them, and to recover with more features."
    )
    result.exhibits.append(
        Curves(
            f"{about(study, model.name) if layers else ''}Double descent",
            "random features",
            scorer.title,
            widths,
            [
                (
                    "held-out rows",
                    [Estimate(e.value) if scorer.task == "regression" else e for e in curves["test"].values()],
                ),
                ("training rows", list(curves["train"].values())),
            ],
            marks=[("interpolation threshold", widths.index(len(train)))],
            log_x=True,
            caption=caption,
        )
    )


def _decided(study: Study, outputs: np.ndarray, targets: np.ndarray) -> Predictions:
    """Outputs are held to the range of the targets, or the peak would dwarf the rest of the curve."""
    held = outputs.clip(targets.min(), targets.max())
    if study.scorer.task == "regression":
        return Predictions(held)
    if study.scorer.task == "multilabel":
        return Predictions(held >= 0.5, held)
    return Predictions(outputs.argmax(axis=1), (held + 1e-9) / (held + 1e-9).sum(axis=1, keepdims=True))


CHECK = Check("capacity", "samples", needs_scored_rows, run)
