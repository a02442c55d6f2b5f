"""The rows that a predictor is made from, what it is to generalize to, and fitting one recipe on them.

A `Problem` is given training rows and no others, so nothing here or in the search can see a test row.
"""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data.splits import Constraints, Fold
from outsample.engine.composed import Bank
from outsample.learn import recipes
from outsample.learn.recipes import Labels, Recipe
from outsample.learn.sources import Poolings
from outsample.stats import selective
from outsample.stats.moments import Moments
from outsample.stats.readout import Affine, Readout
from outsample.stats.scorer import Scorer

GOALS = ("samples", "domains", "groups", "classes")
BASIS_ROWS = 3000  # that the principal axes are found from
MOST_TARGET_ROWS = 5000
TUNING_ROWS, MOST_TUNING_ROWS = 400, 4000  # held out in turn, for the confidence and the limits of the known
UNEVEN = 2  # the ratio of two classes' rows from which the confidence allows for it
FAR, UNALIKE = 0.005, 0.015  # the shares of ordinary rows that are too far from every class, and at too wide an angle


@dataclass(frozen=True)
class Problem:
    bank: Bank
    backbones: list[tuple[str, Poolings]]
    rows: np.ndarray  # positions in the bank's samples; `labels` and `constraints` describe these
    labels: Labels
    constraints: Constraints
    goal: str
    scorer: Scorer
    seed: int
    target: Bank | None = None  # unlabelled rows from where the predictor will be used

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, kept: np.ndarray) -> "Problem":
        old = self.constraints
        time = None if old.time is None else old.time[kept]
        constraints = Constraints(old.strata[kept], old.clusters[kept], time, old.grouped)
        return replace(self, rows=self.rows[kept], labels=self.labels.take(kept), constraints=constraints)

    def some(self, most: int, evenly: np.ndarray | None = None) -> np.ndarray:
        """The positions of at most so many rows. With `evenly`, each row's kind, the rarer kinds are kept whole."""
        order = np.random.default_rng(self.seed).permutation(len(self))
        if evenly is not None:
            order = order[np.argsort(evenly[order], kind="stable")]
            order = order[np.argsort(np.arange(len(self)) - np.searchsorted(evenly[order], evenly[order]), stable=True)]
        return np.sort(order[:most])

    def row_folds(self, count: int) -> list[Fold]:
        """Groups and copies stay together, and the past predicts the future."""
        timed = self.constraints.time is not None
        return self.constraints.holdout(self.seed) if timed else self.constraints.folds(self.seed, count)

    def domain_folds(self, most: int) -> list[Fold]:
        """Each domain is held out once, in company where there are more than `most`."""
        domain = self.labels.domain
        known = np.random.default_rng(self.seed).permutation(np.unique(domain[domain >= 0]))
        masks = [np.isin(domain, known[start::most]) for start in range(min(most, len(known)))]
        return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks] if len(known) > 1 else []

    def class_folds(self, most: int, size: int) -> list[Fold]:
        """Up to `size` classes are held out at a time, and at least two."""
        y = self.labels.y
        counts = np.bincount(y)
        codes = np.random.default_rng(self.seed).permutation(np.flatnonzero(counts > 1))
        if len(codes) < 3:
            return []
        size = int(np.clip(len(codes) // 3, 2, size))
        starts = range(0, min(len(codes), most * size), size)
        masks = [np.isin(y, codes.take(range(start, start + size), mode="wrap")) for start in starts]
        return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]

    def fit(self, recipe: Recipe) -> tuple[Readout, Moments]:
        source, sample = recipe.source, self.rows[self.some(BASIS_ROWS)]
        projection = recipes.project(source.read(self.bank.read, sample), source.standardised, recipes.WIDTH, self.seed)
        z, target = self.bank.projected(source.fields, projection, self.rows), None
        if recipe.dimension:
            cut = Affine.about(np.zeros(z.shape[1]), recipes.principal_axes(z - z.mean(axis=0))[:, : recipe.dimension])
            projection, z = projection.then(cut), cut(z)
        if self.target and recipe.alignment.startswith("target"):
            count = len(self.target.views[0].samples)
            rows = np.sort(np.random.default_rng(self.seed).permutation(count)[:MOST_TARGET_ROWS])
            target = self.target.projected(source.fields, projection, rows)
        return recipes.solve(recipe, projection, z, self.labels, target)

    def project(self, recipe: Recipe, readout: Readout, kept: np.ndarray) -> np.ndarray:
        return self.bank.projected(recipe.source.fields, readout.projection, self.rows[kept])

    def tuned(self, recipe: Recipe, readout: Readout) -> Readout:
        """With its confidence and its limits set by refits on part of the rows, tried on the rest.

        The calibration rows cannot serve: a guarantee needs rows that had no say in the confidence.
        """
        recipe = replace(recipe, alignment="none") if recipe.alignment.startswith("target") else recipe
        folds = self.domain_folds(3) if self.goal == "domains" else []
        parts, count = [], 0
        for train, test in folds or self.row_folds(5):
            if count >= TUNING_ROWS and not folds:
                break
            test = test[self.take(test).some(MOST_TUNING_ROWS)]
            test = test[np.isin(self.labels.y[test], self.labels.y[train])]
            refit = self.take(train).fit(recipe)[0]
            z = self.project(recipe, refit, test)
            parts.append((refit.scores(z), test, *refit.nearness(z)))
            count += len(test)
        if not count:
            return readout
        scores, test, distance, cosine = map(np.concatenate, zip(*parts, strict=True))
        y, counts = self.labels.y[test], np.bincount(self.labels.y, minlength=self.labels.classes)
        sharpness = selective.sharpness(scores, y)
        return replace(
            readout,
            sharpness=sharpness,
            prior=selective.prior(scores, y, counts, sharpness) if counts.max() > UNEVEN * counts.min() else None,
            farthest=float(np.quantile(distance, 1 - FAR, method="higher")),
            least_cosine=float(np.quantile(cosine, UNALIKE, method="lower")),
        )
