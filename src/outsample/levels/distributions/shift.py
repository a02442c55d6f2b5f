"""`shift`: whether the target differs from the source, how, and what the model scores there."""

import math
from dataclasses import replace

import numpy as np

from outsample.data.splits import UNKNOWN
from outsample.errors import listing
from outsample.exhibits import Estimate, Gallery, Intervals, Table, number
from outsample.learn import spaces
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.distributions import class_shares, target_faults
from outsample.levels.distributions.evidence import Evidence, gather, second_opinion
from outsample.results import Result
from outsample.stats import forecast, intervals, posterior, scores, two_sample
from outsample.stats.forecast import Forecast, Judge
from outsample.study import Study

NOTABLE_AUC = 0.6
NOVEL = 0.95  # a row is novel if it is more remote than this share of the held-out rows
MOST_BLIND = 0.5  # of the rows
# On the metric's scale, where 1 is the whole range.
NOTABLE_DROP, LARGE_DROP = 0.05, 0.2
WIDEST_MARGIN = 0.15


def needs(study: Study) -> str | None:
    if study.target is None:
        return "Pass new data with `--target DATA`. It needs no labels."
    return needs_scored_rows(study)


def run(study: Study) -> Result:
    result = Result("shift")
    target_faults.describe(study, result)
    second, why = second_opinion(study)
    for model in study.models:
        scoring = study.scoring(model)
        found = gather(study, scoring, second)
        y = study.samples.targets.y[found.held_out]
        judged = forecast.judge(study.scorer, y, study.rule.classes, found.old, found.new, found.pretrained, study.seed)
        expected = _estimate(study, scoring, found, judged, result)
        _compare(study, scoring, found, expected, result)
        _calibration(study, model.name, found, judged, result)
        if study.rule.task == "classification":
            class_shares.describe(study, model.name, found, judged, result)
        _difference(study, model.name, found, judged, result)
    judge = f"The second opinion is `{second.name}`" if second else f"{why}, so the model judges itself"
    result.notes.append(
        f"{judge}. The estimate uses no label of the target. Its interval allows for sampling and for the method's own "
        "error, but no method without labels can see that the same inputs now deserve other labels."
    )
    if study.target and study.samples.group is not None and study.target.samples.group is None:
        result.notes.append(
            "The target has no group column, so its intervals are too narrow if its rows come in groups."
        )
    return result


def _estimate(study: Study, scoring: Scoring, found: Evidence, judged: Judge, result: Result) -> Forecast:
    """The forecast of the user's metric, and for classes that of accuracy too, with their rivals."""
    name, y, count = scoring.view.model.name, study.samples.targets.y[found.held_out], len(found.rows)
    novel = max(float(np.mean(found.novelty > NOVEL)) - (1 - NOVEL), 0) / NOVEL
    scorers = {study.scorer.name: study.scorer}
    if study.rule.task != "regression":
        scorers.setdefault("accuracy", study.scorer.named("accuracy"))
    suspect = _maybe_trained_on(scoring) and forecast.memorised(study.scorer, y, found.old)
    forecasts = []
    for scorer in scorers.values():
        forecasts.append(forecast.forecast(scorer, y, found.old, found.new, judged, novel, study.seed, suspect))
        rivals = {"validation": scorer(scoring.y, scoring.predictions), **forecasts[-1].readings}
        if scorer.name == "accuracy" and study.rule.task == "classification":
            rivals |= _plain_rivals(y, found)
        result.measure(f"{scorer.name}_estimate", forecasts[-1].interval(), count, model=name)
        for method, value in rivals.items():
            result.measure(f"{scorer.name}_estimate", value, count, model=name, method=method)
    return forecasts[0]


def _maybe_trained_on(scoring: Scoring) -> bool:
    return scoring.own is not None and scoring.view.samples.split[scoring.rows[0]] == UNKNOWN


def _plain_rivals(y: np.ndarray, found: Evidence) -> dict[str, float]:
    old, new, rivals = found.old.model, found.new.model, {}
    if old.confidence is not None and new.confidence is not None:
        rivals["confidence"] = float(new.confidence.mean())
        rivals["atc"] = posterior.thresholded_confidence(old.confidence, old.predicted == y, new.confidence)
    if found.new.second is not None:
        rivals["agreement"] = float(np.mean(new.predicted == found.new.second.predicted))
    return rivals


def _compare(study: Study, scoring: Scoring, found: Evidence, expected: Forecast, result: Result) -> None:
    """The estimate beside the held-out score and, where the target has labels, the truth."""
    assert study.target
    scorer, name, target = study.scorer, scoring.view.model.name, study.target.samples
    before, estimate = scorer.estimate(scoring.y, scoring.predictions, scoring.units), expected.interval()
    labelled, scale = np.flatnonzero(target.targets.labelled), scorer.scale(scoring.y)
    truth = target.targets.y[labelled], found.predictions.take(labelled), target.units.take(labelled)
    actual = scorer.estimate(*truth) if len(labelled) else Estimate(math.nan)
    result.measure(scorer.name, actual, len(labelled), model=name, split="target")
    if len(labelled) and scorer.name != "accuracy" and study.rule.task != "regression":
        result.measure("accuracy", scorer.named("accuracy").estimate(*truth), len(labelled), model=name, split="target")

    bars = [("held-out rows", before), ("target, estimated without labels", estimate), ("target, measured", actual)]
    title = f"{about(study, name)}{scorer.heading} on the target"
    result.exhibits.append(Intervals(title, scorer.title, [bar for bar in bars if math.isfinite(bar[1].value)]))
    mine = (m for m in result.metrics if m.name.endswith("_estimate") and m.where.get("model") == name)
    rows = [[metric.where["method"], metric.name, metric.value] for metric in mine if "method" in metric.where]
    result.exhibits.append(
        Table(f"{about(study, name)}Rival estimates", ["Method", "Figure", "Value"], rows, folded=True)
    )

    measured = math.isfinite(actual.value)
    width = math.inf if estimate.low is None or estimate.high is None else estimate.high - estimate.low
    unsure = width > 2 * WIDEST_MARGIN * scale or expected.blind > MOST_BLIND
    said = (
        f"{'only guessed' if unsure else 'estimated'} at {estimate}" if math.isfinite(estimate.value) else "undefined"
    )
    said = f"{actual}" if measured and len(labelled) >= 0.9 * len(target) else said
    result.summary.append(
        f"{about(study, name)}{'on' if len(study.models) > 1 else 'On'} the target, {scorer.title} is {said}, against "
        f"{number(before.value)} {'on the source' if _maybe_trained_on(scoring) else 'held out'}."
    )
    if "if-memorised" in expected.readings and not measured:
        message = (
            f"The {scorer.title} of {name} on the target cannot be known: it does so well on the source that it may "
            "have been trained on those rows. Pass rows that it never saw, or mark them `test` in a split column."
        )
        result.find("estimate-uncertain", "info", message, model=name)
    elif unsure and not measured:
        message = (
            f"The {scorer.title} of {name} on the target cannot be known without labels: the rows are too few, or too "
            "far from the source, or the judges disagree. Label a random hundred of them, or pass a stronger "
            "`--second-opinion`."
        )
        result.find("estimate-uncertain", "info", message, model=name)

    if measured:
        drop = scorer.spread(scoring.y, scoring.predictions, scoring.units) - scorer.spread(*truth)
        drop = drop if scorer.sign > 0 else -drop
        result.measure(f"{scorer.name}_drop", drop.estimate(), len(labelled), model=name)
        if drop.value > NOTABLE_DROP * scale and drop.above(0, study.alpha / 2):
            message = (
                f"The {scorer.title} of {name} goes from {number(before.value)} on held-out rows to {actual} on the "
                f"{len(labelled):,} labelled rows of the target. Retrain with rows like these."
            )
            large = drop.above(LARGE_DROP * scale, 0.025)
            result.find("accuracy-drop", "error" if large else "warning", message, model=name)
            return
    # Labels that are too few, or only the earliest, do not overrule the estimate.
    if len(labelled) < 0.9 * len(target) or not measured:
        _, low, high = expected.interval(study.alpha / 2)
        best, loss = high if scorer.sign > 0 else low, scorer.sign * (before.value - estimate.value)
        if best is not None and loss > NOTABLE_DROP * scale and scorer.sign * (before.value - best) > 0:
            message = (
                f"The {scorer.title} of {name} is likely to go from {number(before.value)} on held-out rows to "
                f"{estimate} on the target. Label some of its rows to confirm that, and retrain with them."
            )
            result.find("accuracy-drop", "warning", message, model=name)


def _calibration(study: Study, name: str, found: Evidence, judged: Judge, result: Result) -> None:
    assert study.target
    targets, said = study.target.samples.targets, found.new.model
    if said.confidence is None or found.predictions.confidence is None:
        return
    right = (judged.blend * (said.predicted[:, None] == np.arange(study.rule.classes))).sum(axis=1)
    errors = {"estimated without labels": scores.calibration_error(right, said.confidence)}
    result.measure("calibration_error_estimate", errors["estimated without labels"], len(right), model=name)
    if targets.labelled.any():
        hits = (found.predictions.predicted == targets.y)[targets.labelled]
        errors["measured"] = scores.calibration_error(hits, found.predictions.confidence[targets.labelled])
        result.measure("calibration_error", errors["measured"], len(hits), model=name, split="target")
    old = found.old.model
    assert old.confidence is not None
    before = scores.calibration_error(old.predicted == study.samples.targets.y[found.held_out], old.confidence)
    rows = [["held-out rows", float(old.confidence.mean()), before]]
    rows += [[f"target, {how}", float(said.confidence.mean()), error] for how, error in errors.items()]
    title = f"{about(study, name)}Is its confidence still earned?"
    result.exhibits.append(Table(title, ["Rows", "Mean confidence", "Calibration error"], rows))  # type: ignore[arg-type]


def _difference(study: Study, name: str, found: Evidence, judged: Judge, result: Result) -> None:
    """Two-sample tests on the inputs and on the outputs, and where the difference lies."""
    assert study.target
    old, new, target, count = found.old, found.new, study.target.samples, len(found.rows)
    outputs = np.vstack([spaces.of_outputs(side.model, study.rule.task, study.rule.classes) for side in (old, new)])
    features = {"inputs": np.vstack([old.features, new.features])} if found.has_inputs else {}
    features["outputs"] = two_sample.kernel_features(outputs, study.seed)
    tests = {space: two_sample.separate(x, old.units, new.units, study.seed) for space, x in features.items()}
    for space, test in tests.items():
        result.measure("shift_auc", test.auc.estimate(0, 1), count, model=name, space=space)
    first = next(iter(tests.values()))
    result.measure("shift_auc", first.auc.estimate(0, 1), count, model=name)
    novel = intervals.share(found.novelty > NOVEL, new.units)
    if found.has_inputs:
        result.measure("novel_share", novel, count, model=name)
    moved = _columns(study, name, found, result)

    differing = {space: test.auc for space, test in tests.items() if test.auc.above(0.5, study.alpha / len(tests))}
    if not differing:
        if any(finding.code == "label-shift" and finding.where["model"] == name for finding in result.findings):
            result.summary[-1] += " The class shares have moved."
        else:
            result.summary[-1] += " No shift is seen." if first.auc.known else " Too few rows to test for shift."
        return
    space = max(differing, key=lambda space: differing[space].value)
    how = ["Mostly the class shares have changed."] * (judged.explained > 0.5)
    how += [f"The columns that moved most are {listing(moved)}."] * bool(moved)
    if novel.value > 2 * (1 - NOVEL):
        how.append(f"{novel.value:.0%} of its rows are unlike the training rows, against {1 - NOVEL:.0%} held out.")
    notable = differing[space].value > NOTABLE_AUC
    message = (
        f"For {name}, the target's {space} can be told from those of held-out rows "
        f"(AUC {number(differing[space].value)}, where 0.5 is chance). {' '.join([*how, ''])}Go by the figure for the "
        "target, not by the test score."
    )
    order = found.rows[np.argsort(-tests[space].moved, kind="stable")]
    result.find(
        "shift", "warning" if notable else "info", message, examples=map(str, target.ids[order[:10]]), model=name
    )
    result.summary[-1] += f" The {space} have shifted{'' if notable else ' a little'}."
    strips = [
        ("The target's rows that moved most", target.examples(order[:6])),
        ("Those that moved least", target.examples(order[::-1][:6])),
        ("Held-out rows of the source", study.samples.examples(study.sample(found.held_out, 6))),
    ]
    result.exhibits.append(Gallery(f"{about(study, name)}What changed", strips))


def _columns(study: Study, name: str, found: Evidence, result: Result) -> list[str]:
    """Each column's distance, and the few that stand out."""
    assert study.target
    if not study.samples.inputs.columns:
        return []
    old, new = study.samples.inputs.features(found.held_out), study.target.samples.inputs.features(found.rows)
    distances = sorted(((spaces.column_distance(old[c], new[c]), c) for c in old), key=lambda pair: -pair[0])
    for distance, column in distances:
        result.measure("column_shift", distance, len(new), model=name, column=column)
    caption = "0 is no change and 1 is no overlap: the largest share of rows by which the two distributions differ."
    rows = [[column, distance] for distance, column in distances[:30]]
    table = Table(f"{about(study, name)}Columns that moved", ["Column", "Distance"], rows, caption)
    result.exhibits.append(replace(table, folded=len(rows) > 12))
    chance = 1.63 * math.sqrt(1 / len(old) + 1 / len(new))  # Kolmogorov and Smirnov's 1% level
    return [column for distance, column in distances[:3] if distance > max(chance, distances[0][0] / 2)]


CHECK = Check("shift", "distributions", needs, run, leading=True)
