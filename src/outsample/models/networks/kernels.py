"""Faster CPU kernels for the three operations that take nearly all of a network's time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_FEWEST_ROWS = 64  # of a matrix product, below which packing its weights gains nothing
_MOST_SCORES = 1 << 21  # of one row's attention, so that they stay in the processor's cache


def available(dtype: torch.dtype) -> bool:
    """Whether oneDNN has kernels of its own for this type here."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


class Kernels(TorchFunctionMode):
    """While it is active, weights are laid out for oneDNN once rather than at every call. They must not change."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._packed: dict[Tensor, tuple[Tensor, Tensor | None]] = {}
        self._faster: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
            functional.linear: self._linear,
            functional.conv2d: self._convolution,
            functional.scaled_dot_product_attention: self._attention,
        }

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        faster, kwargs = self._faster.get(function), kwargs or {}
        result = faster(*args, **kwargs) if faster else None
        return function(*args, **kwargs) if result is None else result

    def _pack(self, weight: Tensor, bias: Tensor | None, reorder: Callable[[Tensor], Tensor]) -> tuple[Tensor, Any]:
        if weight not in self._packed:
            self._packed[weight] = reorder(weight.to(self._dtype)), None if bias is None else bias.to(self._dtype)
        return self._packed[weight]

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        rows = x.numel() // x.shape[-1]
        if rows < _FEWEST_ROWS or not _are_fixed(weight, bias):
            return None
        weight, bias = self._pack(weight, bias, lambda plain: torch.ops.mkldnn._reorder_linear_weight(plain, rows))
        return torch.ops.mkldnn._linear_pointwise(x.to(self._dtype), weight, bias, "none", [], "")

    def _convolution(self, x: Tensor, weight: Tensor, bias: Tensor | None = None, *rest: Any, **named: Any) -> Any:
        if named or len(rest) != 4 or not all(isinstance(part, tuple) for part in rest[:3]):
            return None  # not as nn.Conv2d calls it
        if x.ndim != 4 or not _are_fixed(weight, bias):
            return None
        stride, padding, dilation, groups = rest
        layout = padding, stride, dilation, groups
        reorder = torch.ops.mkldnn._reorder_convolution_weight
        weight, bias = self._pack(weight, bias, lambda plain: reorder(plain, *layout, list(x.shape)))
        return torch.ops.mkldnn._convolution_pointwise(x.to(self._dtype), weight, bias, *layout, "none", [], "")

    def _attention(self, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **named: Any) -> Tensor | None:
        """Row by row, plain products are twice as fast as torch's fused kernel at the lengths of images."""
        scale = named.pop("scale", None) or query.shape[-1] ** -0.5
        plain = not rest and not any(isinstance(option, Tensor) or option for option in named.values())
        if not plain or query.dtype != torch.bfloat16 or query.ndim != 4 or key.shape != query.shape:
            return None
        if not _FEWEST_ROWS**2 < query.shape[1] * query.shape[2] ** 2 < _MOST_SCORES:
            return None
        rows = zip(query * scale, key, value, strict=True)
        return torch.stack([((q @ k.mT).softmax(-1) @ v).transpose(0, 1) for q, k, v in rows]).transpose(1, 2)


def _are_fixed(weight: Tensor, bias: Tensor | None) -> bool:
    """Weights that are computed in each pass, as by weight standardisation, cannot be packed once."""
    return isinstance(weight, nn.Parameter) and (bias is None or isinstance(bias, nn.Parameter))
