"""Part of `cross-modal`: recognising unseen classes from the second modality alone."""

import numpy as np

from outsample.errors import listing
from outsample.exhibits import Cell, Curves, Table, number
from outsample.levels.check import about
from outsample.levels.modalities import one_shot
from outsample.levels.modalities.crossing import Cosines, Plan
from outsample.levels.modalities.second import Second
from outsample.models.base import Model
from outsample.results import Result, of_class
from outsample.stats import classwise, prototypes
from outsample.stats.halves import halves, with_copies
from outsample.stats.readout import unit
from outsample.study import Study

SIGNIFICANT = 0.05


def _described(study: Study, second: Second, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A vector for each class of these rows, and the rows that may be scored against it."""
    codes, y = np.unique(study.samples.targets.y[rows], return_inverse=True)
    if second.texts:
        return second.of_classes(study.engine)[codes], rows
    # No row may be matched with its own pair, or with its twin's.
    lending = halves(y, study.samples.units.take(rows), study.samples.inputs.copy_keys()[rows], study.seed)
    whole = ((np.bincount(y, lending) > 0) & (np.bincount(y, ~lending) > 0))[y]
    if len(np.unique(y[whole])) < 2:
        return np.empty((0, 0)), rows[:0]
    lent = rows[lending & whole]
    vectors = classwise.means(second.vectors(study.engine, lent), np.unique(y[lending & whole], return_inverse=True)[1])
    return vectors, rows[~lending & whole]


def describe(
    study: Study, model: Model, second: Second, plan: Plan, maps: dict[str, Cosines], layer: str, result: Result
) -> None:
    samples, view, prefix = study.samples, study.view(model), about(study, model.name)
    vectors, rows = _described(study, second, plan.unseen)
    if not len(rows):
        return
    codes, y = np.unique(samples.targets.y[rows], return_inverse=True)
    units = with_copies(samples.units.take(rows), samples.inputs.copy_keys()[rows])
    said = {name: cosines(view.embeddings(name, rows), vectors).argmax(axis=1) for name, cosines in maps.items()}
    found = {name: classwise.accuracy(answers == y, y, units) for name, answers in said.items()}
    for name, figure in found.items():
        result.measure("zero_shot_accuracy", figure.others, len(rows), model=model.name, layer=name)

    shares, places = classwise.means(said[layer][:, None] == np.arange(len(codes)), y), np.arange(len(codes))
    p, chance, best = (
        classwise.p_value(lambda order: shares[places, order].sum(), len(codes), study.seed),
        1 / len(codes),
        found[layer],
    )
    for name, value in (("", best.others), ("_these_classes", best.these), ("_chance", chance), ("_p_value", p)):
        result.measure(f"zero_shot_accuracy{name}", value, len(rows), model=model.name)
    source = (
        second.title
        if second.paired is None
        else "their descriptions"
        if second.texts
        else f"other rows' {second.title}"
    )
    result.summary.append(
        f"{prefix}Zero-shot accuracy on {len(codes)} unseen classes, from {source}, is {best.others}; chance is "
        f"{number(chance)} (p = {number(p)})."
    )
    names = [samples.targets.classes[code] for code in codes]
    why = "a seeded part of the classes, since all are new to the model" if plan.drawn else study.unseen.why
    result.notes.append(
        f"{prefix}The unseen classes are {why}: {listing(names, 20)}. Rows choose among these alone, and every class "
        "weighs the same. The p is the share of the ways to deal the names to these classes that score as well."
        + f" The interval covers other classes like them; for new rows of these it is {best.these}."
        * (best.these != best.others)
    )
    if p > SIGNIFICANT:
        fix = (
            "Under four unseen classes can never show it."
            if len(codes) < 4
            else "Try more seen classes, or `--descriptions`."
        )
        message = f"Zero-shot accuracy of {model.name} is not shown to beat shuffled names (p = {number(p)}). {fix}"
        result.find("no-zero-shot", "info", message, model=model.name)
    if len(found) > 1:
        series, marks = (
            [("unseen classes", [one.others for one in found.values()])],
            [("picked", list(found).index(layer))],
        )
        title = f"{prefix}Zero-shot accuracy from each layer"
        result.exhibits.append(Curves(title, "layer", "accuracy", list(found), series, [("chance", chance)], marks))
    table = list[list[Cell]]()
    for place, name in enumerate(names):
        result.measure(
            "zero_shot_accuracy", shares[place, place], np.sum(y == place), model=model.name, **of_class(name)
        )
        table.append([name, float(shares[place, place]), names[shares[place].argmax()]])
    columns = ["Class", "Zero-shot accuracy", "Mostly taken for"]
    result.exhibits.append(Table(f"{prefix}Each unseen class", columns, table, folded=len(table) > 12))
    if second.texts and len(plan.fitted):
        _one_shot(study, model, second, plan, result)


def _one_shot(study: Study, model: Model, second: Second, plan: Plan, result: Result) -> None:
    view, layer, texts = study.view(model), model.card.layers[-1], second.of_classes(study.engine)
    known, y = np.unique(study.samples.targets.y[plan.fitted], return_inverse=True)
    x = unit(view.embeddings(layer, plan.fitted))
    centres = classwise.means(x, y)
    within = np.square(x - centres[y]).sum() / max(len(y) - len(known), 1)
    guesser, middle = prototypes.Guesser.of(texts[known], centres, within), centres.mean(axis=0)
    guesses = guesser.weights(texts) @ centres - middle
    points = unit(view.embeddings(layer, plan.unseen)) - middle
    one_shot.describe(study, model.name, plan.unseen, points, guesses, guesser.worth, result)
