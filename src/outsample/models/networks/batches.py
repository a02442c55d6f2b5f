"""Batches: a tensor, or a mapping of tensors that the module takes by name.

In a mapping, a name that ends in "mask" marks each row's real positions, and one that starts with "_" is not given to
the module.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outsample.models.base import Item

Batch = Tensor | dict[str, Tensor]


def parts(item: Item) -> dict[str, np.ndarray]:
    return item if isinstance(item, dict) else {"": item}


def shapes(item: Item) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in parts(item).values())


def collated(items: Sequence[Item], fill: Mapping[str, float]) -> Batch:
    """Each array is padded at the end of every axis, with zero unless `fill` names another value."""
    batch = {name: _padded([parts(item)[name] for item in items], fill.get(name, 0)) for name in parts(items[0])}
    return batch.get("", batch)


def _padded(arrays: list[np.ndarray], fill: float) -> Tensor:
    if len({array.shape for array in arrays}) == 1:
        return torch.from_numpy(np.stack(arrays))
    out = np.full((len(arrays), *np.max([array.shape for array in arrays], axis=0)), fill, arrays[0].dtype)
    for row, array in zip(out, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(out)


def each(batch: Batch, change: Callable[[Tensor], Tensor]) -> Batch:
    return change(batch) if isinstance(batch, Tensor) else {name: change(value) for name, value in batch.items()}


def rows_in(batch: Batch) -> int:
    return len(batch if isinstance(batch, Tensor) else next(iter(batch.values())))


def is_mask(name: str) -> bool:
    return name.endswith("mask")


def masks_in(batch: Batch) -> dict[int, Tensor]:
    """The masks, rows × positions, by their number of positions: a network that shortens its input has several."""
    if isinstance(batch, Tensor):
        return {}
    found = {mask.shape[1]: mask.bool() for name, mask in batch.items() if is_mask(name) and mask.ndim == 2}
    # torch's own layers take a padding mask, which is true where ours are false.
    inverted = {mask.shape[1]: ~mask.bool() for name, mask in batch.items() if name.endswith("padding_mask")}
    return found | inverted


def call(module: nn.Module, batch: Batch) -> Any:
    """The one way in which a network is run."""
    if not isinstance(batch, Tensor):
        return _by_name(module, {name: value for name, value in batch.items() if not name.startswith("_")})
    config: Any = getattr(module, "config", None)
    if getattr(config, "model_type", None) == "vit_mae":
        # ViT-MAE shuffles its patches by random noise and drops most of them, even in evaluation mode.
        config.mask_ratio = 0.0
        patches = (batch.shape[-1] // config.patch_size) * (batch.shape[-2] // config.patch_size)
        return module(batch, noise=torch.arange(patches, device=batch.device).expand(len(batch), -1).float())
    return module(batch)


def _by_name(module: nn.Module, given: dict[str, Tensor]) -> Any:
    """A module gets the entries that it has parameters for; or, if it has just one of another name, the mapping."""
    parameters = inspect.signature(module.forward).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return module(**given)
    known = {name: value for name, value in given.items() if name in parameters}
    if not known and len(parameters) == 1:
        return module(given)
    return module(**(known or given))
