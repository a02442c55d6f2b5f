"""`embed`: one layer's embeddings, in row order."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from outsample.errors import InputError, listing
from outsample.verbs import options as o

if TYPE_CHECKING:
    import numpy as np


def embed(
    data: o.Data,
    model: o.Models = None,
    *,
    layer: Annotated[str | None, o.Help("The layer to read; the last by default.", "Model", "NAME")] = None,
    out: Annotated[o.Place | None, o.Help("The .npy or .parquet file to write.", metavar="FILE")] = None,
    input: o.Input = None,
    label: o.Label = None,
    drop: o.Drop = None,
    weights: o.Weights = None,
    backbone: o.Backbone = None,
    trust_pickle: o.TrustPickle = False,
    trust_remote_code: o.TrustRemoteCode = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    ray: o.Ray = None,
) -> "np.ndarray":
    """Write one layer's embeddings, a row for each row of the data. An empty or unreadable input gives a row of NaN."""
    options = dict(locals())
    import numpy as np

    from outsample.data.screen import unreadable_rows
    from outsample.engine.views import Engine
    from outsample.models.resolve import resolve
    from outsample.verbs import outputs, setup

    path = None if out is None else outputs.claim_file(Path(out).expanduser(), (".npy", ".parquet"), data)
    engine = Engine.of(options)
    samples, (found, *others) = setup.open_inputs(options, engine.cache)
    if others:
        raise InputError("embed takes one model and one file of weights.")
    found.attach(samples)
    if layer is not None and layer not in found.card.layers:
        # The usual layers come first, because an audit has those in the cache.
        (found,) = resolve(model or samples.inputs.default_model, {**options, "layers": [layer]}, engine.cache)
        found.attach(samples)
        if len(found.card.layers) > 1:
            raise InputError(f"--layer {layer} names several layers: {listing(found.card.layers)}. Name one.")
    if not found.card.layers:
        raise InputError(f"{found.name} has no embeddings. Pass a network as --model.")

    unreadable = unreadable_rows(samples)
    readable = samples.take(np.flatnonzero(~unreadable))
    name = layer if layer in found.card.layers else found.card.layers[-1]
    embeddings = engine.view(found, readable).embeddings(name, readable.everything)
    engine.warn_of_truncation(found, readable)
    if unreadable.any():
        names = listing(samples.ids[unreadable])
        message = f"{unreadable.sum():,} inputs are empty or unreadable, and their rows are NaN: {names}."
        warnings.warn(message, stacklevel=2)
        known, embeddings = embeddings, np.full((len(samples), embeddings.shape[1]), np.nan, np.float32)
        embeddings[~unreadable] = known
    if path:
        outputs.write_embeddings(path, samples.ids, embeddings)
    return embeddings
