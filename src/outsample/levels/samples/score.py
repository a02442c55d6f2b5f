"""`score`: the user's metric on held-out rows, beside the trivial baselines and the training score."""

import math

import numpy as np

from outsample.data.splits import TEST, UNKNOWN, VALIDATION
from outsample.errors import listing
from outsample.exhibits import Estimate, Intervals, Table, number
from outsample.learn.baselines import TITLES, baselines
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.samples import breakdown
from outsample.results import Result
from outsample.stats.intervals import Spread
from outsample.stats.scorer import Scorer, perfect
from outsample.stats.scores import OF_CLASSES, Predictions
from outsample.study import Study

# Sizes are on the metric's scale, where 1 is the whole range.
WIDEST_MARGIN = 0.05
CLEAR_LEAD = 0.1  # a lead this large over a baseline is no cause for a warning, even where too few rows prove it
NOTABLE_GAP, LARGE_GAP = 0.05, 0.1
UNDERFIT = 0.25  # of the way from the baseline to a perfect score
GOOD_AUC = 0.7
MOST_TRAINING_ROWS = 2000


def run(study: Study) -> Result:
    result = Result("score")
    bars: list[tuple[str, Estimate]] = []
    references: dict[str, float] = {}
    for model in study.models:
        scoring, name = study.scoring(model), model.name
        score = study.scorer.estimate(scoring.y, scoring.predictions, scoring.units)
        result.measure(study.scorer.name, score, len(scoring.rows), model=name)
        if math.isnan(score.value):
            result.summary.append(f"{about(study, name)}{study.scorer.title} is undefined on the scored rows.")
            result.find(
                "undefined-score",
                "warning",
                f"{result.summary[-1]} They need more than one class or value.",
                model=name,
            )
            continue
        trivial = _against_baselines(study, scoring, score, result)
        references |= {f"{method} baseline": value for method, value in trivial.items()}
        bars.append((name if len(study.models) > 1 else "held-out rows", score))
        bars += [(f"{about(study, name)}{rows} rows", found) for rows, found in _gaps(study, scoring, trivial, result)]
        _size(study, scoring, score, result)
        _coverage(study, scoring, result)
        breakdown.describe(study, scoring, result)
    result.exhibits.insert(0, Intervals(study.scorer.heading, study.scorer.title, bars, list(references.items())))
    if len(study.models) > 1:
        _rank(study, result)
    units = study.samples.units
    resampled = " and ".join(
        ["whole groups"] * (units.group is not None) + ["stretches of time"] * (units.time is not None)
    )
    result.notes.append(
        f"Intervals are 95%, for the same fitted model on new {resampled or 'rows'} from the same source."
    )
    if study.scorer.function:
        given = (
            "probabilities" if study.scorer.needs_scores else "predictions; a parameter `y_score` gets probabilities"
        )
        better = "Higher" if study.scorer.sign > 0 else "Lower"
        result.notes.append(f"`{study.scorer.name}` is given the model's {given}. {better} is taken as better.")
    return result


def _against_baselines(study: Study, scoring: Scoring, score: Estimate, result: Result) -> dict[str, float]:
    scorer, name, y = study.scorer, scoring.view.model.name, scoring.y
    rivals = baselines(scoring)
    values = {method: scorer(y, predictions) for method, predictions in rivals.items()}
    best = max(values, key=lambda method: scorer.sign * values[method])
    for method, value in values.items():
        result.measure(f"{scorer.name}_baseline", value, len(y), model=name, method=method)
    result.measure(f"{scorer.name}_baseline", values[best], len(y), model=name)
    of_one = scorer.is_share and scorer.positive is not None and scorer.name not in OF_CLASSES
    scope = f" for {study.samples.targets.classes[scorer.positive or 0]!r}" if of_one else ""
    scope += ", as the mean over labels," * (scorer.is_share and scorer.task == "multilabel")
    scope += " of the probe" * (scoring.own is None and scoring.view.model.card.head is not None)
    title = about(study, name) + scorer.title if len(study.models) > 1 else scorer.heading
    result.summary.append(f"{title}{scope} is {score}; {TITLES[best]} gives {number(values[best])}.")
    _judge_lead(study, scoring, rivals, result)
    return values


def _judge_lead(study: Study, scoring: Scoring, rivals: dict[str, Predictions], result: Result) -> None:
    scorer, name, y, predictions = study.scorer, scoring.view.model.name, scoring.y, scoring.predictions
    if scorer.is_share and scorer.name in ("sensitivity", "specificity"):
        scorer = scorer.named("balanced_accuracy")  # a constant answer is perfect on one of the two
    leads = {method: scorer.advantage(y, predictions, rival, scoring.units) for method, rival in rivals.items()}
    method = min(leads, key=lambda method: leads[method].value)
    lead = leads[method]
    if lead.above(0, 0.025) if lead.known else lead.value > 0:
        return
    said = (
        f"{TITLES[method]} ({scorer.title} {number(scorer(y, predictions))} against "
        f"{number(scorer(y, rivals[method]))})"
    )
    cuts = predictions.scores is not None and scorer.is_share and not scorer.needs_scores and method != "last"
    auc = scorer.named("auc").estimate(y, predictions, scoring.units) if cuts else Estimate(0.0)
    ranks = auc.value > GOOD_AUC and (auc.low or 0) > 0.5
    advice = (
        f"Its AUC is {number(auc.value)}, so try another `--threshold`." if ranks else "Do not rely on it as it is."
    )
    if ranks and study.rule.threshold is None and (predictions.predicted != rivals[method].predicted).any():
        result.find(
            "poor-threshold", "info", f"As it decides now, {name} is not shown to beat {said}. {advice}", model=name
        )
    elif lead.value >= CLEAR_LEAD * scorer.scale(y):
        message = f"Too few rows are scored to show that {name} beats {said}. Test on more."
        result.find("below-baseline", "info", message, model=name)
    else:
        result.find("below-baseline", "warning", f"{name} does not beat {said}. {advice}", model=name)


def gap_rows(study: Study, scoring: Scoring, rows: np.ndarray) -> np.ndarray:
    """Those of the training or validation rows that a gap is measured on."""
    rows = scoring.view.model.covers(study.samples, rows)
    return study.sample(rows, MOST_TRAINING_ROWS if scoring.own and scoring.view.precision else 10 * MOST_TRAINING_ROWS)


def _gaps(study: Study, scoring: Scoring, trivial: dict[str, float], result: Result) -> list[tuple[str, Estimate]]:
    """The scores on training and validation rows, and how far above the test score they are."""
    scorer, samples, name = study.scorer, study.samples, scoring.view.model.name
    held_out = scorer.spread(scoring.y, scoring.predictions, scoring.units)
    tested = samples.split[scoring.rows[0]] == TEST and not scoring.invented
    validation = scoring.pool[samples.split[scoring.pool] == VALIDATION] if tested else scoring.pool[:0]
    bars = []
    for split, rows, metric in (("train", scoring.folds[0].train, "gap"), ("validation", validation, "validation_gap")):
        if not len(rows := gap_rows(study, scoring, rows)):
            continue
        y, predictions, units = (
            samples.targets.y[rows],
            scoring.predictors[0].predict(scoring.view, rows),
            samples.units.take(rows),
        )
        score = scorer.estimate(y, predictions, units)
        gap = scorer.spread(y, predictions, units) - held_out
        result.measure(scorer.name, score, len(rows), model=name, split=split)
        result.measure(metric, gap.estimate(), len(rows), model=name)
        if math.isnan(score.value):
            continue
        bars.append(("training" if split == "train" else split, score))
        optimism = gap if scorer.sign > 0 else -gap
        said = (
            f"{scorer.title} is {number(score.value)} on its {bars[-1][0]} rows and {number(held_out.value)} on "
            "the held-out ones"
        )
        if split == "train":
            _judge_fit(study, scoring, optimism, score.value, next(iter(trivial.values())), said, result)
        elif optimism.value > NOTABLE_GAP * scorer.scale(scoring.y) and optimism.above(0, study.alpha):
            message = f"For {name}, {said}. Choices made on the validation rows flatter them: quote the test figure."
            result.find("selection-gap", "warning", message, model=name)
    return bars


def _judge_fit(
    study: Study, scoring: Scoring, optimism: Spread, trained: float, baseline: float, said: str, result: Result
) -> None:
    scorer, name, y = study.scorer, scoring.view.model.name, scoring.y
    learnt, scale = scorer.sign * (trained - baseline), scorer.scale(y)
    if optimism.value > NOTABLE_GAP * scale and optimism.above(0, study.alpha):
        # Forests and boosting fit their training rows far better than new ones, and are sound all the same.
        ours = scoring.own is None and scoring.learner is not None and scoring.learner.is_default
        serious = not ours and optimism.value > max(LARGE_GAP * scale, learnt / 2)
        advice = "Most of what it learnt does not carry over. " if serious else ""
        message = f"For {name}, {said}. {advice}More rows or stronger regularisation would narrow the gap."
        result.find("overfit", "warning" if serious else "info", message, model=name)
    room = scorer.sign * (scorer(y, perfect(scorer.task, y, len(study.samples.targets.classes))) - baseline)
    if learnt < UNDERFIT * room:
        message = (
            f"For {name}, {said}, against {number(baseline)} for a constant answer. It fits even its training rows "
            "poorly: try a larger model, longer training or more telling inputs."
        )
        result.find("underfit", "info", message, model=name)


def _size(study: Study, scoring: Scoring, score: Estimate, result: Result) -> None:
    name, count = scoring.view.model.name, len(scoring.rows)
    if score.low is None or score.high is None:
        message = (
            f"The score of {name} has no interval: it rests on fewer than five independent rows or groups, or on a "
            "single row of some class. Test on more."
        )
        result.find("small-test", "info", message, model=name)
        return
    margin, wanted = (score.high - score.low) / 2, WIDEST_MARGIN * study.scorer.scale(scoring.y)
    if margin > wanted > 0:
        needed = math.ceil(count * (margin / wanted) ** 2)
        result.measure("rows_needed", needed, count, model=name)
        more = "" if scoring.units.group is None else ", from as many more groups,"
        message = (
            f"{count:,} scored rows fix the {study.scorer.title} of {name} only to ±{number(margin)}. "
            f"About {needed:,}{more} would fix it to ±{number(wanted)}."
        )
        result.find("small-test", "info", message, model=name)


def _coverage(study: Study, scoring: Scoring, result: Result) -> None:
    """What the score leaves out, or may wrongly include."""
    samples, name = study.samples, scoring.view.model.name
    if scoring.own and samples.split[0] == UNKNOWN:
        message = (
            f"{name} came fitted and the data has no split, so all {len(scoring.rows):,} rows are scored and there is "
            "no gap. If it was trained on any of them, the score flatters it: add a `split` column or pass "
            "`--test FILE`."
        )
        result.find("unknown-training-rows", "info", message, model=name)
    missed = study.unscored_labels
    if scoring.own and samples.targets.task == "classification":
        missed = [samples.targets.classes[code] for code in study.seen[~scoring.own.match.knows(study.seen)]]
    if missed:
        message = (
            f"{name} has no output called {listing(missed)}, so the score leaves that out. If only the spelling "
            "differs, name the outputs with `--classes FILE`."
        )
        result.find("unmatched-labels", "warning", message, model=name)
    outside = len(samples) - len(scoring.pool)
    if outside and samples.targets.task == "classification":
        left = [
            samples.targets.classes[code] for code in np.setdiff1d(samples.targets.y, samples.targets.y[scoring.pool])
        ]
        result.summary[-1] += f" The {outside:,} rows of unseen classes ({listing(left, 5)}) are not scored."


def _is_published(scoring: Scoring) -> bool:
    head = scoring.view.model.card.head
    return head is not None and head.general


def _rank(study: Study, result: Result) -> None:
    """Each model against the best, on the rows that all of them are scored on."""
    scorer: Scorer = study.scorer
    scorings = [study.scoring(model) for model in study.models]
    if any(scoring.invented for scoring in scorings):
        # Those rows were held out from what outsample fitted, but perhaps not from a model that came fitted.
        scorings = [scoring for scoring in scorings if scoring.invented or _is_published(scoring)]
        if len(scorings) < len(study.models):
            result.notes.append("Models that came fitted are not ranked: they may have been trained on these rows.")
    shared = scorings[0].rows
    for scoring in scorings:
        shared = np.intersect1d(shared, scoring.rows)
    if not len(shared) or len(scorings) < 2:
        return
    y, units = study.samples.targets.y[shared], study.samples.units.take(shared)
    answers = {
        s.view.model.name: s.predictions.take(np.intersect1d(shared, s.rows, return_indices=True)[2]) for s in scorings
    }
    best, *others = sorted(answers, key=lambda name: -scorer.sign * scorer(y, answers[name]))
    rows: list[list] = [[best, scorer(y, answers[best]), None]]
    for name in others:
        lead = scorer.advantage(y, answers[name], answers[best], units)
        difference = (lead if scorer.sign > 0 else -lead).estimate()
        result.measure(f"{scorer.name}_difference", difference, len(y), model=name, versus=best)
        rows.append([name, scorer(y, answers[name]), difference])
    caption = f"On the {len(y):,} rows that every model is scored on. An interval that includes 0 shows no difference."
    result.exhibits.insert(
        1, Table("Ranking", ["Model", scorer.title, "Paired difference from the best"], rows, caption)
    )


CHECK = Check("score", "samples", needs_scored_rows, run)
