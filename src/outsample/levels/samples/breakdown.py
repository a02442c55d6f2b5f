"""Part of the `score` check: the other metrics, each class, calibration, confusions and mistakes."""

import numpy as np

from outsample.exhibits import Cell, Curves, Estimate, Exhibit, Gallery, Table, Tabs
from outsample.learn.scoring import Scoring
from outsample.results import Result, of_class
from outsample.stats import intervals, scores
from outsample.study import Study

MOST_SHOWN = 300
MOST_CONFUSIONS = 10


def describe(study: Study, scoring: Scoring, result: Result) -> None:
    task = study.samples.targets.task
    exhibits: list[Exhibit] = [_other_metrics(study, scoring, result)]
    if task == "multilabel":
        exhibits.append(_labels(study, scoring, result))
    elif task == "classification":
        exhibits += [
            _classes(study, scoring, result),
            *_confusions(study, scoring, result),
            *_calibration(scoring, result),
        ]
    if len(study.models) == 1:
        result.exhibits += exhibits
        return
    earlier = result.exhibits.pop() if result.exhibits else Tabs("Each model in detail", [])
    assert isinstance(earlier, Tabs)
    result.exhibits.append(Tabs(earlier.title, [*earlier.tabs, (scoring.view.model.name, exhibits)]))


def _other_metrics(study: Study, scoring: Scoring, result: Result) -> Table:
    scorer, name, y = study.scorer, scoring.view.model.name, scoring.y
    one_label = scorer.task == "multilabel" or scorer.positive is not None
    names = (
        scores.OF_NUMBERS if scorer.task == "regression" else scores.OF_ONE_LABEL if one_label else scores.OF_CLASSES
    )
    rows: list[list[Cell]] = []
    for other in map(scorer.named, names):
        if other.name != scorer.name and other.accepts(scoring.predictions):
            figure = other.estimate(y, scoring.predictions, scoring.units)
            result.measure(other.name, figure, len(y), model=name)
            rows.append([other.title, _cell(figure)])
    caption = ""
    if scorer.task == "multilabel":
        exact = intervals.share((y == scoring.predictions.predicted).all(axis=1), scoring.units)
        result.measure("subset_accuracy", exact, len(y), model=name)
        rows.append(["all of a row's labels right", exact])
        caption = "Each is the mean over the labels."
    elif scorer.positive is not None:
        caption = f"The positive class is {study.samples.targets.classes[scorer.positive]!r}."
    return Table("Other metrics", ["Metric", "Value"], rows, caption)


def _cell(figure: Estimate) -> Cell:
    return None if np.isnan(figure.value) else figure


def _labels(study: Study, scoring: Scoring, result: Result) -> Table:
    name, y = scoring.view.model.name, scoring.y
    wanted = [study.scorer.name] * study.scorer.is_share + ["auc", "average_precision", "sensitivity", "specificity"]
    scorers = [
        scorer for scorer in map(study.scorer.named, dict.fromkeys(wanted)) if scorer.accepts(scoring.predictions)
    ]
    rows: list[list[Cell]] = []
    for code, label in enumerate(study.samples.targets.classes):
        one = scoring.predictions.label(code)
        figures = [scorer.of_label(0).estimate(y[:, [code]], one, scoring.units) for scorer in scorers]
        for scorer, figure in zip(scorers, figures, strict=True):
            result.measure(scorer.name, figure, len(y), model=name, **of_class(label))
        rows.append([label, int(y[:, code].sum()), *map(_cell, figures)])
    caption = "A label with no positive row among those scored has no figure, and is left out of the means."
    return Table(
        "Each label", ["Label", "Positives", *(scorer.title for scorer in scorers)], rows[:MOST_SHOWN], caption
    )


def _classes(study: Study, scoring: Scoring, result: Result) -> Table:
    scorer, name, y, predicted = study.scorer, scoring.view.model.name, scoring.y, scoring.predictions.predicted
    f1s, rows = scores.f1s(y, predicted), []
    for code in np.unique(y):
        label, mine, called = (
            study.samples.targets.classes[code],
            np.flatnonzero(y == code),
            np.flatnonzero(predicted == code),
        )
        where = {"model": name, **of_class(label)}
        recall = intervals.share(predicted[mine] == code, scoring.units.take(mine))
        precision = intervals.share(y[called] == code, scoring.units.take(called))
        result.measure("accuracy", recall, len(mine), **where)
        result.measure("precision", precision, len(called), **where)
        result.measure("f1", f1s[code], len(mine), **where)
        if scorer.is_share and scorer.name not in scores.OF_CLASSES:
            result.measure(scorer.name, scorer.of_label(code)(y, scoring.predictions), len(mine), **where)
        rows.append((label, len(mine), recall, _cell(precision), float(f1s[code])))
    rows.sort(key=lambda row: row[2].value)
    columns = ["Class", "Rows", "Accuracy (recall)", "Precision", "F1"]
    return Table("Each class, worst first", columns, rows[:MOST_SHOWN], folded=len(rows) > 12)


def _confusions(study: Study, scoring: Scoring, result: Result) -> list[Exhibit]:
    """Those that take the largest share of a class, among the most frequent."""
    y, predictions = scoring.y, scoring.predictions
    wrong = np.flatnonzero(y != predictions.predicted)
    if not len(wrong):
        return []
    names, width = [*study.samples.targets.classes, *scoring.other_outputs], int(predictions.predicted.max()) + 1
    pairs, counts = np.unique(y[wrong] * width + predictions.predicted[wrong], return_counts=True)
    sizes = np.bincount(y)
    rows: list[list[Cell]] = []
    strips, said = [], set()
    for index in np.argsort(-(counts**2) / sizes[pairs // width], kind="stable")[:MOST_CONFUSIONS]:
        true, taken = divmod(int(pairs[index]), width)
        if (names[true], names[taken]) in said:  # a head may give two outputs one name
            continue
        said.add((names[true], names[taken]))
        share, where = counts[index] / sizes[true], {**of_class(names[true]), "predicted": names[taken]}
        result.measure("confusion", share, sizes[true], model=scoring.view.model.name, **where)
        rows.append([names[true], names[taken], int(counts[index]), float(share)])
        these = wrong[(y[wrong] == true) & (predictions.predicted[wrong] == taken)]
        if predictions.confidence is not None:
            these = these[np.argsort(-predictions.confidence[these], kind="stable")]
        strips.append((f"{names[true]}, taken for {names[taken]}", scoring.rows[these[:6]]))
    table = Table("The confusions that matter", ["Class", "Taken for", "Rows", "Share of the class"], rows)
    if study.samples.inputs.kind == "table":
        return [table]
    return [
        table,
        Gallery("Its most confident mistakes", [(title, study.samples.examples(found)) for title, found in strips[:4]]),
    ]


def _calibration(scoring: Scoring, result: Result) -> list[Exhibit]:
    confidence, hits = scoring.predictions.confidence, scoring.y == scoring.predictions.predicted
    if confidence is None:
        return []
    error = scores.calibration_error(hits, confidence)
    result.measure("calibration_error", error, len(hits), model=scoring.view.model.name)
    which = np.minimum((confidence * 10).astype(int), 9)
    bins = [rows for rows in (np.flatnonzero(which == index) for index in range(10)) if len(rows) >= 10]
    if len(bins) < 3:
        return []
    claimed = [round(float(confidence[rows].mean()), 3) for rows in bins]
    series = [
        ("accuracy", [intervals.share(hits[rows], scoring.units.take(rows)) for rows in bins]),
        ("if calibrated", [Estimate(value) for value in claimed]),
    ]
    caption = f"Calibration error {error:.3f}: the mean distance between confidence and accuracy, over 15 bins."
    return [Curves("Is its confidence earned?", "confidence", "accuracy", claimed, series, caption=caption)]
