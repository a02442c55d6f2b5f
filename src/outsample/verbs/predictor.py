"""A fitted predictor as a scikit-learn classifier and transformer. Importing this imports scikit-learn."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin

from outsample.cache import Cache
from outsample.data import labels
from outsample.engine.views import Engine
from outsample.errors import InputError, listing
from outsample.learn import answers
from outsample.models.fitted import saved
from outsample.models.fitted.adapter import Frozen, reopened
from outsample.models.resolve import resolve
from outsample.verbs import predicting


class Predictor(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Get one from `outsample.load(folder)`, or as `outsample.fit(...).predictor`. X is DATA in any form.

    It is frozen, like scikit-learn's FrozenEstimator: `fit` and `clone` leave it as it is, so that it can be a step of
    a Pipeline. It can also be passed as `model` to any verb.
    """

    def __init__(self, model: Frozen) -> None:
        self.model = model

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(predicting.values(self.model.saved.classes))

    def fit(self, X: Any = None, y: Any = None) -> "Predictor":
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The fitted embedding."""
        return self.model.saved.readout.embedding(self._projected(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. They agree with `predict`, so they may weigh uneven classes alike."""
        order = np.argsort(predicting.values(self.model.saved.classes))
        return self.model.saved.readout.probabilities(self._projected(X))[:, order]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class. `outsample.predict` also says where to abstain."""
        shares = self.model.saved.readout.probabilities(self._projected(X))
        return predicting.values(self.model.saved.classes)[shares.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As everywhere, the labels 1 and "1" are one class."""
        right = [
            labels.key(said) == labels.key(truth) for said, truth in zip(self.predict(X), np.ravel(y), strict=True)
        ]
        return float(np.average(right, weights=sample_weight))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"embedding{axis}" for axis in range(len(self.model.saved.readout.whitening.offset))], object)

    def _projected(self, data: Any) -> np.ndarray:
        engine = Engine(Cache.default())
        samples = predicting.unlabelled(data, self.model, {}, engine.cache)
        if (unreadable := samples.inputs.unreadable()).any():
            raise InputError(
                f"{listing(samples.ids[unreadable])} cannot be read. `outsample.predict` lets such rows abstain."
            )
        self.model.attach(samples)
        return answers.features(engine.view(self.model, samples))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> "Predictor":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A running network holds hooks and locks, so joblib's workers open their own.
        objects = {name: spec for name, spec in self.model.given.items() if not isinstance(spec, str | os.PathLike)}
        return _unpickled, (self.model.name, self.model.saved, objects)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Predictor({len(self.model.saved.classes)} classes; {self.model.saved.recipe['description']})"


def _unpickled(name: str, content: saved.Saved, objects: dict[str, Any]) -> Predictor:
    # Whoever loads a pickle has let it run any code already.
    options = {"backbone": objects, "trust_remote_code": True, "trust_pickle": True}
    return Predictor(reopened(name, content, None, options, partial(resolve, cache=Cache.default())))


def load(
    folder: str | os.PathLike[str],
    *,
    backbone: Any = None,
    weights: str | os.PathLike[str] | None = None,
    trust_remote_code: bool = False,
    trust_pickle: bool = False,
    device: str = "auto",
) -> Predictor:
    """Open the run folder of `fit`. Pass `backbone` or `weights` if they were Python objects, or have moved."""
    options = dict(locals())
    if not (Path(folder).expanduser() / saved.JSON_NAME).is_file():
        raise InputError(
            f"{folder} holds no predictor: it has no {saved.JSON_NAME}. Pass the `out` of `outsample.fit`."
        )
    (model,) = resolve(folder, options, Cache.default())
    assert isinstance(model, Frozen)
    return Predictor(model)
