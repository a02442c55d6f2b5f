"""Reading a layer: where in the network, and how its output is pooled to one vector for each row."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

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


def tapped(tap: Tap, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Tensor | None:
    if tap.side == "input":
        return first_tensor([*args, *kwargs.values()])
    return first_tensor(output[tap.key] if tap.key else output)


def pool(x: Tensor, tap: Tap) -> Tensor:
    """A new float32 tensor, so that an in-place activation that follows cannot change it."""
    x = x.movedim(tap.batch_axis, 0)
    if tap.pooling == "token":
        x = x[:, 0]
    elif x.ndim > 2:
        x = x.movedim(tap.channel_axis, -1)
        if x.ndim == 4:
            # Several times faster than mean() on channels-last bfloat16.
            x = functional.avg_pool2d(x.permute(0, 3, 1, 2), x.shape[1:3])
        else:
            x = x.flatten(1, -2)[:, tap.skip :].mean(1, dtype=torch.float32)
    return x.reshape(len(x), -1).to(torch.float32, copy=True)


Reader = Callable[[Tensor], dict[str, Tensor]]


@contextmanager
def reading(
    module: nn.Module, taps: Sequence[Tap], call: Callable[[Tensor], Any], *, gradients: bool = False
) -> Iterator[Reader]:
    """A function from a batch to each tap's pooled value. The hooks go when the block ends."""
    state = threading.local()

    def hook(tap: Tap) -> Callable[..., None]:
        def record(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any = None) -> None:
            state.calls[tap.name] += 1
            if state.calls[tap.name] == tap.call + 1 and (value := tapped(tap, args, kwargs, output)) is not None:
                state.found[tap.name] = pool(value, tap)

        return record

    def read(batch: Tensor) -> dict[str, Tensor]:
        state.calls, state.found = Counter(), {}
        with torch.inference_mode(not gradients):
            call(batch)
        return state.found

    with ExitStack() as hooks:
        for tap in taps:
            part = module.get_submodule(tap.module)
            register = part.register_forward_pre_hook if tap.side == "input" else part.register_forward_hook
            hooks.enter_context(register(hook(tap), with_kwargs=True))
        yield read
