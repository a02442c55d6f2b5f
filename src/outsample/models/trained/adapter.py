"""A trained run folder behind the `Model` interface. Importing this does not import torch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data.columns import names_in
from outsample.data.samples import Samples
from outsample.errors import InputError, listing
from outsample.models.base import OUTPUTS, Model
from outsample.models.fitted import backbones
from outsample.models.fitted.backbones import Resolve
from outsample.models.networks.adapter import Source, TorchNetwork
from outsample.models.trained import record as files
from outsample.models.trained.record import Record

if TYPE_CHECKING:
    from torch import nn

    from outsample.models.networks.loaded import Loaded

AS_CHECKPOINT = "as_checkpoint"  # the option under which a run folder is opened as its library would open it


class TrainedNetwork(TorchNetwork):
    """It knows its classes and the rows that it was trained or chosen on."""

    given: Any = None  # the Python object that it was built from, where its folder cannot say
    holder: object = None  # what keeps a temporary folder alive

    def __init__(self, network: TorchNetwork, record: Record, folder: Path, origin: TorchNetwork | None = None) -> None:
        vars(self).update(vars(network))
        self.record, self.folder, self._origin = record, folder, origin
        self.task, self.knows_its_rows = record.task, bool(len(record.used) and record.task)

    def takes_table(self, text: pd.Series) -> bool:
        return bool(self.record.inputs)

    def attach(self, samples: Samples) -> None:
        record, given = self.record, samples.inputs.columns
        if given != record.inputs:
            trained, found = (listing(names, 20) or "no columns of numbers" for names in (record.inputs, given))
            raise InputError(f"{self.name} takes {trained}, and {samples.name} has {found}. Name them with --input.")
        if self._origin:
            self._origin.attach(samples)
        super().attach(samples)
        if self.card.head and record.task:
            self.card.head = replace(self.card.head, names=[[name] for name in record.classes] or None, general=True)
        elif self.card.head:  # left as it was, while the layers below it changed
            self.card.head = None
            self._plan = replace(self._plan, taps=[tap for tap in self._plan.taps if tap.name != OUTPUTS])
        self.card.facts.append(("Trained", record.description))

    def moved(self, device: str) -> TorchNetwork:
        moved = super().moved(device)
        vars(moved).update(given=None, holder=None, _origin=None)  # they serve only to load it
        return moved

    def used_rows(self, samples: Samples) -> np.ndarray:
        return np.isin(samples.inputs.hashes, self.record.used)


def rows_behind(models: Sequence[Model], *, chosen: bool) -> np.ndarray:
    """Hashes of the rows that any of these was trained on, and with `chosen` of those that picked a checkpoint."""
    records = [model.record for model in models if isinstance(model, TrainedNetwork)]
    return np.concatenate([np.empty(0, np.uint64), *(record.used if chosen else record.trained for record in records)])


def around(
    network: TorchNetwork, module: "nn.Module", classes: Sequence[str], layers: Sequence[str] = ()
) -> TorchNetwork:
    """A network that is fed as this one is, with another module in it. It has not met the data yet."""
    loaded = replace(network.session.loaded, module=module, names=[[name] for name in classes] or None, general=True)
    return TorchNetwork(network.name, Source(lambda *_: loaded), layers, network.device, Cache())


def open_trained(name: str, spec: Any, options: Mapping[str, Any], resolve: Resolve) -> list[Model]:
    """Nothing, unless `spec` is the folder or the report of `train`. Several, where `weights` names a series."""
    held = spec if isinstance(spec, TrainedNetwork) else getattr(spec, "model", None)
    held = held if isinstance(held, TrainedNetwork) else None
    folder = held.folder if held else Path(spec).expanduser() if isinstance(spec, str | os.PathLike) else None
    if folder is None or options.get(AS_CHECKPOINT) or not os.path.isfile(folder / files.JSON_NAME):
        return []
    record = files.read(folder)
    given = held.given if held else options.get("backbone")
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    if record.origin is None:
        found = resolve({name: folder}, {**options, AS_CHECKPOINT: True})
        networks = [TrainedNetwork(network, record, folder) for network in found if isinstance(network, TorchNetwork)]
    else:
        networks = _from_origin(name, record, folder, given, options, resolve)
    for network in networks:
        network.given, network.holder = given, held and held.holder
    return list(networks)


def _from_origin(
    name: str, record: Record, folder: Path, given: Any, options: Mapping[str, Any], resolve: Resolve
) -> list[TrainedNetwork]:
    from outsample.models.resolve import weight_series

    assert record.origin
    if record.origin.source is None and given is None:
        raise InputError(
            f"{name} was trained from a Python object, {record.origin.name}, which a folder cannot hold. Pass it again "
            "as backbone=..., or --backbone file.py:function."
        )
    try:
        origin = backbones.reopen(record.origin, given, folder, {**options, "weights": None}, resolve)
    except InputError as error:
        raise InputError(str(error).replace("predictor", "trained model").replace("fitted", "trained")) from None
    assert isinstance(origin, TorchNetwork)
    networks = []
    for file, step in weight_series(options.get("weights")):

        def load(*_: Any, file: Path | None = file) -> "Loaded":
            from outsample.models.trained.saving import rebuilt

            return rebuilt(origin, record, folder, file, trust_pickle=bool(options.get("trust_pickle")))

        device = options.get("device") or "auto"
        network = TorchNetwork(name, Source(load), names_in(options.get("layers")), device, Cache())
        network.step, network.weights = step, file
        networks.append(TrainedNetwork(network, record, folder, origin))
    return networks
