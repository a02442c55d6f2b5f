"""`score`: the user's metric on held-out rows, beside the trivial baselines and the training score."""

import math

import numpy as np

from outsample.data.splits import UNKNOWN
from outsample.errors import listing
from outsample.exhibits import Estimate, Intervals, number
from outsample.learn.baselines import TITLES, baselines
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.samples import breakdown, gaps, ranking
from outsample.results import Result
from outsample.stats.scores import OF_CLASSES, Predictions
from outsample.study import Study

# Sizes are on the metric's scale, where 1 is the whole range.
WIDEST_MARGIN = 0.05
CLEAR_LEAD = 0.1  # a lead this large over a baseline is no cause for a warning, even where too few rows prove it
GOOD_AUC = 0.7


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
            message = f"{result.summary[-1]} They need more than one class or value."
            result.find("undefined-score", "warning", message, model=name)
            continue
        trivial = _against_baselines(study, scoring, score, result)
        references |= {f"{method} baseline": value for method, value in trivial.items()}
        bars.append((name if len(study.models) > 1 else "held-out rows", score))
        bars += [
            (f"{about(study, name)}{rows} rows", found) for rows, found in gaps.measure(study, scoring, trivial, result)
        ]
        _size(study, scoring, score, result)
        _coverage(study, scoring, result)
        breakdown.describe(study, scoring, result)
    result.exhibits.insert(0, Intervals(study.scorer.heading, study.scorer.title, bars, list(references.items())))
    if len(study.models) > 1:
        ranking.rank(study, result)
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
    if scoring.left_out:
        message = f"{name} was fitted or chosen on {scoring.left_out:,} of these rows, so the score leaves them out."
        result.find("fitted-rows", "info", message, model=name)
    if scoring.own and samples.split[0] == UNKNOWN and not scoring.view.model.knows_its_rows:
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
        said = f" The {outside:,} rows of unseen classes ({listing(left, 5)}) are not scored."
        result.summary[-1] += "" if any(said in earlier for earlier in result.summary) else said


CHECK = Check("score", "samples", needs_scored_rows, run, leading=True)
