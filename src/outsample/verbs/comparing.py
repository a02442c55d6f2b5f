"""From two runs to a report of their differences, B less A."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.errors import InputError, listing
from outsample.exhibits import Cell, Estimate, Intervals, Table, number
from outsample.learn.metric import built_in, choose_scorer
from outsample.report import Report, folder
from outsample.results import Result, of_class
from outsample.stats import intervals
from outsample.stats.intervals import Spread
from outsample.stats.scorer import Scorer
from outsample.verbs import reporting, setup
from outsample.verbs.runs import Paired, Run, pair

ALPHA = 0.05  # two-sided, so that a regression is exactly a 95% interval that lies on the wrong side of 0
# On the metric's scale, where 1 is the whole range.
LEAST_DROP, GRAVE_DROP, LEAST_CLASS_DROP = 0.005, 0.05, 0.05
LEAST_SHARED, MOST_RELABELLED = 0.5, 0.2
MOST_SHOWN, MOST_EXAMPLES = 300, 10


def run(options: Mapping[str, Any]) -> Report:
    setup.check_common(options)
    for given in (options["run_a"], options["run_b"]):
        if isinstance(given, str | os.PathLike) and options["out"] is not None and _same(given, options["out"]):
            raise InputError(f"--out would replace the run in {given}. Choose another folder.")
    setup.claim_out(options)
    a, b = Run.open(options["run_a"], "A"), Run.open(options["run_b"], "B")
    result, tables, whose, config = Result("compare"), [], [], reporting.config(options)
    models = _models(a, b, options)
    for model_a, model_b in models:
        paired = pair(a, b, model_a, model_b)
        scorer = _scorer(a, b, paired, options)
        opening = f"{model_b}: " * (len(models) > 1)
        rows = _rows(a, b, model_a, model_b, paired)
        _overall(scorer, paired, rows, ALPHA / len(models), opening, result, model_b)
        _classes(scorer, paired, ALPHA / len(models), opening, result, model_b)
        _coverage(a.said(model_a).count(), b.said(model_b).count(), b, paired, result, model_b)
        tables.append(rows)
        whose.append(
            f"A is {model_a} ({a.name}) and B is {model_b} ({b.name}), on {len(rows):,} rows that both scored."
        )
        config |= {} if scorer.function else {"metric": scorer.name}
    _unseen(a, b, result)
    result.files[folder.ROWS_NAME] = pd.concat(tables, ignore_index=True)
    result.notes.append(
        "Rows are paired by content. Intervals are 95%, for these two fitted models on new rows, groups or stretches "
        "of time from the same source. They leave out the luck of training: another seed gives another model."
    )
    facts = [
        (letter, [("Run", one.name), ("Data", one.document["title"]), *(("Score", s) for s in one.document["whose"])])
        for letter, one in (("A", a), ("B", b))
    ]
    report = Report("compare", f"{b.name} against {a.name}", config, reporting.versions(), whose, facts, [result])
    return reporting.finish(report, options)


def _same(first: Any, second: Any) -> bool:
    return Path(first).expanduser().resolve() == Path(second).expanduser().resolve()


def _models(a: Run, b: Run, options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each model against its namesake; where there is none, each of B's against A's only one."""
    olds, news = a.choose(options["model_a"]), b.choose(options["model_b"])
    if len(olds) == 1:
        return [(olds[0], new) for new in news]
    if namesakes := [(name, name) for name in news if name in olds]:
        return namesakes
    raise InputError(f"{a.name} has the models {listing(olds)}. Choose one with --model-a.")


def _scorer(a: Run, b: Run, paired: Paired, options: Mapping[str, Any]) -> Scorer:
    metric, positive = options["metric"], options["positive"]
    if metric is None:
        metric = a.config["metric"]
        # A run folder may come from anyone, so code that it names is never run unasked.
        if metric.startswith("<") or built_in(metric) is None:
            raise InputError(f"{a.name} was scored by your own function, {metric}. Pass it, or another, as --metric.")
    positive = a.config.get("positive") if positive is None else positive
    scorer = choose_scorer(paired.targets, np.arange(paired.units.n), metric, positive)
    for one, predictions in ((a, paired.before), (b, paired.after)):
        if not scorer.accepts(predictions):
            raise InputError(
                f"{scorer.heading} needs class scores, and {one.name} holds none. Choose another --metric, or audit a "
                "model that gives probabilities with this one."
            )
    return scorer


def _rows(a: Run, b: Run, model_a: str, model_b: str, paired: Paired) -> pd.DataFrame:
    y, old, new = paired.targets.y, paired.before.predicted, paired.after.predicted
    cells = {
        "id": b.rows["id"].iloc[paired.b],
        "id_a": a.rows["id"].iloc[paired.a],
        **{name: b.rows[name].iloc[paired.b] for name in ("hash", "split", "label")},
        "prediction_a": a.said(model_a).iloc[paired.a],
        "prediction_b": b.said(model_b).iloc[paired.b],
    }
    frame = pd.DataFrame({name: column.to_numpy() for name, column in cells.items()}).assign(model=model_b)
    if paired.targets.task == "regression":
        return frame.assign(error_change=np.abs(new - y) - np.abs(old - y))
    was, now = ((said == y).reshape(len(y), -1).all(axis=1) for said in (old, new))
    return frame.assign(change=np.where(was == now, "same", np.where(now, "fixed", "broken")))


def _difference(scorer: Scorer, lead: Spread) -> Estimate:
    limit = 1.0 if scorer.is_share else math.inf
    return (lead if scorer.sign > 0 else -lead).estimate(-limit, limit)


def _overall(
    scorer: Scorer, paired: Paired, rows: pd.DataFrame, alpha: float, opening: str, result: Result, model: str
) -> None:
    y, units, count = paired.targets.y, paired.units, len(rows)
    old, new = (scorer.estimate(y, predictions, units) for predictions in (paired.before, paired.after))
    lead = scorer.advantage(y, paired.after, paired.before, units)
    if not math.isfinite(lead.value):
        raise InputError(f"{scorer.heading} is undefined on the {count:,} shared rows. Choose another --metric.")
    if scorer.name == "accuracy" and not scorer.function:
        # Where few rows change, their variance is too small: allow for one more (Agresti and Min, 2005).
        lead = replace(lead, error=math.hypot(lead.error, 1 / count))
    difference = _difference(scorer, lead)
    result.measure(f"{scorer.name}_difference", difference, count, model=model)
    result.measure(scorer.name, old, count, model=model, run="A")
    result.measure(scorer.name, new, count, model=model, run="B")
    result.measure("shared_rows", count, count, model=model)
    worse, better = (-lead).above(0, alpha / 2), lead.above(0, alpha / 2)
    verdict = "B is worse" if worse else "B is better" if better else "No clear difference"
    said = f"{scorer.title} goes from {number(old.value)} to {number(new.value)}, a change of {difference}"
    result.summary.append(f"{opening}{verdict if lead.known else 'Too little to judge by'}: {said}.")
    if "change" in rows:
        fixed, broken = (rows["id"][rows["change"] == change] for change in ("fixed", "broken"))
        result.measure("rows_fixed", len(fixed), count, model=model)
        result.measure("rows_broken", len(broken), count, model=model)
        result.summary[-1] += f" B fixes {len(fixed):,} rows and breaks {len(broken):,}."
    else:
        broken = rows.nlargest(MOST_EXAMPLES, "error_change")["id"]

    scale = scorer.scale(y)
    if worse and -lead.value >= LEAST_DROP * scale:
        message = f"{opening}B is worse than A: {said}. Keep A, or start from the rows listed in `rows.parquet`."
        severity = "error" if -lead.value >= GRAVE_DROP * scale else "warning"
        result.find("regression", severity, message, examples=map(str, broken[:MOST_EXAMPLES]), model=model)  # type: ignore[arg-type]
    elif not lead.known:
        message = (
            f"{opening}The difference has no interval, so no regression can be found: it rests on fewer than five "
            "independent rows or groups, or on a single row of some class. Test on more."
        )
        # A gate must not pass a large drop only because it could not test it.
        result.find("small-test", "warning" if -lead.value >= GRAVE_DROP * scale else "info", message, model=model)
    caption = "The two intervals may overlap where the paired difference is clear."
    result.exhibits += [
        Intervals(f"{opening}B less A", f"change in {scorer.title}", [("paired", difference)], [("no change", 0.0)]),
        Intervals(f"{opening}{scorer.heading} on the shared rows", scorer.title, [("A", old), ("B", new)], (), caption),
    ]


def _classes(scorer: Scorer, paired: Paired, alpha: float, opening: str, result: Result, model: str) -> None:
    """Each class by its share of right answers, and each of several labels by the metric itself."""
    targets, y, units = paired.targets, paired.targets.y, paired.units
    each = scorer if targets.task == "multilabel" and scorer.is_share else scorer.named("accuracy")
    found = []
    for code, name in enumerate(targets.classes):
        if targets.task == "multilabel":
            one, truth, count = each.of_label(0), y[:, [code]], int(y[:, code].sum())
            old, new = paired.before.label(code), paired.after.label(code)
            found.append((name, count, one(truth, old), one(truth, new), one.advantage(truth, new, old, units)))
        elif len(rows := np.flatnonzero(y == code)):
            was, now = (said.predicted[rows] == code for said in (paired.before, paired.after))
            lead = intervals.mean(now.astype(float) - was, units.take(rows))
            found.append((name, len(rows), float(was.mean()), float(now.mean()), lead))
    found = sorted((item for item in found if math.isfinite(item[-1].value)), key=lambda item: item[-1].value)
    table: list[list[Cell]] = []
    for name, count, before, after, lead in found:
        result.measure(f"{each.name}_difference", _difference(each, lead), count, model=model, **of_class(name))
        table.append([name, count, before, after, _difference(each, lead)])
    if table:
        titles = ["Class", "Rows", f"{each.heading} of A", f"{each.heading} of B", "B less A"]
        result.exhibits.append(
            Table(f"{opening}Each class, worst first", titles, table[:MOST_SHOWN], "", len(table) > 20)
        )
    fallen = [
        item for item in found if -item[-1].value >= LEAST_CLASS_DROP and (-item[-1]).above(0, alpha / len(found))
    ]
    if fallen:
        name, _, before, after, _ = fallen[0]
        message = (
            f"{opening}B is worse on {listing((item[0] for item in fallen), 5)}: the {each.title} of {name!r} falls "
            f"from {number(before)} to {number(after)}. Check that this is a trade you accept."
        )
        result.find("class-regression", "info", message, model=model)


def _coverage(scored_a: int, scored_b: int, b: Run, paired: Paired, result: Result, model: str) -> None:
    count, relabelled = len(paired.b), len(paired.relabelled)
    result.measure("relabelled_rows", relabelled, count + relabelled, model=model)
    if relabelled:
        message = (
            f"{relabelled:,} of the {count + relabelled:,} shared rows have another label in B than in A, and are "
            "left out. To include them, audit both models with the same labels."
        )
        ids = map(str, b.rows["id"].iloc[paired.relabelled[:MOST_EXAMPLES]])
        many = relabelled > MOST_RELABELLED * (count + relabelled)
        result.find("labels-differ", "warning" if many else "info", message, examples=ids, model=model)
    if count + relabelled < LEAST_SHARED * max(scored_a, scored_b):
        message = (
            f"A scored {scored_a:,} rows and B {scored_b:,}, but only {count + relabelled:,} are shared, so these "
            "figures differ from the runs' own. Give both the same `split` column."
        )
        result.find("few-shared-rows", "info", message, model=model)


def _unseen(a: Run, b: Run, result: Result) -> None:
    figures: dict[str, list[list[Cell]]] = {}
    for letter, one in (("A", a), ("B", b)):
        for metric in one.document["metrics"]:
            if metric["check"] == "unseen" and metric["where"].keys() <= {"model"} and not metric["oracle"]:
                value = Estimate(metric["value"], metric["low"], metric["high"])
                figures.setdefault(metric["name"], []).append([letter, metric["where"].get("model", ""), value])
    rows = [[name, *row] for name, found in figures.items() if found[0][0] != found[-1][0] for row in found]
    if rows:
        caption = "As each run reported them. They are not paired, may rest on different classes, and trip no gate."
        result.exhibits.append(Table("Unseen classes, unpaired", ["Metric", "Run", "Model", "Value"], rows, caption))
