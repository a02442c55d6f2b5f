"""What makes a training step fast on a CPU, beyond bfloat16, and where bfloat16 is too coarse."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # glibc's names for mallopt


@contextmanager
def memory_kept() -> Iterator[None]:
    """glibc hands each large tensor back to the system, and every step then pays for all its pages again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # Its own tuning stays off once it is told anything, so these are the values at which that tuning ends.
        for setting, value in ((_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)


@contextmanager
def exact_stem(module: nn.Module, device: str) -> Iterator[None]:
    """Within autocast, a first convolution stays in float32 if the network has batch norm.

    Batch norm takes away a plain background and enlarges what is left, the rounding too.
    """
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    if first is None or not any(isinstance(part, nn.BatchNorm2d) for part in module.modules()):
        yield
        return
    with (
        first.register_forward_pre_hook(lambda *_: torch.set_autocast_enabled(device, False)),
        first.register_forward_hook(lambda *_: torch.set_autocast_enabled(device, True)),
    ):
        yield


class PlainAttention(TorchFunctionMode):
    """With dropout or a learnt bias, torch's attention falls back to float32 on a CPU. This stays in bfloat16."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = _attention(*args, **kwargs) if function is functional.scaled_dot_product_attention else None
        return function(*args, **kwargs) if result is None else result


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    if is_causal or enable_gqa or query.dtype != torch.bfloat16:
        return None
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.mT
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, -1e30)
    elif attn_mask is not None:
        scores = scores + attn_mask.clamp(min=-1e30).to(scores.dtype)
    return functional.dropout(scores.softmax(-1), dropout_p) @ value
