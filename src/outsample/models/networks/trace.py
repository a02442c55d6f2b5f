"""One watched forward pass: which modules ran, in what order, on what shapes."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from outsample.models.networks.batches import Batch, rows_in
from outsample.models.networks.taps import first_tensor

WEIGHTED = (nn.Linear, nn.modules.conv._ConvNd)


@dataclass
class Call:
    """One use of one module. `start` and `end` count the weighted layers that had run by then."""

    name: str
    module: nn.Module
    index: int
    start: int
    takes: torch.Size | None
    end: int = 0
    gives: torch.Size | None = None
    small_output: Tensor | None = None  # kept for weighted layers that might be the head

    @property
    def label(self) -> str:
        return f"{self.name}#{self.index + 1}" if self.index else self.name

    @property
    def weight(self) -> int:
        return self.end - self.start


@dataclass
class Trace:
    calls: list[Call]  # in the order in which they ended, so the root is last
    weighted: list[Call]
    output: Any
    multiply_adds: float  # for one row


def width(layer: nn.Module) -> int:
    """The outputs of a weighted layer at each position; 0 for any other module."""
    if isinstance(layer, WEIGHTED):
        return layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels
    # GPT-2's linear layers are a class of transformers' own.
    return getattr(layer, "nf", 0) if type(layer).__name__ == "Conv1D" else 0


def trace(module: nn.Module, call: Callable[[Batch], Any], batch: Batch) -> Trace:
    calls: list[Call] = []
    weighted: list[Call] = []
    running: list[Call] = []
    uses: Counter[str] = Counter()
    names = {part: name for name, part in module.named_modules()}

    def before(part: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = next(iter([*args, *kwargs.values()]), None)
        shape = given.shape if isinstance(given, Tensor) else None
        running.append(Call(names[part], part, uses[names[part]], len(weighted), shape))
        uses[names[part]] += 1

    def after(part: nn.Module, _: Any, output: Any) -> None:
        done, result = running.pop(), first_tensor(output)
        if result is not None:
            done.gives = result.shape
            if width(part):
                weighted.append(done)
                done.small_output = result.clone() if result.numel() == rows_in(batch) * width(part) else None
        done.end = len(weighted)
        calls.append(done)

    with ExitStack() as hooks, torch.no_grad():
        for part in names:
            hooks.enter_context(part.register_forward_pre_hook(before, with_kwargs=True))
            hooks.enter_context(part.register_forward_hook(after))
        output = call(batch)
    return Trace(calls, weighted, output, sum(map(_multiply_adds, calls)) / rows_in(batch))


def _multiply_adds(call: Call) -> float:
    """Of the weights alone, as papers count them: attention's products of activations are left out."""
    if call.gives is None:
        return 0.0
    if isinstance(call.module, nn.MultiheadAttention):
        return 4.0 * call.gives.numel() * call.module.embed_dim
    if isinstance(call.module, WEIGHTED):
        return float(call.gives.numel() * call.module.weight[0].numel())
    return float(call.gives.numel() * call.takes[-1]) if width(call.module) and call.takes else 0.0
