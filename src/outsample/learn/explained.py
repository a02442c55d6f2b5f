"""The predictor that `audit` scores, as a function to be explained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from outsample.cache import Cache
from outsample.data import columns
from outsample.data.samples import Samples
from outsample.engine.composed import Bank, ComposedView
from outsample.engine.views import Engine, NetworkView, View
from outsample.learn.attacks import affine
from outsample.learn.heads import Match
from outsample.learn.learners import Trained
from outsample.learn.predictors import OwnHead, Predictor
from outsample.models.aims import Aim
from outsample.models.base import OUTPUTS, Model
from outsample.models.estimators import Fitted
from outsample.models.fitted.adapter import Frozen
from outsample.models.fitted.columns import Coded
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.stored import Stored
from outsample.stats.scores import Predictions


def pieces(model: Model) -> list[Model]:
    return model.parts if isinstance(model, Frozen) else [model]


def networks(model: Model) -> list[TorchNetwork]:
    return [piece for piece in pieces(model) if isinstance(piece, TorchNetwork)]


def is_stored(model: Model) -> bool:
    return any(isinstance(piece, Stored) and not isinstance(piece, Coded) for piece in pieces(model))


def columns_read(model: Model, samples: Samples) -> list[str]:
    """The table columns that its predictions can depend on. A fitted pipeline may read others than the inputs."""
    if isinstance(model, Fitted) and isinstance(given := model.features(samples, samples.everything[:1]), pd.DataFrame):
        found = (columns.find(name, samples.table.frame) for name in given)
        barred = {name for role in ("label", "drop") for name in samples.roles.get(role, ())}
        return [name for name in found if name is not None and name not in barred]
    coded = [name for piece in pieces(model) if isinstance(piece, Coded) for name in piece.columns(samples.table)]
    return coded if coded and not networks(model) else list(dict.fromkeys([*coded, *samples.inputs.columns]))


class Explained:
    """Classes go by the codes of `Predictions`, so that an output which is no class of the data has a score too."""

    def __init__(self, predictor: Predictor, view: View, engine: Engine) -> None:
        if isinstance(predictor, OwnHead) and predictor.rule.task == "classification":
            known, count = predictor.match.codes, predictor.rule.classes
            codes = np.where(known >= 0, known, count + np.arange(len(known)))
            rule = replace(predictor.rule, classes=count + len(known) * bool((known < 0).any()))
            predictor = replace(predictor, match=Match(codes, predictor.match.names), rule=rule)
        self._predictor, self._view, self._engine = predictor, view, engine
        self.model, self.task = view.model, view.samples.targets.task

    def of_rows(self, rows: np.ndarray) -> Predictions:
        return self._predictor.predict(self._view, rows)

    def predict(self, samples: Samples) -> Predictions:
        # These rows are never asked for again, and would only fill the cache.
        view = Engine(Cache(), self._engine.precision).view(self.model, samples)
        if isinstance(view, NetworkView):
            view.precision, view.doubt = self._view.precision, 0.0  # type: ignore[assignment]
        return self._predictor.predict(view, samples.everything)

    def knows(self, code: int) -> bool:
        return code in self._codes

    @cached_property
    def gives(self) -> str:
        """What `support` is: "probability", "margin", "vote" or "value"."""
        found = self.of_rows(self._view.model.covers(self._view.samples, self._view.samples.everything)[:1])
        if self.task == "regression" or found.scores is None:
            return "value" if self.task == "regression" else "vote"
        if self.task == "classification":
            return "margin" if found.confidence is None else "probability"
        if isinstance(self._predictor, Trained):
            margins = not all(
                isinstance(part, float) or hasattr(part, "predict_proba") for part in self._predictor.parts
            )
        else:
            margins = bool(self.model.card.head and self.model.card.head.gives == "margins")
        return "margin" if margins else "probability"

    @property
    def scale(self) -> str:
        """What `worth` is. A network's probabilities are nearly all 0 or 1, and its log odds tell them apart."""
        return "log odds" if self.gives == "probability" and networks(self.model) else self.gives

    def support(self, found: Predictions, codes: Sequence[int]) -> np.ndarray:
        """Rows × codes: how strongly the model holds each class."""
        if self.task == "regression":
            return found.predicted[:, None]
        if found.scores is not None:
            return found.scores[:, codes]
        return 1.0 * (found.predicted[:, codes] if self.task == "multilabel" else found.predicted[:, None] == codes)

    def worth(self, found: Predictions, codes: Sequence[int]) -> np.ndarray:
        """What Shapley values share out."""
        support = self.support(found, codes)
        if self.scale != "log odds" or found.scores is None:
            return support
        if self.task == "multilabel":
            return special.logit(support.clip(1e-12, 1 - 1e-12))
        # Summed, since 1 - p has no digits left on a confident row.
        rest = np.column_stack([np.delete(found.scores, code, axis=1).sum(axis=1) for code in codes])
        return np.log(support.clip(1e-30)) - np.log(rest.clip(1e-30))

    def aims(self, row: int, codes: Sequence[int]) -> list[tuple[TorchNetwork, Aim]]:
        """Each class's logit less the mean of the others', as a sum over the model's networks."""
        contrast = np.column_stack([self._contrast(code) for code in codes])
        if isinstance(self._view, ComposedView):
            return self._through_readout(self._view, row, contrast)
        (network,), head = networks(self.model), self.model.card.head
        if isinstance(self._predictor, Trained):
            return [(network, Aim([network.card.layers[-1]], self._probe(self._predictor, row, contrast)))]
        assert head
        squashed = head.gives == "probabilities" and self.task != "regression"
        several = self.task == "classification" and head.width > 1
        undo = ("softmax" if several else "sigmoid") if squashed else ""
        # A single output for two classes is the second one's logit, against zero.
        return [(network, Aim([OUTPUTS], contrast[-head.width :], undo))]  # type: ignore[arg-type]

    @property
    def _codes(self) -> np.ndarray:
        assert isinstance(self._predictor, OwnHead | Trained)
        return self._predictor.match.codes if isinstance(self._predictor, OwnHead) else self._predictor.codes

    def _contrast(self, code: int) -> np.ndarray:
        mine = self._codes == code
        return mine / mine.sum() - (self.task == "classification") * ~mine / max((~mine).sum(), 1)

    def _probe(self, probe: Trained, row: int, contrast: np.ndarray) -> np.ndarray:
        weights = affine(probe, probe.learner.features(self._view, np.array([row])).shape[1])[0]
        return weights @ contrast[-weights.shape[1] :]

    def _through_readout(self, view: ComposedView, row: int, contrast: np.ndarray) -> list[tuple[TorchNetwork, Aim]]:
        """A fitted predictor is linear in its features, but for the length that it may divide by: the row's is used."""
        saved, rows = view.model.saved, np.array([row])
        readout = saved.readout
        if isinstance(self._predictor, Trained):  # a probe on its embedding, in place of its own head
            weights = readout.whitening.matrix @ self._probe(self._predictor, row, contrast)
        else:
            weights = readout.sharpness * readout.head.weights @ contrast
        weights = readout.projection.matrix @ weights
        if readout.normalised:
            weights /= max(np.linalg.norm(readout.whitening(view.projected(rows))), 1e-30)
        bank = Bank(self._engine, view.model.parts, view.samples, [backbone.precision for backbone in saved.backbones])
        owners = np.concatenate([np.full(bank.read(field, rows).shape[1], field[0]) for field in saved.features])
        return [
            (part, Aim([layer for owner, layer in saved.features if owner == place], weights[owners == place]))
            for place, part in enumerate(view.model.parts)
            if isinstance(part, TorchNetwork) and place in owners
        ]
