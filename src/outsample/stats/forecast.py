"""A model's score on rows without labels, with an interval that allows for the method's own error.

A judge gives each row a distribution over labels, and the model is scored against labels drawn from it. What that
gets wrong on the held-out rows, whose labels are known, is taken off.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outsample.exhibits import Estimate
from outsample.stats import intervals, posterior, two_sample
from outsample.stats.intervals import Spread, Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions

DRAWS = 8
NEIGHBOURS = 32  # whose residuals say how far a number may be from the judge's
FEWEST_TO_TEACH = 10  # rows for each class
FEWEST_THINNED = 100
LEAST_REACH = 0.1  # of the labels' variance, that the judge is taken to explain
MEMORISED = 0.5  # of the second opinion's error

# The allowance for the method's own error, where 1 is the metric's whole scale.
ANY_SHIFT = 0.03
UNNOTICED = 0.05  # the most that new class shares are allowed where no shift is seen
DOUBT = 0.3  # of the judge's added doubt, and of its error rate as far as the rows have moved
SHARED_MISTAKES = 0.5  # of those again, downwards, as far as the judge's mistakes are the model's
CHANGE = 0.5  # of the estimated change, where the judge knows no more than the model
UNSEEN = 0.6  # of the lead over chance, downwards, on rows unlike any that such a judge has seen


@dataclass(frozen=True)
class Side:
    """The held-out rows, or the new ones."""

    model: Predictions
    second: Predictions | None
    units: Units
    space: np.ndarray  # the second opinion's embeddings, else the model's, else the columns
    features: np.ndarray  # for a two-sample test


class Reading(NamedTuple):
    """A distribution over labels for each held-out row, and for each new one."""

    old: np.ndarray
    new: np.ndarray


@dataclass(frozen=True)
class Judge:
    """Rival readings of the rows, of which those with a weight make the estimate."""

    readings: dict[str, Reading]
    weights: dict[str, float]
    shift: float  # from 0 to 1: how far the rows have moved, beyond what new class shares explain
    explained: float  # the part of the whole shift that they do explain
    informed: bool  # it brings knowledge from outside the source, and is no worse than the model
    doubt: float  # how much less sure it is of the new rows

    @property
    def blend(self) -> np.ndarray:
        return np.sum([weight * self.readings[name].new for name, weight in self.weights.items()], axis=0)


def judge(scorer: Scorer, y: np.ndarray, classes: int, old: Side, new: Side, pretrained: bool, seed: int) -> Judge:
    """`pretrained` says that the second opinion reads an encoder's embeddings. No label of a new row comes in here."""
    task, voices, informed = scorer.task, {"model": (old.model, new.model)}, False
    if old.second is not None and new.second is not None:
        voices["second-opinion"] = old.second, new.second
        plain = scorer.named("mae" if task == "regression" else "accuracy")
        lead = plain.advantage(y, old.model, old.second, old.units)
        informed = pretrained and not (lead.value > 0.02 * plain.scale(y) and lead.above(0, 0.05))

    def read(names: Iterable[str]) -> Reading:
        heard = [voices[name] for name in names]
        if task == "regression":
            return Reading(*_numbers(y, heard, old.space, new.space))
        logits = [[posterior.evidence(voice[side], task, classes) for voice in heard] for side in (0, 1)]
        return Reading(*posterior.calibrated(logits[0], y, logits[1]))

    # A model is most wrong about its own mistakes, so it has no say beside a judge that knows more.
    known, first = main = read(["second-opinion"] if informed else voices)
    readings = {"calibrated": main} | {name: read([name]) for name in voices if len(voices) > 1 and not informed}
    shift = _degree(old, new, np.arange(len(y)), seed)
    doubt = 0.0 if task == "regression" else max(_sureness(known, task) - _sureness(first, task), 0.0)
    if task != "classification":
        return Judge(readings, {"calibrated": 1.0}, shift, 0.0, informed, doubt)

    readings["new-shares"] = Reading(known, posterior.with_new_shares(first, known.mean(axis=0)))
    # If only the shares have changed, held-out rows thinned to the new shares look like the new rows.
    alike = _thinned(y, known.mean(axis=0), readings["new-shares"].new.mean(axis=0), seed)
    left = min(_degree(old, new, alike, seed), shift) if shift else 0.0
    explained = 1 - left / shift if shift else float(_leans(main, old.units, new.units))
    weights = {"calibrated": 1 - explained, "new-shares": explained}
    if pretrained and left and _teachable(y, known, old.space, len(first), seed):
        # One reading is too unsure of rows that look new, and the other too sure of its own clusters.
        readings["self-trained"] = Reading(known, posterior.self_trained(new.space, first, seed))
        weights = {name: weight * (1 - left / 2) for name, weight in weights.items()} | {"self-trained": left / 2}
    return Judge(readings, weights, left, explained, informed, doubt)


def _leans(reading: Reading, old: Units, new: Units) -> bool:
    """Whether some class has become likelier, which shows new shares long before the rows can be told apart."""
    changes = [
        intervals.mean(after, new) - intervals.mean(before, old)
        for before, after in zip(*(side.T for side in reading), strict=True)
    ]
    return any(change.above(0, 0.02 / len(changes)) for change in changes)


def _thinned(y: np.ndarray, before: np.ndarray, after: np.ndarray, seed: int) -> np.ndarray:
    """Rows in the new shares. The class that gained most is kept whole, however rare, if that leaves rows to test."""
    ratios = after / before.clip(1e-12)
    whole = max(np.quantile(ratios[y], 0.9), min(ratios[(after - before).argmax()], len(y) / FEWEST_THINNED))
    return np.flatnonzero(np.random.default_rng(seed).random(len(y)) * whole < ratios[y])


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


def _numbers(
    y: np.ndarray, voices: list[tuple[Predictions, Predictions]], old: np.ndarray, new: np.ndarray
) -> list[np.ndarray]:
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
    residuals = y - centres[0]
    sizes = _sizes(residuals, places)
    near = [two_sample.neighbours(place, places[0], NEIGHBOURS)[0] for place in places]
    return [
        centre[:, None] + size[:, None] * np.sort((residuals / sizes[0])[rows], axis=1)
        for centre, size, rows in zip(centres, sizes, near, strict=True)
    ]


def _sizes(residuals: np.ndarray, places: list[np.ndarray]) -> list[np.ndarray]:
    """How large a residual to expect of each row, by a log-linear fit that is held within the sizes seen."""
    from sklearn.linear_model import RidgeCV

    logs = np.log(np.abs(residuals) + (0.2 * np.abs(residuals).mean() or 1))
    if len(logs) < NEIGHBOURS:
        return [np.ones(len(place)) for place in places]
    fitted = RidgeCV(np.logspace(-1, 4, 6)).fit(places[0], logs)
    return [np.exp(fitted.predict(place).clip(logs.min(), logs.max())) for place in places]


@dataclass(frozen=True)
class Forecast:
    spread: Spread  # the estimate, with its sampling error
    below: float  # how much lower and higher the method's own error may put the truth
    above: float
    blind: float  # the share of rows that are unlike any which the judge knows
    readings: dict[str, float]
    limits: tuple[float, float]

    def interval(self, tail: float = 0.025) -> Estimate:
        value, noise = self.spread.value, self.spread.margin(tail)
        if not self.spread.known:
            return Estimate(value)
        low, high = value - math.hypot(noise, self.below), value + math.hypot(noise, self.above)
        return Estimate(value, max(low, self.limits[0]), min(high, self.limits[1]))


def memorised(scorer: Scorer, y: np.ndarray, old: Side) -> bool:
    """Whether the model does as well here as one that was trained on these rows might, beside the second opinion."""
    if old.second is None:
        return False
    plain, best = (scorer.named("mae"), 0) if scorer.task == "regression" else (scorer.named("accuracy"), 1)
    mine, other = (abs(best - plain(y, said)) for said in (old.model, old.second))
    return mine < MEMORISED * other and plain.advantage(y, old.model, old.second, old.units).above(0, 0.025)


def forecast(
    scorer: Scorer, y: np.ndarray, old: Side, new: Side, judged: Judge, novel: float, seed: int, suspect: bool = False
) -> Forecast:
    """`novel` is the share of new rows that are far from any training row, beyond the usual. `suspect` says that the
    old rows may have been memorised, so that the model's score on them may mean nothing.
    """

    def expected(distribution: np.ndarray, predictions: Predictions) -> intervals.Statistic:
        if scorer.name == "accuracy" and scorer.task == "classification" and not scorer.function:
            chances = (distribution * (predictions.predicted[:, None] == np.arange(distribution.shape[1]))).sum(axis=1)
            return lambda rows: float(chances[rows].mean())
        labels = posterior.drawn(distribution, scorer.task, DRAWS, seed)
        kept = predictions if scorer.needs_scores else Predictions(predictions.predicted)
        return lambda rows: scorer(np.concatenate(labels[:, rows]), kept.take(np.tile(rows, DRAWS)))

    scale, held_out = scorer.scale(y), scorer(y, old.model)
    readings = {
        name: held_out
        + expected(found.new, new.model)(np.arange(new.units.n))
        - expected(found.old, old.model)(np.arange(len(y)))
        for name, found in judged.readings.items()
    }
    value = sum(weight * readings[name] for name, weight in judged.weights.items())
    blind = 0.0 if judged.informed and scorer.task != "regression" else min(novel, judged.shift)
    # Models are often surest of the rows least like their own, which is no reason to expect a gain there.
    if scorer.name not in ("sensitivity", "specificity"):  # these gain whenever the answers lean their way
        value -= blind * scorer.sign * max(scorer.sign * (value - held_out), 0)

    believed = expected(judged.readings["calibrated"].old, old.model)
    offset = intervals.jackknife(lambda rows: scorer(y[rows], old.model.take(rows)) - believed(rows), old.units)
    luck = scorer.spread(posterior.drawn(judged.blend, scorer.task, 1, seed)[0], new.model, new.units)
    # Drawn labels are independent, but real ones stray from the judge together, as the held-out groups do.
    grouped = old.units.group is not None and new.units.group is not None
    ratio = two_sample.count(old.units) / two_sample.count(new.units) if grouped else old.units.n / new.units.n
    together = 0.0 if old.units.independent else offset.error * math.sqrt(ratio)
    # Few rows may show no error at all, which does not make the figure exact.
    grain = scale / min(scorer.support(y) if scorer.is_share else len(y), new.units.n)
    error = math.hypot(offset.error, np.maximum(luck.error, together), grain)
    if judged.explained:
        # Correcting for new shares magnifies chance differences, the more so the less the judge tells classes apart.
        known, first = judged.readings["calibrated"]
        reach = known.var(axis=0).sum() / (1 - np.square(known.mean(axis=0)).sum() or 1)
        errors = [intervals.jackknife(believed, old.units), intervals.jackknife(expected(first, new.model), new.units)]
        magnified = (errors[0] - errors[1]).error * (1 / max(reach, LEAST_REACH) - 1)
        error = math.hypot(error, judged.explained * np.nan_to_num(magnified))

    chance = scorer(y, old.model.take(np.random.default_rng(seed).permutation(len(y))))
    fallible = judged.doubt + judged.shift * _error_rate(scorer.task, y, judged) * judged.informed
    either = (ANY_SHIFT * judged.shift + DOUBT * fallible) * scale
    worse = SHARED_MISTAKES * fallible * scale * _shared(scorer.task, y, old)
    if not judged.informed or scorer.task == "regression":
        either += CHANGE * judged.shift * abs(held_out - value)
        worse += UNSEEN * blind * abs(held_out - chance)
    rivals = [reading - value for reading in readings.values()]
    if not judged.shift and not judged.explained:
        # Shares may have moved by too little to be seen, and yet by enough to matter.
        rivals = [np.clip(readings.get("new-shares", value) - value, -UNNOTICED * scale, UNNOTICED * scale)]
    below = math.hypot(either, min([0.0, *rivals])) + worse * (scorer.sign > 0)
    above = math.hypot(either, max([0.0, *rivals])) + worse * (scorer.sign < 0)
    if suspect:
        # Without labels, a model that has memorised cannot be told from one that is far better than its judge.
        alone = judged.readings.get("second-opinion", judged.readings["calibrated"])
        readings["if-memorised"] = expected(alone.new, new.model)(np.arange(new.units.n))
        half = max(scorer.sign * (value - readings["if-memorised"]), 0) / 2
        value, blind = value - scorer.sign * half, 1.0
        reach = half + ANY_SHIFT * scale + DOUBT * half
        below, above = below + reach, above + reach
    limits = _limits(scorer)
    bounded = {name: float(np.clip(reading, *limits)) for name, reading in readings.items()}
    spread = Spread(float(np.clip(value, *limits)), error, min(offset.units, luck.units))
    return Forecast(spread, below, above, blind, bounded, limits)


def _error_rate(task: str, y: np.ndarray, judged: Judge) -> float:
    """The judge's own, on held-out rows: one that errs at home errs more abroad."""
    known = judged.readings["calibrated"].old
    return 0.0 if task == "regression" else float(np.mean(y != (known > 0.5 if y.ndim == 2 else known.argmax(axis=1))))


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
