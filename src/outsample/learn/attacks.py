"""Attacking whatever predicts, a network's own head or a probe fitted on it, with the results cached."""

from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from outsample import progress, threads
from outsample.cache import Arrays, Cache, derived
from outsample.data.samples import Samples
from outsample.engine.memory import Halving
from outsample.engine.views import View
from outsample.learn.learners import Trained
from outsample.learn.predictors import OwnHead, Predictor
from outsample.models.attacks import Attack, NoGradient
from outsample.models.base import OUTPUTS, Model, Network

VERSION = 1  # raise it when the same attack would now give other results


class Recorded(View):
    """The one layer that a predictor reads, as it came out under attack."""

    def __init__(self, model: Model, samples: Samples, values: np.ndarray) -> None:
        super().__init__(model, samples)
        self._values = values

    def embeddings(self, layer: str, rows: np.ndarray) -> np.ndarray:
        return self._values[rows]

    def outputs(self, rows: np.ndarray, *, exact: bool = False) -> Arrays:
        return {OUTPUTS: self._values[rows]}


def attacked(
    view: View, predictors: Sequence[Predictor], fold: np.ndarray, rows: np.ndarray, steps: int, cache: Cache
) -> View:
    """Each row at every strength in turn, attacked through the predictor that `fold` names for it."""
    parts = np.concatenate([_layer(view, predictors[k], rows[fold == k], steps, cache) for k in np.unique(fold)])
    values = parts[np.argsort(np.argsort(fold, kind="stable"))]
    samples = view.samples.take(rows.repeat(values.shape[1]))
    return Recorded(view.model, samples, values.reshape(len(samples), -1))


def _layer(view: View, predictor: Predictor, rows: np.ndarray, steps: int, cache: Cache) -> np.ndarray:
    model, inputs, targets = view.model, view.samples.inputs, view.samples.targets
    if not isinstance(model, Network):
        raise NoGradient("it is a predictor from `fit`")
    if isinstance(predictor, OwnHead):
        attack, codes = Attack(targets.task, steps, OUTPUTS), predictor.match.codes
    elif isinstance(predictor, Trained) and predictor.learner.layer:
        weights, bias = affine(predictor, view.embeddings(predictor.learner.layer, rows[:1]).shape[1])
        attack, codes = Attack(targets.task, steps, predictor.learner.layer, weights, bias), predictor.codes
    else:
        raise NoGradient("what predicts from its embedding is not a linear probe")
    truth = _truth(targets.task, targets.y[rows], codes)

    halving = Halving(model.name)

    def attacked(batch: Sequence[tuple[object, int]]) -> Arrays:
        return {"layer": model.attacked([image for image, _ in batch], truth[[row for _, row in batch]], attack)}

    def compute(missing: np.ndarray) -> Iterator[Arrays]:
        decoded, size = map(inputs.decode, inputs.read(rows[missing])), model.batch_size("float32")
        with progress.task(f"Attacking {model.name}", len(missing)) as advance:
            for batch in threads.chunks(zip(decoded, missing, strict=True), size):
                yield halving.joined(attacked, batch)
                advance(len(batch))

    readout = [None if part is None else _hash(part) for part in (attack.weights, attack.bias)]
    aim = attack.task, steps, attack.strengths, model.field(attack.layer), readout
    shelf = cache.shelf("attacks", VERSION, model.key, model.preprocessing_key, model.device.partition(":")[0], aim)
    hashes = derived(inputs.hashes[rows]) + np.array([*map(_hash, truth)], np.uint64)
    return shelf.fill(hashes, ["layer"], compute).read("layer")


def _hash(array: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(array.tobytes())


def _truth(task: str, y: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if task == "regression":
        return y[:, None].astype(np.float32)
    if task == "multilabel":
        return (np.where(y[:, codes], 1, -1) * (codes >= 0)).astype(np.float32)
    return (y[:, None] == codes).astype(np.float32)


def affine(probe: Trained, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The probe as one matrix and one vector, with its scaling folded in."""
    weights, bias = [], []
    for part in probe.parts:
        if isinstance(part, float):
            weights.append(np.zeros((width, 1)))
            bias.append(np.zeros(1))
        else:
            scaler, linear = part[0], part[-1]
            weights.append((np.atleast_2d(linear.coef_) / scaler.scale_).T)
            bias.append(linear.intercept_ - scaler.mean_ @ weights[-1])
    shift = np.concatenate(bias)
    if probe.learner.even and probe.priors is not None and len(probe.parts) == 1 and len(shift) > 2:
        shift -= np.log(probe.priors)  # which rival class is nearest depends on it
    return np.hstack(weights), shift
