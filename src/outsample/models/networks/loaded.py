"""A network in memory, with its preprocessing."""

import copy
import random
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outsample.models.networks.batches import call as call
from outsample.models.networks.feeds import Feed
from outsample.models.networks.feeds import Preprocessing as Preprocessing

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass
class Loaded:
    """`module` is ours to change: it is never the user's own object."""

    module: nn.Module
    preprocessing: Feed
    names: Sequence[Sequence[str]] | None = None  # of the head's outputs, each with its synonyms
    general: bool = False  # the weights are a published checkpoint's
    takes_tensors: bool = False  # arrays that look prepared are the user's own input to it
    blocks: Collection[str] = ()  # the names of classes that are one block each, whatever is repeated inside them
    towers: Sequence[str] = ()  # if it is one tower of a CLIP-style model: the kinds of input that there are towers for


def add_output(module: nn.Module, key: str, ending: nn.Module) -> None:
    """Add `ending(output, attention_mask)` to the mapping that a module returns. A wrapper would rename layers."""
    module.add_module("endings", nn.ModuleDict({key: ending}))
    module.register_forward_hook(_with_endings, with_kwargs=True)


def _with_endings(module: Any, args: Any, kwargs: dict[str, Any], output: Any) -> dict[str, Any]:
    return {**output, **{key: ending(output, kwargs.get("attention_mask")) for key, ending in module.endings.items()}}


def unwrapped(module: nn.Module) -> nn.Module:
    """The network inside torch.compile's and the data-parallel wrappers."""
    while True:
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module.get_submodule("_orig_mod")
        else:
            return module


def device_of(module: nn.Module) -> str:
    return str(next(module.parameters(), torch.empty(0)).device)


def private_copy(module: nn.Module) -> nn.Module:
    """A float32 copy in evaluation mode, without wrappers."""
    module = unwrapped(module)
    # Activations that a module kept, and weight norm's weights, belong to a graph and refuse to be copied.
    held = (value for part in module.modules() for value in vars(part).values())
    memo: dict[int, Any] = {
        id(value): value.detach() for value in held if isinstance(value, Tensor) and not value.is_leaf
    }
    copied = copy.deepcopy(module, memo)
    for part in list(copied.modules()):
        for name, child in part.named_children():
            if unwrapped(child) is not child:
                setattr(part, name, unwrapped(child))
    return copied.float().eval().requires_grad_(False)


@contextmanager
def own_randomness(seed: int = 0, generator: torch.Generator | None = None) -> Iterator[None]:
    """Seeded inside, and the caller's random state untouched after."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    drawn = generator.get_state() if generator else None
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            yield
    finally:
        if generator and drawn is not None:
            generator.set_state(drawn)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def is_from(module: nn.Module, library: str) -> bool:
    return library in sys.modules and type(module).__module__.split(".")[0] == library


def copied(tensors: Mapping[str, Any]) -> dict[str, Tensor]:
    """On the CPU, in plain order, and sharing no memory, as tied weights otherwise would."""
    return {
        name: value.detach().to("cpu", copy=True).contiguous()
        for name, value in tensors.items()
        if isinstance(value, Tensor)
    }
