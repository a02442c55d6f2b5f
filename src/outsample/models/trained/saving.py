"""A trained network to its files and back. It is written as its library would, so it loads without outsample."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from outsample.cache import Cache
from outsample.data.samples import Samples
from outsample.models.fitted import backbones
from outsample.models.networks import pretrained, weights
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.networks.batches import call, parts
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.loaded import Loaded, copied
from outsample.models.networks.taps import first_tensor
from outsample.models.networks.text import Tokens
from outsample.models.resolve import resolve
from outsample.models.trained.adapter import TrainedNetwork
from outsample.models.trained.heads import example_for, headless, is_timm, with_head
from outsample.models.trained.record import CONFIG_NAME, WEIGHTS_NAME, Record

_PROCESSORS = {"image": "AutoImageProcessor", "text": "AutoTokenizer", "audio": "AutoFeatureExtractor"}
_OF_THE_SOURCE = ("url", "file", "state_dict", "hf_hub_id", "hf_hub_filename", "source")
_ONE_FILE = "1000GB"


def saved(
    network: TorchNetwork, module: nn.Module, record: Record, spec: Any, samples: Samples, options: Mapping[str, Any]
) -> TrainedNetwork:
    """`module`, trained from `network`, as it is opened again from a temporary folder: what is scored is what is saved.

    `spec` is what the user passed for the network.
    """
    holder = tempfile.TemporaryDirectory(prefix="outsample-", ignore_cleanup_errors=True)
    folder, options = Path(holder.name), {**options, "weights": None}
    trust = Trust(remote_code=bool(options.get("trust_remote_code")))
    open_folder = partial(resolve, {network.name: folder}, cache=Cache())
    builds = feeds = False
    # Only trying shows whether its settings are enough to build it, as they are not for one that was changed in Python.
    with suppress(Exception):
        if write_checkpoint(module, folder, network.kind, _processor(network, spec), trust):
            builds = pretrained.is_transformers(module)
            (copy,) = open_folder({**options, "layers": None})
            assert isinstance(copy, TorchNetwork)
            copy.attach(samples)
            builds = _computes_alike(network, module, copy)
            feeds = builds and _prepares_alike(network, copy, samples)
    if not builds:
        for file in list(folder.iterdir()):
            file.unlink()
        write_weights(module, folder)
    given = network.given if isinstance(network, TrainedNetwork) else None
    if not feeds:
        origin = network.record.origin if isinstance(network, TrainedNetwork) else None
        if origin is None:
            given = network if isinstance(network, TrainedNetwork) else spec
            origin = backbones.describe(network, spec, network.card.layers[-1:], None, record.inputs)
            # Code needs no weights to be built, and the trained ones replace them all.
            code = origin.source is None or ".py:" in origin.source
            origin = replace(origin, weights=None if code else origin.weights, digest=None, probe=None, taps=[])
        record = replace(record, origin=origin)
    for name, content in record.files().items():
        (folder / name).write_bytes(content)
    (trained,) = open_folder({**options, "backbone": given})
    assert isinstance(trained, TrainedNetwork)
    trained.holder = holder
    return trained


def rebuilt(origin: TorchNetwork, record: Record, folder: Path, file: Path | None, *, trust_pickle: bool) -> Loaded:
    """The origin's module and preprocessing, with a head like that of training, and the trained weights."""
    module: Any = headless(origin.session.module)
    if record.task:
        module, _ = with_head(origin, record.task, record.classes)
    if file is None and pretrained.is_transformers(module) and (folder / CONFIG_NAME).exists():
        with pretrained.quiet():  # it renames some weights as it saves them
            state = weights.State(str(folder), type(module).from_pretrained(folder, config=module.config).state_dict())
    else:
        state = weights.read(file or folder / WEIGHTS_NAME, trust_pickle=trust_pickle)
    weights.load_into(module, state, resize=False)
    return replace(origin.session.loaded, module=module)


def _processor(network: TorchNetwork, spec: Any) -> Any:
    feed = network.session.feed
    if isinstance(feed, Tokens):
        tokenizer = deepcopy(feed.tokenizer)
        tokenizer.model_max_length = feed._most  # sentence-transformers keeps its own limit in another file
        return tokenizer
    return spec[1] if isinstance(spec, tuple) else None


def _computes_alike(network: TorchNetwork, module: nn.Module, copy: TorchNetwork) -> bool:
    with torch.inference_mode():
        first, second = (first_tensor(call(part, example_for(network))) for part in (module, copy.session.module))
    return first is not None and second is not None and torch.allclose(first, second, 1e-3, 1e-4)


def _prepares_alike(network: TorchNetwork, copy: TorchNetwork, samples: Samples) -> bool:
    real = samples.inputs.decode(next(iter(samples.inputs.read(np.zeros(1, int)))))
    for decoded in (real, *network.session.feed.made_up()):
        first, second = (parts(each.preparer()(decoded)) for each in (network, copy))
        if first.keys() != second.keys() or not all(np.array_equal(first[name], second[name]) for name in first):
            return False
    return True


def write_weights(module: nn.Module, folder: Path) -> None:
    save_file(copied(module.state_dict()), folder / WEIGHTS_NAME, {"format": "pt"})


def write_checkpoint(module: Any, folder: Path, kind: str, processor: Any, trust: Trust) -> bool:
    """False for a module of no library. `processor` is its preprocessing, where that is at hand."""
    if is_timm(module):
        (folder / CONFIG_NAME).write_text(json.dumps(_timm_config(module), indent=1), encoding="utf-8")
        write_weights(module, folder)
    elif pretrained.is_transformers(module):
        source = module.name_or_path or module.config._name_or_path
        with pretrained.quiet():
            module.save_pretrained(folder, state_dict=copied(module.state_dict()), max_shard_size=_ONE_FILE)
            # A model that was built in Python may come with no preprocessing at all.
            with suppress(OSError, ValueError, KeyError, TypeError):
                if processor is None and source:
                    processor = pretrained.part_of(source, _PROCESSORS[kind], trust)
                if hasattr(processor, "save_pretrained"):
                    processor.save_pretrained(folder)
        for inner in filter(Path.is_dir, list(folder.iterdir())):  # such as chat templates; a run folder is flat
            shutil.rmtree(inner)
    return (folder / CONFIG_NAME).exists()


def _timm_config(module: Any) -> dict[str, Any]:
    settings = {name: value for name, value in module.pretrained_cfg.items() if name not in _OF_THE_SOURCE}
    arguments: dict[str, Any] = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        arguments = json.loads((Path(module.pretrained_cfg["file"]) / CONFIG_NAME).read_bytes())["model_args"]
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    if first is not None and first.in_channels == 1:
        arguments["in_chans"] = 1
    arguments.pop("num_classes", None)
    names = settings.pop("label_names", None) if module.num_classes else None
    config = {
        "architecture": settings.pop("architecture"),
        "num_classes": module.num_classes,
        "num_features": module.num_features,
        "pretrained_cfg": settings | {"num_classes": module.num_classes},
    }
    return config | {name: value for name, value in (("label_names", names), ("model_args", arguments)) if value}
