"""A loaded network at work: planning its layers, and running batches through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor, nn

from outsample.cache import Arrays, digest
from outsample.data.images import decode
from outsample.errors import InputError, first_line
from outsample.models.base import OUTPUTS, Card, Head
from outsample.models.networks import layers, tuning
from outsample.models.networks.loaded import Loaded, call
from outsample.models.networks.plan import Plan, Tap
from outsample.models.networks.taps import Reader, reading
from outsample.models.networks.trace import trace

_PROBES = 3  # two inputs, and the first again to see whether it gives the same


class Session:
    def __init__(self, name: str, loaded: Loaded, device: str, *, normalised: bool) -> None:
        self._takes_arrays = loaded.takes_tensors or normalised
        self.name, self.loaded, self.device = name, loaded, tuning.choose_device(device)
        self.module = loaded.module.float().eval().requires_grad_(False).to(self.device)
        self._readers: dict[object, Reader] = {}

    def prepare(self, decoded: Any) -> np.ndarray:
        if isinstance(decoded, np.ndarray):
            if decoded.ndim == 1 or self._takes_arrays or decoded.min() < 0:
                return decoded.astype(np.float32, copy=False)
            decoded = decode.picture(decoded)
        return self.loaded.preprocessing(decoded)

    def plan(self, example: Any, wanted: Sequence[str]) -> Plan:
        """Trace the network on made-up inputs of the shape that `example` is given."""
        try:
            prepared = self.prepare(example)
            batch = self._probe(prepared.shape)
            run = trace(self.module, partial(call, self.module), batch)
        except Exception as error:
            raise InputError(
                f"{self.name} cannot run on these inputs: {first_line(error)}. If it needs its own preprocessing, "
                "give a (module, preprocessing) pair."
            ) from error
        head = layers.find_head(self.module, run)
        taps = layers.find_layers(self.module, run, _PROBES, head is not None, wanted)
        taps = layers.with_class_tokens(self.module, taps, partial(call, self.module), batch[:2])
        card = Card([tap.name for tap in taps], size=self._size() | {"multiply_adds": run.multiply_adds})
        taps += [head] if head else []
        found = self._reference(taps, batch)
        if not all(_close(values[0], values[-1]) for values in found.values()):
            raise InputError(f"{self.name} gives different results for the same input, even in evaluation mode.")
        if head:
            width, names = found[OUTPUTS].shape[1], self.loaded.names
            gives: Any = "probabilities" if layers.gives_probabilities(run) else "logits"
            card.head = Head(gives, width, names if names and len(names) == width else None, self.loaded.general)
        as_given = isinstance(example, np.ndarray) and np.array_equal(prepared, example)
        tokens = sum(tap.pooling == "token" for tap in taps)
        card.facts = [
            ("Preprocessing", "none: your arrays as they are" if as_given else self.loaded.preprocessing.description),
            ("Layers", f"{len(card.layers)}" + (f", {tokens} by the class token" if tokens else ", by the mean")),
        ]
        key = digest(self.loaded.takes_tensors, None if as_given else self._preprocessing_key())
        return Plan(card, taps, list(prepared.shape), key, self.device, tuning.bfloat16_is_faster(self.device))

    def fingerprint(self, plan: Plan) -> str:
        """The weights, and what the network does with them: its code and settings can change while they do not."""
        final = [tap for tap in plan.taps if tap is plan.taps[-1]]
        behaviour = self._reference(final, self._probe(plan.shape)[:2])
        return digest(self.weights_digest(**behaviour), plan.preprocessing_key)

    def weights_digest(self, /, **more: Tensor) -> str:
        """Predictors store this, so it must not change between releases."""
        state = xxhash.xxh3_128()
        for name, value in {**self.module.state_dict(), **more}.items():
            if isinstance(value, Tensor):
                state.update(name.encode())
                state.update(value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return state.hexdigest()

    def forward(self, plan: Plan, batches: Iterator[np.ndarray], precision: str) -> Iterator[Arrays]:
        if (key := (precision, *plan.taps)) not in self._readers:
            self._readers[key] = self._fastest(plan, getattr(torch, precision))
        read = self._readers[key]
        for batch in batches:
            # TensorFloat-32 would make "float32" on a GPU less exact than it says.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if self.device != "cpu" else nullcontext():
                found = read(torch.from_numpy(batch).to(self.device))
            yield {tap.field: found[tap.name].cpu().numpy() for tap in plan.taps}

    def _fastest(self, plan: Plan, dtype: torch.dtype) -> Reader:
        """The tuned copy if it proves to be the same network, else the network as it came."""
        batch = self._probe(plan.shape)[:2]
        # A user's forward() may assume a memory layout or a type, and fail in any way.
        with suppress(Exception):
            module = tuning.folded(self.module, batch, {tap.module for tap in plan.taps})
            tuned = _reader(module, plan.taps, tuning.tuned(module, torch.float32, self.device))(batch)
            if all(_close(tuned[name], values) for name, values in self._reference(plan.taps, batch).items()):
                _reader(module, plan.taps, tuning.tuned(module, dtype, self.device))(batch)
                # Afresh, so that the weights are packed for the real batches.
                return _reader(module, plan.taps, tuning.tuned(module, dtype, self.device))

        def plain(x: Tensor) -> Any:
            with torch.autocast(x.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                return call(self.module, x.contiguous())

        return _reader(self.module, plan.taps, plain)

    def _reference(self, taps: list[Tap], batch: Tensor) -> dict[str, Tensor]:
        return _reader(self.module, taps, partial(call, self.module))(batch)

    def _probe(self, shape: Sequence[int]) -> Tensor:
        pair = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
        return torch.from_numpy(pair[[0, 1, 0]]).to(self.device)

    def _preprocessing_key(self) -> str:
        """What the preprocessing does to two made-up pictures, since a function has no other identity."""
        rng, state = np.random.default_rng(0), xxhash.xxh3_128()
        for shape in ((301, 420, 3), (47, 33, 3)):
            picture = Image.fromarray(rng.integers(0, 256, shape, np.uint8))
            first, *again = (self.loaded.preprocessing(picture) for _ in range(5))
            if not all(np.array_equal(first, other) for other in again):
                raise InputError(
                    f"The preprocessing of {self.name} is random. Give the one that you use for evaluation."
                )
            state.update(first.tobytes())
        return state.hexdigest()

    def _size(self) -> dict[str, float]:
        weights = list(self.module.parameters())
        norm = math.hypot(*(float(torch.linalg.vector_norm(part)) for part in weights))
        return {"parameters": sum(part.numel() for part in weights), "weight_norm": norm}


def _reader(module: nn.Module, taps: list[Tap], run: Callable[[Tensor], Any]) -> Reader:
    def read_once(batch: Tensor) -> dict[str, Tensor]:
        with reading(module, taps, run) as read:
            return read(batch)

    return read_once


def _close(first: Tensor, second: Tensor) -> bool:
    # Loose enough for a GPU's reordered sums; a wrong fold or a random mask moves far more.
    return not bool((first - second).norm() > 5e-3 * second.norm() + 1e-7)
