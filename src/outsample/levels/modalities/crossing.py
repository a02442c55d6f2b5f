"""Part of `cross-modal`: which rows teach the map between the two spaces, which judge it, and the map itself."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from outsample.data.splits import TRAIN, linked
from outsample.levels.fresh import covered, fresh_rows, of_each_class
from outsample.levels.modalities.second import Second
from outsample.stats import bridge
from outsample.stats.concepts import principal
from outsample.stats.prototypes import FEWEST_CLASSES
from outsample.stats.readout import unit
from outsample.study import Study

MOST_FITTED, MOST_SCORED, MOST_POOL, MOST_TUNED = 4000, 4000, 1000, 500
FOLDS, CLASS_FOLDS, ROWS_OF_CLASS = 3, 8, 20
SMALLEST_GAIN = 0.02  # in mean reciprocal rank, for an inner layer to be taken over the last

Cosines = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of a layer's embeddings with the second model's


@dataclass(frozen=True)
class Plan:
    """Any of the sets of rows may be empty."""

    fitted: np.ndarray
    pool: np.ndarray  # for retrieval: no input, item or group that taught the map is among them
    unseen: np.ndarray  # for zero-shot accuracy
    fresh: np.ndarray  # for alignment, which fits nothing
    drawn: bool  # outsample picked the classes that are held out


def plan(study: Study, second: Second) -> Plan:
    samples, items, y = study.samples, second.items, study.samples.targets.y
    every, fresh = (rows[items[rows] >= 0] for rows in (covered(study, samples.everything), fresh_rows(study)))
    held, drawn = _held_out_classes(study, every, fresh, second.direct)
    unseen = fresh[np.isin(y[fresh], held)] if len(held) else fresh[:0]
    fitted = every[:0] if second.direct else every[~np.isin(y[every], held)] if len(held) else every
    if (samples.split[fitted] == TRAIN).any():
        fitted = fitted[samples.split[fitted] == TRAIN]
    copies = samples.inputs.copy_keys()
    unseen = unseen[~np.isin(copies[unseen], copies[fitted])]

    def new_to(rows: np.ndarray) -> np.ndarray:
        return fresh[~np.isin(items[fresh], items[rows]) & ~np.isin(copies[fresh], copies[rows])]

    fresh_pool = new_to(fitted)
    # Where nearly every held-out pair has taught the map too, some pairs are spared from teaching it.
    if len(fitted) and not len(unseen) and second.paired and len(np.unique(items[fresh_pool])) < bridge.FEWEST_ITEMS:
        spared = every[_clusters(study, second, every) % FOLDS == 0]
        fitted = np.setdiff1d(fitted, spared)
        fresh_pool = np.intersect1d(new_to(fitted), spared)
    if len(np.unique(items[fitted])) < FEWEST_CLASSES and not second.direct:
        fitted = fresh_pool = unseen = every[:0]
    if len(unseen):
        unseen = of_each_class(study, unseen, max(MOST_SCORED // len(held), ROWS_OF_CLASS))
        fitted = of_each_class(study, fitted, max(MOST_FITTED // max(len(np.unique(y[fitted])), 1), 5))
    if second.paired is None:
        fresh_pool, fresh = np.intersect1d(fresh_pool, unseen), of_each_class(study, fresh, 50)
    return Plan(
        fitted if len(unseen) else study.sample(fitted, MOST_FITTED),
        study.sample(fresh_pool, MOST_POOL),
        unseen if len(np.unique(y[unseen])) > 1 else unseen[:0],
        study.sample(fresh, MOST_SCORED if second.paired is None else MOST_POOL),
        drawn,
    )


def _held_out_classes(study: Study, every: np.ndarray, fresh: np.ndarray, direct: bool) -> tuple[np.ndarray, bool]:
    y = study.samples.targets.y
    if study.samples.targets.task != "classification":
        return np.empty(0, int), False
    codes, counts = np.unique(y[fresh], return_counts=True)
    held, present = np.intersect1d(codes[counts > 1], study.unseen.classes), np.unique(y[every])
    # Where every class is new to the model, some are needed to teach the map.
    drawn = not direct and not len(study.named_unseen) and np.isin(present, study.unseen.classes).all()
    if drawn:
        held = study.sample(held, max(min(max(len(present) // 3, 5), len(present) - FEWEST_CLASSES), 0))
    enough = len(held) > 1 and (direct or len(present) - len(held) >= FEWEST_CLASSES)
    return (held, bool(drawn)) if enough else (held[:0], False)


def _clusters(study: Study, second: Second, rows: np.ndarray) -> np.ndarray:
    """A number for each row in a seeded order, equal for rows that share an item, a group or their input."""
    found = np.unique(linked([study.samples.constraints(rows).clusters, second.items[rows]]), return_inverse=True)[1]
    return np.random.default_rng(study.seed).permutation(found.max() + 1)[found]


class Crossing:
    """Fits a layer's map on `plan.fitted`, and tunes it by holding out their classes, or else their items."""

    def __init__(self, study: Study, second: Second, plan: Plan) -> None:
        self._seed, items = study.seed, second.items[plan.fitted]
        vectors = second.vectors(study.engine, plan.fitted)
        # A table's columns come in any units; an embedding's do not.
        distinct, columns = np.unique(items, return_index=True)[1], second.paired and second.paired.inputs.columns
        self._reduced = principal(vectors[distinct], study.seed, standardised=bool(columns))
        self._t, rng = self._reduced(vectors), np.random.default_rng(study.seed)
        if len(plan.unseen):
            y = study.samples.targets.y[plan.fitted]
            classes = np.unique(y)
            masks = [np.isin(y, rng.permutation(classes)[: max(len(classes) // 4, 2)]) for _ in range(CLASS_FOLDS)]
        else:
            cluster = _clusters(study, second, plan.fitted)
            masks = [cluster % FOLDS == fold for fold in range(FOLDS)]
        self._folds = []
        for held in (mask for mask in masks if 0 < mask.sum() < len(mask)):
            rows = study.sample(np.flatnonzero(held), MOST_TUNED)
            _, first, truth = np.unique(items[rows], return_index=True, return_inverse=True)
            self._folds.append((np.flatnonzero(~held), rows, rows[first], truth))

    def fit(self, x: np.ndarray) -> tuple[Cosines, float]:
        """The map for a layer's embeddings of the fitted rows, and the held-out score that it was chosen by."""
        reduced = principal(x, self._seed)
        x, t = reduced(x), self._t
        scores = np.zeros(len(bridge.WHITENINGS) * len(bridge.PENALTIES))
        for kept, rows, offered, truth in self._folds:
            tried = bridge.bridges(x[kept], t[kept])
            scores += [bridge.reciprocal_ranks(one.cosines(x[rows], t[offered]), truth).mean() for one in tried]
        best = next(islice(bridge.bridges(x, t), int(scores.argmax()), None))
        return lambda x, t: best.cosines(reduced(x), self._reduced(t)), scores.max() / max(len(self._folds), 1)


def directly(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    return unit(x) @ unit(t).T


def chosen(scores: dict[str, float]) -> str:
    """A few held-out classes say little of others, so the last layer is left only for a clear gain."""
    best, last = max(scores, key=scores.__getitem__), list(scores)[-1]
    return best if scores[best] > scores[last] + SMALLEST_GAIN else last
