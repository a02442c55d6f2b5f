"""A faster copy of a network that gives the same results."""

import copy
from collections.abc import Callable, Collection
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from outsample.errors import InputError
from outsample.models.networks import kernels
from outsample.models.networks.batches import Batch, call, each


def choose_device(wanted: str) -> str:
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=wanted).item()
    except Exception:
        raise InputError(f"The device {wanted!r} is not available. Use auto, cpu, cuda, cuda:N or mps.") from None
    return wanted


def bfloat16_is_faster(device: str) -> bool:
    """Without instructions of its own, bfloat16 is emulated, and is several times slower."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def folded(module: nn.Module, batch: Batch, keep: Collection[str]) -> nn.Module:
    """A copy in which each batch norm is part of the convolution that feeds it. Modules in `keep` are being read.

    It may not be the same network, and may change its input: the caller must compare the two.
    """
    module = copy.deepcopy(module)
    names = {part: name for name, part in module.named_modules()}
    last: list[Any] = [None, None]
    feeds: dict[nn.Module, set[nn.Module | None]] = {}

    def after_convolution(part: nn.Module, _: Any, output: Tensor) -> None:
        last[:] = part, output

    def before_norm(part: nn.Module, args: tuple[Tensor, ...]) -> None:
        feeds.setdefault(part, set()).add(last[0] if args[0] is last[1] else None)

    with ExitStack() as hooks, torch.no_grad():
        for part in names:
            if type(part) is nn.Conv2d and names[part] not in keep:
                hooks.enter_context(part.register_forward_hook(after_convolution))
            elif isinstance(part, nn.BatchNorm2d) and part.track_running_stats:
                hooks.enter_context(part.register_forward_pre_hook(before_norm))
        call(module, batch)
    for norm, (convolution, *others) in feeds.items():
        plain = type(norm) is nn.BatchNorm2d
        if convolution is not None and not others and (plain or type(norm).__name__ == "BatchNormAct2d"):
            fused = fuse_conv_bn_eval(convolution, norm)  # type: ignore[arg-type, type-var]
            convolution.weight, convolution.bias = fused.weight, fused.bias
            module.set_submodule(names[norm], nn.Identity() if plain else nn.Sequential(norm.get_submodule("act")))
    for part in names if feeds else ():
        if type(part) is nn.ReLU:
            part.inplace = True  # a new feature map for each costs a twentieth of the pass
    return module


def tuned(module: nn.Module, dtype: torch.dtype, device: str) -> Callable[[Batch], Any]:
    """A call of this module at its fastest. The module is changed."""
    # A transformer's class token differs little between images at first, and would be lost in a rounded sum.
    # So only its matrix products are in bfloat16.
    mixed = dtype == torch.bfloat16 and any(isinstance(part, nn.LayerNorm | nn.Embedding) for part in module.modules())
    stored = torch.float32 if mixed else dtype
    module.to(stored)
    for part in module.modules():
        if isinstance(part, nn.Conv2d):
            part.to(memory_format=torch.channels_last)
    faster = kernels.Kernels(dtype) if device == "cpu" and kernels.available(dtype) else nullcontext()

    def laid_out(x: Tensor) -> Tensor:
        layout = torch.channels_last if x.ndim == 4 else torch.preserve_format
        return x.to(stored, memory_format=layout) if x.is_floating_point() else x

    def run(batch: Batch) -> Any:
        batch = each(batch, laid_out)
        with torch.autocast(device.partition(":")[0], dtype) if mixed else nullcontext(), faster:
            return call(module, batch)

    return run
