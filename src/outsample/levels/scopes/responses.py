"""How one model responds to one change: its predictions and its layers, before and after."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outsample.data.changed import with_inputs
from outsample.data.transforms import Transform
from outsample.engine.views import View
from outsample.exhibits import Estimate
from outsample.levels.distributions.trials import Trial
from outsample.stats import intervals, invariance
from outsample.stats.scores import Predictions

FEW = 0.03  # a share of changed predictions that rounding could account for
INVARIANT = 0.9


@dataclass
class Response:
    trial: Trial  # only the rows that the change does something to
    view: View  # of their changed copies
    required: bool  # the model has to ignore the change
    strict: bool  # and so do its scores

    @staticmethod
    def of(trial: Trial, transform: Transform, *, required: bool) -> "Response | None":
        """None where the change leaves every row as it was: such rows would pass for invariant."""
        study, parent = trial.study, trial.scoring.view
        inputs = transform.make(trial.rows, study.seed)
        touched = np.flatnonzero(inputs.hashes != parent.samples.inputs.hashes[trial.rows])
        if not len(touched):
            return None
        trial = Trial(study, trial.scoring, trial.positions[touched])
        engine = replace(study.engine, prepared=None)
        view = engine.view(parent.model, with_inputs(parent.samples, trial.rows, inputs.take(touched)))
        view.precision, view.doubt = parent.precision, 0.0
        view.compute(view.samples.everything)
        return Response(trial, view, required, required and transform.never_matters)

    @cached_property
    def tolerance(self) -> float:
        return invariance.tolerance(self.trial.scoring.predictions)

    @cached_property
    def predictions(self) -> tuple[Predictions, Predictions]:
        """Before and after. A difference that may be bfloat16's doing is looked at again in float32."""
        trial, before = self.trial, self.trial.clean
        (after,) = trial.predict(self.view, 1)
        differ = ~self._kept(before, after)
        matters = self.required or differ.sum() <= max(FEW * len(differ), 1)
        if self.view.precision != "bfloat16" or not differ.any() or not matters:
            return before, after
        again, engine = np.flatnonzero(differ), replace(trial.study.engine, precision="float32", prepared=None)
        doubtful = Trial(trial.study, trial.scoring, trial.positions[again])
        copies = trial.scoring.view.samples.take(doubtful.rows), self.view.samples.take(again)
        (first,), (second,) = (doubtful.predict(engine.view(self.view.model, samples), 1) for samples in copies)
        place = np.where(differ, len(differ) + np.cumsum(differ) - 1, np.arange(len(differ)))
        return Predictions.concat([before, first]).take(place), Predictions.concat([after, second]).take(place)

    def _kept(self, before: Predictions, after: Predictions) -> np.ndarray:
        return (invariance.scores_agree if self.strict else invariance.agree)(before, after, self.tolerance)

    @cached_property
    def same(self) -> np.ndarray:
        """A mask of the rows that keep their prediction."""
        return invariance.agree(*self.predictions, self.tolerance)

    @property
    def moved(self) -> np.ndarray:
        """A mask of the rows that count against the model."""
        return ~self._kept(*self.predictions)

    @cached_property
    def consistency(self) -> Estimate:
        return intervals.share(self.same, self.trial.units)

    @cached_property
    def chance(self) -> float:
        return invariance.chance(*self.predictions, self.tolerance)

    @property
    def adjusted(self) -> float:
        """Cohen's kappa: 0 for a constant answer, which is consistent and says nothing."""
        return 0.0 if self.chance == 1 else (self.consistency.value - self.chance) / (1 - self.chance)

    @cached_property
    def layers(self) -> dict[str, Estimate]:
        trial, changed, found = self.trial, self.view.samples.everything, {}
        for layer in self.view.model.card.layers:
            pair = trial.scoring.view.embeddings(layer, trial.rows), self.view.embeddings(layer, changed)
            found[layer] = invariance.of_embeddings(*pair, trial.units).estimate(highest=1.0)
        return found

    @property
    def invariant_from(self) -> str | None:
        """The first layer that is invariant, as all those after it are."""
        first = None
        for layer, figure in reversed(self.layers.items()):
            if not figure.value >= INVARIANT:
                break
            first = layer
        return first
