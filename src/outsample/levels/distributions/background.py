"""`background`: whether predictions follow the object, or what lies behind it, or its colours."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from outsample.data.kind import Inputs
from outsample.data.splits import TRAIN
from outsample.engine.masks import ENCODER, Masks
from outsample.errors import InputError
from outsample.exhibits import Estimate, Gallery, Intervals, number
from outsample.levels.check import Check, about
from outsample.levels.distributions import trials
from outsample.levels.distributions.trials import Trial
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import swaps
from outsample.stats.intervals import Spread
from outsample.stats.scores import Predictions
from outsample.study import Study

SCENES = {
    "blank": "object on a blank",
    "same-class": "object on another background of its class",
    "other-class": "object on another class's background",
    "alone": "background alone",
}
BUDGET = 0.3  # changed pictures for each row audited
FEWEST_ROWS, MOST_ROWS = 100, 1000
WHEN_NAMED = 3  # times as many rows
MOST_TRIES = 3  # masks that the encoder makes for each that is wanted
LEAST_GAP = 0.1  # on the metric's scale, where 1 is the whole range; ordinary photos give a few points
DECISIVE = 0.5  # colour is often a fair clue, so it warns only where it outweighs all else
SHOWN = 8


def needs(study: Study) -> str | None:
    columns = study.samples.roles.get("mask", [])
    if not study.samples.inputs.has_background:
        if columns:
            raise InputError("--mask marks the object in an image, and these inputs are not images.")
        return "Only images have a background."
    if len(columns) > 1:
        raise InputError("--mask takes one column.")
    if reason := trials.needs_rerun(study):
        return reason
    if not columns and not trials.is_named(study, "background"):
        return "Pass `--mask COLUMN`, or `--only background` to have the objects found."
    return None


@dataclass(frozen=True)
class _Swaps:
    """For each row of a trial, a donor of its class and one of another: places in `pool`, or -1."""

    trial: Trial
    pool: np.ndarray  # the trial's rows, then any training rows that lend to them
    same: np.ndarray
    other: np.ndarray

    @staticmethod
    def of(trial: Trial, lenders: np.ndarray) -> "_Swaps":
        pool, rng = np.append(trial.rows, lenders), np.random.default_rng(trial.study.seed)
        mine, theirs = np.split(swaps.kinds(trial.study.samples.targets.y[pool]), [len(trial)])
        return _Swaps(
            trial, pool, *(swaps.lent(mine, theirs, rng) if len(theirs) else swaps.donors(mine, trial.fold, rng))
        )

    @property
    def donors(self) -> np.ndarray:
        """Rows x 2. A row with no donor is its own, and is left out of the figures that need one."""
        found = np.column_stack([self.same, self.other])
        return np.where(found < 0, np.arange(len(found))[:, None], found)

    @property
    def both(self) -> np.ndarray:
        """Where classes are small, some rows have no classmate. Both swaps are scored on the same rows."""
        return np.flatnonzero((self.same >= 0) & (self.other >= 0))

    def score(self, predictions: Predictions, kept: np.ndarray) -> Estimate:
        return self.trial.study.scorer.estimate(self.trial.y[kept], predictions.take(kept), self.trial.units.take(kept))

    def gap(self, same: Predictions, other: Predictions) -> Spread:
        trial, kept, study = self.trial, self.both, self.trial.study
        if not len(kept):
            return Spread(math.nan)
        units = study.samples.units.take(self.pool) if len(self.pool) > len(trial) else trial.units
        measure = partial(study.scorer.advantage, trial.y[kept], same.take(kept), other.take(kept))
        return swaps.paired(measure, units, (kept, self.same[kept], self.other[kept]))


def run(study: Study) -> Result:
    result, source = Result("background"), Masks(study.samples, study.options, study.engine.cache)
    gallery = None
    for model in trials.rerunnable(study):
        scoring = study.scoring(model)
        order = trials.drawn(study, scoring)
        found, tried = _masked(study, scoring.rows[order], source)
        trial = Trial.of(study, scoring, order[np.isin(scoring.rows[order], list(found))])
        swapped = _Swaps.of(trial, order[:0])
        if (swapped.other < 0).all():
            result.summary.append(f"{about(study, model.name)}Too few held-out rows have a usable mask to swap any.")
            continue
        training = np.setdiff1d(study.samples.rows(TRAIN), scoring.rows)
        theirs, _ = _masked(study, np.random.default_rng(study.seed).permutation(training), source)
        lenders, found = np.array(sorted(theirs), int), found | theirs
        if _link_is_broken(trial, lenders, found, model):
            swapped = _Swaps.of(trial, lenders)
            result.notes.append(
                f"{about(study, model.name)}Backgrounds go with the classes more in the training rows than in the "
                "held-out ones, so those that are swapped in come from training rows."
            )
        own, none = np.arange(len(trial)), np.full(len(trial), -1)
        objects, grounds = np.column_stack([own, own, own, none]), np.column_stack([none, swapped.donors, own])
        scenes = _composed(study, swapped.pool, found, objects.ravel(), grounds.ravel(), model)
        said = _backgrounds(swapped, dict(zip(SCENES, trial.rerun(scenes), strict=True)), source, result)
        tinted = _Swaps.of(trial, lenders)
        colours = study.samples.inputs.take(tinted.pool).recoloured(own.repeat(2), tinted.donors.ravel(), model.side)
        result.summary.append(about(study, model.name) + said + _colours(tinted, *trial.rerun(colours), result=result))
        if tried > len(trial):
            result.notes.append(
                f"{about(study, model.name)}{tried - len(trial):,} of {tried:,} rows are left out: their mask is "
                "missing or empty, or leaves too little background."
            )
        gallery = gallery or _gallery(trial, scenes, colours, source)
    if gallery is None:
        reason = (
            "Too few held-out rows have a usable mask. Pass `--mask` a column of files or arrays that are zero on the "
            "background and leave some of it."
        )
        if trials.is_named(study, "background"):
            raise InputError(f"The check 'background' cannot run. {reason}".replace("`", ""))
        return Result("background", status="skipped", reason=reason)
    result.exhibits.append(gallery)
    result.summary += trials.left_out(study)
    result.notes.append(
        "Pasting and recolouring cost a model something by themselves, so reliance is judged between two changed "
        "pictures: one that borrows from the object's own class, and one from another."
    )
    return result


def _masked(study: Study, rows: np.ndarray, source: Masks) -> tuple[dict[int, np.ndarray], int]:
    """The masks of the first of these rows that have a usable one, and how many rows were tried."""
    wanted = min(max(int(BUDGET * len(study.samples) / (len(SCENES) + 2)), FEWEST_ROWS), MOST_ROWS)
    wanted *= WHEN_NAMED if trials.is_named(study, "background") else 1
    rows = rows if source.column else rows[: MOST_TRIES * wanted]
    found: dict[int, np.ndarray] = {}
    tried = 0
    while len(found) < wanted and tried < len(rows):
        part = np.sort(rows[tried : tried + max(wanted - len(found), tried // 4)])
        found |= {row: mask.copy() for row, mask in zip(part.tolist(), source(part), strict=True) if mask.any()}
        tried += len(part)
    return found, tried


def _composed(
    study: Study, pool: np.ndarray, masks: dict[int, np.ndarray], objects: np.ndarray, grounds: np.ndarray, model: Model
) -> Inputs:
    return study.samples.inputs.take(pool).composed(
        np.array([masks[row] for row in pool]), objects, grounds, model.side
    )


def _link_is_broken(trial: Trial, lenders: np.ndarray, masks: dict[int, np.ndarray], model: Model) -> bool:
    """A test set built to expose a cue has no background of "another class" to lend.

    Training rows lend only then, since a model may also know their backgrounds by heart.
    """
    if not len(lenders):
        return False
    study, links = trial.study, []
    for rows in (lenders, trial.rows):
        own = np.arange(len(rows))
        alone = _composed(study, rows, masks, np.full(len(rows), -1), own, model).raw(own)
        links.append(swaps.link(alone, swaps.kinds(study.samples.targets.y[rows]), study.samples.units.take(rows)))
    return (links[0] - links[1]).above(0, study.alpha)


def _gallery(trial: Trial, scenes: Inputs, colours: Inputs, source: Masks) -> Gallery:
    shown = trial.study.sample(np.arange(len(trial)), SHOWN)
    examples = trial.study.samples.examples(trial.rows[shown])
    names = [example.name for example in examples]
    strips = [
        ("as it is", examples),
        *((title, scenes.examples(shown * len(SCENES) + k, names)) for k, title in enumerate(SCENES.values())),
        ("in another class's colours", colours.examples(2 * shown + 1, names)),
    ]
    origin = f"the column `{source.column}`" if source.column else ENCODER
    caption = f"The masks are from {origin}. Trust the figures only if the second strip shows the objects."
    return Gallery("The masks, and the scenes made with them", strips, caption)


def _backgrounds(swapped: _Swaps, said: dict[str, Predictions], source: Masks, result: Result) -> str:
    trial, both = swapped.trial, swapped.both
    study, scorer, name = trial.study, trial.study.scorer, trial.scoring.view.model.name
    rows = dict.fromkeys(["original", *SCENES], np.arange(len(trial)))
    rows |= {"same-class": both, "other-class": both if len(both) else np.flatnonzero(swapped.other >= 0)}
    scores: dict[str, Estimate] = {}
    for scene, predictions in {"original": trial.clean, **said}.items():
        if len(kept := rows[scene]):
            scores[scene] = swapped.score(predictions, kept)
            result.measure(scorer.name, scores[scene], len(kept), model=name, background=scene)
    bars = [(SCENES.get(scene, "as it is"), score) for scene, score in scores.items() if math.isfinite(score.value)]
    if bars:
        title = f"{about(study, name)}Object or background?"
        result.exhibits.append(Intervals(title, scorer.title, bars, [("constant answer", trial.baseline)]))

    gap = swapped.gap(said["same-class"], said["other-class"])
    if math.isnan(gap.value):
        return "Too few rows of each class have a mask to tell reliance from the harm of pasting."
    result.measure("background_gap", gap.estimate(), len(both), model=name)
    if gap.value > LEAST_GAP * scorer.scale(trial.y) and gap.above(0, study.alpha):
        caution = "" if source.column else " The masks are an encoder's guess: look at them in the report first."
        message = (
            f"{name} relies on the background. With the same objects, its {scorer.title} is "
            f"{number(scores['same-class'].value)} on another background of the same class and "
            f"{number(scores['other-class'].value)} on another class's. It will fail where backgrounds differ: train "
            f"on each class in other settings, or with backgrounds swapped.{caution}"
        )
        result.find("background-reliance", "warning", message, model=name)
    return f"Another class's background costs {gap.estimate()} in {scorer.title}."


def _colours(swapped: _Swaps, same: Predictions, other: Predictions, *, result: Result) -> str:
    trial, gap = swapped.trial, swapped.gap(same, other)
    study, scorer, name = trial.study, trial.study.scorer, trial.scoring.view.model.name
    if math.isnan(gap.value):
        return ""
    first, second = (swapped.score(predictions, swapped.both) for predictions in (same, other))
    for colour, score in (("same-class", first), ("other-class", second)):
        result.measure(scorer.name, score, len(swapped.both), model=name, colour=colour)
    result.measure("colour_gap", gap.estimate(), len(swapped.both), model=name)
    scale = scorer.scale(trial.y)
    if gap.value > LEAST_GAP * scale and gap.above(0, study.alpha):
        message = (
            f"{name} relies on colour. With the same pictures, its {scorer.title} is {number(first.value)} in the "
            f"colours of the same class and {number(second.value)} in another's. Unless colour is what sets the "
            "classes apart, train with hues shifted at random, or in grey."
        )
        result.find("colour-reliance", "warning" if gap.value > DECISIVE * scale else "info", message, model=name)
    return f" Its colours cost {gap.estimate()}."


CHECK = Check("background", "distributions", needs, run)
