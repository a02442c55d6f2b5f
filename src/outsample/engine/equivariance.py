"""Whether a network's feature maps move with its input."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from outsample import progress
from outsample.cache import Arrays, Cache
from outsample.data import transforms
from outsample.data.kind import Inputs
from outsample.data.transforms import Motion
from outsample.models.base import Model
from outsample.models.networks.adapter import TorchNetwork
from outsample.stats.invariance import of_maps


def concordances(
    model: Model, inputs: Inputs, rows: np.ndarray, motions: Mapping[str, Motion], seed: int, cache: Cache
) -> Arrays:
    """For each motion, rows × layers × 2: how well the map of the moved input agrees with the moved map, and with
    the map as it was. NaN for a layer with no positions. Empty for a model whose maps cannot be read.
    """
    if not isinstance(model, TorchNetwork):
        return {}
    shape = model.plan.shape
    channels_first = len(shape) == 3 and shape[0] < min(shape[1:])
    motions = {name: motion for name, motion in motions.items() if channels_first or not motion.prepared}
    if not motions:
        return {}

    def compute(missing: np.ndarray) -> Iterator[Arrays]:
        keys = np.column_stack([transforms.keys(inputs, rows[missing], name, seed) for name in motions])
        with progress.task(f"Reading the feature maps of {model.name}", len(missing)) as advance:
            for stored, draws in zip(inputs.read(rows[missing]), keys, strict=True):
                found = _of_row(model, inputs.decode(stored), list(zip(motions.values(), draws, strict=True)))
                advance(1)
                yield dict(zip(motions, found[:, None], strict=True))

    fields = [model.field(layer) for layer in model.card.layers]
    shelf = cache.shelf("equivariance", transforms.VERSION, model.key, model.preprocessing_key, fields, seed)
    filled = shelf.fill(inputs.hashes[rows], list(motions), compute)
    return {name: filled.read(name) for name in motions}


def _of_row(model: TorchNetwork, decoded: Any, motions: list[tuple[Motion, int]]) -> np.ndarray:
    from outsample.models.networks.maps import maps

    prepare, layers = model.preparer(), model.card.layers
    items = [prepare(decoded)]
    for motion, key in motions:
        moved = motion.of_input(items[0] if motion.prepared else decoded, np.random.default_rng(key))
        items.append(moved if motion.prepared else prepare(moved))
    found = np.full((len(motions), len(layers), 2), np.nan)
    for layer, (before, *others) in maps(model.session, model.plan, items).items():
        for place, ((motion, key), after) in enumerate(zip(motions, others, strict=True)):
            carried = motion.of_map(before, np.random.default_rng(key))
            found[place, layers.index(layer)] = of_maps(carried, after), of_maps(before, after)
    return found
