"""`cross-validation`: the score out of fold under each way of splitting, and whether more data would help."""

import math
from dataclasses import dataclass, replace

import numpy as np

from outsample.data import schemes
from outsample.data.schemes import Scheme
from outsample.data.splits import FOLDS, TEST, TRAIN, Fold
from outsample.errors import first_line
from outsample.exhibits import Curves, Estimate, Intervals, number
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.models import frames
from outsample.results import Result
from outsample.stats.intervals import Spread
from outsample.study import Study

FEWEST_ROWS = 2 * FOLDS
# Fits dominate the cost, which grows with the rows, the classes and a probe's width.
MOST_ROWS, ALWAYS_ROWS, MOST_PROBED_VALUES = 50_000, 5_000, 10**7
CURVE_SHARES, CURVE_TEST_ROWS, FEWEST_CURVE_ROWS = (1 / 8, 1 / 4, 1 / 2), 2_000, 30
# On the metric's scale, where 1 is the whole range.
FLATTERY, NOTABLE_GAIN = 0.03, 0.01

WORDS = {"random": "at random", "group": "by group", "space": "by region", "time": "forward in time"}
NEW = {"group": "a new group", "space": "a new place", "time": "the future"}


@dataclass(frozen=True)
class Validated:
    scheme: Scheme
    scoring: Scoring
    score: Estimate


class RefitError(Exception):
    """The user's estimator fails on some fold, which is no reason to lose the other checks."""


def needs(study: Study) -> str | None:
    reasons = [_obstacle(study, study.scoring(model)) for model in study.models]
    return reasons[0] if all(reasons) else needs_scored_rows(study)


def _obstacle(study: Study, scoring: Scoring) -> str | None:
    model = scoring.view.model
    if scoring.learner is None and model.card.layers:
        return f"The own head of {model.name} cannot be refitted. Pass `--head probe` to cross-validate a probe."
    if scoring.learner is None:
        return f"{model.name} cannot be refitted. Pass a scikit-learn estimator or `embeddings:NAME` as `--model`."
    if frames.is_frozen(model.estimator()):
        return f"{model.name} has a frozen part, which would keep what it learnt of each fold. Pass it unfrozen."
    if len(_usable(study, scoring)) < FEWEST_ROWS:
        return f"Cross-validation needs at least {FEWEST_ROWS} rows outside the test split. Give more."
    return None


def _usable(study: Study, scoring: Scoring) -> np.ndarray:
    """A given test split stays out, so that nothing tuned in a fold, or by the user on these figures, has seen it."""
    split = study.samples.split[scoring.pool]
    return scoring.pool[split != TEST] if (split == TRAIN).any() else scoring.pool


def run(study: Study) -> Result:
    result, reasons = Result("cross-validation"), []
    for model in study.models:
        scoring = study.scoring(model)
        if reason := _obstacle(study, scoring):
            reasons.append(reason)
            continue
        try:
            _validate(study, scoring, result)
        except RefitError as error:
            reasons.append(str(error))
    if not result.metrics:
        return Result(result.check, status="skipped", reason=reasons[0])
    result.summary += reasons
    result.notes.append(
        f"Each figure pools the out-of-fold predictions of up to {FOLDS} fits, and exact copies share a fold. "
        "Intervals cover the choice of rows, groups, regions or stretches of time, not the luck of the fits."
    )
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _validate(study: Study, scoring: Scoring, result: Result) -> None:
    scorer, name, usable = study.scorer, scoring.view.model.name, _usable(study, scoring)
    rows = schemes.thinned(study.samples, usable, _most_rows(study, scoring), study.seed)
    done = []
    for scheme in schemes.schemes(study.samples, rows, study.seed):
        fitted = _out_of_fold(scoring, scheme.folds)
        score = scorer.estimate(fitted.y, fitted.predictions, scheme.units.take(fitted.rows))
        done += [Validated(scheme, fitted, score)] * math.isfinite(score.value)
    if not done:
        raise RefitError(f"The {scorer.title} of {name} is undefined out of fold. Give more rows, or more varied ones.")
    for one in done:
        result.measure("cv_score", one.score, len(one.scoring.rows), model=name, scheme=one.scheme.name)
    loosest, strictest = done[0], done[-1]
    result.measure("cv_score", strictest.score, len(strictest.scoring.rows), model=name)
    if len(done) > 1:
        bars = [(WORDS[one.scheme.name], one.score) for one in done]
        caption = "Each scheme also keeps apart what those above it do. The last is the headline."
        result.exhibits.append(Intervals(f"{about(study, name)}How the split matters", scorer.title, bars, (), caption))

    slope, outlook = _learning_curve(study, strictest, result)
    flatters = loosest.scheme.name == "random" and _flattery(study, scoring, done, slope, result)
    title = about(study, name) + scorer.title if len(study.models) > 1 else scorer.heading
    said = f"{title}{', refitted,' * bool(scoring.own)} is {strictest.score} {WORDS[strictest.scheme.name]}"
    if len(done) > 1:
        said += f" and {number(loosest.score.value)} {WORDS[loosest.scheme.name]}"
    elif strictest.scheme.name == "random":
        said = said.removesuffix(WORDS["random"]) + "out of fold"
    result.summary.append(f"{said}{': a random split flatters it' * flatters}. {outlook}".strip())
    result.notes += _caveats(study, scoring, done, len(rows), len(usable))


def _most_rows(study: Study, scoring: Scoring) -> int:
    assert scoring.learner
    most = 2 * MOST_ROWS // max(len(study.seen), 2)
    if scoring.learner.layer:
        most = min(most, MOST_PROBED_VALUES // scoring.learner.features(scoring.view, scoring.rows[:1]).shape[1])
    return max(most, ALWAYS_ROWS)


def _out_of_fold(scoring: Scoring, folds: list[Fold]) -> Scoring:
    parts = zip((p for fold in folds for p in fold), (p for fold in scoring.folds for p in fold), strict=False)
    if scoring.own is None and len(folds) == len(scoring.folds) and all(np.array_equal(*pair) for pair in parts):
        return scoring
    assert scoring.learner
    fitted = replace(scoring, own=None, folds=folds, invented=True)
    try:
        _ = fitted.predictions
    except Exception as error:
        if scoring.learner.is_default:
            raise
        raise RefitError(
            f"{scoring.view.model.name} fails when refitted on a fold: {first_line(error.__cause__ or error)}. "
            "Pass an estimator that can be fitted on any subset of the rows."
        ) from error
    del fitted.predictors  # forests are large, and only their predictions are needed
    return fitted


def _lead(study: Study, scheme: Scheme, first: Scoring, second: Scoring) -> Spread:
    """How much better the first is, on the rows that both score."""
    rows, here, there = np.intersect1d(first.rows, second.rows, return_indices=True)
    y, units = study.samples.targets.y[rows], scheme.units.take(rows)
    return study.scorer.advantage(y, first.predictions.take(here), second.predictions.take(there), units)


def _training_rows(folds: list[Fold]) -> np.ndarray:
    return np.array([len(fold.train) for fold in folds])


def _flattery(study: Study, scoring: Scoring, done: list[Validated], slope: float, result: Result) -> bool:
    """Whether a random split scores higher than a stricter one, by more than its larger training sets explain."""
    scorer, name, (random, *stricter) = study.scorer, scoring.view.model.name, done
    least, flattered = FLATTERY * scorer.scale(random.scoring.y), []
    for one in stricter:
        lead = _lead(study, one.scheme, random.scoring, one.scoring)
        result.measure("cv_optimism", lead.estimate(), len(one.scoring.rows), model=name, scheme=one.scheme.name)
        doublings = np.log2(_training_rows(random.scheme.folds).mean() / _training_rows(one.scheme.folds)).mean()
        explained = max(slope, 0) * max(doublings, 0)
        if lead.value - explained > least and lead.above(explained, 0.025):
            careless = schemes.ignores(study.samples, scoring.folds[0], one.scheme.name)
            flattered.append((careless and lead.above(explained, study.alpha / len(stricter)), one))
    if not flattered:
        return False
    grave, one = max(flattered[::-1], key=lambda pair: pair[0])
    # Where the headline score already keeps these rows apart, nothing is left to mend, and no gate should trip.
    advice = (
        "The split behind the `score` check mixes them too: make one with `outsample split`."
        if grave
        else "Never choose or tune a model on a random split of these rows."
    )
    message = (
        f"A random split flatters {name}: {scorer.title} is {number(random.score.value)} at random but "
        f"{number(one.score.value)} {WORDS[one.scheme.name]}, which is what to expect of {NEW[one.scheme.name]}. "
        f"Related rows land on both sides. {advice}"
    )
    result.find("random-split-flatters", "warning" if grave else "info", message, model=name, scheme=one.scheme.name)
    return True


def _learning_curve(study: Study, full: Validated, result: Result) -> tuple[float, str]:
    """What a doubling of the training rows gains on average, and a sentence on whether more would help."""
    scorer, scheme, name = study.scorer, full.scheme, full.scoring.view.model.name
    folds = scheme.folds
    if scheme.units.independent:  # enough rows are enough, whereas every group and every period counts
        tested = np.cumsum([len(fold.test) for fold in folds[::-1]])
        folds = folds[-1 - int(np.searchsorted(tested, CURVE_TEST_ROWS)) :]
    size, fits = _training_rows(folds).mean(), {}
    for share in CURVE_SHARES:
        if share * size >= max(FEWEST_CURVE_ROWS, 2 * len(study.seen)):
            smaller = [Fold(schemes.shrunk(study.samples, scheme, f.train, share, study.seed), f.test) for f in folds]
            try:
                fits[share] = _out_of_fold(full.scoring, smaller)
            except RefitError:
                continue  # too few rows for this estimator
    if not fits:
        return 0.0, ""
    rows = next(iter(fits.values())).rows
    y, units = study.samples.targets.y[rows], scheme.units.take(rows)
    answers = {share: fit.predictions for share, fit in fits.items()}
    answers[1.0] = full.scoring.predictions.take(np.arange(-len(rows), 0))
    curve = {round(share * size): scorer.estimate(y, found, units) for share, found in answers.items()}
    for count, score in curve.items():
        result.measure("learning_curve", score, len(rows), model=name, rows=count)
    title, caption = f"{about(study, name)}Would more data help?", f"Split {WORDS[scheme.name]}."
    series = [("out of fold", list(curve.values()))]
    result.exhibits.append(Curves(title, "training rows", scorer.title, list(curve), series, (), (), True, caption))

    slope = scorer.sign * (scorer(y, answers[1.0]) - scorer(y, answers[min(fits)])) / -math.log2(min(fits))
    if 0.5 not in fits:
        return slope, ""
    gain, least = scorer.advantage(y, answers[1.0], answers[0.5], units), NOTABLE_GAIN * scorer.scale(y)
    result.measure("doubling_gain", gain.estimate(), len(rows), model=name)
    if gain.value > least and gain.above(0, 0.025):
        return slope, f"More data would help: the last doubling gained {number(gain.value)}."
    if (-gain).above(-2 * least, 0.025):
        return slope, "More of the same data would help little."
    return slope, ""


def _caveats(study: Study, scoring: Scoring, done: list[Validated], used: int, usable: int) -> list[str]:
    model, ran, samples = scoring.view.model, {one.scheme.name for one in done}, study.samples
    notes = []
    if scoring.own:
        notes.append(f"{model.name} came fitted. These figures are of fresh copies with its settings, refitted.")
    if frames.is_search(model.estimator()):
        notes.append(
            f"The search in {model.name} is nested: it runs afresh in each fold, on that fold's training rows alone."
        )
    if usable < len(scoring.pool):
        notes.append(f"The {len(scoring.pool) - usable:,} test rows take no part.")
    if used < usable:
        notes.append(
            f"To save time, a seeded sample of {used:,} of the {usable:,} rows is used. A model fitted on all of them "
            "may score higher, and a random split may flatter it more."
        )
    if "time" in ran:
        notes.append(f"Time is cut into {FOLDS + 1} stretches, and each but the first is predicted from those before.")
    for scheme, given in (("group", samples.group), ("space", samples.coordinates), ("time", samples.time)):
        if given is not None and scheme not in ran:
            notes.append(f"The rows are too much alike to be split {WORDS[scheme]}.")
    return notes


CHECK = Check("cross-validation", "samples", needs, run)
