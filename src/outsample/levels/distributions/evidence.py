"""What the `shift` check compares: held-out rows and the target, as the model and a second opinion see them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outsample.data.splits import Fold
from outsample.errors import InputError
from outsample.learn import heads, spaces
from outsample.learn.learners import Learner
from outsample.learn.predictors import OwnHead, Predictor
from outsample.learn.scoring import Scoring
from outsample.levels.on_target import on_target
from outsample.models.base import Model, Network
from outsample.models.resolve import resolve
from outsample.stats import two_sample
from outsample.stats.forecast import Side
from outsample.stats.scores import Predictions
from outsample.study import Study

MOST_FOR_NETWORKS, MOST_OTHERWISE = 2000, 5000  # rows of each part: training, held-out and target


@dataclass(frozen=True)
class Evidence:
    held_out: np.ndarray  # rows of the source
    rows: np.ndarray  # rows of the target
    old: Side
    new: Side
    predictions: Predictions  # for every row of the target
    novelty: np.ndarray  # for `rows`; see `two_sample.novelty`
    pretrained: bool
    has_inputs: bool


def second_opinion(study: Study) -> tuple[Model | None, str]:
    """The model, or why there is none."""
    if study.second_opinion is not None:
        return study.second_opinion, ""
    name = study.samples.inputs.second_opinion
    if name is None or study.options.get("second_opinion") is not None:
        return None, "There is no second opinion"
    try:
        model = resolve(name, {"device": study.options.get("device")}, study.engine.cache)[0]
        model.attach(study.samples)
    except InputError:
        return None, f"The default second opinion, {name}, cannot be loaded"
    return model, ""


def gather(study: Study, scoring: Scoring, second: Model | None) -> Evidence:
    assert study.target
    model, target, seed = scoring.view.model, study.target.samples, study.seed
    most = MOST_FOR_NETWORKS if isinstance(model, Network) or isinstance(second, Network) else MOST_OTHERWISE
    folds = _folds(study, scoring, most)
    held_out, rows = np.concatenate([fold.test for fold in folds]), _steady_sample(target.inputs.hashes, most, seed)
    view, predictions = on_target(study, scoring)
    said = [scoring.predictions.take(pd.Index(scoring.rows).get_indexer(held_out)), predictions.take(rows)]

    # Only rows that the first fold holds out are as far from its training rows as new ones would be.
    known = folds[0].train if len(folds[0].train) else held_out
    parts = [(scoring.view, known), (scoring.view, held_out), (view, rows)]
    trained, *points = spaces.of_inputs(parts)
    has_inputs = trained.shape[1] > 0
    outputs = [spaces.of_outputs(part, study.rule.task, study.rule.classes) for part in said]
    points = points if has_inputs else outputs
    novelty = (
        two_sample.novelty(trained, points[0][: len(folds[0].test)], points[1]) if has_inputs else np.zeros(len(rows))
    )
    features = np.split(two_sample.kernel_features(np.vstack(points), seed), [len(held_out)])

    opinions: list[Predictions | None] = [None, None]
    if second is not None and len(folds[0].train):
        views = study.view(second), study.target_view(second)
        predictors = [_predictor(study, second, fold) for fold in folds]
        asked = [predictor.predict(views[0], fold.test) for predictor, fold in zip(predictors, folds, strict=True)]
        opinions = [Predictions.concat(asked), predictors[0].predict(views[1], rows)]
        if second.card.layers:
            points = spaces.of_inputs([(views[0], held_out), (views[1], rows)])
    units = study.samples.units.take(held_out), target.units.take(rows)
    old, new = (Side(*fields) for fields in zip(said, opinions, units, points, features, strict=True))
    pretrained = bool((second or model).card.layers)
    return Evidence(held_out, rows, old, new, predictions, novelty, pretrained, has_inputs)


def _folds(study: Study, scoring: Scoring, most: int) -> list[Fold]:
    """The scored rows, and others for the second opinion to learn from, both bounded."""
    folds = scoring.folds
    if not len(folds[0].train):
        rows = study.sample(scoring.rows, most)
        found = study.samples.constraints(rows).folds(study.seed)
        folds = [Fold(rows[train], rows[test]) for train, test in found] or folds
    allowed = study.sample(scoring.pool, most) if len(scoring.folds) > 1 else None
    return [
        Fold(*(study.sample(part, most) if allowed is None else _within(part, allowed) for part in fold))
        for fold in folds
    ]


def _within(rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Several folds share one sample, so that no network runs on more."""
    kept = np.intersect1d(rows, allowed)
    return kept if len(kept) else rows[:1]


def _predictor(study: Study, second: Model, fold: Fold) -> Predictor:
    if second.card.head and not second.card.layers:
        found = heads.match(second, study.samples, None, study.options.get("positive"))
        if found is None:
            raise InputError(f"The outputs of the second opinion, {second.name}, do not match the classes.")
        return OwnHead(found, study.rule, study.samples.targets)
    return Learner(second, study.rule, study.seed, even=False).fit(study.view(second), fold.train)


def _steady_sample(hashes: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Drawn by content, so that the sample of a target that has grown holds no old row that it lacked before."""
    copy = pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)
    keys = pd.util.hash_array(pd.util.hash_array(hashes + np.uint64(seed)) + copy)
    return np.sort(np.argsort(keys, kind="stable")[:most])
