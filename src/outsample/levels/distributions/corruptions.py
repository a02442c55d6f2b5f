"""`corruptions`: the score as inputs are spoilt more and more, and the point at which it falls below a floor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data.columns import names_in
from outsample.errors import InputError, first_line, unknown
from outsample.exhibits import Cell, Curves, Estimate, Exhibit, Gallery, Table, Tabs, number
from outsample.learn import attacks
from outsample.levels.check import Check, about
from outsample.levels.distributions import trials
from outsample.levels.distributions.trials import Trial
from outsample.models.attacks import STEPS, STRENGTHS, NoGradient
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import intervals
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions
from outsample.study import Study

SEVERITIES = (1, 2, 3, 4, 5)
BUDGET = 0.6  # changed inputs for each row audited
FEWEST_ROWS, MOST_ROWS = 40, 2000  # a table's rows are cheap, and always get the most
WHEN_NAMED = 5  # times as many rows
ATTACKED_ROWS = 100
MILD = 2  # the severities that ordinary use brings
LEAST_SHORTFALL = 0.02  # on the metric's scale, where 1 is the whole range


@dataclass(frozen=True)
class Series:
    """One corruption or attack, from its mildest step to its harshest."""

    name: str
    predictions: list[Predictions]
    scores: list[Estimate]
    drops: list[Spread]
    breaks: int | None  # the first step below the floor, from 1; 0 where the clean score already is


def needs(study: Study) -> str | None:
    if _attacks(study) and not any(model.side for model in study.models):
        raise InputError("--attack follows a network's gradient in the pixels, so it needs images and a torch network.")
    floor = study.options.get("floor")
    if floor is not None and not (0 <= floor <= 1 if study.scorer.is_share else math.isfinite(floor)):
        raise InputError(f"--floor is a value of {study.scorer.title}, such as 0.8, and cannot be {floor}.")
    if reason := trials.needs_rerun(study):
        return reason
    return None if study.samples.inputs.corruptions() else "There are no inputs to change. Name them with `--input`."


def _attacks(study: Study) -> list[str]:
    names = [name.casefold() for name in names_in(study.options.get("attack"))]
    for name in names:
        if name not in STEPS:
            raise unknown("attack", name, STEPS)
    return [name for name in STEPS if name in names]


def run(study: Study) -> Result:
    result, tabs = Result("corruptions"), []
    for model in trials.rerunnable(study):
        scoring = study.scoring(model)
        order = trials.drawn(study, scoring)
        trial = Trial.of(study, scoring, order[: _size(study)])
        if math.isnan(study.scorer(trial.y, trial.clean)):
            result.summary.append(
                f"{about(study, model.name)}{study.scorer.title} is undefined on the {len(trial):,} rows drawn."
            )
            continue
        exhibits = _corrupt(trial, model, result)
        if _attacks(study):
            exhibits += _attack(Trial.of(study, scoring, order[:ATTACKED_ROWS]), model, result)
        tabs.append((model.name, exhibits))
    result.exhibits += [Tabs("By model", tabs)] if len(tabs) > 1 else [part for _, parts in tabs for part in parts]
    if tabs and not study.samples.inputs.columns:
        result.exhibits.append(_gallery(study, trial.rows[0], model.side))
    result.summary += trials.left_out(study)
    result.notes.append(
        "The same rows are used throughout, so each drop is a paired difference. Nothing is refitted."
        + ("" if trials.is_named(study, "corruptions") else " `--only corruptions` draws more rows.")
    )
    return result


def _size(study: Study) -> int:
    inputs = study.samples.inputs
    affordable = int(BUDGET * len(inputs) / (len(inputs.corruptions()) * len(SEVERITIES)))
    size = MOST_ROWS if inputs.columns else min(max(affordable, FEWEST_ROWS), MOST_ROWS)
    return size * WHEN_NAMED if trials.is_named(study, "corruptions") else size


def _floor(trial: Trial) -> float | None:
    """The user's, else halfway down to a constant answer. None for a model with nothing to lose."""
    scorer, given = trial.study.scorer, trial.study.options.get("floor")
    if given is not None:
        return float(given)
    # A constant answer is perfect or null on one of these two, whatever the model.
    baseline = 0.0 if scorer.is_share and scorer.name in ("sensitivity", "specificity") else trial.baseline
    clean = trial.score(trial.clean)
    # A lead that chance could give would put the floor within noise of the clean score.
    ahead = all(scorer.sign * (end - baseline) > 0 for end in clean if end is not None)
    return (clean.value + baseline) / 2 if ahead else None


def _series(trial: Trial, name: str, predictions: list[Predictions], floor: float | None) -> Series:
    scorer, scores = trial.study.scorer, [*map(trial.score, predictions)]
    values = [scorer(trial.y, trial.clean), *(score.value for score in scores)]
    below = (step for step, value in enumerate(values) if floor is not None and scorer.sign * (value - floor) < 0)
    return Series(name, predictions, scores, [*map(trial.drop, predictions)], next(below, None))


def _record(trial: Trial, series: Series, keys: tuple[str, str], steps: Sequence[float], result: Result) -> None:
    metric, count = trial.study.scorer.name, len(trial)
    where: dict[str, Any] = {"model": trial.scoring.view.model.name, keys[0]: series.name}
    for step, score, drop in zip(steps, series.scores, series.drops, strict=True):
        at: dict[str, Any] = {**where, keys[1]: step}
        result.measure(metric, score, count, **at)
        result.measure(f"{metric}_drop", drop.estimate(), count, **at)
    if series.breaks is not None:
        result.measure("envelope", (0, *steps)[series.breaks], count, **where)


def _corrupt(trial: Trial, model: Model, result: Result) -> list[Exhibit]:
    study, scorer, inputs = trial.study, trial.study.scorer, trial.study.samples.inputs
    clean, floor, found = trial.score(trial.clean), _floor(trial), []
    result.measure(f"{scorer.name}_uncorrupted", clean, len(trial), model=model.name)
    if floor is not None:
        result.measure(f"{scorer.name}_floor", floor, len(trial), model=model.name)
    rows, severities = trial.rows.repeat(len(SEVERITIES)), np.tile(SEVERITIES, len(trial))
    for name in inputs.corruptions():
        changed = inputs.corrupted(rows, name, severities, study.seed, model.side)
        try:
            predictions = trial.rerun(changed)
        except (ValueError, TypeError) as error:
            if not inputs.columns:
                raise
            message = (
                f"{model.name} raises an error on rows with {_words(name)}, so it has no score for them. If such rows "
                "can occur, impute or reject them before the model."
            )
            said = [first_line(error.__cause__ or error)]  # it may quote a cell
            result.find("refused-input", "info", message, examples=said, model=model.name, corruption=name)
            continue
        found.append(_series(trial, name, predictions, floor))
        _record(trial, found[-1], ("corruption", "severity"), SEVERITIES, result)
    opening = about(study, model.name) + (scorer.title if len(study.models) > 1 else scorer.heading)
    if not found:
        result.summary.append(f"{opening} could not be measured: the model refuses every changed input.")
        return []
    overall = _overall(trial, [part for series in found for part in series.predictions])
    result.measure(f"{scorer.name}_corrupted", overall, len(trial), model=model.name)
    result.summary.append(
        f"{opening} goes from {number(clean.value)} to {overall} under corruption, on {len(trial):,} rows. "
        + _envelope(found, floor)
    )
    if floor is not None:
        _judge(trial, found, floor, result)
    amounts = inputs.corruptions()
    table: list[list[Cell]] = [
        [_words(series.name), *(score.value for score in series.scores), _limit(series, amounts[series.name], floor)]
        for series in found
    ]
    details: list[list[Cell]] = [
        [_words(series.name), step, amount, score, drop.estimate()]
        for series in found
        for step, amount, score, drop in zip(SEVERITIES, amounts[series.name], series.scores, series.drops, strict=True)
    ]
    caption = f"{scorer.heading} at each severity; it is {clean} on the same {len(trial):,} rows unchanged."
    return [
        _curves(trial, "Under corruption", "severity", SEVERITIES, found, floor),
        Table("The envelope", ["Corruption", *map(str, SEVERITIES), "Crosses the floor at"], table, caption),
        Table(
            "Each score, with its interval",
            ["Corruption", "Severity", "Amount", scorer.title, "Drop"],
            details,
            folded=True,
        ),
    ]


def _overall(trial: Trial, parts: list[Predictions]) -> Estimate:
    """The score of all the corrupted rows together. The versions of a row are left out as one."""
    scorer, source = trial.study.scorer, np.tile(np.arange(len(trial)), len(parts))
    units = trial.units.take(source)
    group = source if units.group is None else units.group
    spread = scorer.spread(trial.y[source], Predictions.concat(parts), Units(len(source), group, units.time))
    if scorer.is_share:
        return intervals.bounded(spread, scorer.support(trial.y))
    return spread.estimate() if scorer.function else intervals.skewed(spread, 1.0 if scorer.name == "r2" else None)


def _words(name: str) -> str:
    return name.upper() if name in STEPS else name.replace("-", " ")


def _limit(series: Series, amounts: Sequence[str], floor: float | None) -> str | None:
    if series.breaks is None:
        return None if floor is None else "none of them"
    return f"{series.breaks} ({amounts[series.breaks - 1]})" if series.breaks else "0 (unchanged)"


def _envelope(found: list[Series], floor: float | None) -> str:
    if floor is None:
        return "It does not clearly beat a constant answer, so it has no envelope."
    first = min((series.breaks for series in found if series.breaks is not None), default=None)
    if first is None:
        ends = [(score.low, score.high) for series in found for score in series.scores]
        sure = all(low is not None and high is not None and not low < floor < high for low, high in ends)
        return f"None takes it past the floor of {number(floor)}{'' if sure else ', though more rows might'}."
    if first == 0:
        return f"It misses the floor of {number(floor)} even unchanged."
    names = ", ".join(_words(series.name) for series in found if series.breaks == first)
    return f"It first crosses the floor of {number(floor)} at severity {first}: {names}."


def _judge(trial: Trial, found: list[Series], floor: float, result: Result) -> None:
    """Every model gives way to enough damage, so only a floor that the user set can make this a warning."""
    study, scorer, name = trial.study, trial.study.scorer, trial.scoring.view.model.name
    alpha, least = study.alpha / (len(found) * MILD), LEAST_SHORTFALL * scorer.scale(trial.y)
    amounts, weak, serious = study.samples.inputs.corruptions(), [], False
    for series in found:
        for step, (score, drop) in enumerate(zip(series.scores[:MILD], series.drops, strict=False)):
            if scorer.sign * (floor - score.value) > least and drop.above(0, alpha):
                weak.append(f"{number(score.value)} under {_words(series.name)} ({amounts[series.name][step]})")
                spread = scorer.spread(trial.y, series.predictions[step], trial.units)
                serious |= (-spread if scorer.sign > 0 else spread).above(-scorer.sign * floor, alpha)
                break
    if weak:
        message = (
            f"Mild changes take the {scorer.title} of {name} from {number(scorer(trial.y, trial.clean))} past the "
            f"floor of {number(floor)}: {', '.join(weak)}. If they occur in use, train on them or screen them out."
        )
        given = study.options.get("floor") is not None
        result.find("fragile", "warning" if serious and given else "info", message, model=name)


def _attack(trial: Trial, model: Model, result: Result) -> list[Exhibit]:
    study, scorer, scoring = trial.study, trial.study.scorer, trial.scoring
    clean, floor, found = trial.score(trial.clean), _floor(trial), []
    try:
        if not model.side:
            raise NoGradient("it is no network over pixels")
        for name in _attacks(study):
            view = attacks.attacked(
                scoring.view, scoring.predictors, trial.fold, trial.rows, STEPS[name], study.engine.cache
            )
            found.append(_series(trial, name, trial.predict(view, len(STRENGTHS)), floor))
    except NoGradient as reason:
        message = f"{model.name} was not attacked: {reason}. That does not show it to be robust."
        result.find("not-attacked", "info", message, model=model.name)
        return []
    for series in found:
        result.measure(scorer.name, clean, len(trial), model=model.name, attack=series.name, strength=0)
        _record(trial, series, ("attack", "strength"), STRENGTHS, result)
    said = " and ".join(f"{number(series.scores[1].value)} under {_words(series.name)}" for series in found)
    result.summary.append(
        f"{about(study, model.name)}With pixels moved by {STRENGTHS[1]}/255, {scorer.title} goes from "
        f"{number(clean.value)} to {said}."
    )
    return [_curves(trial, "Under attack", "strength, in levels of 255", STRENGTHS, found, floor)]


def _curves(
    trial: Trial, title: str, axis: str, steps: Sequence[float], found: list[Series], floor: float | None
) -> Curves:
    # More than a few bands would hide each other.
    banded = len(found) <= 3
    lines = [(_words(series.name), [trial.score(trial.clean), *series.scores]) for series in found]
    return Curves(
        title,
        axis,
        trial.study.scorer.title,
        [f"{step:g}" for step in (0, *steps)],
        [(name, scores if banded else [Estimate(score.value) for score in scores]) for name, scores in lines],
        [] if floor is None else [("floor", floor)],
        caption=f"On {len(trial):,} held-out rows.",
    )


def _gallery(study: Study, row: int, side: int | None) -> Gallery:
    inputs, steps, strips = study.samples.inputs, np.array(SEVERITIES), []
    for name, amounts in inputs.corruptions().items():
        changed = inputs.corrupted(np.full(len(steps), row), name, steps, study.seed, side)
        strips.append((_words(name), changed.examples(np.arange(len(steps)), amounts)))
    caption = f"One held-out row at severities 1 to 5. {inputs.amounts_note}".strip()
    return Gallery("What the corruptions look like", strips, caption)


CHECK = Check("corruptions", "distributions", needs, run)
