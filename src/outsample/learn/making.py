"""From training rows to a predictor: a new one by search, or an earlier one with classes added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import labels
from outsample.data.samples import Samples
from outsample.engine.composed import Bank, ComposedView
from outsample.engine.views import Engine
from outsample.errors import InputError
from outsample.learn import parts as partition
from outsample.learn import recipes, search
from outsample.learn.metric import choose_scorer
from outsample.learn.parts import MOST_CALIBRATION_ROWS, Parts
from outsample.learn.problem import Problem
from outsample.learn.recipes import HeadName, Labels, Solver
from outsample.models.base import Model
from outsample.models.fitted import backbones
from outsample.models.fitted.adapter import Frozen, identifying_keys
from outsample.models.fitted.saved import Calibration, Saved
from outsample.models.trained.adapter import rows_behind
from outsample.stats import selective


@dataclass(frozen=True)
class Made:
    model: Frozen
    problem: Problem
    choice: search.Choice
    bank: Bank  # every pooling of every backbone, on all the samples
    codes: np.ndarray  # for each of the predictor's classes, its code in the samples


def pose(
    engine: Engine,
    models: Sequence[Model],
    samples: Samples,
    rows: np.ndarray,
    cell: np.ndarray | None,
    goal: str,
    options: Mapping[str, Any],
) -> Problem:
    """The problem of these rows, cut off from all others: its codes, metric and precision are theirs alone."""
    own = samples.take(rows)
    targets = own.targets.present()
    if len(targets.classes) < 2:
        raise InputError("fit needs training rows of two classes or more. Add some, or name fewer in --unseen.")
    scorer = choose_scorer(targets, own.everything, options.get("metric"), options.get("positive"))
    if scorer.name in ("sensitivity", "specificity"):
        raise InputError(f"A constant answer has a perfect {scorer.name}. Choose by --metric balanced_accuracy or auc.")
    domain = np.full(len(own), -1) if own.domain is None else own.domain
    domain = np.where(domain < 0, -1, pd.factorize(domain)[0])
    cells = targets.y if cell is None else np.unique(cell[rows], return_inverse=True)[1]
    poolings = [model.poolings() for model in models]
    # With its head too, the pass serves a later audit.
    wide = [
        model.reading([name for ways in found.values() for name in ways.values()], head=True)
        for model, found in zip(models, poolings, strict=True)
    ]
    bank = Bank(engine, wide, own)
    for view in bank.views:
        view.compute(own.everything)
    return Problem(
        bank,
        [(model.name, found) for model, found in zip(models, poolings, strict=True)],
        own.everything,
        Labels(targets.y, len(targets.classes), domain, cells),
        partition.constraints(samples, rows, cell),
        goal,
        scorer,
        options["seed"],
    )


def make(
    engine: Engine, problem: Problem, models: Sequence[Model], specs: Mapping[str, Any], samples: Samples, parts: Parts
) -> Made:
    choice = search.search(problem)
    recipe = choice.recipe
    readout, moments = problem.fit(recipe)
    readout = problem.tuned(recipe, readout)

    places = list(dict(recipe.source.fields))
    layers = [[name for owner, name in recipe.source.fields if owner == place] for place in places]
    used = [(models[place], names, problem.bank.precisions[place]) for place, names in zip(places, layers, strict=True)]
    cut = [model.reading(names) for model, names, _ in used]
    bank = Bank(engine, [view.model for view in problem.bank.views], samples, problem.bank.precisions)
    codes = np.unique(samples.targets.y[parts.fit])
    rows = _independent(samples, parts.calibration, problem.seed)
    saved = Saved(
        classes=[samples.targets.classes[code] for code in codes],
        goal=problem.goal,
        recipe={"description": str(recipe), "standardised": recipe.source.standardised}
        | {name: value for name, value in vars(recipe).items() if name != "source"},
        backbones=[
            backbones.describe(model, specs.get(model.name), names, dtype, samples.inputs.columns)
            for model, names, dtype in used
        ],
        features=[(places.index(owner), name) for owner, name in recipe.source.fields],
        readout=readout,
        moments=moments,
        calibration=Calibration(
            bank.projected(recipe.source.fields, readout.projection, rows),
            np.searchsorted(codes, samples.targets.y[rows]),
        ),
        used=_used(cut, samples, parts),
    )
    return Made(Frozen(" + ".join(model.name for model in models), saved, cut, specs), problem, choice, bank, codes)


def codes_in(classes: Sequence[str], samples: Samples) -> np.ndarray:
    """For each of the samples' classes, its place among these names, or -1."""
    places = {labels.key(name): place for place, name in enumerate(classes)}
    # The integers that a file stores in place of names count only where no name matches.
    others = {samples.targets.code(name): place for place, name in enumerate(classes)}
    names = enumerate(samples.targets.classes)
    return np.array([places.get(labels.key(name), others.get(code, -1)) for code, name in names])


def extend(engine: Engine, old: Frozen, samples: Samples, parts: Parts, seed: int) -> Frozen:
    """The recipe and the projection stay. The moments add up, so the head is that of old and new rows together."""
    saved, view = old.saved, ComposedView(old, samples, engine)
    places = codes_in(saved.classes, samples)
    added = np.intersect1d(np.flatnonzero(places < 0), samples.targets.y[parts.fit])
    places[added] = len(saved.classes) + np.arange(len(added))
    classes, y = [*saved.classes, *(samples.targets.classes[code] for code in added)], places[samples.targets.y]

    weights, fitted = None, y[parts.fit]
    if saved.recipe["balance"] != "none":  # a new class weighs what each old one does
        weights = np.where(fitted < len(saved.classes), 1, saved.moments.counts.mean() / np.bincount(fitted)[fitted])
    moments = saved.moments + recipes.moments_of(view.projected(parts.fit), fitted, len(classes), weights)
    # The moments of each domain are not kept, so an ensemble gives way to one head for all.
    head: HeadName = "ridge" if saved.recipe["head"] == "ensemble" else saved.recipe["head"]
    description = saved.recipe["description"].replace(recipes.ENSEMBLE, "ridge")
    solved = Solver(moments).readout(saved.readout.projection, saved.recipe["shrinkage"], head)

    rows = _independent(samples, parts.calibration, seed)
    both = zip(saved.calibration, (view.projected(rows), y[rows]), strict=True)
    # Rows that speak for only some of the classes could vouch for no error rate.
    whole = len(saved.calibration.y) and (len(rows) or not len(added))
    if prior := saved.readout.prior:
        counts = np.bincount(fitted, minlength=len(classes)) + np.pad(prior.counts, (0, len(added)))
        prior = prior._replace(counts=counts.tolist())
    readout = replace(saved.readout, whitening=solved.whitening, head=solved.head, centres=solved.centres, prior=prior)
    extended = replace(
        saved,
        classes=classes,
        recipe=saved.recipe | {"head": head, "description": description},
        readout=readout,
        moments=moments,
        calibration=Calibration(*(np.concatenate(pair)[: None if whole else 0] for pair in both)),
        used=np.union1d(saved.used, _used(old.parts, samples, parts)),
    )
    return Frozen(old.name, extended, old.parts, old.given)


def _independent(samples: Samples, rows: np.ndarray, seed: int) -> np.ndarray:
    if not len(rows):
        return rows
    rows = rows[selective.one_of_each(partition.constraints(samples, rows, None).clusters, seed)]
    return np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_CALIBRATION_ROWS])


def _used(models: Sequence[Model], samples: Samples, parts: Parts) -> np.ndarray:
    own = identifying_keys(models, samples.take(np.union1d(parts.fit, parts.calibration)))
    return np.union1d(own, rows_behind(models, chosen=True))
