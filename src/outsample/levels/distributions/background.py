"""`background`: whether predictions follow the object or what lies behind it."""

import math

import numpy as np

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
        return f"Pass `--mask COLUMN`, or name `background` in `--only` to have {ENCODER} find the objects."
    return None


def run(study: Study) -> Result:
    result, source = Result("background"), Masks(study.samples, study.options, study.engine.cache)
    gallery = None
    for model in trials.rerunnable(study):
        trial, masks, tried = _masked(study, model, source)
        same, other = swaps.donors(swaps.kinds(trial.y), trial.fold, np.random.default_rng(study.seed))
        if (other < 0).all():
            result.summary.append(f"{about(study, model.name)}Too few held-out rows have a usable mask to swap any.")
            continue
        own, none = np.arange(len(trial)), np.full(len(trial), -1)
        # A row with no donor keeps its own background, and is left out of the figures that need one.
        grounds = np.column_stack([none, np.where(same < 0, own, same), np.where(other < 0, own, other), own])
        objects = np.column_stack([own, own, own, none])
        scenes = study.samples.inputs.take(trial.rows).composed(masks, objects.ravel(), grounds.ravel(), model.side)
        _measure(trial, dict(zip(SCENES, trial.rerun(scenes), strict=True)), same, other, source, result)
        if tried > len(trial):
            result.notes.append(
                f"{about(study, model.name)}{tried - len(trial):,} of {tried:,} rows are left out: their mask is "
                "missing or empty, or leaves too little background."
            )
        if gallery is None:
            shown = study.sample(own, SHOWN)
            examples = study.samples.examples(trial.rows[shown])
            names = [example.name for example in examples]
            strips = [
                (title, scenes.examples(shown * len(SCENES) + k, names)) for k, title in enumerate(SCENES.values())
            ]
            origin = f"the column `{source.column}`" if source.column else ENCODER
            caption = f"The masks are from {origin}. Trust the figures only if the second strip shows the objects."
            gallery = Gallery("The masks, and the scenes made with them", [("as it is", examples), *strips], caption)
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
        "Cutting and pasting costs a model something by itself, so reliance is judged between two pasted scenes: a "
        "background of the object's own class, and one of another."
    )
    return result


def _masked(study: Study, model: Model, source: Masks) -> tuple[Trial, np.ndarray, int]:
    """A sample of the held-out rows that have a usable mask, their masks, and how many rows were tried."""
    scoring = study.scoring(model)
    order = trials.drawn(study, scoring)
    wanted = min(max(int(BUDGET * len(study.samples) / len(SCENES)), FEWEST_ROWS), MOST_ROWS)
    wanted *= WHEN_NAMED if trials.is_named(study, "background") else 1
    order = order if source.column else order[: MOST_TRIES * wanted]
    found: dict[int, np.ndarray] = {}
    tried = 0
    while len(found) < wanted and tried < len(order):
        part = Trial.of(study, scoring, order[tried : tried + max(wanted - len(found), tried // 4)])
        found |= {
            place: mask.copy() for place, mask in zip(part.positions, source(part.rows), strict=True) if mask.any()
        }
        tried += len(part)
    trial = Trial.of(study, scoring, np.array(list(found), int))
    return trial, np.array([found[place] for place in trial.positions]), tried


def _measure(
    trial: Trial, said: dict[str, Predictions], same: np.ndarray, other: np.ndarray, source: Masks, result: Result
) -> None:
    study, scorer, name = trial.study, trial.study.scorer, trial.scoring.view.model.name
    # Where classes are small, some rows have no classmate. Both swaps are scored on the same rows.
    swapped = np.flatnonzero((same >= 0) & (other >= 0))
    rows = dict.fromkeys(["original", *SCENES], np.arange(len(trial)))
    rows |= {"same-class": swapped, "other-class": swapped if len(swapped) else np.flatnonzero(other >= 0)}
    scores: dict[str, Estimate] = {}
    for scene, predictions in {"original": trial.clean, **said}.items():
        kept = rows[scene]
        if len(kept):
            scores[scene] = scorer.estimate(trial.y[kept], predictions.take(kept), trial.units.take(kept))
            result.measure(scorer.name, scores[scene], len(kept), model=name, background=scene)
    bars = [(SCENES.get(scene, "as it is"), score) for scene, score in scores.items() if math.isfinite(score.value)]
    if bars:
        title = f"{about(study, name)}Object or background?"
        result.exhibits.append(Intervals(title, scorer.title, bars, [("constant answer", trial.baseline)]))

    gap = Spread(math.nan)
    if len(swapped):
        y, first, second = trial.y[swapped], said["same-class"].take(swapped), said["other-class"].take(swapped)
        sources = swapped, same[swapped], other[swapped]
        gap = swaps.paired(lambda units: scorer.advantage(y, first, second, units), trial.units, sources)
    if math.isnan(gap.value):
        result.summary.append(
            f"{about(study, name)}Too few rows of each class have a mask to tell reliance from the harm of pasting."
        )
        return
    result.measure("background_gap", gap.estimate(), len(swapped), model=name)
    said_so = (
        f"is {number(scores['same-class'].value)} on another background of the same class and "
        f"{number(scores['other-class'].value)} on another class's"
    )
    opening = about(study, name) + (scorer.title if len(study.models) > 1 else scorer.heading)
    result.summary.append(f"{opening} {said_so}: a gap of {gap.estimate()}.")
    if gap.value > LEAST_GAP * scorer.scale(trial.y) and gap.above(0, study.alpha):
        caution = "" if source.column else " The masks are an encoder's guess: look at them in the report first."
        message = (
            f"{name} relies on the background. With the same objects, its {scorer.title} {said_so}. It will fail where "
            f"backgrounds differ: train on each class in other settings, or with backgrounds swapped.{caution}"
        )
        result.find("background-reliance", "warning", message, model=name)


CHECK = Check("background", "distributions", needs, run)
