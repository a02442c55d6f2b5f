"""How well a predictor's confidence is calibrated, and what abstaining would buy."""

from typing import Any

import numpy as np
import pandas as pd

from outsample.data.samples import Samples
from outsample.exhibits import Cell, Table
from outsample.learn import answers
from outsample.learn.making import codes_in
from outsample.learn.parts import Parts
from outsample.models.fitted.adapter import Frozen
from outsample.results import Result
from outsample.stats import intervals, scores, selective
from outsample.stats.intervals import Units
from outsample.study import Study

ERROR_RATES = (0.01, 0.05, 0.1)
SMALLEST_EXCESS = 0.1  # of the mean confidence in one answer, over how often that answer is right


def _answered(study: Study, model: Frozen, rows: np.ndarray) -> tuple[answers.Answers, np.ndarray]:
    """With which of them are right."""
    found = answers.of_predictor(study.view(model), rows)
    return found, found.predicted == codes_in(model.saved.classes, study.samples)[study.samples.targets.y[rows]]


def outcomes(study: Study, model: Frozen, rows: np.ndarray) -> dict[str, pd.Series]:
    """The columns of `rows.parquet`."""
    found, right = _answered(study, model, rows)
    return {
        "prediction": pd.Series(np.array(model.saved.classes, object)[found.predicted], rows),
        "correct": pd.Series(right, rows, "boolean"),
        "confidence": pd.Series(found.confidence, rows),
    }


def _overconfidence(
    study: Study, model: Frozen, found: answers.Answers, right: np.ndarray, units: Units, result: Result
) -> None:
    """The overall calibration error hides a rare answer that is often wrong."""
    parts = {code: np.flatnonzero(found.predicted == code) for code in np.unique(found.predicted)}
    excess = found.confidence - right
    for code, rows in sorted(parts.items(), key=lambda part: -excess[part[1]].mean()):
        if excess[rows].mean() <= SMALLEST_EXCESS:
            return
        # A few wrong answers, all alike, show no variance.
        if len(rows) >= 20 and intervals.mean(excess[rows], units.take(rows)).above(0, study.alpha / len(parts)):
            message = (
                f"When it answers {model.saved.classes[code]!r}, its confidence is {found.confidence[rows].mean():.2f} "
                f"on average, but it is right in {right[rows].mean():.0%} of rows. That class may be "
                "rarer here than in training. Use `predict --max-error`, with rows like these as `--calibration`."
            )
            result.find("overconfident-class", "info", message, model=model.name)
            return


def describe(study: Study, model: Frozen, samples: Samples, rows: np.ndarray, parts: Parts, result: Result) -> None:
    count = len(model.saved.calibration.y)
    result.measure("calibration_rows", count, count, model=model.name)
    if count < selective.fewest_rows(ERROR_RATES[1]):
        message = (
            f"The predictor has {count} independent calibration rows, and `predict --max-error {ERROR_RATES[1]}` needs "
            f"{selective.fewest_rows(ERROR_RATES[1])} at the least. Fit on more, or give `predict --calibration DATA`."
        )
        result.find("few-calibration-rows", "info", message, model=model.name)
    if not len(rows):
        return
    (found, right), units = _answered(study, model, rows), samples.units.take(rows)
    result.measure("calibration_error", scores.calibration_error(right, found.confidence), len(rows), model=model.name)
    _overconfidence(study, model, found, right, units, result)
    # Rows that set a cut cannot also judge it.
    rates = ERROR_RATES if len(parts.test) and count else ()
    listed: list[list[Cell]] = []
    for rate in (None, *rates):
        kept = np.flatnonzero(~found.abstains(None if rate is None else answers.own_cut(model.saved, rate)))
        answered = intervals.share(np.isin(np.arange(len(rows)), kept), units)
        error = intervals.share(~right[kept], units.take(kept))
        where: dict[str, Any] = {"model": model.name} | ({} if rate is None else {"max_error": rate})
        result.measure("answered", answered, len(rows), **where)
        result.measure("answered_error", error, len(kept), **where)
        listed.append(["by default" if rate is None else f"--max-error {rate}", answered, error if len(kept) else None])
    caption = (
        f"What `predict` does on the {len(rows):,} scored rows. The rate holds for rows like the calibration rows."
    )
    result.exhibits.append(Table("Abstaining", ["Setting", "Share answered", "Error among those"], listed, caption))
