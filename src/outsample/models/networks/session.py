"""A loaded network at work: planning its layers, and running batches through it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from outsample.cache import Arrays, digest
from outsample.errors import InputError, first_line
from outsample.models.base import OUTPUTS, Card, Head, Item
from outsample.models.networks import batches, layers, tuning
from outsample.models.networks.batches import Batch, call
from outsample.models.networks.loaded import Loaded
from outsample.models.networks.plan import Plan, Tap
from outsample.models.networks.taps import Reader, reading
from outsample.models.networks.trace import trace

_PROBES = 3  # two inputs, and the first again to see whether it gives the same


class Session:
    """To run it with gradients: `apply(read, plan, items)`, with `read` from `reading(module, plan.taps, ...)`."""

    def __init__(self, name: str, loaded: Loaded, device: str, *, normalised: bool) -> None:
        self.feed = loaded.preprocessing.taking_arrays() if loaded.takes_tensors or normalised else loaded.preprocessing
        self.name, self.loaded, self.device = name, loaded, tuning.choose_device(device)
        self.module = loaded.module.float().eval().requires_grad_(False).to(self.device)
        for part in self.module.modules():
            if isinstance(part, nn.TransformerEncoder):
                part.use_nested_tensor = False  # or its layers would give tensors that have no shape
        self._readers: dict[object, Reader] = {}
        self._pads: dict[object, bool] = {}

    def prepare(self, decoded: Any) -> Item:
        return self.feed(decoded)

    def collate(self, items: Sequence[Item]) -> Batch:
        """One batch on the network's device, padded if need be."""
        return batches.each(self.feed.collate(items), lambda x: x.to(self.device))

    def apply(self, read: Reader, plan: Plan, items: Sequence[Item]) -> dict[str, Tensor]:
        """`read` of the items as one batch; or, where padding would change a row, of each size of item apart."""
        sizes = defaultdict(list)
        for row, item in enumerate(items):
            sizes[batches.shapes(item)].append(row)
        if len(sizes) == 1 or not self.feed.ragged or self.pads(plan):
            return read(self.collate(items))
        found = [read(self.collate([items[row] for row in rows])) for rows in sizes.values()]
        back = np.argsort(np.concatenate(list(sizes.values()))).tolist()
        return {name: torch.cat([part[name] for part in found])[back] for name in found[0]}

    def pads(self, plan: Plan) -> bool:
        """Whether each tap gives the same for a short input alone, and padded beside a longer one."""
        if (key := tuple(plan.taps)) not in self._pads:
            short, long = self.feed.probes(plan.shape)
            modes = {part: part.training for part in self.module.modules()}
            self._pads[key] = False
            self.module.eval()
            with suppress(Exception), _exact(self.device):  # a network may refuse padding in any way
                alone, padded = (self._reference(plan.taps, self.collate(items)) for items in ([short], [short, long]))
                same = all(_close(padded[name][0].nan_to_num(), values[0], 1e-4) for name, values in alone.items())
                self._pads[key] = same and batches.shapes(short) != batches.shapes(long)
            for part, training in modes.items():
                part.training = training
        return self._pads[key]

    def plan(self, example: Any, wanted: Sequence[str]) -> Plan:
        """Trace the network on made-up inputs of the kind and shape that `example` is given."""
        run_it = partial(call, self.module)
        try:
            prepared = self.prepare(example)
            shape = batches.shapes(prepared)[0]
            short, long = self.feed.probes(shape)
            # Of one length, since it is not yet known whether the network can take padding.
            batch = self.collate([long] * _PROBES if self.feed.ragged else [short, long, short])
            run = trace(self.module, run_it, batch)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} cannot run on these inputs: {first_line(error)}. If it needs its own preprocessing, "
                "give a (module, preprocessing) pair."
            ) from error
        head = layers.find_head(self.module, run)
        taps = layers.find_layers(self.module, run, _PROBES, head is not None, wanted, self.loaded.blocks)
        if batches.shapes(short) != batches.shapes(long):
            taps = layers.of_fixed_width(self.module, taps, run_it, self.collate([short]), self.collate([long]))
        taps = layers.with_class_tokens(self.module, taps, run_it, self._probe(shape))
        size = self._size() | {"multiply_adds": run.multiply_adds}
        card = Card([tap.name for tap in taps], size=size, limit=self.feed.limit, towers=list(self.loaded.towers))
        taps += [head] if head else []
        found = self._reference(taps, batch)
        if not all(_close(values[0], values[-1]) for values in found.values()):
            raise InputError(f"{self.name} gives different results for the same input, even in evaluation mode.")
        if head:
            width, names = found[OUTPUTS].shape[1], self.loaded.names
            gives: Any = "probabilities" if layers.gives_probabilities(run) else "logits"
            card.head = Head(gives, width, names if names and len(names) == width else None, self.loaded.general)
        as_given = isinstance(example, np.ndarray) and np.array_equal(batches.parts(prepared).get("", ()), example)
        tokens = sum(tap.pooling == "token" for tap in taps)
        card.facts = [
            ("Preprocessing", "none: your arrays as they are" if as_given else self.feed.description),
            ("Layers", f"{len(card.layers)}" + (f", {tokens} by the class token" if tokens else ", by the mean")),
        ]
        key = digest(self.loaded.takes_tensors, None if as_given else self._preprocessing_key())
        length = self.feed.length(long) if self.feed.ragged else None
        return Plan(card, taps, list(shape), key, self.device, tuning.bfloat16_is_faster(self.device), length)

    def fingerprint(self, plan: Plan, example: Any) -> str:
        """The weights, and what the network does with them: its code and settings can change while they do not."""
        behaviour = self._reference(plan.taps[-1:], self._probe(plan.shape))
        # A vocabulary may hold none of the made-up words, and so change unseen.
        real = [_bytes(self.prepare(example))] if self.feed.ragged else []
        return digest(self.weights_digest(**behaviour), plan.preprocessing_key, *real)

    def weights_digest(self, /, **more: Tensor) -> str:
        """Predictors store this, so it must not change between releases."""
        state = xxhash.xxh3_128()
        for name, value in {**self.module.state_dict(), **more}.items():
            if isinstance(value, Tensor):
                state.update(name.encode())
                state.update(value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return state.hexdigest()

    def forward(self, plan: Plan, lists: Iterator[Sequence[Item]], precision: str) -> Iterator[Arrays]:
        if (key := (precision, *plan.taps)) not in self._readers:
            self._readers[key] = self._fastest(plan, getattr(torch, precision))
        read = self._readers[key]
        for items in lists:
            try:
                with _exact(self.device):
                    found = self.apply(read, plan, items)
            except (RuntimeError, IndexError) as error:
                if not self.feed.ragged:  # all batches are then like the one that was traced
                    raise
                sizes = sorted({batches.shapes(item)[0] for item in items})
                raise InputError(
                    f"{self.name} cannot run on inputs of the shapes {sizes[0]} to {sizes[-1]}: {first_line(error)}. "
                    "Its preprocessing must cut or pad them to a length that it takes."
                ) from error
            yield {tap.field: found[tap.name].cpu().numpy() for tap in plan.taps}

    def _fastest(self, plan: Plan, dtype: torch.dtype) -> Reader:
        """The tuned copy if it proves to be the same network, else the network as it came."""
        batch = self._probe(plan.shape)
        # A user's forward() may assume a memory layout or a type, and fail in any way.
        with suppress(Exception):
            expected = self._reference(plan.taps, batch)
            module = tuning.folded(self.module, batch, {tap.module for tap in plan.taps})
            tuned = _reader(module, plan.taps, tuning.tuned(module, torch.float32, self.device))(batch)
            if all(_close(tuned[name], values) for name, values in expected.items()):
                _reader(module, plan.taps, tuning.tuned(module, dtype, self.device))(batch)
                # Afresh, so that the weights are packed for the real batches.
                return _reader(module, plan.taps, tuning.tuned(module, dtype, self.device))

        def plain(x: Batch) -> Any:
            with torch.autocast(self.device.partition(":")[0], torch.bfloat16, enabled=dtype == torch.bfloat16):
                return call(self.module, batches.each(x, Tensor.contiguous))

        return _reader(self.module, plan.taps, plain)

    def _reference(self, taps: list[Tap], batch: Batch) -> dict[str, Tensor]:
        return _reader(self.module, taps, partial(call, self.module))(batch)

    def _probe(self, shape: Sequence[int]) -> Batch:
        """A small batch with no padding."""
        probes = self.feed.probes(shape)
        return self.collate(probes[1:] if self.feed.ragged else probes)

    def _preprocessing_key(self) -> str:
        """What the preprocessing does to made-up inputs, since a function has no other identity."""
        state = xxhash.xxh3_128()
        for decoded in self.feed.made_up():
            first, *again = (_bytes(self.feed(decoded)) for _ in range(5))
            if any(other != first for other in again):
                raise InputError(
                    f"The preprocessing of {self.name} is random. Give the one that you use for evaluation."
                )
            state.update(first)
        return state.hexdigest()

    def _size(self) -> dict[str, float]:
        weights = list(self.module.parameters())
        norm = math.hypot(*(float(torch.linalg.vector_norm(part)) for part in weights))
        return {"parameters": sum(part.numel() for part in weights), "weight_norm": norm}


def _exact(device: str) -> Any:
    """TensorFloat-32 would make "float32" on a GPU less exact than it says."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if device != "cpu" else nullcontext()


def _bytes(item: Item) -> bytes:
    return b"".join(array.tobytes() for array in batches.parts(item).values())


def _reader(module: nn.Module, taps: list[Tap], run: Callable[[Batch], Any]) -> Reader:
    def read_once(batch: Batch) -> dict[str, Tensor]:
        with reading(module, taps, run) as read:
            return read(batch)

    return read_once


def _close(first: Tensor, second: Tensor, tolerance: float = 5e-3) -> bool:
    # Loose enough for a GPU's reordered sums; a wrong fold or a random mask moves far more.
    return not bool((first - second).norm() > tolerance * second.norm() + 1e-7)
