"""Whose score it is: what predicts, what it was fitted on, and which rows it is scored on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsample import progress
from outsample.data.samples import Samples
from outsample.data.splits import TEST, TRAIN, UNKNOWN, VALIDATION, Fold
from outsample.engine.views import View
from outsample.learn.learners import Learner
from outsample.learn.predictors import OwnHead, Predictor
from outsample.stats.intervals import Units
from outsample.stats.scores import Predictions


def given_fold(samples: Samples, rows: np.ndarray) -> Fold:
    """The data's own split of these rows. Validation rows stand in for test rows where there are none."""
    split = samples.split[rows]
    held_out = next((rows[split == name] for name in (TEST, VALIDATION, UNKNOWN) if (split == name).any()), rows[:0])
    return Fold(rows[split == TRAIN], held_out)


@dataclass
class Scoring:
    """Nothing is run or fitted until predictions are asked for."""

    view: View
    own: OwnHead | None  # None where outsample fits `learner`
    learner: Learner | None  # with `own`, the same recipe for checks that must refit; None where it cannot be refitted
    pool: np.ndarray  # every row of the classes that are scored
    folds: list[Fold]  # one, or several whose test rows are pooled; the training rows of `own` may be unknown
    invented: bool  # outsample made the split
    left_out: int = 0  # rows that would be scored, had the model not been fitted or chosen on them

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that are scored, fold after fold."""
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def y(self) -> np.ndarray:
        return self.view.samples.targets.y[self.rows]

    @cached_property
    def units(self) -> Units:
        return self.view.samples.units.take(self.rows)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """One for each fold."""
        if self.own:
            return [self.own]
        assert self.learner
        self.view.compute(np.unique(np.concatenate([part for fold in self.folds for part in fold])))
        fitted: list[Predictor] = []
        with progress.task(f"Fitting {self.view.model.name}", len(self.folds)) as advance:
            for fold in self.folds:
                fitted.append(self.learner.fit(self.view, fold.train))
                advance(1)
        return fitted

    @cached_property
    def predictions(self) -> Predictions:
        """For `rows`."""
        pairs = zip(self.predictors, self.folds, strict=True)
        return Predictions.concat([predictor.predict(self.view, fold.test) for predictor, fold in pairs])

    @property
    def other_outputs(self) -> list[str]:
        """The names of predicted codes past the data's classes."""
        return [*(self.own.match.names if self.own else ["(other)"]), "(other)"]

    def whose(self) -> str:
        samples, model, scored = self.view.samples, self.view.model, f"{len(self.rows):,}"
        role = "validation" if samples.split[self.rows[0]] == VALIDATION and not self.invented else "test"
        if self.own:
            what = "its own head" if model.card.layers else "its own predictions"
            if model.card.head and model.card.head.width == 1 and len(names := self.own.match.names) == 2:
                what += f" (the one output being for {names[1]!r})" * (not model.card.head.complete)
            if model.knows_its_rows:
                left = f" The {self.left_out:,} that it was are left out." * bool(self.left_out)
                return f"{what}, on {scored} rows that it was not fitted or chosen on.{left}"
            if samples.split[self.rows[0]] == UNKNOWN:
                return f"{what}, on all {scored} rows. There is no split, so some may be rows that it was trained on."
            return f"{what}, on the {scored} {role} rows."
        assert self.learner
        what = f"a linear probe on its frozen `{self.learner.layer}` layer, fitted" if self.learner.layer else "fitted"
        if model.untrained:
            what = f"an untrained network, with random weights, and {what}"
        if self.learner.layer and model.card.head:
            what = f"not its own head but {what}"
        kept = [f"`{', '.join(samples.roles['group'])}` kept apart"] if samples.group is not None else []
        kept += ["the latest rows held out"] if samples.time is not None else []
        how = f" ({' and '.join(kept)})" if kept else ""
        if len(self.folds) > 1:
            return f"{what} by outsample in {len(self.folds)} folds{how}, and scored on {scored} rows out of fold."
        split = f" of a seeded split{how}" if self.invented else ""
        return (
            f"{what} by outsample on {len(self.folds[0].train):,} training rows, and scored on the {scored} "
            f"{role} rows{split}."
        )
