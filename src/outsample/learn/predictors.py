"""What predicts: a model's own head, or an estimator that outsample has fitted."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import special

from outsample.data import labels
from outsample.data.targets import Targets
from outsample.engine.views import View
from outsample.learn.heads import Match
from outsample.models.base import DECISIONS, OUTPUTS
from outsample.stats.scores import Predictions, Task


class Predictor(Protocol):
    def predict(self, view: View, rows: np.ndarray) -> Predictions:
        """For rows of any view of the same model."""


@dataclass(frozen=True)
class Rule:
    """How scores become decisions."""

    task: Task
    classes: int
    positive: int | None = None
    threshold: float | None = None

    def apply(
        self, outputs: np.ndarray, gives: str, codes: np.ndarray, priors: np.ndarray | None = None
    ) -> Predictions:
        """`codes` is each output's class, or -1. With `priors`, every class is given the same chance beforehand."""
        if self.task == "regression":
            return Predictions(outputs.astype(np.float64).reshape(len(outputs)))
        outputs = self._widened(outputs, gives)
        if gives == "logits":
            outputs = special.expit(outputs) if self.task == "multilabel" else special.softmax(outputs, axis=1)
        scores = np.full((len(outputs), self.classes), 0.0)
        for output in np.flatnonzero(codes >= 0):
            scores[:, codes[output]] += outputs[:, output]
        if gives == "margins":
            scores[:, ~np.isin(np.arange(self.classes), codes)] = outputs.min(initial=0) - 1
        if self.task == "multilabel":
            usual = 0.0 if gives == "margins" else 0.5 if priors is None else priors
            return Predictions(scores >= (usual if self.threshold is None else self.threshold), scores)

        weighed = outputs if priors is None or self.threshold is not None else outputs / priors
        picked = weighed.argmax(axis=1)
        if self.threshold is not None:
            mine = codes == self.positive
            others = np.where(mine, -np.inf, outputs).argmax(axis=1)
            picked = np.where(scores[:, self.positive] >= self.threshold, mine.argmax(), others)
        return self.picking(picked, codes, scores, None if gives == "margins" else outputs)

    def picking(
        self, picked: np.ndarray, codes: np.ndarray, scores: np.ndarray | None, shares: np.ndarray | None
    ) -> Predictions:
        confidence = None if shares is None else shares[np.arange(len(picked)), picked]
        return Predictions(np.where(codes[picked] >= 0, codes[picked], self.classes + picked), scores, confidence)

    def margins(self, logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """How far each row's logits are from another decision."""
        logits = self._widened(logits, "logits")
        cut = special.logit(0.5 if self.threshold is None else self.threshold)
        if self.task == "multilabel":
            return np.abs(logits[:, codes >= 0] - cut).min(axis=1)
        top = np.partition(logits, -2, axis=1)
        if self.threshold is None:
            return top[:, -1] - top[:, -2]
        odds = special.logit(special.softmax(logits, axis=1)[:, codes == self.positive].sum(axis=1))
        return np.minimum(np.abs(odds - cut), top[:, -1] - top[:, -2])

    def _widened(self, outputs: np.ndarray, gives: str) -> np.ndarray:
        """A single output for two classes, as one for each."""
        outputs = outputs.astype(np.float64).reshape(len(outputs), -1)
        if self.task == "multilabel" or outputs.shape[1] > 1:
            return outputs
        return np.hstack([{"logits": 0 * outputs, "margins": -outputs}.get(gives, 1 - outputs), outputs])


@dataclass(frozen=True)
class OwnHead:
    match: Match
    rule: Rule
    targets: Targets

    def predict(self, view: View, rows: np.ndarray) -> Predictions:
        assert view.model.card.head
        gives, found, codes = view.model.card.head.gives, view.outputs(rows), self.match.codes
        outputs = found[OUTPUTS]
        if gives == "labels":
            return self._from_labels(outputs)
        if view.doubt:
            # Only a logit has a margin to go by.
            by_margin = gives == "logits" and self.rule.task != "regression"
            close = self.rule.margins(outputs, codes) < view.doubt if by_margin else np.ones(len(rows), bool)
            if close.any():
                outputs[close] = view.outputs(rows[close], exact=True)[OUTPUTS]
        predictions = self.rule.apply(outputs, gives, codes)
        if DECISIONS not in found or self.rule.threshold is not None:
            return predictions
        if self.rule.task == "multilabel":
            return Predictions(self._from_labels(found[DECISIONS]).predicted, predictions.scores)
        return self.rule.picking(
            found[DECISIONS], codes, predictions.scores, outputs if gives == "probabilities" else None
        )

    def _from_labels(self, said: np.ndarray) -> Predictions:
        if said.ndim == 2:
            return Predictions(self.rule.apply(said, "probabilities", self.match.codes).predicted)
        cells, names = labels.encode(pd.Series(said))
        outputs = {labels.key(name): output for output, name in enumerate(self.match.names)}
        # A class by another spelling, such as 1 for True; failing that, one code for whatever else is said.
        spellings = {int(code): output for output, code in enumerate(self.match.codes) if code >= 0}
        picked = [outputs.get(labels.key(name), spellings.get(self.targets.code(name), len(outputs))) for name in names]  # type: ignore[arg-type]
        return self.rule.picking(np.array(picked)[cells], np.append(self.match.codes, -1), None, None)
