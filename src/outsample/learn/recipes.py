"""A recipe for a predictor on frozen features, and fitting one in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg

from outsample.stats.moments import Linear, Moments
from outsample.stats.readout import Affine, Readout, unit

WIDTH = 512  # the principal axes that are kept
MOST_DOMAIN_AXES = 8
CORAL_SHRINKAGE = 1e-3
ENSEMBLE = "a ridge head for each domain"
UNPROJECTED = Affine.about(np.zeros(0), np.zeros((0, 0)))  # for a readout that is only given projected rows

Field = tuple[int, str]  # a backbone's position, and one of its pooled layers
Read = Callable[[Field, np.ndarray], np.ndarray]
HeadName = Literal["nearest-mean", "cosine", "ridge", "ensemble"]
Alignment = Literal["none", "centred", "projected", "target-mean", "target-coral"]
Balance = Literal["none", "classes", "groups"]


@dataclass(frozen=True)
class Source:
    """The features that a recipe reads, side by side."""

    title: str
    fields: tuple[Field, ...]
    standardised: bool

    def read(self, read: Read, rows: np.ndarray) -> list[np.ndarray]:
        return [read(field, rows) for field in self.fields]


@dataclass(frozen=True)
class Recipe:
    source: Source
    shrinkage: float | None = None  # as a share of the features' total variance; None for no whitening
    head: HeadName = "nearest-mean"
    dimension: int | None = None  # None keeps every axis
    balance: Balance = "none"
    alignment: Alignment = "none"

    @property
    def steps(self) -> list[str]:
        """What is done to the source, in a reader's words."""
        alignments = {
            "centred": "domains moved to one mean",
            "projected": "domain directions removed",
            "target-mean": "aligned to the target's mean",
            "target-coral": "aligned to the target's covariance",
        }
        heads = {"ensemble": ENSEMBLE, "cosine": "L2-normalised, nearest mean"}
        steps = [
            self.source.standardised and "standardised",
            self.dimension and f"{self.dimension} principal axes",
            alignments.get(self.alignment),
            self.balance != "none" and f"{self.balance} balanced",
            self.shrinkage and f"whitened (shrinkage {self.shrinkage:g})",
            heads.get(self.head, self.head.replace("-", " ")),
        ]
        return [step for step in steps if isinstance(step, str)]

    def __str__(self) -> str:
        return f"{self.source.title}; {', '.join(self.steps)}"


@dataclass(frozen=True)
class Labels:
    """What is known of each row. A domain of -1 is unknown, and a cell is one class within one group."""

    y: np.ndarray
    classes: int
    domain: np.ndarray
    cell: np.ndarray

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.y[rows], self.classes, self.domain[rows], self.cell[rows])

    def weights(self, balance: Balance) -> np.ndarray | None:
        if balance == "none":
            return None
        _, part, counts = np.unique(self.cell if balance == "groups" else self.y, False, True, True)
        return len(part) / len(counts) / counts[part]


def project(parts: list[np.ndarray], standardised: bool, width: int, seed: int) -> Affine:
    """To the span of the leading principal axes of these rows, at a total variance of one."""
    x = np.hstack(parts)
    centre = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    x -= centre
    variance = np.einsum("ij,ij->j", x, x) / len(x)
    scale = np.ones_like(variance)
    if standardised:
        layers = np.split(variance, np.cumsum([part.shape[1] for part in parts])[:-1])
        scale = np.concatenate([_evened(layer) for layer in layers])
    scale /= np.sqrt(variance @ scale**2) or 1
    x *= scale
    axes = np.eye(x.shape[1], dtype=np.float32) if x.shape[1] <= width else _span(x, width, seed)
    return Affine.about(centre, scale[:, None] * axes)


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """As columns, the leading one first."""
    return np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1])


def _evened(variance: np.ndarray) -> np.ndarray:
    """Each channel at about the same deviation, and each layer at the same total. Near-dead channels stay small."""
    if not variance.any():
        return np.zeros_like(variance)
    scale = 1 / np.sqrt(variance + 1e-2 * np.median(variance[variance > 0]))
    return scale / np.sqrt(variance @ scale**2)


def _span(x: np.ndarray, width: int, seed: int) -> np.ndarray:
    """Orthonormal columns that nearly span the leading axes (Halko et al., 2011), and random ones past the rank."""
    rng = np.random.default_rng(seed)
    axes = (rng.standard_normal((width, len(x)), np.float32) @ x).T
    if len(x) > width:
        # Without a step between the two products, float32 would lose the small axes that whitening lives on.
        axes = x.T @ (x @ linalg.lu(axes, permute_l=True, check_finite=False)[0])
    else:
        axes[:, len(x) :] = rng.standard_normal((x.shape[1], width - len(x)), np.float32)
    return linalg.qr(axes, mode="economic", check_finite=False)[0]


def moments_of(z: np.ndarray, y: np.ndarray, classes: int, weights: np.ndarray | None = None) -> Moments:
    if weights is None:
        return Moments.of(z, y, classes)
    total = Moments.of(z[:0], y[:0], classes)
    for weight in np.unique(weights):
        part = Moments.of(z[weights == weight], y[weights == weight], classes)
        total += Moments(weight * part.counts, weight * part.sums, weight * part.products)
    return total


class Solver:
    """Every shrinkage and head on one set of moments, from one decomposition."""

    def __init__(self, moments: Moments, by_domain: Callable[[], list[Moments]] = list) -> None:
        self.moments, self._by_domain = moments, by_domain

    @classmethod
    def of(cls, z: np.ndarray, labels: Labels, balance: Balance) -> "Solver":
        def by_domain() -> list[Moments]:
            parts = (np.flatnonzero(labels.domain == domain) for domain in np.unique(labels.domain))
            return [cls.of(z[rows], labels.take(rows), balance).moments for rows in parts]

        return cls(moments_of(z, labels.y, labels.classes, labels.weights(balance)), by_domain)

    @cached_property
    def _within(self) -> tuple[np.ndarray, np.ndarray]:
        values, axes = np.linalg.eigh((self.moments.within / self.moments.counts.sum()).astype(np.float32))
        return values.clip(0), axes

    @cached_property
    def _domains(self) -> list[Moments]:
        return self._by_domain()

    def readout(self, projection: Affine, shrinkage: float | None, head: HeadName) -> Readout:
        moments = self.moments
        if shrinkage is None:
            matrix = np.eye(moments.sums.shape[1], dtype=np.float32)
        else:
            matrix = self._within[1] / np.sqrt(self._within[0] + shrinkage)
        whitening = Affine.about(moments.mean, matrix)
        centres = whitening(moments.means.astype(np.float32))
        if head in ("ridge", "ensemble"):
            assert shrinkage
            parts = self._domains if head == "ensemble" else [moments]
            linear = _averaged([part.ridge(shrinkage * part.counts.sum()) for part in parts])
        else:
            linear = nearest(whitening, centres, cosine=head == "cosine")
        linear = linear._replace(bias=np.where(moments.counts > 0, linear.bias, -np.inf))
        return Readout(projection, whitening, head == "cosine", linear, centres)


def nearest(whitening: Affine, centres: np.ndarray, *, cosine: bool) -> Linear:
    """The head that picks the nearest of these whitened centres."""
    centres = (unit(centres) if cosine else centres).astype(np.float64)
    weights = whitening.matrix @ centres.T
    return Linear(weights, -whitening.centre @ weights - (0 if cosine else np.square(centres).sum(axis=1) / 2))


def _averaged(heads: list[Linear]) -> Linear:
    """Each class's score, over the heads that know it."""
    knows = np.array([np.isfinite(head.bias) for head in heads])
    count = np.maximum(knows.sum(axis=0), 1)
    bias = np.where(knows, [head.bias for head in heads], 0).sum(axis=0)
    return Linear(sum(head.weights for head in heads) / count, bias / count)


def align(z: np.ndarray, labels: Labels, how: Alignment, target: np.ndarray | None) -> tuple[np.ndarray, Affine | None]:
    """The training rows once aligned, and what must be done to new rows."""
    if how == "none":
        return z, None
    same = np.eye(z.shape[1], dtype=np.float32)
    if how in ("centred", "projected"):
        # Less each row's class mean, so that a domain's mix of classes is not taken for its look.
        domain = np.unique(labels.domain, return_inverse=True)[1]
        offsets = _means(z - _means(z, labels.y)[labels.y], domain)
        if how == "centred":
            return z - offsets[domain], None
        axes = np.linalg.svd(offsets, full_matrices=False)[2][: min(len(offsets) - 1, MOST_DOMAIN_AXES, len(same) - 1)]
        change = Affine.about(np.zeros(len(same)), same - axes.T @ axes)
        return change(z), change
    assert target is not None
    # CORAL (Sun, Feng and Saenko, 2016): the target is whitened, then given the covariance of the training rows.
    matrix = _root(target, -0.5) @ _root(z, 0.5) if how == "target-coral" else same
    return z, Affine(target.mean(axis=0), matrix, z.mean(axis=0))


def _means(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    means = np.zeros((codes.max() + 1, z.shape[1]), np.float32)
    for code in np.unique(codes):
        means[code] = z[codes == code].mean(axis=0)
    return means


def _root(z: np.ndarray, power: float) -> np.ndarray:
    z = z - z.mean(axis=0)
    values, axes = np.linalg.eigh(z.T @ z / len(z))
    return (axes * (values.clip(0) + CORAL_SHRINKAGE) ** power) @ axes.T


def solve(
    recipe: Recipe, projection: Affine, z: np.ndarray, labels: Labels, target: np.ndarray | None
) -> tuple[Readout, Moments]:
    """Fit on projected rows. With the moments, classes can be added later."""
    z, change = align(z, labels, recipe.alignment, target)
    solver = Solver.of(z, labels, recipe.balance)
    readout = solver.readout(projection, recipe.shrinkage, recipe.head)
    return replace(readout, projection=projection.then(change)) if change else readout, solver.moments
