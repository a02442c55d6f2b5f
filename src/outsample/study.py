"""`Study`: the samples, the models and the user's choices, with everything that checks share computed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from outsample.data.population import read_population
from outsample.data.samples import Samples
from outsample.data.screen import Screened
from outsample.data.splits import TRAIN, Fold
from outsample.data.target import Target, load_target
from outsample.engine.views import Engine, View
from outsample.errors import InputError
from outsample.learn import heads
from outsample.learn.learners import Learner
from outsample.learn.metric import choose_scorer
from outsample.learn.predictors import OwnHead, Rule
from outsample.learn.scoring import Scoring, given_fold
from outsample.models.base import Model
from outsample.stats.scorer import Scorer

# An audit of clean data may warn 5% of the time in all. That is split evenly between the kinds of warning, whichever
# checks run, so that a finding never depends on --only.
FALSE_ALARMS, KINDS_OF_WARNING = 0.05, 25


@dataclass(frozen=True)
class Unseen:
    classes: np.ndarray
    why: str


class Study:
    def __init__(self, screened: Screened, models: Sequence[Model], engine: Engine, options: Mapping[str, Any]) -> None:
        self.screened, self.samples, self.engine, self.options = screened, screened.samples, engine, options
        self.seed: int = options.get("seed", 0)
        self.checks: Sequence[str] = options["only"]  # the names of those that were asked for
        # Of a series of checkpoints, the ordinary checks take the last: it is the one that nothing chose.
        self.series = [model for model in models if model.step is not None]
        self.models = self.series[-1:] or list(models)
        self.alpha = FALSE_ALARMS / KINDS_OF_WARNING / len(self.models)
        self.second_opinion: Model | None = None  # the one that the user named
        self._classes = heads.read_classes(options.get("classes"))
        self._views: dict[tuple[int, int], View] = {}
        self._scorings: dict[Model, Scoring] = {}
        self.unscored_labels = self._drop_unknown_labels()
        given = options.get("population")
        self.population = [] if given is None else read_population(given, self.samples)

    def view(self, model: Model, samples: Samples | None = None) -> View:
        """A model's embeddings and outputs, on the study's samples or on others."""
        samples = self.samples if samples is None else samples
        if (key := (id(model), id(samples))) not in self._views:
            self._views[key] = self.engine.view(model, samples)
        return self._views[key]

    @cached_property
    def target(self) -> Target | None:
        given = self.options.get("target")
        return None if given is None else load_target(given, self.samples, self.options, self.engine.cache)

    def target_view(self, model: Model) -> View:
        """At the source's precision, or rounding would pass for a shift, and a grown target would miss the cache."""
        assert self.target
        view, source = self.view(model, self.target.samples), self.view(model)
        view.precision = source.precision
        view.doubt = source.doubt if model.card.head else 0.0
        return view

    def sample(self, rows: np.ndarray, most: int) -> np.ndarray:
        """At most this many of the rows, drawn by the seed and left in order."""
        if len(rows) <= most:
            return rows
        return rows[np.sort(np.random.default_rng(self.seed).choice(len(rows), most, replace=False))]

    def rows_of(self, classes: np.ndarray) -> np.ndarray:
        if self.samples.targets.task != "classification":
            return self.samples.everything
        return np.flatnonzero(np.isin(self.samples.targets.y, classes))

    @cached_property
    def named_unseen(self) -> np.ndarray:
        return self.samples.targets.named(self.options.get("unseen"))

    @cached_property
    def seen(self) -> np.ndarray:
        """The classes, or labels, that a model may be fitted on."""
        targets, training = self.samples.targets, self.samples.rows(TRAIN)
        if self._knows_its_classes:
            known = [found.codes[found.codes >= 0] for model in self.models if (found := self.match(model))]
            return np.setdiff1d(np.concatenate(known), self.named_unseen)
        trained = len(training) and targets.task == "classification"
        return np.setdiff1d(targets.y[training] if trained else np.arange(len(targets.classes)), self.named_unseen)

    @cached_property
    def unseen(self) -> Unseen:
        classes = np.arange(len(self.samples.targets.classes))
        if len(self.named_unseen):
            return Unseen(self.named_unseen, "named by `--unseen`")
        if len(self.seen) < len(classes):
            why = "those that it was not fitted on" if self._knows_its_classes else "those with no training rows"
            return Unseen(np.setdiff1d(classes, self.seen), why)
        for model in self.models:
            head, found = model.card.head, self.match(model)
            if found is not None:
                classes = classes[~found.knows(classes)]
            elif head and head.width in (len(self.seen), len(self.seen) - 1):
                classes = classes[:0]  # its outputs have no names, but there is one for each class
        return Unseen(classes, "those that no model's own head knows")

    @cached_property
    def scorer(self) -> Scorer:
        """The user's metric, for every check."""
        rows = self.rows_of(self.seen) if len(self.seen) else self.samples.everything
        return choose_scorer(self.samples.targets, rows, self.options.get("metric"), self.options.get("positive"))

    @cached_property
    def rule(self) -> Rule:
        targets, threshold = self.samples.targets, self.options.get("threshold")
        if threshold is not None:
            if targets.task == "regression" or not 0 < threshold < 1:
                raise InputError("--threshold is the probability, between 0 and 1, from which a class is called.")
            if targets.task == "classification" and self.scorer.positive is None:
                raise InputError("With more than two classes, --threshold needs --positive to name its class.")
        return Rule(targets.task, len(targets.classes), self.scorer.positive, threshold)

    def match(self, model: Model) -> heads.Match | None:
        return heads.match(model, self.samples, self._classes, self.options.get("positive"))

    def scoring(self, model: Model) -> Scoring:
        """How this model is scored. Its `folds` are empty where no rows can be."""
        if model not in self._scorings:
            self._scorings[model] = self._scoring(model)
        return self._scorings[model]

    def forget(self, model: Model) -> None:
        """Free what is held for one model of many."""
        self._scorings.pop(model, None)
        self._views = {key: view for key, view in self._views.items() if view.model is not model}
        model.release()

    def _scoring(self, model: Model) -> Scoring:
        targets, view, found = self.samples.targets, self.view(model), self.match(model)
        even = self.scorer.name in ("balanced_accuracy", "sensitivity", "specificity") and not self.scorer.function
        learner = Learner(model, self.rule, self.seed, even)
        if self._scores_own_head(model) and found is not None:
            self._require_scores(model)
            known = np.setdiff1d(found.codes[found.codes >= 0], self.named_unseen)
            pool = self.rows_of(known)
            fold, refits = given_fold(self.samples, pool), model.estimator() is not None
            used = model.used_rows(self.samples)
            left_out = int(used[fold.test].sum())
            if model.knows_its_rows:
                fold = Fold(pool[used[pool]], fold.test[~used[fold.test]])
            folds, own = [fold] if len(fold.test) else [], OwnHead(found, self.rule, targets)
            return Scoring(view, own, learner if refits else None, pool, folds, False, left_out)
        pool = self.rows_of(self.seen)
        if targets.task == "classification" and len(self.seen) < 2:
            return Scoring(view, None, learner, pool, [], False)
        fold = given_fold(self.samples, pool)
        invented = not (len(fold.train) and len(fold.test))
        held = self.samples.constraints(pool).holdout(self.seed) if invented else []
        folds = [Fold(pool[train], pool[test]) for train, test in held] if invented else [fold]
        # A probe would flatter features that were themselves trained on its test rows.
        used = model.used_rows(self.samples) if model.knows_its_rows else np.zeros(len(self.samples), bool)
        fresh = [Fold(train, test[~used[test]]) for train, test in folds if not used[test].all()]
        return Scoring(view, None, learner, pool, fresh, invented, sum(int(used[test].sum()) for _, test in folds))

    @property
    def _knows_its_classes(self) -> bool:
        own = self.options.get("head") != "probe" and self.samples.targets.task == "classification"
        return own and all(model.knows_its_rows for model in self.models)

    def _scores_own_head(self, model: Model) -> bool:
        seen = self.seen if len(self.seen) else np.arange(len(self.samples.targets.classes))
        return heads.scores_own_head(
            model, self.match(model), self.samples.targets, seen, self.options.get("head", "auto")
        )

    def _require_scores(self, model: Model) -> None:
        gives = model.card.head and model.card.head.gives
        if (gives == "labels" and self.scorer.needs_scores) or (gives in ("labels", "margins") and self.rule.threshold):
            need = "--threshold" if self.rule.threshold else self.scorer.title
            raise InputError(
                f"{need} needs probabilities, and {model.name} gives none. Use probabilities:NAME, or another metric."
            )

    def _drop_unknown_labels(self) -> list[str]:
        """Of multi-label data, a head can be scored only on the labels that it has an output for."""
        targets = self.samples.targets
        if targets.task != "multilabel":
            return []
        known = np.ones(len(targets.classes), bool)
        for model in self.models:
            if (found := self.match(model)) is not None and self._scores_own_head(model):
                known &= found.knows(np.arange(len(known)))
        self.samples = replace(self.samples, targets=targets.only(np.flatnonzero(known)))
        vars(self).pop("seen", None)
        return [name for name, kept in zip(targets.classes, known, strict=True) if not kept]
