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
from outsample.study import Study

ERROR_RATES = (0.01, 0.05, 0.1)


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
