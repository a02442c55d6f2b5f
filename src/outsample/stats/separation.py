"""How well each layer separates classes, and the generalization index g of Gerritz, Dyballa and Zucker."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from outsample.errors import InputError, listing
from outsample.exhibits import Estimate, number
from outsample.stats import arrays, information
from outsample.stats.agreement import Agreement
from outsample.stats.halves import halves, with_copies
from outsample.stats.intervals import Spread, Units, bounded, mean
from outsample.stats.kmeans import kmeans
from outsample.stats.neighbours import same_class_share

FEWEST_ROWS = 2  # of a class: one for each half, and a neighbour for each row
SHUFFLES = 50

Layer = TypeVar("Layer", bound=Hashable)


@dataclass(frozen=True)
class Separation:
    """One layer's scores. The intervals of `nmi` and `ami` take the clusters as given. What was skipped is NaN."""

    nmi: Estimate
    ami: Estimate
    knn: Estimate
    clusters: np.ndarray
    choice: float  # AMI of the first half, clustered alone: all that a layer may be chosen by
    held_out: np.ndarray  # for the second half's rows, the nearest of the first half's centres


@dataclass(frozen=True)
class Confirmed:
    """The AMI of rows that had no say in the layer or the centres."""

    estimate: Estimate
    spread: Spread
    _agreement: Agreement = field(repr=False, compare=False)

    def above_chance(self, alpha: float) -> bool:
        """Whether a one-sided test at level `alpha` finds that the clusters tell something about the classes."""
        return self._agreement.above_chance(alpha)


@dataclass(frozen=True)
class Best(Generic[Layer]):
    """The best layer twice over: by NMI on all rows, which peeks, and chosen on one half, confirmed on the other."""

    layer: Layer
    g: float
    confirmed_layer: Layer
    confirmed: Confirmed


def separate(
    x: np.ndarray, labels: np.ndarray, units: Units, first_half: np.ndarray | None, seed: int, *, knn: bool = True
) -> Separation:
    """Score one layer. `labels` run from 0, and each class has at least `FEWEST_ROWS` rows."""
    k = int(labels.max()) + 1
    clusters = kmeans(x, k, seed)
    agreement = Agreement(clusters, labels, units)
    nmi, ami = agreement.interval(agreement.nmi), agreement.interval(agreement.ami)
    if nmi.low is not None:
        nmi = nmi._replace(low=max(nmi.low, 0.0))
    choice, held_out = math.nan, clusters[:0]
    if first_half is not None:
        # Where copies leave the first half empty, there are no centres, and so nothing to tell the rows apart.
        split = kmeans(x, k, seed, fit_on=first_half) if first_half.any() else np.zeros_like(clusters)
        choice, held_out = information.ami(split[first_half], labels[first_half]), split[~first_half]
    return Separation(nmi, ami, _knn(x, labels, units, seed) if knn else Estimate(math.nan), clusters, choice, held_out)


def _knn(x: np.ndarray, labels: np.ndarray, units: Units, seed: int) -> Estimate:
    shares = same_class_share(x, labels, seed)
    scored = np.flatnonzero(np.isfinite(shares))
    spread = mean(shares[scored], units.take(scored))
    # A row counts twice, as a query and as a neighbour, which doubles the error as in any mean over pairs.
    return bounded(replace(spread, error=2 * spread.error), len(scored))


def confirm(held_out: np.ndarray, labels: np.ndarray, units: Units) -> Confirmed:
    """Score the second half, which all three arguments describe.

    The interval covers this clustering's AMI on new rows of these classes, be they as many again or far more.
    """
    agreement = Agreement(held_out, labels, units)
    spread = agreement.ami
    if not spread.known:
        return Confirmed(Estimate(spread.value), spread, agreement)
    # New rows bring as much noise of their own as these did.
    predicted = replace(spread, error=math.sqrt(2) * spread.error)
    return Confirmed(agreement.interval(predicted, agreement.limits), spread, agreement)


def best(layers: Mapping[Layer, Separation], labels: np.ndarray, units: Units, first_half: np.ndarray) -> Best[Layer]:
    """Pick the best layer and confirm it. The arguments describe all rows. A tie goes to the later layer."""
    names, second = list(layers)[::-1], np.flatnonzero(~first_half)
    top = max(names, key=lambda name: layers[name].nmi.value)
    chosen = max(names, key=lambda name: layers[name].choice)
    confirmed = confirm(layers[chosen].held_out, labels[second], units.take(second))
    return Best(top, layers[top].nmi.value, chosen, confirmed)


def difference(held_out_a: np.ndarray, held_out_b: np.ndarray, labels: np.ndarray, units: Units) -> Spread:
    """The AMI of one clustering minus that of another, paired over the same rows."""
    return Agreement(held_out_a, labels, units).minus(Agreement(held_out_b, labels, units))


def shuffled(clusters: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """The mean NMI of these clusters against shuffled labels."""
    rng = np.random.default_rng(seed)
    return float(np.mean([information.nmi(clusters, rng.permutation(labels)) for _ in range(SHUFFLES)]))


@dataclass(frozen=True, repr=False)
class GeneralizationIndex:
    """`g` is the highest NMI of any layer, and peeks. `g_confirmed` is an AMI on rows that chose nothing."""

    g: float
    layer: Hashable
    g_confirmed: Estimate
    confirmed_layer: Hashable
    nmi: dict[Hashable, float]
    ami: dict[Hashable, float]
    knn: dict[Hashable, float]
    n: int
    left_out: tuple[Hashable, ...]  # classes with too few rows
    unlabelled: int

    def __float__(self) -> float:
        return self.g

    def __repr__(self) -> str:
        parts = [
            f"g={number(self.g)} at layer {self.layer!r}",
            f"g_confirmed={self.g_confirmed} at layer {self.confirmed_layer!r}",
            f"{self.n:,} rows",
        ]
        if self.left_out:
            parts.append(f"classes too small to score: {listing(self.left_out)}")
        if self.unlabelled:
            parts.append(f"{self.unlabelled:,} unlabelled left out")
        return f"GeneralizationIndex({', '.join(parts)})"


def generalization_index(embeddings: Any, labels: Any, *, groups: Any = None, seed: int = 0) -> GeneralizationIndex:
    """How well embeddings separate classes, which should be ones that the model was not trained on.

    `embeddings` is one (rows, features) array or tensor, a list of them, or a dict of them by layer name; unnamed
    layers are numbered from 0. Rows that share a value of `groups`, such as a patient, are not taken as independent.
    Unlabelled rows and classes with one row are left out, and the result says so.
    """
    codes, classes = arrays.codes(labels, "labels")
    layers = arrays.layers(embeddings, len(codes))
    large = np.bincount(codes[codes >= 0], minlength=len(classes)) >= FEWEST_ROWS
    if large.sum() < 2:
        raise InputError(
            f"g needs two classes with at least {FEWEST_ROWS} rows each, and the labels have {large.sum()}. "
            "Pass rows of more classes, with one class name or number for each row."
        )
    rows = np.flatnonzero(np.isin(codes, np.flatnonzero(large)))
    kept = np.unique(codes[rows], return_inverse=True)[1]
    units = Units(len(codes), None if groups is None else arrays.groups(groups, len(codes))).take(rows)
    copies = arrays.copies(layers.values())[rows]
    first_half, units = halves(kept, units, copies, seed), with_copies(units, copies)
    scores = {name: separate(x[rows], kept, units, first_half, seed) for name, x in layers.items()}
    found = best(scores, kept, units, first_half)
    return GeneralizationIndex(
        found.g,
        found.layer,
        found.confirmed.estimate,
        found.confirmed_layer,
        nmi={name: score.nmi.value for name, score in scores.items()},
        ami={name: score.ami.value for name, score in scores.items()},
        knn={name: score.knn.value for name, score in scores.items()},
        n=len(rows),
        left_out=tuple(name for name, enough in zip(classes, large, strict=True) if not enough),
        unlabelled=int(np.count_nonzero(codes < 0)),
    )
