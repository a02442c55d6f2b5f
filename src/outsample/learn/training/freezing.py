"""`--freeze`: what a layer depends on stays as it is, and what that gives for a row is computed only once."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outsample.models.networks.batches import Batch, call
from outsample.models.networks.plan import Tap
from outsample.models.networks.taps import hooked, tapped

CHUNK = 8  # rows in every pass of the frozen part, since kernels round by the size of a batch
MOST_DISK = 0.5  # of what is free in the temporary folder


class _Reached(BaseException):
    """Ends a pass at the layer. It is no Exception, so that a network's own handlers let it through."""


@contextmanager
def at(module: nn.Module, tap: Tap, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """For one pass, `change` gets the layer's whole output, and the network goes on with what it returns."""
    calls = iter(range(1 << 30))

    def swapped(value: Any, old: Tensor, new: Tensor) -> Any:
        if isinstance(value, dict):
            value.update({name: new for name, part in value.items() if part is old})
            for name in [name for name, part in value.items() if part is new]:
                value[name] = new  # a transformers output mirrors its entries as attributes only when they are set
            return value
        return new if value is old else tuple(new if part is old else part for part in value)

    def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any = None) -> Any:
        if next(calls) != tap.call or (old := tapped(tap, args, kwargs, output)) is None:
            return None
        new = change(old)
        return (
            swapped(output, old, new) if tap.side == "output" else (swapped(args, old, new), swapped(kwargs, old, new))
        )

    with hooked(module, tap, hook):
        yield


def output_of(module: nn.Module, tap: Tap, batch: Batch) -> Tensor:
    """The network runs no further."""
    found = []

    def stop(value: Tensor) -> Tensor:
        found.append(value)
        raise _Reached

    with at(module, tap, stop), suppress(_Reached):
        call(module, batch)
    return found[0]


def freeze(module: nn.Module, tap: Tap, batch: Batch) -> list[nn.Module]:
    """Freeze every weight that the layer's gradient reaches. Gives the parts that are to stay in evaluation mode."""
    ended: list[nn.Module] = []
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    with ExitStack() as hooks:
        for part in module.modules():
            hooks.enter_context(part.register_forward_hook(lambda part, *_: ended.append(part)))
        output = output_of(module, tap, batch)
    if output.requires_grad:
        for weight, slope in zip(weights, torch.autograd.grad(output.sum(), weights, allow_unused=True), strict=True):
            weight.requires_grad_(slope is None)
    return ended


class Activations:
    """The frozen part's output for each training row, in a temporary file, from the first time that it is drawn."""

    def __init__(self, example: Tensor, count: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        raw = np.memmap(self._file, np.uint8, "w+", shape=(count, example[0].numel() * example.element_size()))
        # Rows keep the order in memory that the network gave them, which for convolutions is channels last.
        self._axes = [0, *sorted(range(1, example.ndim), key=lambda axis: -example.stride()[axis])]
        self._values = torch.from_numpy(raw).view(example.dtype).view(count, *example.permute(self._axes).shape[1:])
        self._known = np.zeros(count, bool)

    @staticmethod
    def fit(example: Tensor, count: int) -> bool:
        size = count * math.prod(example.shape[1:]) * example.element_size()
        return size < MOST_DISK * shutil.disk_usage(tempfile.gettempdir()).free

    def of(self, rows: np.ndarray, compute: Callable[[np.ndarray], Tensor]) -> Tensor:
        missing = np.unique(rows[~self._known[rows]])
        for start in range(0, len(missing), CHUNK):
            chunk = missing[start : start + CHUNK]
            self._values[chunk] = compute(np.resize(chunk, CHUNK))[: len(chunk)].permute(self._axes).cpu()
            self._known[chunk] = True
        return self._values[rows].permute(np.argsort(self._axes).tolist())
