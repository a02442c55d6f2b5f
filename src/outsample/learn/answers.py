"""Predictions with their confidence, and the reasons to abstain: from a predictor, a head, or a few examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outsample.data.targets import Targets
from outsample.engine.composed import ComposedView
from outsample.engine.views import View
from outsample.errors import InputError
from outsample.learn import recipes
from outsample.learn.heads import Match
from outsample.learn.predictors import OwnHead, Rule
from outsample.learn.problem import UNALIKE
from outsample.models.base import Model
from outsample.models.fitted.adapter import Frozen
from outsample.models.fitted.saved import Saved
from outsample.stats import selective
from outsample.stats.moments import Moments
from outsample.stats.prototypes import blended
from outsample.stats.readout import Affine, Readout, unit
from outsample.stats.scores import Task

CLEAR_ODDS = 1.5  # of the likeliest class over the next; less is too close to call
USUAL_SHARPNESS = 20.0  # on cosines, where single examples leave nothing to calibrate with
FEWEST_FOR_LIMIT = 20


@dataclass(frozen=True)
class Answers:
    predicted: np.ndarray  # positions among the class names
    confidence: np.ndarray  # NaN where the model gives no probabilities
    close: np.ndarray
    strange: np.ndarray  # unlike any known class
    scores: np.ndarray | None = None  # of each class: what the answer was picked by
    chances: np.ndarray | None = None  # of each class: what the confidence was read from

    @classmethod
    def of(cls, readout: Readout, z: np.ndarray) -> "Answers":
        shares = readout.probabilities(z)
        picked, chances = shares.argmax(axis=1), readout.chances(z)
        return cls(picked, chances[np.arange(len(z)), picked], too_close(shares), readout.strange(z), shares, chances)

    def abstains(self, cut: float | None) -> np.ndarray:
        return self.strange | (self.close if cut is None else self.confidence <= cut)

    def cut(self, wrong: np.ndarray, max_error: float) -> float:
        """Of independent calibration rows."""
        return selective.cut(self.confidence[~self.strange], wrong[~self.strange], max_error)


def too_close(shares: np.ndarray) -> np.ndarray:
    top = np.partition(shares, -2, axis=1)
    return top[:, -1] < CLEAR_ODDS * top[:, -2]


def of_predictor(view: View, rows: np.ndarray) -> Answers:
    assert isinstance(view, ComposedView)
    return Answers.of(view.model.saved.readout, view.projected(rows))


def own_cut(saved: Saved, max_error: float) -> float:
    """By the calibration rows that the predictor keeps."""
    found = Answers.of(saved.readout, saved.calibration.z)
    return found.cut(found.predicted != saved.calibration.y, max_error)


def head_names(model: Model, given: list[str] | None, task: Task) -> list[str]:
    """Outputs with no names go by their numbers."""
    head = model.card.head
    assert head
    width = 2 if head.width == 1 and task == "classification" else head.width
    names = given or [str(synonyms[0]) for synonyms in head.names or ()] or [str(place) for place in range(width)]
    names = ["(other)", *names] if len(names) == head.width < width else names
    if len(names) != width:
        raise InputError(f"--classes names {len(names)} classes, but {model.name} has {head.width} outputs.")
    return names


def of_head(view: View, names: list[str], task: Task) -> Answers:
    """For regression and several labels, `predicted` holds numbers, or a row of flags."""
    rows, head = view.samples.everything, view.model.card.head
    assert head
    rule, targets = Rule(task, len(names)), Targets(task, rows, rows >= 0, names)
    found = OwnHead(Match(np.arange(len(names)), names), rule, targets).predict(view, rows)
    never = np.zeros(len(rows), bool)
    if found.confidence is None or found.scores is None:
        return Answers(found.predicted, np.full(len(rows), np.nan), never, never, found.scores)
    return Answers(found.predicted, found.confidence, too_close(found.scores), never, found.scores, found.scores)


def features(view: View) -> np.ndarray:
    """What a readout from examples takes: a predictor's projected features, or another model's embedding."""
    rows = view.samples.everything
    return view.projected(rows) if isinstance(view, ComposedView) else view.embeddings(view.model.card.layers[-1], rows)


def from_examples(
    model: Model, z: np.ndarray, y: np.ndarray, kept: Sequence[int], guessed: tuple[np.ndarray, float] | None = None
) -> tuple[Readout, bool]:
    """The nearest mean, and whether its confidence is calibrated.

    `y` runs from 0. The predictor's own classes in `kept` follow those of the examples. `guessed` has a whitened
    centre for each class of the examples, and how many more examples that counts for.
    """
    own = model.saved.readout if isinstance(model, Frozen) else None
    whitening = own.whitening if own else Affine.about(np.zeros(z.shape[1]), np.eye(z.shape[1]))
    points = whitening(z)
    moments = Moments.of(points, y)
    guesses, worth = guessed or (0 * moments.sums, 0.0)
    means = blended(moments.sums, moments.counts, guesses, worth)
    centres = np.vstack([means, own.centres[list(kept)]]) if own else means

    def readout(cosine: bool, sharpness: float) -> Readout:
        head = recipes.nearest(whitening, centres, cosine=cosine)
        return Readout(recipes.UNPROJECTED, whitening, cosine, head, centres, sharpness)

    rows = np.flatnonzero(moments.counts[y] > 1)
    if not len(rows):
        return readout(True, USUAL_SHARPNESS), False
    # Each example is tried against the centre of the others of its class, by cosine and by distance.
    points, y, z = points[rows], y[rows], z[rows]
    others = blended(moments.sums[y] - points, moments.counts[y] - 1, guesses[y], worth)
    cosines, nearness = (readout(cosine, 1).scores(z) for cosine in (True, False))
    cosines[np.arange(len(y)), y] = (unit(points) * unit(others)).sum(axis=1)
    nearness[np.arange(len(y)), y] = ((points - others / 2) * others).sum(axis=1)
    cosine = bool(np.sum(cosines.argmax(axis=1) == y) >= np.sum(nearness.argmax(axis=1) == y))
    least = np.quantile(cosines.max(axis=1), UNALIKE, method="lower") if len(y) >= FEWEST_FOR_LIMIT else -np.inf
    found = readout(cosine, selective.sharpness(cosines if cosine else nearness, y))
    return replace(found, least_cosine=float(least)), True
