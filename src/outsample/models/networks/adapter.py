"""Torch networks behind the `Model` interface. Importing this does not import torch."""

import copy
import math
import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from outsample.cache import Arrays, Cache, digest
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.errors import InputError, first_line, listing
from outsample.models.base import OUTPUTS, Head, Item, Network, wrong_kind
from outsample.models.networks.carried import Carried
from outsample.models.networks.plan import VERSION, Plan, Tap

if TYPE_CHECKING:
    from outsample.models.attacks import Attack
    from outsample.models.networks.loaded import Loaded
    from outsample.models.networks.session import Session

_ARRAYS_SEEN = 500
_BATCH_VALUES = 8 * 3 * 224 * 224  # on a CPU, larger batches lose their time to page faults
_BATCH_POSITIONS = 1024  # the same, in tokens or frames


@dataclass(frozen=True)
class Source:
    """How to get a network. `identity` is None where only the loaded network can say what it is."""

    load: "Callable[[str, Any], Loaded]"  # from the kind of the inputs, and one of them, decoded
    identity: object = None
    facts: Sequence[tuple[str, str]] = ()
    # If they are known: the kinds of input that it takes, each with the digests of any more files that it then needs.
    kinds: Mapping[str, Sequence[object]] | None = None


class TorchNetwork(Network):
    def __init__(self, name: str, source: Source, layers: Sequence[str], device: str, cache: Cache) -> None:
        self.name, self._source, self._layers, self._device, self._cache = name, source, list(layers), device, cache
        self._session: Session | None = None
        self._normalised = False

    def attach(self, samples: Samples) -> None:
        kind, kinds = samples.inputs.kind, self._source.kinds
        if kinds is not None and kind not in kinds:
            raise wrong_kind(self.name, list(kinds), samples)
        self.kind, self._example = kind, (example := _example(samples, self.name))
        self._normalised = _has_negatives(example)
        if self._source.identity is None:
            self._plan = self._planned(example)
            self.key = self.session.fingerprint(self._plan, example)
        else:
            # Each of these can change what the same files compute.
            versions = [metadata.version(name) for name in ("outsample", "torch", "timm", "transformers", "pillow")]
            self.key = digest(*self._identity, versions)
            machine = platform.node(), platform.machine(), os.environ.get("CUDA_VISIBLE_DEVICES"), self._device
            shape = (example.shape, self._normalised) if isinstance(example, np.ndarray) else None
            key = self.key, VERSION, machine, self._layers, shape
            note = self._cache.note(key, lambda: asdict(self._planned(example)))
            self._plan = Plan.from_json(note)
        self.card, self.device, self.prefers_bfloat16 = self._plan.card, self._plan.device, self._plan.prefers_bfloat16
        self.card.facts[:0] = self._source.facts
        self.preprocessing_key = self._plan.preprocessing_key
        self.side = None if self._plan.length else max(self._plan.shape[1:], default=None)

    @property
    def _identity(self) -> tuple[object, ...]:
        more = (self._source.kinds or {}).get(self.kind)
        return (self._source.identity, self.kind, more) if more else (self._source.identity,)

    @property
    def plan(self) -> Plan:
        return self._plan

    def tower(self, samples: Samples) -> "TorchNetwork":
        other = TorchNetwork(self.name, self._source, [], self._device, self._cache)
        other.attach(samples)
        return other

    @property
    def session(self) -> "Session":
        if self._session is None:
            from outsample.models.networks.loaded import own_randomness
            from outsample.models.networks.session import Session

            try:
                with own_randomness():
                    loaded = self._source.load(self.kind, self._example)
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{self.name} cannot be loaded for {self.kind} inputs: {first_line(error)}."
                ) from error
            self._session = Session(self.name, loaded, self._device, normalised=self._normalised)
        return self._session

    def poolings(self) -> dict[str, dict[str, str]]:
        usual = self._plan.taps[: len(self.card.layers)]
        return {tap.name: {way.pooling: way.name for way in tap.poolings()} for tap in usual}

    def reading(self, names: Sequence[str], *, head: bool = False) -> "TorchNetwork":
        known = {way.name: way for tap in self._plan.taps for way in tap.poolings()}
        if missing := [name for name in names if name not in known]:
            raise InputError(f"{self.name} has no layer {listing(missing)}.")
        own = self.card.head if head else None
        return self._narrowed([known[name] for name in [*names, *[OUTPUTS] * (own is not None)]], own)

    @property
    def taps(self) -> list[dict[str, Any]]:
        """Where its layers are read, as JSON. `with_taps` finds them again, whatever the default layers are by then."""
        return [asdict(tap) for tap in self._plan.taps]

    def with_taps(self, taps: Sequence[dict[str, Any]]) -> "TorchNetwork":
        return self._narrowed([Tap(**tap) for tap in taps], None)

    def content_digest(self) -> str:
        """Of the weights and the preprocessing. Unlike `key`, it is the same on any machine and with any library."""
        if self._source.identity is not None:
            return digest(*self._identity)
        # Where the preprocessing rounds differently elsewhere, `probe` stands for it.
        return digest(self.session.weights_digest(), self.session.feed.portable and self.preprocessing_key)

    def probe(self) -> list[float] | None:
        """Some of what it gives for a made-up input, if it is the user's own code, of which no digest is known."""
        if self._source.identity is not None:
            return None
        found = next(self.forward(iter([self.session.feed.witnesses(self._plan.shape)]), "float32"))
        return [float(value) for values in found.values() for value in values[0, :8]]

    def _narrowed(self, taps: list[Tap], head: Head | None) -> "TorchNetwork":
        narrowed = copy.copy(self)
        narrowed.card = replace(self.card, layers=[tap.name for tap in taps if tap.name != OUTPUTS], head=head)
        narrowed._plan = replace(self._plan, card=narrowed.card, taps=taps)
        return narrowed

    def moved(self, device: str) -> "TorchNetwork":
        moved = copy.copy(self)
        moved._source = replace(self._source, load=Carried(lambda: self.session.loaded))
        moved._session, moved._cache, moved._device, moved.device = None, Cache(), device, device
        return moved

    def field(self, layer: str) -> str:
        return next(tap.field for tap in self._plan.taps if tap.name == layer)

    def preparer(self) -> Callable[[Any], Item]:
        return self.session.prepare

    def forward(self, batches: Iterator[Sequence[Item]], precision: str) -> Iterator[Arrays]:
        return self.session.forward(self._plan, batches, precision)

    def attacked(self, decoded: Sequence[Any], truth: np.ndarray, attack: "Attack") -> np.ndarray:
        from outsample.models.networks.gradients import attacked

        return attacked(self.session, self._plan, decoded, truth, attack)

    def patches(self, decoded: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        from outsample.models.networks.patches import patches

        return patches(self.session, self._plan, decoded)

    def batch_size(self, precision: str) -> int:
        if self._plan.length:
            return min(max(self._positions // self._plan.length, 1), 256)
        values = _BATCH_VALUES * 8 if self.device != "cpu" else _BATCH_VALUES // (2 if precision == "float32" else 1)
        return min(max(values // math.prod(self._plan.shape), 1), 256)

    def batch_positions(self, precision: str) -> int | None:
        return self._positions if self._plan.length else None

    @property
    def _positions(self) -> int:
        return _BATCH_POSITIONS * (1 if self.device == "cpu" else 16)

    def length(self, item: Item) -> int:
        return self.session.feed.length(item)

    def release(self) -> None:
        self._session = None

    def _planned(self, example: Any) -> Plan:
        from outsample.models.networks.loaded import own_randomness

        with own_randomness():
            return self.session.plan(example, self._layers)


def _example(samples: Samples, name: str) -> Any:
    """The first input that can be decoded; of arrays, one that shows them to be normalised, as a bright one may not."""
    inputs = samples.inputs
    if inputs.columns:
        frame = inputs.features(samples.everything)
        if unfit := [column for column in frame if not is_number(frame[column]) or frame[column].isna().any()]:
            raise InputError(f"{name} is a network and takes numbers, but {listing(unfit)} has text or empty cells.")
    decoded = _decoded(samples)
    first = next(decoded, None)
    if first is None:
        raise InputError(f"None of the inputs in {samples.name} can be read, such as {str(samples.ids[0])!r}.")
    arrays = chain([first], islice(decoded, _ARRAYS_SEEN)) if isinstance(first, np.ndarray) and first.ndim > 1 else ()
    return next(filter(_has_negatives, arrays), first)


def _has_negatives(decoded: Any) -> bool:
    return isinstance(decoded, np.ndarray) and bool(decoded.min() < 0)


def _decoded(samples: Samples) -> Iterator[Any]:
    for stored in samples.inputs.read(samples.everything):
        try:
            if stored is not None:
                yield samples.inputs.decode(stored)
        except InputError:
            raise
        except Exception:  # counted later, with the other unreadable rows
            continue
