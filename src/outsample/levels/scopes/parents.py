"""Part of `concepts`: whether the rows of an unseen class land under its parent."""

from dataclasses import dataclass

import numpy as np

from outsample.data.hierarchy import Hierarchy
from outsample.errors import listing
from outsample.exhibits import Cell, Curves, Table, number
from outsample.levels.check import about
from outsample.levels.fresh import covered, fresh_rows, of_each_class
from outsample.models.base import Model
from outsample.results import Result, of_class
from outsample.stats import classwise
from outsample.stats.halves import with_copies
from outsample.stats.readout import unit
from outsample.study import Study

ROWS_OF_CENTRE, ROWS_OF_CLASS, MOST_CLASSES = 50, 200, 100


@dataclass(frozen=True)
class Plan:
    """Classes are positions in `codes`."""

    codes: np.ndarray
    siblings: np.ndarray
    landmarks: np.ndarray  # the classes whose centres a row can land on; never on that of its own
    scored: np.ndarray
    orphans: np.ndarray  # unseen, with no sibling among the landmarks
    in_turn: bool  # the unseen classes are each other's landmarks
    centre_rows: np.ndarray
    rows: np.ndarray


def plan(study: Study, hierarchy: Hierarchy) -> Plan | None:
    targets, every, fresh = study.samples.targets, covered(study, study.samples.everything), fresh_rows(study)
    codes = np.intersect1d(targets.y[every], np.flatnonzero([bool(hierarchy.parents(n)) for n in targets.classes]))
    siblings = hierarchy.siblings([targets.classes[code] for code in codes])
    new = np.isin(codes, study.unseen.classes)
    unseen = np.flatnonzero(new & np.isin(codes, targets.y[fresh]))
    for in_turn, landmarks in ((False, np.flatnonzero(~new)), (True, np.arange(len(codes)))):
        kin = siblings[np.ix_(unseen, landmarks)].sum(axis=1)
        if kin.any():
            scored = study.sample(unseen[kin > 0], MOST_CLASSES)
            centre_rows = of_each_class(study, every[np.isin(targets.y[every], codes[landmarks])], ROWS_OF_CENTRE)
            rows = of_each_class(study, fresh[np.isin(targets.y[fresh], codes[scored])], ROWS_OF_CLASS)
            return Plan(codes, siblings, landmarks, scored, unseen[kin == 0], in_turn, centre_rows, rows)
    return None


def describe(study: Study, model: Model, hierarchy: Hierarchy, plan: Plan, result: Result) -> None:
    samples, view, prefix = study.samples, study.view(model), about(study, model.name)
    y, landmark = (np.unique(samples.targets.y[r], return_inverse=True)[1] for r in (plan.rows, plan.centre_rows))
    units = with_copies(samples.units.take(plan.rows), samples.inputs.copy_keys()[plan.rows])
    own, kin = plan.scored[:, None] == plan.landmarks, plan.siblings[np.ix_(plan.scored, plan.landmarks)]
    view.compute(np.union1d(plan.rows, plan.centre_rows))
    names, found, count = [samples.targets.classes[code] for code in plan.codes], [], len(plan.rows)
    families = np.unique([min(hierarchy.parents(names[place])) for place in plan.scored], return_inverse=True)[1]
    for layer in model.card.layers:
        centres = classwise.means(unit(view.embeddings(layer, plan.centre_rows)), landmark)
        nearness = classwise.cosines(unit(view.embeddings(layer, plan.rows)), centres)
        landed = np.where(own[y], -np.inf, nearness).argmax(axis=1)
        found.append(classwise.accuracy(kin[y, landed], y, units, families))
        result.measure("parent_accuracy", found[-1].others, count, model=model.name, layer=layer)

    shares = classwise.means(landed[:, None] == np.arange(len(centres)), y)

    evenly = ~own / (~own).sum(axis=1, keepdims=True)

    def shuffled(order: np.ndarray) -> float:
        # Landmarks that are scored too move in both roles, and then the number of siblings varies with the order.
        related = plan.siblings[np.ix_(order[plan.scored], order)] if plan.in_turn else kin[:, order]
        return float(((shares - evenly) * related).sum() / np.sqrt(max(related.sum(), 1)))

    chance = float((evenly * kin).sum(axis=1).mean())
    p, last = classwise.p_value(shuffled, len(plan.landmarks), study.seed), found[-1]
    for name, figure in (("", last.others), ("_these_classes", last.these), ("_chance", chance), ("_p_value", p)):
        result.measure(f"parent_accuracy{name}", figure, count, model=model.name)
    result.summary.append(
        f"{prefix}Rows of {len(plan.scored)} unseen class{'es' * (len(plan.scored) > 1)} land under the right parent "
        f"at a rate of {last.others}; chance is {number(chance)} (p = {number(p)})."
        + " No seen class shares their parents, so each is placed with the labelled rows of the others."
        * plan.in_turn
    )
    if len(found) > 1:
        title, series = f"{prefix}Do unseen classes land under their parents?", [("unseen", [f.others for f in found])]
        result.exhibits.append(
            Curves(title, "layer", "parent accuracy", model.card.layers, series, [("chance", chance)])
        )
    table = list[list[Cell]]()
    for place, right, row in zip(plan.scored, (shares * kin).sum(axis=1), shares, strict=True):
        name, nearest = names[place], names[plan.landmarks[row.argmax()]]
        size = np.count_nonzero(plan.scored[y] == place)
        result.measure("parent_accuracy", right, size, model=model.name, **of_class(name))
        under = ", ".join(hierarchy.parents(nearest))
        table.append([name, ", ".join(hierarchy.parents(name)), float(right), f"{nearest} ({under})"])
    columns = ["Class", "Parent", "Parent accuracy", "Mostly lands on"]
    result.exhibits.append(Table(f"{prefix}Where each unseen class lands", columns, table, folded=len(table) > 12))


def remark(study: Study, plan: Plan | None, result: Result) -> None:
    if plan is None:
        result.notes.append("There is no parent accuracy: it needs an `--unseen` class that has a sibling.")
        return
    result.notes.append(
        "A row of an unseen class takes the parent of the nearest centre of "
        + ("any other class, seen or not" if plan.in_turn else "a seen class")
        + ". Every class weighs the same. With five or more the interval covers other classes under the same parents, "
        "and with five or more parents, other parents too."
    )
    if plan.in_turn and len(study.unseen.classes) < len(study.samples.targets.classes):
        message = (
            "No unseen class shares a parent with a seen one. Parent accuracy therefore leaves out one unseen class "
            "at a time, and uses the labelled rows of the others. To place them by seen classes alone, add a sibling."
        )
        result.find("no-seen-sibling", "info", message)
    if len(plan.orphans):
        names = listing(study.samples.targets.classes[code] for code in plan.codes[plan.orphans])
        sibling = "sibling" if plan.in_turn else "seen sibling"
        message = f"These unseen classes have no {sibling} to land on, and are left out of parent accuracy: {names}."
        result.find("only-child", "info", message)
