"""Reading a layer: where in the network, and how its output is pooled to one vector for each row."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.hooks import RemovableHandle

from outsample.models.networks.batches import Batch, masks_in
from outsample.models.networks.plan import Tap


def first_tensor(value: Any) -> Tensor | None:
    """A block's result, when it comes with attention maps or sizes beside it."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Mapping):
        for name in ("logits", "out", "cls_token_value", "last_hidden_state"):
            if isinstance(value.get(name), Tensor):
                return value[name]
        value = list(value.values())
    return first_tensor(value[0]) if isinstance(value, tuple | list) and value else None


def hooked(module: nn.Module, tap: Tap, hook: Callable[..., Any]) -> RemovableHandle:
    """Have `hook` called on the tap's side of its module. As a context manager, the result removes it again."""
    part = module.get_submodule(tap.module)
    register = part.register_forward_pre_hook if tap.side == "input" else part.register_forward_hook
    return register(hook, with_kwargs=True)


def tapped(tap: Tap, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Tensor | None:
    if tap.side == "input":
        return first_tensor([*args, *kwargs.values()])
    return first_tensor(output[tap.key] if tap.key else output)


def pool(x: Tensor, tap: Tap, masks: Mapping[int, Tensor] | None = None) -> Tensor:
    """A new float32 tensor, so that an in-place activation that follows cannot change it.

    Of `masks`, the one with as many positions as the layer has says which of them are real.
    """
    x = x.movedim(tap.batch_axis, 0)
    mask = masks.get(x.shape[3 - tap.channel_axis]) if masks and x.ndim == 3 else None
    if tap.pooling == "token":
        x = x[:, 0]
    elif mask is not None:
        x = _under_mask(x.movedim(tap.channel_axis, -1)[:, tap.skip :].float(), mask[:, tap.skip :], tap.pooling)
    elif tap.pooling == "last":
        x = x[:, -1]
    elif x.ndim > 2:
        x = x.movedim(tap.channel_axis, -1)
        x = x if x.ndim == 4 else x.flatten(1, -2)[:, tap.skip :]
        x = _deviation(x) if tap.pooling == "deviation" else _mean(x)
    elif tap.pooling == "deviation":
        x = x[:, :0]  # a vector has no positions to vary over
    return x.reshape(len(x), math.prod(x.shape[1:])).to(torch.float32, copy=True)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Of rows × positions × channels. Padding is not multiplied by zero, since it may hold NaN."""
    return x.where(mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def last_real(x: Tensor, mask: Tensor) -> Tensor:
    return x[torch.arange(len(x), device=x.device), mask.cumsum(1).argmax(1)]


def _under_mask(x: Tensor, mask: Tensor, pooling: str) -> Tensor:
    if pooling == "last":
        return last_real(x, mask)
    mean = masked_mean(x, mask)
    return masked_mean((x - mean[:, None]).square(), mask).sqrt() if pooling == "deviation" else mean


def _mean(x: Tensor) -> Tensor:
    """Over the positions, whose axes lie between the rows' and the channels', and are kept."""
    if x.ndim == 4:
        # Several times faster than mean() on channels-last bfloat16.
        return functional.avg_pool2d(x.permute(0, 3, 1, 2), x.shape[1:3]).permute(0, 2, 3, 1)
    return x.mean(1, keepdim=True, dtype=torch.float32)


def _deviation(x: Tensor) -> Tensor:
    # Centred first: in bfloat16, the mean square less the squared mean is mostly rounding.
    return _mean((x - _mean(x).to(x.dtype)).square_()).float().sqrt()


class _AllRead(BaseException):
    """Ends a forward pass early. It is no Exception, so that a network's own handlers let it through."""


Reader = Callable[[Batch], dict[str, Tensor]]


@contextmanager
def reading(
    module: nn.Module, taps: Sequence[Tap], call: Callable[[Batch], Any], *, gradients: bool = False
) -> Iterator[Reader]:
    """A function from a batch to each tap's pooled value, which runs the network no further than the last tap.

    The hooks go when the block ends.
    """
    state = threading.local()

    def hook(tap: Tap) -> Callable[..., None]:
        def record(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any = None) -> None:
            state.calls[tap.name] += 1
            if state.calls[tap.name] == tap.call + 1 and (value := tapped(tap, args, kwargs, output)) is not None:
                state.found[tap.name] = pool(value, tap, state.masks)
                if len(state.found) == len(taps):
                    raise _AllRead

        return record

    def read(batch: Batch) -> dict[str, Tensor]:
        state.calls, state.found, state.masks = Counter(), {}, masks_in(batch)
        with torch.inference_mode(not gradients), suppress(_AllRead):
            call(batch)
        return state.found

    with ExitStack() as hooks:
        for tap in taps:
            hooks.enter_context(hooked(module, tap, hook(tap)))
        yield read
