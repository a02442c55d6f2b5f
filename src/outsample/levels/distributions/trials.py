"""Scoring a model again on changed copies of some of its held-out rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outsample.data.changed import with_inputs
from outsample.data.kind import Inputs
from outsample.engine.views import View
from outsample.exhibits import Estimate
from outsample.learn.baselines import baselines
from outsample.learn.scoring import Scoring
from outsample.levels.check import needs_scored_rows
from outsample.models.base import Model
from outsample.models.stored import Stored
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions
from outsample.study import Study

GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit circle more evenly than any other number's


def rerunnable(study: Study) -> list[Model]:
    return [model for model in study.models if not isinstance(model, Stored)]


def needs_rerun(study: Study) -> str | None:
    if not rerunnable(study):
        return "Stored results cannot be computed again for changed inputs. Pass the model itself as `--model`."
    return needs_scored_rows(study)


def left_out(study: Study) -> list[str]:
    """A sentence for each model that cannot be run again."""
    return [
        f"{model.name}: not examined, since its results are stored."
        for model in study.models
        if model not in rerunnable(study)
    ]


def is_named(study: Study, check: str) -> bool:
    return check in study.options.get("named", ())


def drawn(study: Study, scoring: Scoring) -> np.ndarray:
    """Positions in the scored rows, in a seeded order of which any first part is a fair sample."""
    order, scorer = _systematic(scoring, np.random.default_rng(study.seed)), study.scorer
    two = len(study.samples.targets.classes) == 2
    even = scorer.name in ("balanced_accuracy", "sensitivity") or (two and scorer.name in ("auc", "specificity"))
    if not (even and scorer.is_share and scorer.task == "classification"):
        return order
    # These metrics do not depend on the class shares, and a plain sample would hold next to none of a rare class.
    y = scoring.y[order]
    by_class = np.argsort(y, kind="stable")
    turn = np.empty(len(y), int)
    turn[by_class] = np.arange(len(y)) - np.searchsorted(y[by_class], y[by_class])
    return order[np.argsort(turn, kind="stable")]


def _systematic(scoring: Scoring, rng: np.random.Generator) -> np.ndarray:
    """Evenly spaced over right and wrong rows, and over classes, so that a few rows score as all of them do."""
    y, said, count = scoring.y, scoring.predictions.predicted, len(scoring.rows)
    error = np.abs(said - y) if y.dtype.kind == "f" else (said != y).reshape(count, -1).sum(axis=1)
    ranked = np.lexsort((rng.random(count), scoring.view.samples.targets.strata()[scoring.rows], error))
    return ranked[np.argsort((rng.random() + GOLDEN * np.arange(count)) % 1)]


@dataclass
class Trial:
    """Some of the scored rows, each always put to the predictor that it was held out from."""

    study: Study
    scoring: Scoring
    positions: np.ndarray  # in `scoring.rows`

    @staticmethod
    def of(study: Study, scoring: Scoring, positions: np.ndarray) -> "Trial":
        # In the order of the file, which is then read as a stream.
        return Trial(study, scoring, positions[np.argsort(scoring.rows[positions])])

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def rows(self) -> np.ndarray:
        return self.scoring.rows[self.positions]

    @cached_property
    def y(self) -> np.ndarray:
        return self.study.samples.targets.y[self.rows]

    @cached_property
    def units(self) -> Units:
        return self.scoring.units.take(self.positions)

    @cached_property
    def fold(self) -> np.ndarray:
        return np.searchsorted(np.cumsum([len(fold.test) for fold in self.scoring.folds]), self.positions, "right")

    @cached_property
    def clean(self) -> Predictions:
        return self.scoring.predictions.take(self.positions)

    @cached_property
    def baseline(self) -> float:
        """The score of a constant answer."""
        return self.study.scorer(self.y, next(iter(baselines(self.scoring).values())).take(self.positions))

    def rerun(self, inputs: Inputs) -> list[Predictions]:
        """`inputs` holds several versions of the first row, then as many of the next. One result for each version."""
        versions, parent = len(inputs) // len(self), self.scoring.view
        engine = replace(self.study.engine, prepared=None)  # no other checkpoint will want these inputs
        view = engine.view(parent.model, with_inputs(parent.samples, self.rows.repeat(versions), inputs))
        # A view would otherwise hold a trial of its own, and two versions could differ by their precision.
        view.precision, view.doubt = parent.precision, 0.0
        view.compute(view.samples.everything)
        return self.predict(view, versions)

    def predict(self, view: View, versions: int) -> list[Predictions]:
        fold = self.fold.repeat(versions)
        parts = [self.scoring.predictors[k].predict(view, np.flatnonzero(fold == k)) for k in np.unique(fold)]
        place = np.argsort(np.argsort(fold, kind="stable"))
        found = Predictions.concat(parts)
        return [found.take(place[version::versions]) for version in range(versions)]

    def score(self, predictions: Predictions) -> Estimate:
        return self.study.scorer.estimate(self.y, predictions, self.units)

    def drop(self, predictions: Predictions) -> Spread:
        """How much worse than on the same rows unchanged."""
        return self.study.scorer.advantage(self.y, self.clean, predictions, self.units)
