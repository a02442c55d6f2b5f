"""Choosing a recipe, by how well it does on whatever the goal holds out of the training rows.

Every source of features is tried with the usual heads, and the best is then tried in every other way. Candidates share
their decompositions: one projection for each source, and one of the within-class covariance for each fold.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, product

import numpy as np
from scipy import special

from outsample import progress
from outsample.data.splits import Fold
from outsample.learn import recipes, sources
from outsample.learn.problem import Problem
from outsample.learn.recipes import Alignment, Balance, HeadName, Recipe, Solver, Source
from outsample.stats import information, selective
from outsample.stats.kmeans import kmeans
from outsample.stats.readout import Affine, Readout
from outsample.stats.scores import Predictions

FIRST_ROWS, SECOND_ROWS = 2000, 8000  # to choose the source on, unless classes are many; and all else
FOLDS, DOMAIN_FOLDS, CLASS_FOLDS = 3, 4, 4
HELD_OUT_CLASSES, CLUSTERED_ROWS = 5, 400
FEWEST_OF_CELL = 5  # a group's class with fewer rows is too noisy to be judged alone
SHRINKAGES = (1e-3, 1e-2, 1e-4, 1e-1, 1e-5)  # a tie goes to the earlier
LAYERS_MARGIN, STEP_MARGIN, TENFOLD_MARGIN = 0.05, 0.02, 0.01  # in AMI
DOMAIN_MARGIN = 0.01
DIMENSIONS = (128, 32)


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    score: float  # higher is better; it chose, so it flatters


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    first: list[Trial]  # of every source
    second: list[Trial]  # of the best source
    held_out: str  # "rows", "domains" or "classes"
    rows: int


def search(problem: Problem) -> Choice:
    evenly = problem.labels.cell if problem.goal == "groups" else None
    most = int(np.clip(8 * problem.labels.classes, FIRST_ROWS, SECOND_ROWS))
    bench = _Bench(problem.take(problem.some(most, evenly)))
    candidates = [
        sources.sources(place, f"{name}: " * (len(problem.backbones) > 1), poolings, bench.read)
        for place, (name, poolings) in enumerate(problem.backbones)
    ]
    with progress.task("Searching", sum(map(len, candidates)) + 2) as advance:
        first, leaders = list[Trial](), []
        for group in candidates:
            start = len(first)
            for source in group:
                first += bench.run(bench.usual(source))
                advance(1)
            leaders.append(_best(first[start:], bench.held_out).source)
        if len(leaders) > 1:
            first += bench.run(bench.usual(sources.joined(leaders)))
        # The best shrinkage and dimension depend on the number of rows, so they are settled on more of them.
        if len(bench.problem) < min(len(problem), SECOND_ROWS):
            bench = _Bench(problem.take(problem.some(SECOND_ROWS, evenly)), bench.projections)
        second = bench.run(bench.variants(_best(first, bench.held_out)))
        advance(2)
    chosen = _best(second, bench.held_out)
    if problem.target and bench.held_out != "domains":
        # Nothing here resembles the shift, so there is no testing it. The mildest alignment is taken.
        chosen = replace(chosen, alignment="target-mean")
    return Choice(chosen, first, second, bench.held_out, len(bench.problem))


def _best(trials: Sequence[Trial], held_out: str) -> Recipe:
    merits = [trial.score - _margin(trial.recipe, held_out) for trial in trials]
    return trials[int(np.nan_to_num(merits, nan=-np.inf).argmax())].recipe


def _margin(recipe: Recipe, held_out: str) -> float:
    """By how much a recipe must beat a plainer one.

    A few domains or classes say little of others. Near the ceiling, a bold recipe mends some easy rows, and blurs
    what tells look-alike classes apart.
    """
    if held_out != "classes":
        extras = bool(recipe.dimension) + (recipe.alignment != "none") + (recipe.head == "ensemble")
        return DOMAIN_MARGIN * extras * (held_out == "domains")
    margin = LAYERS_MARGIN * (len(recipe.source.fields) > 1) + STEP_MARGIN * bool(recipe.dimension)
    if recipe.shrinkage:
        # Whitening stretches new classes' rows unevenly, which normalising undoes.
        margin += TENFOLD_MARGIN * np.log10(max(SHRINKAGES) / recipe.shrinkage) + STEP_MARGIN * (
            recipe.head != "cosine"
        )
    return margin


def judged_cells(cell: np.ndarray) -> list[np.ndarray]:
    """The positions of each cell's rows. The small cells count as one: they are where a spurious cue fails."""
    merged = np.where(np.bincount(cell)[cell] < FEWEST_OF_CELL, -1, cell)
    order = np.argsort(merged, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(merged[order])) + 1)


class _Bench:
    def __init__(self, problem: Problem, projections: dict[Source, Affine] | None = None) -> None:
        self.problem, self.labels, self.projections = problem, problem.labels, projections or {}
        self.read = cache(lambda field: problem.bank.read(field, problem.rows))
        self.held_out, self.folds = self._folds()
        # A decomposition costs the cube of its width, so few rows get few axes, or it would outweigh their pass.
        self.width = int(np.clip(len(problem) // 4, 48, recipes.WIDTH))
        self._projected: dict[Source, np.ndarray] = {}
        self._axes: dict[tuple[Source, int], np.ndarray] = {}

    def _folds(self) -> tuple[str, list[Fold]]:
        problem = self.problem
        if problem.goal == "classes" and (folds := problem.class_folds(CLASS_FOLDS, HELD_OUT_CLASSES)):
            few = (test[problem.take(test).some(CLUSTERED_ROWS, self.labels.y[test])] for _, test in folds)
            return "classes", [Fold(fold.train, test) for fold, test in zip(folds, few, strict=True)]
        if problem.goal == "domains" and (folds := problem.domain_folds(DOMAIN_FOLDS)):
            return "domains", folds
        return "rows", problem.row_folds(FOLDS)

    def usual(self, source: Source) -> list[Recipe]:
        if self.held_out == "classes":
            return [Recipe(source), *(Recipe(source, shrinkage, "cosine") for shrinkage in (None, *SHRINKAGES[:3]))]
        balance: Balance = "groups" if self.problem.goal == "groups" else "none"
        heads: tuple[HeadName, ...] = ("nearest-mean", "cosine", "ridge")
        return [Recipe(source, shrinkage, head, None, balance) for shrinkage in SHRINKAGES[:3] for head in heads]

    def variants(self, best: Recipe) -> list[Recipe]:
        """The best so far with every shrinkage and head; then with each other dimension, balance and alignment."""
        heads: list[HeadName] = ["nearest-mean", "cosine"]
        balances: list[Balance] = []
        alignments: list[Alignment] = []
        if self.held_out != "classes":
            heads.append("ridge")
            counts = np.unique(self.labels.y, return_counts=True)[1]
            if self.problem.goal == "groups" or counts.max() > 1.5 * counts.min():
                balances = ["none", "classes"]
            if (
                self.problem.goal == "groups"
                and np.unique(self.labels.cell, return_counts=True)[1].min() < FEWEST_OF_CELL
            ):
                balances = []  # the rows that balancing is for are too few to speak for it
        if self.problem.goal == "domains" and len(np.unique(self.labels.domain)) > 1:
            heads.append("ensemble")
            alignments = ["centred", "projected"]
        if self.held_out == "domains" and self.problem.target:
            alignments += ["target-mean", "target-coral"]
        axes = self._z(best.source).shape[1]
        ways = [best, *(replace(best, dimension=dimension) for dimension in DIMENSIONS if dimension < axes)]
        ways += [replace(best, balance=balance) for balance in balances if balance != best.balance]
        ways += [replace(best, alignment=alignment) for alignment in alignments]
        return [
            replace(way, shrinkage=shrinkage, head=head)
            for way, shrinkage, head in product(ways, (*SHRINKAGES, None), heads)
            if (shrinkage or head in ("nearest-mean", "cosine")) and (head != "ensemble" or way.alignment == "none")
        ]

    def run(self, candidates: Iterable[Recipe]) -> list[Trial]:
        trials = []
        for shared, group in groupby(candidates, lambda recipe: replace(recipe, shrinkage=None, head="cosine")):
            alike = list(group)
            outcomes: list[list[np.ndarray]] = [[] for _ in alike]
            for fold, (train, test) in enumerate(self.folds):
                labels, (old, new) = self.labels.take(train), self._sides(shared.source, shared.dimension, fold)
                # A held-out domain's rows, without their labels, stand in for the target.
                fitted, change = recipes.align(old, labels, shared.alignment, new)
                solver, new = Solver.of(fitted, labels, shared.balance), change(new) if change else new
                for recipe, found in zip(alike, outcomes, strict=True):
                    readout = solver.readout(recipes.UNPROJECTED, recipe.shrinkage, recipe.head)
                    found.append(self._outcome(readout, new, self.labels.y[test]))
            trials += [Trial(recipe, self._score(found)) for recipe, found in zip(alike, outcomes, strict=True)]
        return trials

    def _z(self, source: Source) -> np.ndarray:
        if source not in self._projected:
            parts = [self.read(field) for field in source.fields]
            if source not in self.projections:
                self.projections[source] = recipes.project(parts, source.standardised, self.width, self.problem.seed)
            self._projected[source] = self.projections[source](np.hstack(parts))
        return self._projected[source]

    def _sides(self, source: Source, dimension: int | None, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """A fold's training and held-out rows."""
        train, test = (self._z(source)[rows] for rows in self.folds[fold])
        if dimension is None:
            return train, test
        # The fold's own axes: those of all the rows would lean towards whatever is held out, and favour a deep cut.
        if (source, fold) not in self._axes:
            self._axes[source, fold] = recipes.principal_axes(train - train.mean(axis=0))
        axes = self._axes[source, fold][:, :dimension]
        return train @ axes, test @ axes

    def _outcome(self, readout: Readout, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.held_out == "classes":
            return kmeans(readout.embedding(z), len(np.unique(y)), self.problem.seed)
        return readout.scores(z)

    def _score(self, outcomes: list[np.ndarray]) -> float:
        if not outcomes:
            return np.nan
        tests = [fold.test for fold in self.folds]
        if self.held_out == "rows":  # pooled, since a fold alone may lack a class
            tests, outcomes = [np.concatenate(tests)], [np.concatenate(outcomes)]
        return float(np.mean([self._judged(found, test) for found, test in zip(outcomes, tests, strict=True)]))

    def _judged(self, outcome: np.ndarray, test: np.ndarray) -> float:
        y, scorer = self.labels.y[test], self.problem.scorer
        if self.held_out == "classes":
            return information.ami(outcome, y)
        predicted = outcome.argmax(axis=1)
        if self.problem.goal == "groups":
            # A stray row or two, always wrong, would leave every recipe at zero.
            cells = [rows for rows in judged_cells(self.labels.cell[test]) if len(rows) >= min(FEWEST_OF_CELL, len(y))]
            return float(min(np.mean(predicted[rows] == y[rows]) for rows in cells))
        shares = special.softmax(selective.sharpness(outcome, y) * outcome, axis=1) if scorer.needs_scores else None
        return scorer.sign * scorer(y, Predictions(predicted, shares))
