"""Before and after: the predictor against a plain probe, or against the best raw layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from outsample import progress
from outsample.data import labels
from outsample.data.samples import Samples
from outsample.engine.composed import Bank
from outsample.exhibits import Cell, Estimate, Intervals, Table, number
from outsample.learn import search
from outsample.learn.learners import Learner, Trained
from outsample.learn.making import Made
from outsample.learn.parts import Parts
from outsample.learn.predictors import Rule
from outsample.learn.problem import Problem
from outsample.learn.recipes import Recipe
from outsample.results import Result, of_class
from outsample.stats import intervals, separation
from outsample.stats.halves import with_copies
from outsample.stats.intervals import Spread, Units
from outsample.stats.readout import Readout
from outsample.stats.scores import Predictions
from outsample.study import Study

SMALLEST_LOSS = 0.02
OUTER_FOLDS = 5
MOST_LISTED = 40


@dataclass(frozen=True)
class _Fit:
    """A recipe as fitted on one problem, and the probe that it has to beat: on the same rows and backbone."""

    problem: Problem
    recipe: Recipe
    readout: Readout
    learner: Learner

    @cached_property
    def probe(self) -> Trained:
        view = self.problem.bank.views[self.recipe.source.fields[0][0]]
        return self.learner.fit(view, self.problem.rows)

    def projected(self, bank: Bank, rows: np.ndarray) -> np.ndarray:
        return bank.projected(self.recipe.source.fields, self.readout.projection, rows)


class Judge:
    """Class codes are the predictor's throughout."""

    def __init__(self, study: Study, samples: Samples, made: Made, parts: Parts, result: Result) -> None:
        self.study, self.samples, self.made, self.parts, self.result = study, samples, made, parts, result
        self.scorer, self.name = made.problem.scorer, made.model.name
        self.y = self._own(samples.targets.y)
        self.final = self._fit(made.problem, made.choice.recipe, made.model.saved.readout)
        self.bars: list[tuple[str, Estimate]] = []

    def all(self, scored: np.ndarray, cell: np.ndarray | None) -> None:
        """The goal's own figure comes first."""
        goal, result = self.made.problem.goal, self.result
        answers = self._answers(self.final, self.made.bank, scored) if len(scored) else None
        if goal == "classes":
            self._classes()
        elif goal == "domains":
            self._domains(scored)
        elif cell is not None and answers:
            self._groups(scored, cell, *answers)
        if answers:
            on = "on held-out rows" + {"classes": " of the seen classes"}.get(goal, "")
            gain = self._compare(self.y[scored], *answers, self.samples.units.take(scored), on)
            if goal == "samples" and self.made.problem.target is None:
                self._require_gain(gain, on)
        elif not result.summary:
            result.summary.append("No rows could be held out, so the predictor is not scored.")
            result.find("unscored", "warning", f"{result.summary[-1]} Give more rows or groups, or `--test FILE`.")
        self._target()
        if self.bars:
            caption = "Intervals are 95%, for the same fitted predictor on new rows of these classes and sources."
            result.exhibits.insert(0, Intervals("Before and after", "score", self.bars, caption=caption))

    def _own(self, y: np.ndarray) -> np.ndarray:
        return np.where(np.isin(y, self.made.codes), np.searchsorted(self.made.codes, y), -1)

    def _fit(self, problem: Problem, recipe: Recipe, readout: Readout) -> _Fit:
        rule = Rule("classification", len(self.samples.targets.classes))
        model = self.study.models[recipe.source.fields[0][0]]
        return _Fit(
            problem, recipe, readout, Learner(model, rule, problem.seed, self.scorer.name == "balanced_accuracy")
        )

    def _refit(self, kept: np.ndarray) -> _Fit:
        """The whole search over again, on these training rows alone."""
        problem = replace(self.made.problem.take(kept), target=None)
        recipe = search.search(problem).recipe
        readout = problem.fit(recipe)[0]
        return self._fit(problem, recipe, problem.tuned(recipe, readout) if self.scorer.needs_scores else readout)

    def _answers(self, fit: _Fit, bank: Bank, rows: np.ndarray) -> tuple[Predictions, Predictions]:
        """Before and after."""
        shares = fit.readout.probabilities(fit.projected(bank, rows))
        before = fit.probe.predict(bank.views[fit.recipe.source.fields[0][0]], rows)
        assert before.scores is not None
        return (
            Predictions(self._own(before.predicted), before.scores[:, self.made.codes]),
            Predictions(shares.argmax(axis=1), shares),
        )

    def _record(self, name: str, before: Estimate, after: Estimate, gain: Spread, n: int, **where: Any) -> None:
        for suffix, figure in (("", after), ("_before", before), ("_gain", gain.estimate())):
            self.result.measure(name + suffix, figure, n, model=self.name, **where)

    def _tell(self, title: str, on: str, before: Estimate, after: Estimate, gain: Spread) -> None:
        self.bars += [(f"{title} {on}: plain probe", before), (f"{title} {on}: fitted", after)]
        self.result.summary.append(
            f"{title} {on} is {after}, against {number(before.value)} for a plain probe: a gain of {gain.estimate()}."
        )

    def _compare(
        self, y: np.ndarray, before: Predictions, after: Predictions, units: Units, on: str, **where: Any
    ) -> Spread:
        figures = self.scorer.estimate(y, before, units), self.scorer.estimate(y, after, units)
        gain = self.scorer.advantage(y, after, before, units)
        self._record(self.scorer.name, *figures, gain, len(y), **where)
        self._tell(self.scorer.heading, on, *figures, gain)
        return gain

    def _require_gain(self, gain: Spread, on: str, rival: str = "a plain probe on the last layer") -> None:
        if -gain.value > SMALLEST_LOSS and (-gain).above(0, self.study.alpha):
            message = (
                f"The predictor is behind {rival} {on}, by {(-gain).estimate()}. What was held out to choose it is "
                "unlike those rows: try another `--goal` or backbone, or add training rows like them."
            )
            self.result.find("no-gain", "warning", message, model=self.name)

    def _target(self) -> None:
        bank = self.made.problem.target
        if bank is None:
            return
        target = bank.views[0].samples
        aligned = self.made.choice.recipe.alignment.startswith("target")
        message = (
            f"The predictor is aligned to the {len(target):,} rows of `--target`, so it is for rows like those, and "
            "assumes that they have the training rows' mix of classes."
            if aligned
            else "Aligning to a target did not help on held-out domains, so the predictor makes no use of `--target`."
        )
        self.result.find("transductive" if aligned else "target-unused", "info", message, model=self.name)
        y = self._own(target.targets.y)
        rows = np.flatnonzero((y >= 0) & ~self.made.model.used_rows(target))
        if len(rows):
            on = "on the target" + " (transductive)" * aligned
            answers = self._answers(self.final, bank, rows)
            self._require_gain(self._compare(y[rows], *answers, target.units.take(rows), on, split="target"), on)

    def _domains(self, scored: np.ndarray) -> None:
        domain, scorer, problem = self.samples.domain, self.scorer, self.made.problem
        assert domain is not None
        trained = domain[self.parts.fit]
        fits = [(self.final, scored[~np.isin(domain[scored], [-1, *np.unique(trained)])])]
        how = "The test rows have domains of their own, which took no part in the fit."
        if not len(fits[0][1]):
            fits, how = [], "Each was left out of a search and a fit of its own, so the recipe may differ between them."
            folds = [fold for fold in problem.domain_folds(OUTER_FOLDS) if np.ptp(problem.labels.y[fold.train])]
            with progress.task("Leaving each domain out", len(folds)) as advance:
                for train, test in folds:
                    rows = np.flatnonzero(np.isin(domain, trained[test]) & (self.y >= 0))
                    fits.append((self._refit(train), rows))
                    advance(1)
        spreads, listed, count = [], list[list[Cell]](), 0
        for fit, held_out in fits:
            for rows in (held_out[domain[held_out] == code] for code in np.unique(domain[held_out])):
                y, units, answers = (
                    self.y[rows],
                    self.samples.units.take(rows),
                    self._answers(fit, self.made.bank, rows),
                )
                gain = scorer.advantage(y, answers[1], answers[0], units)
                if math.isfinite(gain.value):
                    name = labels.spelling(self.samples.column(self.samples.roles["domain"][0], rows[:1])[0])
                    before, after = (scorer.estimate(y, answer, units) for answer in answers)
                    self._record(scorer.name, before, after, gain, len(y), held_out=name)
                    spreads.append([*(scorer.spread(y, answer, units) for answer in answers), gain])
                    listed.append([name, len(y), before.value, after, gain.estimate(), str(fit.recipe)])
                    count += len(y)
        if not spreads:
            return
        *means, gain = map(_mean, zip(*spreads, strict=True))
        before, after = (intervals.bounded(m, count) if scorer.is_share else m.estimate() for m in means)
        on = f"on {len(spreads)} held-out domains" if len(spreads) > 1 else "on the held-out domain"
        self._record(f"{scorer.name}_held_out", before, after, gain, count)
        self._tell(f"Mean {scorer.title}", on, before, after, gain)
        self._require_gain(gain, on)
        columns = ["Domain", "Rows", "Plain probe", "Fitted", "Gain", "Recipe"]
        self.result.exhibits.append(Table("Held-out domains", columns, listed[:MOST_LISTED], how))

    def _groups(self, rows: np.ndarray, cells: np.ndarray, *answers: Predictions) -> None:
        cell, units = cells[rows], self.samples.units.take(rows)
        rights = [answer.predicted == self.y[rows] for answer in answers]
        (before, in_first), (after, in_second) = (_worst(right, cell, units) for right in rights)

        def lift(kept: np.ndarray) -> float:
            first, second = rights[0][kept][in_first[kept]], rights[1][kept][in_second[kept]]
            return float(second.mean() - first.mean()) if len(first) and len(second) else math.nan

        gain, sizes = intervals.jackknife(lift, units), [int(mask.sum()) for mask in (in_first, in_second)]
        # A few rows that all agree show no variance, and yet prove little.
        gain = replace(gain, error=max(gain.error, 1 / min(sizes))) if gain.known else gain
        self._record("accuracy_worst_group", before, after, gain, sizes[1])
        self._tell("Accuracy", "on the worst group", before, after, gain)
        self._require_gain(gain, "on the worst group")
        listed: list[list[Cell]] = []
        for code in sorted(np.unique(cell), key=lambda code: rights[1][cell == code].mean())[:MOST_LISTED]:
            kept = np.flatnonzero(cell == code)
            first = rows[kept[:1]]
            group = ", ".join(labels.spelling(self.samples.column(c, first)[0]) for c in self.samples.roles["group"])
            name = self.samples.targets.classes[self.samples.targets.y[first[0]]]
            old, new = (intervals.share(right[kept], units.take(kept)) for right in rights)
            for metric, figure in (("accuracy_by_group", new), ("accuracy_by_group_before", old)):
                self.result.measure(metric, figure, len(kept), model=self.name, group=group, **of_class(name))
            listed.append([group, name, int(np.count_nonzero(cells[self.parts.fit] == code)), len(kept), old, new])
        columns = ["Group", "Class", "Training rows", "Scored rows", "Plain probe", "Fitted"]
        caption = "The worst of many noisy figures tends to be too low, before and after alike."
        self.result.exhibits.append(Table("Each class within each group", columns, listed, caption))
        counts = np.bincount(cell, minlength=cells.max() + 1)[np.union1d(cell, cells[self.parts.fit])]
        if rare := np.count_nonzero(counts < search.FEWEST_OF_CELL):
            message = (
                f"{rare:,} pairs of group and class have under {search.FEWEST_OF_CELL} scored rows each. Their "
                f"{counts[counts < search.FEWEST_OF_CELL].sum():,} rows count as one group, so the true worst may be "
                "lower. Give `--test FILE` with more of them."
            )
            self.result.find("rare-group", "info", message, model=self.name)
        if absent := len(np.setdiff1d(cell, cells[self.parts.fit])):
            message = (
                f"{absent:,} pairs of group and class are scored but have no training row, so no balancing can reach "
                "them. Add even a few such rows."
            )
            self.result.find("empty-group", "info", message, model=self.name)

    def _classes(self) -> None:
        y, result, seed, bank = self.samples.targets.y, self.result, self.made.problem.seed, self.made.bank
        fit, role = self.final, "unseen"
        rows = np.flatnonzero((self.y < 0) & (np.bincount(y)[y] >= separation.FEWEST_ROWS))
        if len(np.unique(y[rows])) < 2:
            folds = self.made.problem.class_folds(1, search.HELD_OUT_CLASSES)
            if not folds or len(np.unique(self.y[self.parts.fit[folds[0].train]])) < 3:
                message = "No classes can be spared to judge the embedding. Give five or more, or rows of unseen ones."
                result.find("no-unseen-classes", "info", message, model=self.name)
                return
            fit, role, rows = self._refit(folds[0].train), "held-out", self.parts.fit[folds[0].test]
            result.notes.append(
                "The data has no unseen classes, so some seen ones were left out of a search and a fit of their own, "
                "to judge the embedding by. The saved predictor has all the classes."
            )
        codes = np.unique(y[rows], return_inverse=True)[1]
        units = with_copies(self.samples.units.take(rows), self.samples.inputs.copy_keys()[rows])

        def scored(x: np.ndarray) -> separation.Separation:
            return separation.separate(x, codes, units, None, seed, knn=False)

        after = scored(fit.readout.embedding(fit.projected(bank, rows)))
        layers = [(place, model, layer) for place, model in enumerate(self.study.models) for layer in model.card.layers]
        raw = {(model.name, layer): scored(bank.read((place, layer), rows)) for place, model, layer in layers}
        for (name, layer), found in raw.items():
            result.measure("nmi_before", found.nmi, len(rows), model=name, layer=layer, classes=role)
        name, layer = max(raw, key=lambda key: raw[key].nmi.value)
        before = raw[name, layer]
        gain = separation.difference(after.clusters, before.clusters, codes, units)
        for metric, figure in (("nmi", after.nmi), ("ami", after.ami)):
            result.measure(metric, figure, len(rows), model=self.name, layer="embedding", classes=role)
            result.measure(metric, figure, len(rows), model=self.name)
        result.measure("g", after.nmi, len(rows), model=self.name)
        result.measure("g_before", before.nmi, len(rows), oracle=True, model=self.name)
        result.measure("ami_gain", gain.estimate(), len(rows), oracle=True, model=self.name)
        on = f"on {codes.max() + 1} {role} classes"
        self.bars += [(f"NMI {on}: best raw layer", before.nmi), (f"NMI {on}: fitted", after.nmi)]
        best = f"`{layer}`" + f" of {name}" * (len(self.study.models) > 1)
        result.summary.append(
            f"NMI {on} is {after.nmi}, against {number(before.nmi.value)} for the best raw layer in hindsight, "
            f"{best}: a gain of {gain.estimate()} in AMI."
        )
        plain = raw[fit.learner.model.name, fit.learner.model.card.layers[-1]]
        self._require_gain(
            separation.difference(after.clusters, plain.clusters, codes, units), on, "the raw last layer"
        )


def _worst(right: np.ndarray, cell: np.ndarray, units: Units) -> tuple[Estimate, np.ndarray]:
    """The worst cell's accuracy, and a mask of its rows. A smaller cell may truly be worse, as the interval allows."""
    cells = search.judged_cells(cell)
    figures = [intervals.share(right[rows], units.take(rows)) for rows in cells]
    place = int(np.argmin([figure.value for figure in figures]))
    worst, low = figures[place], min(figure.low or 0.0 for figure in figures)
    return worst if worst.low is None else worst._replace(low=low), np.isin(np.arange(len(cell)), cells[place])


def _mean(spreads: Sequence[Spread]) -> Spread:
    """Of figures on separate rows."""
    error = math.hypot(*(spread.error for spread in spreads)) / len(spreads)
    return Spread(sum(spread.value for spread in spreads) / len(spreads), error, min(s.units for s in spreads))
