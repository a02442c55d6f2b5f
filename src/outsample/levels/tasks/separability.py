"""Scoring every layer of a model on a set of classes: what `unseen` and `checkpoints` share."""

from dataclasses import dataclass

import numpy as np
import xxhash

from outsample import progress
from outsample.engine.views import View
from outsample.learn.scoring import given_fold
from outsample.stats import separation
from outsample.stats.intervals import Spread, Units
from outsample.stats.separation import FEWEST_ROWS, Best, Separation
from outsample.study import Study


@dataclass(frozen=True)
class Classes:
    """The rows of some classes, ready to be clustered."""

    role: str  # "seen" or "unseen"
    names: list[str]
    too_small: list[str]
    rows: np.ndarray
    labels: np.ndarray  # positions in `names`
    units: Units
    first_half: np.ndarray

    def difference(self, first: Separation, second: Separation) -> Spread:
        """In AMI, paired over the rows that chose nothing."""
        rest = np.flatnonzero(~self.first_half)
        return separation.difference(first.held_out, second.held_out, self.labels[rest], self.units.take(rest))

    def separate(self, x: np.ndarray, seed: int, *, knn: bool = True) -> Separation:
        halves = self.first_half if self.role == "unseen" else None
        return separation.separate(x, self.labels, self.units, halves, seed, knn=knn)

    def best(self, layers: dict[str, Separation]) -> Best[str]:
        return separation.best(layers, self.labels, self.units, self.first_half)


Sides = list[tuple[Classes, dict[str, Separation]]]  # the unseen classes' layers, then perhaps the seen ones'


def unseen_classes(study: Study) -> Classes | None:
    return _classes(study, "unseen", study.rows_of(study.unseen.classes))


def seen_classes(study: Study) -> Classes | None:
    """Their test rows, or all their rows where the data has no split."""
    rows = study.rows_of(np.setdiff1d(study.seen, study.unseen.classes))
    test = given_fold(study.samples, rows).test
    return _classes(study, "seen", test)


def _classes(study: Study, role: str, rows: np.ndarray) -> Classes | None:
    targets = study.samples.targets
    if targets.task != "classification":
        return None
    codes, counts = np.unique(targets.y[rows], return_counts=True)
    rows = rows[np.isin(targets.y[rows], codes[counts >= FEWEST_ROWS])]
    kept, labels = np.unique(targets.y[rows], return_inverse=True)
    if len(kept) < 2:
        return None
    units, copies = study.samples.units.take(rows), study.samples.inputs.copy_keys()[rows]
    first_half = separation.halves(labels, units, copies, study.seed)
    names, too_small = ([targets.classes[code] for code in part] for part in (kept, codes[counts < FEWEST_ROWS]))
    return Classes(role, names, too_small, rows, labels, separation.with_copies(units, copies), first_half)


def by_layer(view: View, classes: Classes, seed: int, *, knn: bool = True) -> dict[str, Separation]:
    """One layer is in memory at a time."""
    found: dict[str, Separation] = {}
    done: dict[int, Separation] = {}
    layers = view.model.card.layers
    view.compute(classes.rows)
    with progress.task(f"Clustering the {classes.role} classes", len(layers)) as advance:
        for layer in layers:
            x = view.embeddings(layer, classes.rows)
            # A CNN's pooled output is often its last block over again.
            if (key := xxhash.xxh3_64_intdigest(np.ascontiguousarray(x).data)) not in done:
                done[key] = classes.separate(x, seed, knn=knn)
            found[layer] = done[key]
            advance(1)
    return found


def best_by_knn(layers: dict[str, Separation]) -> str:
    return max(reversed(layers), key=lambda layer: (layers[layer].knn.value, layers[layer].nmi.value))
