"""The second opinion on a table."""

from typing import Any

import numpy as np

from outsample.data.samples import Samples
from outsample.models import frames
from outsample.models.base import Card, Model


class Committee(Model):
    """Randomised trees and a linear model, which go wrong in other places than each other, and than boosting does."""

    name = "committee"

    def __init__(self) -> None:
        self.card = Card(facts=[("Estimator", "extremely randomised trees and a linear model, averaged")])

    def attach(self, samples: Samples) -> None:
        self._regression = samples.targets.task == "regression"

    def estimator(self) -> Any:
        from sklearn import ensemble, linear_model
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer, StandardScaler

        if self._regression:
            trees, vote = ensemble.ExtraTreesRegressor, ensemble.VotingRegressor
            linear, options = linear_model.RidgeCV(np.logspace(-2, 5, 8)), {}
        else:
            trees, vote = ensemble.ExtraTreesClassifier, ensemble.VotingClassifier
            linear, options = linear_model.LogisticRegression(max_iter=200), {"voting": "soft"}
        members = [
            ("trees", trees(50, min_samples_leaf=3, max_features=0.5)),
            # Squashing keeps a column that hardly varied from deciding everything once it does.
            ("linear", make_pipeline(StandardScaler(), FunctionTransformer(np.arcsinh), linear)),
        ]
        return frames.with_encoding(vote(members, **options))
