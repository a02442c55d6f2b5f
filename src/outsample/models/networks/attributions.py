"""Grad-CAM, relevance propagation and integrated gradients, by Captum, at each position of a prepared input."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from captum.attr import InputXGradient, IntegratedGradients, LayerGradCam
from torch import Tensor, nn
from torch.nn import functional

from outsample.data.parts.base import Item, leading
from outsample.errors import first_line
from outsample.models.aims import GRAD_CAM, LRP, Aim
from outsample.models.attacks import NoGradient
from outsample.models.networks import batches, tuning
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.networks.plan import Tap
from outsample.models.networks.relevance import Rules
from outsample.models.networks.taps import first_tensor, hooked, reading, tapped

STEPS, STEPS_IF_LARGE = 32, 16  # along the path of integrated gradients
_LARGE = 100_000  # values in one input
_BATCH_VALUES = 4 * 3 * 224 * 224
_TOKEN_VALUES = 1500  # what a token costs, in pixels' values

Forward = Callable[[Tensor], Tensor]


class Gradients:
    """Tokens have no gradient, so they are explained by the share of each one's embedding that is let through."""

    def __init__(self, network: TorchNetwork, example: Any) -> None:
        self._session, self._example = network.session, example
        self._taps = {tap["name"]: Tap(**tap) for tap in network.taps}
        self._module: nn.Module | None = None
        self._map: _Map | None = None
        self._takes_rules = False

    def attribute(self, method: str, item: Item, blank: np.ndarray, aim: Aim) -> np.ndarray:
        """For each of the aim's quantities, an array like the item's leading one. `blank` is where paths start."""
        # The caller may be inside no_grad or inference_mode.
        with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            x = self._start(item)
            try:
                if method == GRAD_CAM:
                    found = self._grad_cam(item, x, aim)
                elif method == LRP:
                    found = self._relevance(item, x, aim)
                else:
                    found = self._integrated(item, x, torch.tensor(blank).to(x)[None], aim)
            except RuntimeError as error:
                raise NoGradient(f"no gradient reaches its input ({first_line(error)})") from error
        return found.detach().nan_to_num().cpu().numpy()

    def _integrated(self, item: Item, x: Tensor, blank: Tensor, aim: Aim) -> Tensor:
        cost = x.numel() * (_TOKEN_VALUES if _is_tokens(item) else 1)
        size = max(_BATCH_VALUES * (1 if x.is_cpu else 8) // cost, 1)
        steps = STEPS if cost < _LARGE else STEPS_IF_LARGE
        with self._forward(item, aim) as forward:
            along = partial(IntegratedGradients(forward).attribute, x, blank, n_steps=steps, internal_batch_size=size)
            return _each(aim, lambda target: along(target=target))

    def _relevance(self, item: Item, x: Tensor, aim: Aim) -> Tensor:
        if not self._takes_rules:
            with self._forward(item, aim) as plain, torch.no_grad():
                expected = plain(x)
            with self._forward(item, aim, Rules) as forward:
                # A network that relies on a change made in place would compute something else under the rules.
                if not _alike(forward(x.clone().requires_grad_()).detach(), expected):
                    raise NoGradient("the rules of relevance would change its results")
            self._takes_rules = True
        with self._forward(item, aim, Rules) as forward:
            return _each(aim, lambda target: InputXGradient(forward).attribute(x, target=target))

    def _grad_cam(self, item: Item, x: Tensor, aim: Aim) -> Tensor:
        def at(place: _Map) -> Tensor:
            with place.exposed(self._folded(item)) as layer, self._forward(item, aim) as forward:
                cam = partial(LayerGradCam(forward, layer).attribute, x.clone().requires_grad_())
                return _each(aim, lambda target: cam(target=target))

        found = at(self._map) if self._map else self._last_map(at)
        maps = functional.interpolate(found.relu(), x.shape[-2:], mode="bilinear")
        spread = maps.reshape(len(maps), *[1] * (x.ndim - 3), *x.shape[-2:]).expand(-1, *x.shape[1:])
        return spread * math.prod(found.shape[1:]) / x.numel()

    def _last_map(self, at: "Callable[[_Map], Tensor]") -> Tensor:
        """The last layer with positions that the prediction depends on. A ViT's last patch tokens are never read."""
        usual = self._session.plan(self._example, []).taps
        for tap in reversed([*self._taps.values(), *usual]):
            # Captum asserts that the layer ran, and it does not if the pass ends before it.
            with suppress(_NoMap, AssertionError, RuntimeError):
                if (found := at(_Map(tap))).any():
                    self._map = _Map(tap)
                    return found
        raise NoGradient("it has no feature map that lies over the picture")

    def _start(self, item: Item) -> Tensor:
        array = leading(item)[1]
        return torch.tensor(np.ones(array.shape) if _is_tokens(item) else array)[None].float().to(self._session.device)

    def _batch(self, item: Item, count: int) -> batches.Batch:
        return self._session.collate([item] * count)

    def _folded(self, item: Item) -> nn.Module:
        """With batch norms inside their convolutions, as the rules of relevance need. It is faster too."""
        if self._module is None:
            self._module = module = self._session.module
            if any(isinstance(part, nn.BatchNorm2d) for part in module.modules()):
                with suppress(Exception), torch.no_grad():  # a user's forward() may fail in any way
                    batch = self._batch(item, 1)
                    folded = tuning.folded(module, batch, {tap.module for tap in self._taps.values()})
                    folded.to(memory_format=torch.channels_last)
                    results = [first_tensor(batches.call(one, self._batch(item, 1))) for one in (folded, module)]
                    self._module = folded.requires_grad_(False) if _alike(*results) else module
        return self._module

    @contextmanager
    def _forward(self, item: Item, aim: Aim, mode: Any = nullcontext) -> Iterator[Forward]:
        """From a batch of versions of the item's leading array to the aim's quantities."""
        module, name = self._folded(item), leading(item)[0]
        weights = torch.tensor(aim.weights, dtype=torch.float32, device=self._session.device)

        def run(batch: batches.Batch) -> Any:
            with mode():
                return batches.call(module, batch)

        def forward(x: Tensor) -> Tensor:
            batch = self._batch(item, len(x))
            if _is_tokens(item):
                with _let_through(module, batch if isinstance(batch, Tensor) else batch[name], x):
                    found = read(batch)
            else:
                x = x.clone()  # the network may change its input in place
                found = read(x if isinstance(batch, Tensor) else batch | {name: x})
            layers = torch.hstack([found[layer] for layer in aim.layers])
            logits = (
                layers.clamp(min=1e-35).log() if aim.undo == "softmax" else layers.logit(1e-7) if aim.undo else layers
            )
            return logits @ weights

        with reading(module, [self._taps[layer] for layer in dict.fromkeys(aim.layers)], run, gradients=True) as read:
            yield forward


def _each(aim: Aim, attribute: Callable[[int], Any]) -> Tensor:
    """Each method is linear in its aim, and of two classes, one's aim is the other's turned round."""
    first, weights = attribute(0).detach(), aim.weights.T
    rest = (
        -first if np.allclose(weights[target], -weights[0], 1e-6, 0) else attribute(target).detach()
        for target in range(1, len(weights))
    )
    return torch.cat([first, *rest])


def _alike(first: Any, second: Any) -> bool:
    return bool((first - second).norm() <= 5e-3 * second.norm() + 1e-4)


def _is_tokens(item: Item) -> bool:
    return leading(item)[1].dtype.kind in "iu"


@contextmanager
def _let_through(module: nn.Module, tokens: Tensor, shares: Tensor) -> Iterator[None]:
    scaled: list[nn.Module] = []

    def scale(part: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor | None:
        if scaled or not args or not torch.equal(args[0], tokens):
            return None
        scaled.append(part)
        return output * shares[..., None]

    with ExitStack() as hooks:
        for part in module.modules():
            if isinstance(part, nn.Embedding):
                hooks.enter_context(part.register_forward_hook(scale))
        yield
    if not scaled:
        raise NoGradient("it has no layer that embeds its tokens one by one")


class _NoMap(Exception):
    pass


@dataclass(frozen=True)
class _Map:
    """A layer's value, laid out as Grad-CAM takes it: rows × channels × height × width."""

    tap: Tap

    @contextmanager
    def exposed(self, module: nn.Module) -> Iterator[nn.Module]:
        """A module that the map passes through on its way."""
        tap, layer, calls = self.tap, nn.Identity(), [0]

        def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any = None) -> Any:
            calls[0] += 1
            if calls[0] != tap.call + 1:
                return None
            old = tapped(tap, args, kwargs, output)
            return _replaced((args, kwargs) if tap.side == "input" else output, old, self._through(layer, old))

        with hooked(module, tap, hook), module.register_forward_pre_hook(lambda *_: calls.__setitem__(0, 0)):
            yield layer

    def _through(self, layer: nn.Module, value: Tensor | None) -> Tensor:
        if value is None or value.ndim not in (3, 4):
            raise _NoMap
        x = value.movedim(self.tap.batch_axis, 0).movedim(self.tap.channel_axis, 1)
        side = math.isqrt(x.shape[2]) if x.ndim == 3 else min(x.shape[2:])
        if side < 2:
            raise _NoMap
        if x.ndim == 4:
            x = layer(x)
        else:
            lead = x.shape[2] - side**2  # class and register tokens
            if lead > max(self.tap.skip, self.tap.pooling == "token", 8):
                raise _NoMap
            x = torch.cat([x[..., :lead], layer(x[..., lead:].unflatten(2, (side, side))).flatten(2)], dim=2)
        return x.movedim(1, self.tap.channel_axis).movedim(0, self.tap.batch_axis).contiguous()


def _replaced(value: Any, old: Any, new: Tensor) -> Any:
    if value is old:
        return new
    if type(value) in (tuple, list):
        return type(value)(_replaced(part, old, new) for part in value)
    if isinstance(value, Mapping):
        return type(value)(**{key: _replaced(part, old, new) for key, part in value.items()})
    return value
