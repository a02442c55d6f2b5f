"""Part of `concepts`: whether the layers, the mistakes and the unseen classes follow a hierarchy."""

import numpy as np

from outsample.data.hierarchy import Hierarchy, read_hierarchy
from outsample.errors import listing
from outsample.exhibits import Cell, Curves, Estimate, Table, number
from outsample.levels.check import about, needs_scored_rows
from outsample.levels.fresh import fresh_rows, of_each_class
from outsample.levels.scopes import parents
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import classwise, intervals
from outsample.stats.readout import unit
from outsample.study import Study

MOST_CLASSES, ROWS_OF_CLASS, SHOWN_MISTAKES = 150, 50, 10


def needs(study: Study) -> str | None:
    if (task := study.samples.targets.task) != "classification":
        return f"A hierarchy needs one class for each row, and this is a {task} task."
    hierarchy = read_hierarchy(study.options["hierarchy"], study.samples)
    names = [study.samples.targets.classes[code] for code in study.sample(_placed(study, hierarchy), MOST_CLASSES)]
    if len(np.unique(hierarchy.steps(names))) < 3:
        return "In `--hierarchy` all the classes are equally far apart. Give some of them a parent of their own."
    layered = any(model.card.layers for model in study.models) and len(_centre_rows(study, hierarchy))
    return None if layered else needs_scored_rows(study)


def describe(study: Study, result: Result) -> None:
    hierarchy, classes = read_hierarchy(study.options["hierarchy"], study.samples), study.samples.targets.classes
    rows, plan = _centre_rows(study, hierarchy), parents.plan(study, hierarchy)
    for model in study.models:
        if model.card.layers and plan:
            parents.describe(study, model, hierarchy, plan, result)
        if model.card.layers and len(rows):
            _geometry(study, model, hierarchy, rows, result)
        if study.scoring(model).folds:
            _mistakes(study, model, hierarchy, result)
    if any(model.card.layers for model in study.models):
        parents.remark(study, plan, result)
    result.notes.append(
        "Agreement is the share of triples of classes in which the one that is nearer in the hierarchy also has the "
        "nearer centre. Its interval covers other classes under these parents, and each p comes from shuffling the "
        "classes' places. A mistake's severity is the number of links from the class to the answer: 2 between siblings."
    )
    if not any(map(hierarchy.parents, classes)):
        message = (
            "No relation in `--hierarchy` gives a class a parent, so its links count for distance alone. A file of "
            "three columns is read as subject, relation, object: write `is_a` between a class and its parent."
        )
        result.find("no-parents", "info", message)
    if lacking := [name for name, known in zip(classes, hierarchy.knows(classes), strict=True) if not known]:
        message = f"These classes are not in the hierarchy, and are left out of its figures: {listing(lacking)}."
        result.find("unplaced-class", "info", message)


def _placed(study: Study, hierarchy: Hierarchy) -> np.ndarray:
    return np.flatnonzero(hierarchy.knows(study.samples.targets.classes))


def _centre_rows(study: Study, hierarchy: Hierarchy) -> np.ndarray:
    """None at all unless they are of three classes."""
    rows, y = fresh_rows(study), study.samples.targets.y
    codes = study.sample(np.intersect1d(y[rows], _placed(study, hierarchy)), MOST_CLASSES)
    return of_each_class(study, rows[np.isin(y[rows], codes)], ROWS_OF_CLASS) if len(codes) > 2 else rows[:0]


def _geometry(study: Study, model: Model, hierarchy: Hierarchy, rows: np.ndarray, result: Result) -> None:
    codes, y = np.unique(study.samples.targets.y[rows], return_inverse=True)
    steps, found = hierarchy.steps([study.samples.targets.classes[code] for code in codes]), []
    for layer in model.card.layers:
        centres = classwise.means(unit(study.view(model).embeddings(layer, rows)), y)
        distances = -classwise.cosines(centres, centres).round(9)
        found.append(intervals.bounded(classwise.agreement(distances, steps), len(codes)))
        result.measure("hierarchy_agreement", found[-1], len(codes), model=model.name, layer=layer)
    if np.isnan(found[-1].value):
        result.summary.append(f"{about(study, model.name)}The held-out classes are all equally far apart.")
        return
    p, prefix = classwise.agreement_p_value(distances, steps, study.seed), about(study, model.name)
    for name, figure in (("", found[-1]), ("_chance", 0.5), ("_p_value", p)):
        result.measure(f"hierarchy_agreement{name}", figure, len(codes), model=model.name)
    result.summary.append(
        f"{prefix}The last layer's agreement with the hierarchy is {found[-1]}; chance is 0.500 (p = {number(p)})."
    )
    if len(found) > 1:
        title, series = f"{prefix}Does each layer follow the hierarchy?", [("agreement", found)]
        result.exhibits.append(Curves(title, "layer", "agreement", model.card.layers, series, [("chance", 0.5)]))


def _mistakes(study: Study, model: Model, hierarchy: Hierarchy, result: Result) -> None:
    scoring, prefix = study.scoring(model), about(study, model.name)
    names = np.array([*study.samples.targets.classes, *scoring.other_outputs], object)
    y, said, known = scoring.y, scoring.predictions.predicted, hierarchy.knows(names.tolist())
    wrong = np.flatnonzero((y != said) & known[y] & known[said])
    if outside := np.count_nonzero(y != said) - len(wrong):
        result.notes.append(f"{prefix}{outside:,} mistakes involve a class outside the hierarchy, and are left out.")
    if not len(wrong):
        result.summary.append(f"{prefix}It makes no mistake between the classes of the hierarchy.")
        return
    answers = np.union1d(study.samples.targets.y[scoring.pool], said)
    answers = answers[known[answers]]
    true, taken = np.searchsorted(answers, y[wrong]), np.searchsorted(answers, said[wrong])
    steps, siblings = hierarchy.steps(names[answers].tolist()), hierarchy.siblings(names[answers].tolist())
    units = scoring.units.take(wrong)

    def chance(matrix: np.ndarray) -> float:
        return float(matrix.sum(axis=1)[true].mean() / (len(answers) - 1))

    severity = _severity(steps[true, taken], steps, units)
    result.measure("mistake_severity", severity, len(wrong), model=model.name)
    result.measure("mistake_severity_chance", chance(steps), len(wrong), model=model.name)
    sentence = (
        f"{prefix}Its {len(wrong):,} mistakes are {severity} links off, against {number(chance(steps))} at random"
    )
    if siblings.any():
        near = intervals.share(siblings[true, taken], units)
        result.measure("mistakes_within_parent", near, len(wrong), model=model.name)
        result.measure("mistakes_within_parent_chance", chance(siblings), len(wrong), model=model.name)
        sentence += f"; {near.value:.0%} stay under the right parent, against {chance(siblings):.0%}"
    result.summary.append(sentence + ".")
    pairs, counts = np.unique(np.column_stack([true, taken]), axis=0, return_counts=True)
    links = steps[pairs[:, 0], pairs[:, 1]]
    table: list[list[Cell]] = [
        [*names[answers[pairs[at]]], int(links[at]), int(counts[at])]
        for at in np.lexsort((-counts, -links))[:SHOWN_MISTAKES]
    ]
    result.exhibits.append(Table(f"{prefix}The severest mistakes", ["Class", "Taken for", "Links", "Rows"], table))


def _severity(links: np.ndarray, steps: np.ndarray, units: intervals.Units) -> Estimate:
    """As a share of the possible range, so that mistakes which are all alike still have an interval."""
    least = steps[steps > 0].min(initial=steps.max())
    span = steps.max() - least or 1
    share = intervals.bounded(intervals.mean((links - least) / span, units), len(links))
    return Estimate(*(None if end is None else float(least + span * end) for end in share))  # type: ignore[arg-type]
