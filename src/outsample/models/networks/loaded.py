"""A network in memory, with its preprocessing."""

import copy
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    apply: Callable[[Image.Image], Any]
    description: str

    def assumed(self, whether: bool = True) -> "Preprocessing":
        """Marked as a guess: nothing says that the weights were trained with it."""
        return Preprocessing(self.apply, "assumed: " * whether + self.description)

    def __call__(self, picture: Image.Image) -> np.ndarray:
        result = self.apply(picture)
        if isinstance(result, Mapping):
            result = result["pixel_values"][0]
        return np.asarray(result, np.float32)


@dataclass
class Loaded:
    """`module` is ours to change: it is never the user's own object."""

    module: nn.Module
    preprocessing: Preprocessing
    names: Sequence[Sequence[str]] | None = None  # of the head's outputs, each with its synonyms
    general: bool = False  # the weights are a published checkpoint's
    takes_tensors: bool = False  # arrays that look prepared are the user's own input to it


def call(module: nn.Module, batch: Tensor) -> Any:
    config = getattr(module, "config", None)
    if getattr(config, "model_type", None) == "vit_mae":
        # ViT-MAE shuffles its patches by random noise and drops most of them, even in evaluation mode.
        config.mask_ratio = 0.0  # type: ignore[union-attr]
        patches = (batch.shape[-1] // config.patch_size) * (batch.shape[-2] // config.patch_size)  # type: ignore[union-attr]
        return module(batch, noise=torch.arange(patches, device=batch.device).expand(len(batch), -1).float())
    return module(batch)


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
