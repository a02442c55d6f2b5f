"""A model's score on rows without labels, with an interval that allows for the method's own error.

A judge gives each row a distribution over labels, and the model is scored against labels drawn from it. What that
gets wrong on the held-out rows, whose labels are known, is taken off.
"""

import math
from dataclasses import dataclass

import numpy as np

from outsample.exhibits import Estimate
from outsample.stats import intervals, posterior, two_sample
from outsample.stats.intervals import Spread, Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

DRAWS = 8
NEIGHBOURS = 32  # whose residuals say how far a number may be from the judge's
FEWEST_TO_TEACH = 10  # rows for each class

# The allowance for the method's own error, where 1 is the metric's whole scale.
ANY_SHIFT = 0.03
DOUBT = 0.3  # of the judge's added doubt
SHARED_MISTAKES = 0.5  # of that doubt again, downwards, as far as the judge's mistakes are the model's
UNSEEN = 0.6  # of the lead over chance, on rows where the judge knows no more than the model


@dataclass(frozen=True)
class Side:
    """The held-out rows, or the new ones."""

    model: Predictions
    second: Predictions | None
    units: Units
    space: np.ndarray  # the second opinion's embeddings, else the model's, else the columns
    features: np.ndarray  # for a two-sample test


@dataclass(frozen=True)
class Judge:
    """Label distributions for the held-out rows, and several readings of the new ones."""

    known: np.ndarray
    readings: dict[str, np.ndarray]
    weights: dict[str, float]
    shift: float  # from 0 to 1: how far the rows have moved, beyond what new class shares explain
    explained: float  # the part of the whole shift that they do explain
    informed: bool  # it brings knowledge from outside the source, and is no worse than the model
    doubt: float  # how much less sure it is of the new rows

    @property
    def blend(self) -> np.ndarray:
        return np.sum([weight * self.readings[name] for name, weight in self.weights.items()], axis=0)


def judge(scorer: Scorer, y: np.ndarray, classes: int, old: Side, new: Side, pretrained: bool, seed: int) -> Judge:
    """`pretrained` says that the second opinion reads an encoder's embeddings. No label of a new row comes in here."""
    sides, task = (old, new), scorer.task
    voices = [[side.model for side in sides]]
    trusted = False
    if old.second is not None and new.second is not None:
        # A model is most wrong about its own mistakes, so it has a say only where the second opinion is weaker.
        plain = scorer.named("mae" if task == "regression" else "accuracy")
        lead = plain.advantage(y, old.model, old.second, old.units)
        trusted = not (lead.value > 0.02 * plain.scale(y) and lead.above(0, 0.05))
        voices = [[old.second, new.second], *([] if trusted else voices)]
    shift, informed = _degree(old, new, np.arange(len(y)), seed), trusted and pretrained
    if task == "regression":
        known, first = _numbers(y, voices, old.space, new.space)
        return Judge(known, {"calibrated": first}, {"calibrated": 1.0}, shift, 0.0, informed, 0.0)

    logits = [[posterior.evidence(voice[place], task, classes) for voice in voices] for place in (0, 1)]
    known, first = posterior.calibrated(logits[0], y, logits[1])
    doubt = max(_sureness(known, task) - _sureness(first, task), 0.0)
    if task == "multilabel":
        return Judge(known, {"calibrated": first}, {"calibrated": 1.0}, shift, 0.0, informed, doubt)

    readings = {"calibrated": first, "new-shares": posterior.with_new_shares(first, known.mean(axis=0))}
    ratios = (readings["new-shares"].mean(axis=0) / known.mean(axis=0).clip(1e-12))[y]
    alike = np.flatnonzero(np.random.default_rng(seed).random(len(y)) < ratios / np.quantile(ratios, 0.9))
    left = min(_degree(old, new, alike, seed), shift) if shift else 0.0
    explained = 1 - left / shift if shift else 0.0
    weights = {"calibrated": 1 - explained, "new-shares": explained}
    if pretrained and left and _teachable(y, known, old.space, len(first), seed):
        # One reading is too unsure of rows that look new, and the other too sure of its own clusters.
        readings["self-trained"] = posterior.self_trained(new.space, first, seed)
        weights = {name: weight * (1 - left / 2) for name, weight in weights.items()} | {"self-trained": left / 2}
    return Judge(known, readings, weights, left, explained, informed, doubt)


def _degree(old: Side, new: Side, rows: np.ndarray, seed: int) -> float:
    """How well the new rows can be told from these old ones, from 0 to 1, less what chance would give."""
    auc = two_sample.separate(np.vstack([old.features[rows], new.features]), old.units.take(rows), new.units, seed).auc
    if not math.isfinite(auc.value):
        return 1.0  # too few rows to rule anything out
    noise = auc.error if auc.known else 0.0
    return float(np.clip((auc.value - 0.5 - noise) / max(0.5 - noise, 1e-9), 0, 1))


def _sureness(probabilities: np.ndarray, task: str) -> float:
    top = np.maximum(probabilities, 1 - probabilities) if task == "multilabel" else probabilities.max(axis=1)
    return float(top.mean())


def _teachable(y: np.ndarray, known: np.ndarray, space: np.ndarray, count: int, seed: int) -> bool:
    """Self-training takes classes for clusters. The held-out rows show whether they are."""
    if count < FEWEST_TO_TEACH * len(np.unique(y)):
        return False
    taught = posterior.self_trained(space, known, seed)
    return bool(np.mean(taught.argmax(axis=1) == y) > np.mean(known.argmax(axis=1) == y) - 0.05)


def _numbers(y: np.ndarray, voices: list[list[Predictions]], old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """For each row, the judge's number plus each of the residuals that it left on rows like this one."""
    said = [[voice[place].predicted for voice in voices] for place in (0, 1)]
    apart = said[0][-1] - said[0][0]
    pull = np.clip((y - said[0][0]) @ apart / (apart @ apart or 1), 0, 1)
    centres = [parts[0] + pull * (parts[-1] - parts[0]) for parts in said]
    # Errors grow with the prediction more often than with any one column.
    places = [
        np.column_stack([space / (np.sqrt(old.var(axis=0).sum()) or 1), centre / (centres[0].std() or 1)])
        for space, centre in zip((old, new), centres, strict=True)
    ]
    return [
        centre[:, None] + np.sort((y - centres[0])[two_sample.neighbours(place, places[0], NEIGHBOURS)[0]], axis=1)
        for centre, place in zip(centres, places, strict=True)
    ]


@dataclass(frozen=True)
class Forecast:
    spread: Spread  # the estimate, with its sampling error
    below: float  # how much lower and higher the method's own error may put the truth
    above: float
    readings: dict[str, float]
    limits: tuple[float, float]

    def interval(self, tail: float = 0.025) -> Estimate:
        value, noise = self.spread.value, self.spread.margin(tail)
        if not self.spread.known:
            return Estimate(value)
        low, high = value - math.hypot(noise, self.below), value + math.hypot(noise, self.above)
        return Estimate(value, max(low, self.limits[0]), min(high, self.limits[1]))


def forecast(scorer: Scorer, y: np.ndarray, old: Side, new: Side, judged: Judge, novel: float, seed: int) -> Forecast:
    """`novel` is the share of new rows that are far from any training row, beyond the usual."""

    def expected(distribution: np.ndarray, predictions: Predictions) -> intervals.Statistic:
        if scorer.name == "accuracy" and scorer.task == "classification" and not scorer.function:
            chances = (distribution * (predictions.predicted[:, None] == np.arange(distribution.shape[1]))).sum(axis=1)
            return lambda rows: float(chances[rows].mean())
        labels = posterior.drawn(distribution, scorer.task, DRAWS, seed)
        kept = predictions if scorer.needs_scores else Predictions(predictions.predicted)
        return lambda rows: scorer(np.concatenate(labels[:, rows]), kept.take(np.tile(rows, DRAWS)))

    believed, everything = expected(judged.known, old.model), np.arange(new.units.n)
    offset = intervals.jackknife(lambda rows: scorer(y[rows], old.model.take(rows)) - believed(rows), old.units)
    readings = {name: expected(found, new.model)(everything) + offset.value for name, found in judged.readings.items()}
    value = sum(weight * readings[name] for name, weight in judged.weights.items())
    luck = scorer.spread(posterior.drawn(judged.blend, scorer.task, 1, seed)[0], new.model, new.units)
    scale = scorer.scale(y)
    # Few rows may show no error at all, which does not make the figure exact.
    error = math.hypot(offset.error, luck.error, scale / scorer.support(y), scale / new.units.n)

    shuffled = old.model.take(np.random.default_rng(seed).permutation(len(y)))
    held_out, chance = scorer(y, old.model), scorer(y, shuffled)
    rivals = [reading - value for name, reading in readings.items() if judged.weights[name] or judged.shift]
    either = (ANY_SHIFT * judged.shift + DOUBT * judged.doubt) * scale
    worse = SHARED_MISTAKES * judged.doubt * scale * _shared(scorer.task, y, old)
    if not judged.informed or scorer.task == "regression":
        lead, change = abs(held_out - chance), abs(held_out - value)
        worse += UNSEEN * min(novel, judged.shift) * lead + SHARED_MISTAKES * judged.shift * change
        either += SHARED_MISTAKES * judged.shift * change
    below = math.hypot(either, min([0.0, *rivals])) + worse * (scorer.sign > 0)
    above = math.hypot(either, max([0.0, *rivals])) + worse * (scorer.sign < 0)
    limits = _limits(scorer)
    spread = Spread(float(np.clip(value, *limits)), error, min(offset.units, luck.units))
    return Forecast(spread, below, above, {name: float(np.clip(r, *limits)) for name, r in readings.items()}, limits)


def _shared(task: str, y: np.ndarray, old: Side) -> float:
    """The share of the model's mistakes on held-out rows that the second opinion makes too."""
    if old.second is None or task == "regression":
        return 1.0
    wrong = old.model.predicted != y
    return float((np.sum(wrong & (old.second.predicted == old.model.predicted)) + 1) / (wrong.sum() + 1))


def _limits(scorer: Scorer) -> tuple[float, float]:
    if scorer.function:
        return -math.inf, math.inf
    return (0.0, 1.0) if scorer.is_share else (-math.inf, 1.0) if scorer.name == "r2" else (0.0, math.inf)
