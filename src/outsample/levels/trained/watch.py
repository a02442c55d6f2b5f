"""Measuring a network while it trains: the score that selects a checkpoint, and the curves that select nothing."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from outsample.cache import Cache
from outsample.data.samples import Samples
from outsample.data.screen import Screened
from outsample.data.splits import TEST, TRAIN
from outsample.engine.views import Engine, View
from outsample.learn.predictors import OwnHead
from outsample.learn.training.selection import Division, Rule, evenly
from outsample.levels.tasks import checkpoints
from outsample.levels.tasks.checkpoints import Snapshot
from outsample.levels.tasks.separability import unseen_classes
from outsample.models.base import Card, Head, Model
from outsample.stats import information
from outsample.stats.kmeans import kmeans
from outsample.study import Study

CHECKS = ["score", "unseen"]


class Watch:
    """Each evaluation takes the same seeded sample of every role, so that the steps can be compared."""

    def __init__(
        self, screened: Screened, division: Division, rule: Rule, name: str, options: Mapping[str, Any]
    ) -> None:
        self.rule, self.division = rule, division
        self.options: dict[str, Any] = {**options, "only": CHECKS, "head": "own", "classes": None}
        self.screened = replace(screened, samples=division.samples)
        # Whatever the starting network knows, the split alone says which classes the trained one will not.
        start, classes = Model(), [[label] for label in division.samples.targets.classes]
        start.name, start.card = name, Card(head=Head("logits", len(classes) or 1, classes or None))
        self.whole = Study(self.screened, [start], Engine(Cache()), self.options)
        self.scorer, _ = self.whole.scorer, self.whole.rule
        samples, most = division.samples, options["eval_rows"]
        seen = np.isin(samples.everything, self.whole.rows_of(self.whole.seen))
        roles = (seen & (samples.split == TRAIN), most // 2), (seen & (samples.split == TEST), most), (~seen, most)
        rows = [self._drawn(samples, np.flatnonzero(mask), count) for mask, count in roles]
        self._sampled = replace(screened, samples=samples.take(np.sort(np.concatenate(rows))))
        choosing = division.choosing
        self.choosing = choosing and choosing.take(self._drawn(choosing, choosing.everything, most))
        self.tracked = self._study(self._sampled, start)

    @property
    def chosen_by(self) -> str:
        """What the selection rule measures, in words."""
        if self.rule.name == "g":
            return "g on held-out classes"
        return f"{self._selector.title} on {'a held-out domain' if self.rule.name == 'domain' else 'validation rows'}"

    def score(self, network: Model) -> float:
        """By the selection rule. Higher is better."""
        if self.choosing is None:
            return math.nan
        study = self._study(self._sampled, network)
        view, y = study.view(network, self.choosing), self.choosing.targets.y
        if self.rule.name == "g":
            return self._g(view, np.unique(y, return_inverse=True)[1])
        found = study.match(network)
        assert found
        predictions = OwnHead(found, study.rule, study.samples.targets).predict(view, self.choosing.everything)
        return self._selector.sign * float(self._selector(y, predictions))

    def shown(self, score: float) -> float:
        """A selection score on its metric's own scale."""
        return score if self.rule.name == "g" else self._selector.sign * score

    def record(self, network: Model, step: int) -> dict[str, Any]:
        return checkpoints.snapshot(self._study(self._sampled, network), network, step).to_json()

    def snapshots(self, records: list[dict[str, Any]]) -> list[Snapshot]:
        unseen = unseen_classes(self.tracked)
        return [Snapshot.from_json(record, unseen) for record in records]

    def in_full(self, model: Model, engine: Engine | None = None, head: str = "own") -> Study:
        """The study of one model on all the rows."""
        return self._study(self.screened, model, engine, head)

    @property
    def _selector(self) -> Any:
        trivial = self.scorer.name in ("sensitivity", "specificity") and not self.scorer.function
        return self.scorer.named("balanced_accuracy") if trivial else self.scorer  # a constant answer would win

    def _study(self, screened: Screened, model: Model, engine: Engine | None = None, head: str = "own") -> Study:
        engine = engine or Engine(Cache(), self.options["precision"])
        study = Study(screened, [model], engine, {**self.options, "head": head})
        study.scorer = self.scorer  # the default metric follows the classes' shares, which a sample may blur
        return study

    def _drawn(self, samples: Samples, rows: np.ndarray, most: int) -> np.ndarray:
        return rows[evenly(samples.targets.strata()[rows], most, self.options["seed"], least=4)]

    def _g(self, view: View, labels: np.ndarray) -> float:
        rows, count, seed = np.arange(len(labels)), int(labels.max()) + 1, self.options["seed"]
        clusterings = (kmeans(view.embeddings(layer, rows), count, seed) for layer in view.model.card.layers)
        return max(float(information.nmi(clusters, labels)) for clusters in clusterings)
