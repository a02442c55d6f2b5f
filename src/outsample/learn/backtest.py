"""Replaying a stream under each policy for keeping a model up to date."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.engine.views import View
from outsample.errors import InputError
from outsample.learn.learners import Learner
from outsample.learn.predictors import Rule
from outsample.learn.scoring import Scoring
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

FEWEST_STRETCHES, MOST_STRETCHES = 6, 12
SHORTEST_HALF_LIFE = 100  # rows
FEWEST_LABELS = 60
MOST_ROWS = 5000  # to refit on, and to score in each stretch

TITLES = {
    "never": "never refit",
    "threshold": "only move the threshold",
    "periodic": "refit periodically",
    "recent": "refit with more weight on recent rows",
}


def replay(
    scoring: Scoring, scorer: Scorer, rule: Rule, view: View, rows: np.ndarray, said: Predictions, seed: int
) -> tuple[np.ndarray, dict[str, Predictions]]:
    """The places in the stream `rows` that are scored, and each policy's predictions for them.

    The unlabelled rows at the stream's end show how late labels are, and every update waits as long for them.
    """
    targets, rng = view.samples.targets, np.random.default_rng(seed)
    labelled = np.flatnonzero(targets.labelled[rows])
    if len(labelled) < FEWEST_LABELS:
        return labelled[:0], {}
    delay = len(rows) - 1 - labelled[-1]
    stretches = np.array_split(labelled, np.clip(len(labelled) // 1000, FEWEST_STRETCHES, MOST_STRETCHES))
    learner = scoring.learner or (Learner(view.model, rule, seed, False) if view.model.card.layers else None)
    source = _source_rows(scoring, view, rows)
    scored, policies = [], dict[str, list[Predictions]]()
    for stretch in stretches[1:]:
        arrived = labelled[labelled < stretch[0] - delay]
        if len(arrived) < FEWEST_LABELS // FEWEST_STRETCHES:
            continue
        places = np.sort(rng.permutation(stretch)[:MOST_ROWS])
        found = {"never": said.take(places)}
        latest = arrived[-min(len(stretch), MOST_ROWS) :]
        if not scorer.needs_scores and (said.scores is not None or rule.task == "regression"):
            found["threshold"] = _moved(scorer, targets.y[rows[latest]], said.take(latest), found["never"])
        if learner:
            age = np.arange(len(source) + len(arrived))[::-1]
            # Weighting is by thinning, which every estimator takes. The floor keeps classes that are absent of late.
            weights = {
                "periodic": np.ones(len(age)),
                "recent": 0.5 ** (age / max(len(stretch), SHORTEST_HALF_LIFE)) + 0.01,
            }
            for policy, weight in weights.items():
                kept = rng.random(len(age)) < weight * min(MOST_ROWS / weight.sum(), 1)
                parts = [(scoring.view, source[kept[: len(source)]]), (view, rows[arrived[kept[len(source) :]]])]
                with suppress(InputError):  # the user's estimator may refuse so few rows: the policy is left out
                    found[policy] = _refitted(learner, parts, view, rows[places])
        scored.append(places)
        for policy, predictions in found.items():
            needed = Predictions(predictions.predicted, predictions.scores if scorer.needs_scores else None)
            policies.setdefault(policy, []).append(needed)
    if not scored:
        return labelled[:0], {}
    whole = {policy: Predictions.concat(parts) for policy, parts in policies.items() if len(parts) == len(scored)}
    return np.concatenate(scored), whole


def _source_rows(scoring: Scoring, view: View, rows: np.ndarray) -> np.ndarray:
    """The rows that came before the stream, oldest first."""
    source, time = scoring.pool, scoring.view.samples.time
    if view is scoring.view:
        assert time is not None
        source = source[time[source] < time[rows].min()]
    elif len(scoring.folds[0].train):
        source = scoring.folds[0].train  # or a refit would gain from the held-out rows alone
    return source if time is None else source[np.argsort(time[source], kind="stable")]


def _refitted(learner: Learner, parts: list[tuple[View, np.ndarray]], view: View, rows: np.ndarray) -> Predictions:
    parts = [part for part in parts if len(part[1])]
    features = [learner.features(*part) for part in parts]
    x = np.vstack(features) if isinstance(features[0], np.ndarray) else pd.concat(features, ignore_index=True)
    y = np.concatenate([source.samples.targets.y[kept] for source, kept in parts])
    return learner.fit_on(x, y, view.samples.targets).predict(view, rows)


def _moved(scorer: Scorer, y: np.ndarray, past: Predictions, now: Predictions) -> Predictions:
    """The same outputs, with the decisions that would have served the latest labelled rows best."""
    if scorer.task == "regression":
        return Predictions(now.predicted + np.mean(y - past.predicted))
    assert past.scores is not None
    assert now.scores is not None
    width = past.scores.shape[1]
    if scorer.task == "multilabel":
        one = scorer.of_label(0) if not scorer.function else scorer.named("accuracy").of_label(0)
        cuts = [_best_cut(one, y[:, [k]], past.scores[:, [k]], np.array([False, True])) for k in range(width)]
        return replace(now, predicted=now.scores >= cuts)
    if width == 2 and scorer.positive is not None:
        answers, judge = np.array([1 - scorer.positive, scorer.positive]), scorer
        if scorer.name in ("sensitivity", "specificity"):  # a constant answer is perfect on either
            judge = scorer.named("balanced_accuracy")
        cut = _best_cut(judge, y, past.scores[:, scorer.positive], answers)
        return replace(now, predicted=answers[(now.scores[:, scorer.positive] >= cut).astype(int)])
    if past.confidence is None:
        return now
    # Each class's probability is scaled by how much more often it occurred than the model expected.
    counts = np.bincount(y, minlength=width) + 1
    scales = counts / (past.scores.sum(axis=0) + 1) / (counts if scorer.name == "balanced_accuracy" else 1)
    return replace(now, predicted=(now.scores * scales).argmax(axis=1))


def _best_cut(scorer: Scorer, y: np.ndarray, scores: np.ndarray, answers: np.ndarray) -> float:
    cuts = np.quantile(scores, np.linspace(0, 1, 41))
    found = [scorer.sign * scorer(y, Predictions(answers[(scores >= cut).astype(int)])) for cut in cuts]
    best = np.flatnonzero(np.nan_to_num(found, nan=-np.inf) == np.nan_to_num(found, nan=-np.inf).max())
    return float(cuts[best[len(best) // 2]])
