"""Layer-wise relevance propagation, as a change to the gradient (Montavon et al., 2019).

Captum's own LRP attaches its rules to modules, and so cannot follow a skip connection, which is a bare addition. Here
they attach to torch's functions. Each gives its usual result, with the gradient that makes gradient × input obey it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from outsample.models.attacks import NoGradient

GAMMA = 0.25

_CONVOLUTIONS = {"conv1d", "conv2d", "conv3d"}
_SUMS = {"add", "add_", "__add__", "__iadd__"}
_PRODUCTS = {"mul", "mul_", "__mul__", "__imul__", "matmul", "__matmul__", "bmm", "einsum"}
_SMOOTH = {"gelu", "silu", "mish", "hardswish", "elu", "selu", "tanh", "hardtanh", "relu6"}
_NO_RULE = {
    **dict.fromkeys(["layer_norm", "group_norm", "instance_norm", "rms_norm"], "normalises each input by itself"),
    **dict.fromkeys(["scaled_dot_product_attention", "multi_head_attention_forward"], "has attention"),
    **dict.fromkeys(["lstm", "gru", "rnn_tanh", "rnn_relu"], "is recurrent"),
}


class Rules(TorchFunctionMode):
    """The gamma rule for convolutions and skip connections, and the plain rule for dense layers and pooling."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        carrying = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor) and x.requires_grad]
        if not carrying:
            return function(*args, **kwargs)
        if name in _NO_RULE or (name in _PRODUCTS and len(carrying) > 1):
            why = _NO_RULE.get(name, "multiplies activations together, as gates and attention do")
            raise NoGradient(f"it {why}, for which there is no rule of relevance")
        if name in _CONVOLUTIONS and len(args) > 2:
            x, weight, bias, *layout = args
            size = function(x.abs(), weight.abs(), None if bias is None else bias.abs(), *layout, **kwargs)
            return _gamma(function(*args, **kwargs), size)
        if name in _SUMS and len(carrying) == len(args) == 2 and not kwargs:
            return _gamma(args[0] + args[1], args[0].abs() + args[1].abs())
        if name in _SMOOTH and args:
            return _passed_on(lambda x: function(x, *args[1:], **kwargs), args[0])
        return function(*args, **kwargs)


def _gamma(total: Tensor, size: Tensor) -> Tensor:
    """`size` sums the sizes of the terms of `total`. Those that have its sign weigh GAMMA more."""
    favoured = total + GAMMA * (total + total.detach().sign() * size) / 2
    return favoured * _ratio(total, favoured)


def _passed_on(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return x * _ratio(activation(x.detach().clone()), x)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return torch.nan_to_num(top.detach() / bottom.detach(), 0.0, 0.0, 0.0)
