"""The user's own weights, read without running code and matched strictly to an architecture."""

import argparse
import pickle
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PosixPath, WindowsPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from outsample.errors import InputError, first_line, listing

_WRAPPERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights", "module")
_HEADS = ("classifier", "classification_head", "score.")
_OF_THE_LOSS = re.compile(r"loss|criterion|metric|(pos|class)_weight")
# Plain data that training scripts save beside the weights.
_HARMLESS: list[Any] = [argparse.Namespace, PosixPath, WindowsPath, np.dtype, np.float64(0).__reduce__()[0]]
_HARMLESS += [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")]


@dataclass(frozen=True)
class State:
    source: str
    tensors: dict[str, Tensor]


def read(path: Path, *, trust_pickle: bool) -> State:
    try:
        if path.suffix.casefold() == ".safetensors":
            content: Any = load_file(path)
        else:
            with torch.serialization.safe_globals(_HARMLESS):
                content = torch.load(path, map_location="cpu", weights_only=not trust_pickle)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a plain state dict: it is damaged, or it is a pickle, and loading it would run code. "
            "Save model.state_dict() instead, or pass --trust-pickle if you trust the file."
        ) from None
    except Exception as error:
        raise InputError(f"{path} cannot be read as weights: {first_line(error)}.") from None
    for _ in range(3):
        content = content.state_dict() if isinstance(content, nn.Module) else content
        if not isinstance(content, Mapping):
            break
        if content and all(isinstance(value, Tensor) for value in content.values()):
            return State(str(path), {name.replace("_orig_mod.", ""): value for name, value in content.items()})
        content = next(
            (content[name] for name in _WRAPPERS if isinstance(content.get(name), Mapping | nn.Module)), None
        )
    raise InputError(f"{path} holds no state dict, either at its top or under {listing(_WRAPPERS[:3])}.")


def load_into(module: nn.Module, state: State, *, resize: bool) -> bool:
    """Load strictly. With `resize`, the head and the first convolution take the file's sizes; says if the head did."""
    wanted = module.state_dict()
    tensors = _without_prefix(state, {name.split(".")[0] for name in wanted}).tensors
    resized = resize and _resize(module, tensors)
    wanted = module.state_dict()
    missing = [name for name in wanted if name not in tensors and not name.endswith("num_batches_tracked")]
    unexpected = [name for name in tensors if name not in wanted]
    misshapen = [name for name in wanted if name in tensors and wanted[name].shape != tensors[name].shape]
    if missing or unexpected or misshapen:
        raise mismatch(state.source, missing, unexpected, misshapen)
    module.load_state_dict(tensors, strict=False)
    return resized


def for_transformers(state: State, config: Any) -> State:
    import transformers

    with torch.device("meta"):
        base = transformers.AutoModel.from_config(config)
    return _without_prefix(state, {base.base_model_prefix, "classifier", *dict(base.named_children())})


def classifier_width(state: State) -> int | None:
    widths = [len(value) for name, value in state.tensors.items() if name.startswith(_HEADS) and value.ndim == 2]
    return widths[-1] if widths else None


def mismatch(source: str, missing: Sequence[str], unexpected: Sequence[str], misshapen: Sequence[str]) -> InputError:
    faults = {"it lacks": missing, "it also has": unexpected, "it has other shapes for": misshapen}
    said = "; ".join(f"{fault} {listing(names, 3)}" for fault, names in faults.items() if names)
    return InputError(
        f"The weights in {source} do not match the architecture: {said}. Pass the --model that they were trained "
        "with; file.py:function can build any."
    )


def _without_prefix(state: State, tops: Collection[str]) -> State:
    """Strip what DataParallel, Lightning or the user's own wrapper put before every name."""
    names = list(state.tensors)
    prefixes = {"".join(f"{part}." for part in name.split(".")[:depth]) for name in names for depth in range(4)}

    def fitting(prefix: str) -> int:
        return sum(name.startswith(prefix) and name[len(prefix) :].split(".")[0] in tops for name in names)

    prefix = max(sorted(prefixes, key=lambda prefix: (len(prefix), prefix)), key=fitting)
    # A wrapper's class weights for its loss are no part of the network. Its layers and buffers are.
    kept = {
        name.removeprefix(prefix): value
        for name, value in state.tensors.items()
        if name.startswith(prefix) or not _OF_THE_LOSS.search(name)
    }
    return replace(state, tensors=kept)


def _resize(module: nn.Module, tensors: dict[str, Tensor]) -> bool:
    layers = [(name, part) for name, part in module.named_modules() if isinstance(part, nn.Linear | nn.Conv2d)]
    (first_name, first), (head_name, head) = layers[0], layers[-1]
    stem = tensors.get(f"{first_name}.weight")
    if isinstance(first, nn.Conv2d) and stem is not None and stem.shape == first.weight[:, :1].shape:
        first.weight, first.in_channels = nn.Parameter(torch.empty_like(stem, dtype=torch.float32)), 1
    # Fine-tuning scripts often wrap the head, as in Sequential(Dropout, Linear) or Sequential(Linear, Sigmoid).
    inside = [name for name in tensors if name.startswith(f"{head_name}.") and name.endswith(".weight")]
    if not isinstance(head, nn.Linear) or len(inside) != 1 or tensors[inside[0]].shape[1:] != head.weight.shape[1:]:
        return False
    for part in ("weight", "bias"):
        if (name := inside[0].removesuffix("weight") + part) in tensors:
            tensors[f"{head_name}.{part}"] = tensors.pop(name)
    width = len(tensors[f"{head_name}.weight"])
    if width == head.out_features:
        return False
    module.set_submodule(head_name, nn.Linear(head.in_features, width, bias=f"{head_name}.bias" in tensors))
    return True
