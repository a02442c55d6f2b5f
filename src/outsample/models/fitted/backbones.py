"""Noting which backbone a predictor rests on, and finding that very one again."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outsample.errors import InputError
from outsample.models.base import Model
from outsample.models.fitted.columns import Coded, Columns
from outsample.models.fitted.saved import JSON_NAME, Backbone
from outsample.models.networks import checkpoints
from outsample.models.networks.adapter import TorchNetwork

Resolve = Callable[[Any, Mapping[str, Any]], list[Model]]
PROBE_TOLERANCE = 0.02  # another processor rounds differently; other code gives something else altogether


def describe(model: Model, spec: Any, layers: Sequence[str], precision: str | None, inputs: list[str]) -> Backbone:
    """`spec` is what the user passed for the model, and `inputs` are the table columns that it receives, if any."""
    if isinstance(model, Columns):
        return Backbone(model.name, columns=model.names, coding=model.coding)
    assert isinstance(model, TorchNetwork)
    cut = model.reading(layers)
    where = located(model, spec)
    return replace(
        where, digest=cut.content_digest(), probe=cut.probe(), precision=precision, taps=cut.taps, inputs=inputs
    )


def located(model: Model, spec: Any) -> Backbone:
    """Where a network is to be found again."""
    source = None
    if isinstance(spec, str | os.PathLike):
        source = os.path.expanduser(spec)
        source = os.path.abspath(source) if _code_file(source) or Path(source).is_dir() else source
        source = source if os.path.isabs(source) else source.partition("@")[0]
    on_hub = source is not None and not os.path.isabs(source)
    return Backbone(
        model.name,
        source,
        revision=dict(model.card.facts).get("Revision") if on_hub else None,
        weights=os.path.abspath(model.weights) if model.weights else None,
        stamp=source and _stamp(source),
    )


def reopen(backbone: Backbone, given: Any, folder: Path | None, options: Mapping[str, Any], resolve: Resolve) -> Model:
    """`given` is the backbone as the user passed it just now, if they did."""
    if backbone.columns is not None:
        name, names = backbone.name, backbone.columns
        return Columns(name, names) if backbone.coding is None else Coded(name, names, backbone.coding)
    weights = options.get("weights") or (backbone.weights and _found(backbone.weights, folder, "--weights"))
    spec = _source(backbone, folder, options) if given is None else given
    model, *others = resolve({backbone.name: spec}, {**options, "weights": weights, "layers": None})
    if others or not isinstance(model, TorchNetwork):
        raise InputError(f"The predictor's backbone, {backbone.name}, is one network with one file of weights at most.")
    return model


def restore(backbone: Backbone, model: Model) -> Model:
    """A backbone that has met the data, cut after the last layer that is read."""
    if not isinstance(model, TorchNetwork):
        return model
    cut = model.with_taps(backbone.taps)
    same = cut.content_digest() == backbone.digest
    if same and backbone.probe is not None:
        now, then = np.array(cut.probe()), np.array(backbone.probe)
        same = now.shape == then.shape and bool(np.linalg.norm(now - then) <= PROBE_TOLERANCE * np.linalg.norm(then))
    if not same:
        raise InputError(
            f"The backbone {backbone.name} is not the one that the predictor was fitted on: its weights, code or "
            "preprocessing have changed. Restore it, or fit again."
        )
    return cut


def _code_file(source: str) -> str | None:
    file = source.rpartition(":")[0]
    return file if file.endswith(".py") else None


def _stamp(source: str) -> str | None:
    """What only someone who could see this very file of code, as it is now, can know.

    No archive or download sets a file's inode or its time of change, and the hash does not give them away.
    """
    file = _code_file(source)
    if not file or not os.path.isabs(file) or not os.path.isfile(file):
        return None
    try:
        status, code = os.stat(file), Path(file).read_bytes()
    except OSError:
        return None
    if not status.st_ino or not status.st_ctime_ns % 10**9:  # a file system that keeps neither, or a read-only image
        return None
    return hashlib.sha256(repr((source, status.st_ino, status.st_ctime_ns)).encode() + code).hexdigest()


def _source(backbone: Backbone, folder: Path | None, options: Mapping[str, Any]) -> str:
    """A run folder may be anyone's, so only a checkpoint is opened on its word, or code that `fit` ran here."""
    source = backbone.source
    if source is None:
        raise InputError(
            f"The predictor's backbone, {backbone.name}, was a Python object, which {JSON_NAME} cannot hold. Pass it "
            "again: outsample.load(folder, backbone=...), or --backbone file.py:function."
        )
    if file := _code_file(source):
        if not options.get("trust_remote_code") and not (backbone.stamp and backbone.stamp == _stamp(source)):
            raise InputError(
                f"The predictor's backbone is built by the code in {file}, and it was fitted elsewhere, or that file "
                "has been changed or copied since. Pass --trust-remote-code if you trust it."
            )
        return _found(file, folder, "--backbone") + source[len(file) :]
    if os.path.isabs(source):
        found = _found(source, folder, "--backbone")
        if Path(found).is_dir() and not _code_file(found) and not (Path(found) / JSON_NAME).exists():
            return found
    elif checkpoints.named(pinned := f"{source}@{backbone.revision}" if backbone.revision else source):
        return pinned
    raise InputError(f"The predictor names {source!r} as its backbone, which is no checkpoint. Fit it again.")


def _found(path: str, folder: Path | None, option: str) -> str:
    """Where it was, or else in or beside the run folder, as when both are copied to another machine."""
    places = [Path(path), *(near / Path(path).name for near in ((folder, folder.absolute().parent) if folder else ()))]
    for place in places:
        if place.exists():
            return str(place)
    raise InputError(
        f"The predictor needs {path}, which is gone. Put it in or beside the run folder, or name its place in {option}."
    )
