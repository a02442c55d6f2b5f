"""`incremental`: what adding classes in stages, without the old rows, costs a head on the frozen embedding."""

import numpy as np

from outsample.data.splits import UNKNOWN, Fold
from outsample.errors import listing
from outsample.exhibits import Cell, Curves, Estimate, Table, number
from outsample.learn.scoring import given_fold
from outsample.levels.check import Check, about
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import incremental, intervals
from outsample.stats.few_shot import unit
from outsample.study import Study

STAGES, FEWEST_CLASSES = 5, 3
MOST_ROWS = 3000  # to fit on, and as many to score
NOTABLE_LOSS = 0.05
HEADLINE = "ridge"


def _fold(study: Study) -> Fold:
    """The data's own split, else a seeded one, of the classes that are on both sides of it."""
    samples, y = study.samples, study.samples.targets.y
    fold = given_fold(samples, samples.everything)
    if not len(fold.test) or (samples.split == UNKNOWN).all():
        rows = fold.train if len(fold.train) else fold.test
        parts = samples.constraints(rows).holdout(study.seed)[:1] if len(rows) else []
        fold = next((Fold(rows[train], rows[test]) for train, test in parts), Fold(rows[:0], rows[:0]))
    fold = Fold(*(study.sample(rows[np.isin(y[rows], y[fold.train])], MOST_ROWS) for rows in fold))
    both = np.intersect1d(y[fold.train], y[fold.test])
    return Fold(*(rows[np.isin(y[rows], both)] for rows in fold))


def needs(study: Study) -> str | None:
    targets = study.samples.targets
    if targets.task != "classification":
        return f"It needs one class for each row, and this is a {targets.task} task."
    if not any(model.card.layers for model in study.models):
        return "It needs a network's layers. Pass a network, or `embeddings:NAME`, as `--model`."
    if len(np.unique(targets.y[_fold(study).test])) < FEWEST_CLASSES:
        return f"It needs {FEWEST_CLASSES} classes that have both training and test rows. Give data with more."
    return None


def run(study: Study) -> Result:
    result, fold, targets = Result("incremental"), _fold(study), study.samples.targets
    order = np.random.default_rng(study.seed).permutation(np.unique(targets.y[fold.train]))
    stages = np.array_split(order, min(STAGES, len(order) - 1))
    for model in study.models:
        if model.card.layers:
            _follow(study, model, fold, stages, result)
    arrivals: list[list[Cell]] = [
        [now, listing(targets.classes[c] for c in codes)] for now, codes in enumerate(stages, 1)
    ]
    result.exhibits.append(Table("The order of arrival", ["Stage", "Classes"], arrivals, folded=True))
    result.notes.append(
        f"Heads are fitted on the last layer, on {len(fold.train):,} training rows, and scored on {len(fold.test):,} "
        "others. Only joint training keeps old rows. Forgetting is how far accuracy on a stage's classes falls between "
        "that stage and the last; part of it is just that there are more classes to confuse, as joint training shows. "
        "Intervals cover new rows, for this seeded order of classes. A network that was trained on these classes "
        "would do worse on new ones."
    )
    return result


def _follow(study: Study, model: Model, fold: Fold, stages: list[np.ndarray], result: Result) -> None:
    view, name, units = study.view(model), model.name, study.samples.units.take(fold.test)
    stage_of = np.zeros(len(study.samples.targets.classes), int)
    for now, codes in enumerate(stages):
        stage_of[codes] = now
    view.compute(np.concatenate(fold))
    x, held = (view.embeddings(model.card.layers[-1], rows) for rows in fold)
    y, truth = (study.samples.targets.y[rows] for rows in fold)
    centre = x[stage_of[y] == 0].mean(axis=0)  # later stages are not known yet
    x, held, arrival = unit(x - centre), unit(held - centre), stage_of[truth]
    hits: dict[str, list[np.ndarray]] = {}
    for heads in incremental.heads(x, y, stage_of[y], study.seed):
        for method, head in heads.items():
            hits.setdefault(method, []).append(head.predict(held) == truth)

    old, curves = np.flatnonzero(arrival < len(stages) - 1), dict[str, list[Estimate]]()
    table: list[list[Cell]] = []
    for method, right in hits.items():
        for now, found in enumerate(right):
            rows = np.flatnonzero(arrival <= now)
            curves.setdefault(method, []).append(intervals.share(found[rows], units.take(rows)))
            result.measure(
                "incremental_accuracy", curves[method][-1], len(rows), model=name, method=method, stage=now + 1
            )
        lost = np.array(right, float)[arrival[old], old] - right[-1][old]
        # A row that is right at the end was nearly always right at first, so the loss is in effect a share.
        spread = intervals.mean(lost, units.take(old))
        forgetting = intervals.bounded(spread, len(old)) if lost.min() >= 0 else spread.estimate(-1, 1)
        for where in [{"method": method}, *[{}] * (method == HEADLINE)]:
            result.measure("incremental_accuracy", curves[method][-1], len(truth), oracle=False, model=name, **where)
            result.measure("forgetting", forgetting, len(old), oracle=False, model=name, **where)
        table.append([method, curves[method][-1], forgetting])

    final, prefix = {method: curve[-1] for method, curve in curves.items()}, about(study, name)
    known = np.cumsum([len(codes) for codes in stages]).tolist()
    result.summary.append(
        f"{prefix}After {known[-1]} classes in {len(stages)} stages, accuracy is {final[HEADLINE]} with ridge, "
        f"{number(final['naive'].value)} updated naively and {number(final['joint'].value)} trained jointly."
    )
    result.exhibits += [
        Curves(f"{prefix}As classes arrive", "classes so far", "accuracy", list(map(str, known)), list(curves.items())),
        Table(f"{prefix}After the last stage", ["Head", "Accuracy", "Forgetting"], table),
    ]
    lead = intervals.mean(hits[HEADLINE][-1].astype(float) - hits["naive"][-1], units)
    if lead.value >= NOTABLE_LOSS and lead.above(0, 0.025):
        message = (
            f"A head on {name} that trains on new classes alone ends {lead.estimate()} in accuracy below a ridge head, "
            "which needs no old rows either. To add classes that way, use `outsample fit NEW --model PREDICTOR`."
        )
        result.find("forgetting", "info", message, model=name)


CHECK = Check("incremental", "tasks", needs, run)
