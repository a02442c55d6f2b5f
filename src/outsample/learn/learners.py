"""Fitting on training rows: a linear probe on a network's embedding, or a scikit-learn estimator on the inputs."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample import threads
from outsample.data.targets import Targets
from outsample.engine.views import View
from outsample.errors import InputError, first_line
from outsample.learn.predictors import Rule
from outsample.models import estimators
from outsample.models.base import Model
from outsample.stats.scores import Predictions


@dataclass(frozen=True)
class Learner:
    model: Model
    rule: Rule
    seed: int
    even: bool  # decide as if all classes were equally common, for a metric that weighs them so

    @property
    def layer(self) -> str | None:
        """The layer that a probe reads; None for an estimator."""
        return self.model.card.layers[-1] if self.model.card.layers else None

    @property
    def is_default(self) -> bool:
        """Whether the recipe is outsample's, rather than the user's."""
        return self.layer is not None or isinstance(self.model, estimators.Boosting)

    def features(self, view: View, rows: np.ndarray) -> Any:
        return view.embeddings(self.layer, rows) if self.layer else self.model.features(view.samples, rows)

    def fit(self, view: View, rows: np.ndarray) -> "Trained":
        return self.fit_on(self.features(view, rows), view.samples.targets.y[rows], view.samples.targets)

    def fit_on(self, x: Any, y: np.ndarray, targets: Targets) -> "Trained":
        if targets.task == "regression":
            return Trained(self, [self._fitted(x, y)], np.zeros(1, int), None)
        if targets.task == "multilabel":
            parts = [
                self._fitted(x, column.astype(int)) if 0 < column.sum() < len(y) else float(column[0]) for column in y.T
            ]
            return Trained(self, parts, np.arange(y.shape[1]), y.mean(axis=0).clip(1e-6, 1 - 1e-6))
        codes, dense, counts = np.unique(y, return_inverse=True, return_counts=True)
        return Trained(
            self, [self._fitted(x, dense, targets.values()[codes]) if len(codes) > 1 else 1.0], codes, counts / len(y)
        )

    def _fitted(self, x: Any, y: np.ndarray, names: np.ndarray | None = None) -> Any:
        estimator = (
            probe(x.shape[1], regression=self.rule.task == "regression") if self.layer else self.model.estimator()
        )
        assert estimator is not None
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.seed})
            elif name.endswith("class_weight") and isinstance(value, dict) and names is not None:
                estimator.set_params(**{name: {code: value.get(label, 1) for code, label in enumerate(names)}})
            elif name.endswith("pos_label") and names is not None and value in list(names):
                estimator.set_params(**{name: list(names).index(value)})
        try:
            with warnings.catch_warnings(), threads.fitting(x.size):
                warnings.simplefilter("ignore")
                # scikit-learn's MLP swallows Ctrl-C, and would be scored half trained.
                warnings.filterwarnings("error", "Training interrupted by user", UserWarning)
                return estimator.fit(x, y)
        except UserWarning:
            raise KeyboardInterrupt from None
        except (ValueError, TypeError) as error:
            if self.is_default:
                raise
            raise InputError(f"{self.model.name} cannot be fitted on these rows: {first_line(error)}.") from error


def probe(width: int, *, regression: bool) -> Any:
    """Nothing in it is tuned on held-out rows: the penalty follows the width, which keeps wide layers calibrated."""
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if regression:
        return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 8)))
    return make_pipeline(StandardScaler(), LogisticRegression(C=min(50 / width, 10), max_iter=300, tol=3e-4))


@dataclass(frozen=True)
class Trained:
    learner: Learner
    parts: list[Any]  # one estimator, or one for each label; a number where the training rows all agreed
    codes: np.ndarray
    priors: np.ndarray | None

    def predict(self, view: View, rows: np.ndarray) -> Predictions:
        x, rule = self.learner.features(view, rows), self.learner.rule
        fitted = [part for part in self.parts if not isinstance(part, float)]
        gives = estimators.gives(fitted[0], rule.task) if fitted else "probabilities"
        priors = self.priors if self.learner.even and self.learner.is_default else None
        if rule.task == "multilabel":
            columns = [
                np.full(len(rows), part)
                if isinstance(part, float)
                else estimators.outputs(part, x).reshape(len(rows), -1)[:, -1]
                for part in self.parts
            ]
            return rule.apply(np.column_stack(columns), gives, self.codes, priors)
        if not fitted:
            return rule.apply(np.tile([1.0, 0.0], (len(rows), 1)), gives, np.append(self.codes, -1))
        outputs = estimators.outputs(fitted[0], x)
        if gives == "labels":
            return Predictions(self.codes[outputs])
        predictions = rule.apply(outputs, gives, self.codes, priors)
        if self.learner.is_default or rule.task == "regression" or rule.threshold is not None:
            return predictions
        shares = outputs if gives == "probabilities" else None
        return rule.picking(estimators.decisions(fitted[0], x), self.codes, predictions.scores, shares)
