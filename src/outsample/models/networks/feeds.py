"""How a network is fed: all that a `Session` knows of the kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from PIL import Image

from outsample.data.images import decode
from outsample.errors import InputError, first_line
from outsample.models.base import Item
from outsample.models.networks import batches
from outsample.models.networks.batches import Batch

_FROM_TRANSFORMERS = {"input_ids", "input_values", "input_features", "attention_mask"}
_VALUES_IN_A_POSITION = 128  # of a wave or a spectrogram, where no mask says how many positions it has


class Feed(ABC):
    """From one decoded input to an `Item`, which may be of any length, and from items to a batch."""

    description: str
    limit: str | None = None  # the most that it reads of an input, in words; its items then have the entry CUT
    ragged = True  # items may differ in size, and are batched by their `length`
    portable = True  # every machine gives the same items to the last bit, as none does for a Fourier transform
    fill: Mapping[str, int] = MappingProxyType({})  # what pads each entry, where that is not zero

    @abstractmethod
    def __call__(self, decoded: Any) -> Item:
        """Safe in threads."""

    @abstractmethod
    def made_up(self) -> Sequence[Any]:
        """Two or more decoded inputs, always the same, the second well longer than the first."""

    def probes(self, shape: Sequence[int]) -> Sequence[Item]:
        """Two items to trace the network on. `shape` is that of a real item's first array."""
        return [self(decoded) for decoded in self.made_up()[:2]]

    def witnesses(self, shape: Sequence[int]) -> Sequence[Item]:
        """Two items whose embeddings a predictor stores, to know its backbone again. They must never change."""
        return self.probes(shape)

    def length(self, item: Item) -> int:
        """About how many positions the network's blocks work on."""
        arrays = batches.parts(item)
        if masks := [len(array) for name, array in arrays.items() if batches.is_mask(name) and array.ndim]:
            return min(masks)
        first = next(iter(arrays.values()))
        return first.size // _VALUES_IN_A_POSITION + 1 if first.dtype.kind == "f" else first.size

    def collate(self, items: Sequence[Item]) -> Batch:
        return batches.collated(items, self.fill)

    def taking_arrays(self) -> "Feed":
        """The feed for arrays that the user has prepared already."""
        return self


@dataclass(frozen=True)
class Preprocessing(Feed):
    """Of pictures, and of rows of numbers, which need none."""

    apply: Callable[[Image.Image], Any]
    description: str
    takes_arrays: bool = False
    ragged = False

    def assumed(self, whether: bool = True) -> "Preprocessing":
        """Marked as a guess: nothing says that the weights were trained with it."""
        return replace(self, description="assumed: " * whether + self.description)

    def taking_arrays(self) -> "Preprocessing":
        return replace(self, takes_arrays=True)

    def __call__(self, decoded: Any) -> np.ndarray:
        if isinstance(decoded, np.ndarray):
            if decoded.ndim == 1 or self.takes_arrays or decoded.min() < 0:
                return decoded.astype(np.float32, copy=False)
            decoded = decode.picture(decoded)
        result = self.apply(decoded)
        if isinstance(result, Mapping):
            result = result["pixel_values"][0]
        return np.asarray(result, np.float32)

    def made_up(self) -> list[Image.Image]:
        rng = np.random.default_rng(0)
        return [Image.fromarray(rng.integers(0, 256, shape, np.uint8)) for shape in ((301, 420, 3), (47, 33, 3))]

    def probes(self, shape: Sequence[int]) -> list[np.ndarray]:
        return list(np.random.default_rng(0).standard_normal((2, *shape), np.float32))

    def witnesses(self, shape: Sequence[int]) -> list[np.ndarray]:
        return list(np.sin(np.arange(2 * np.prod(shape)) ** 2.0).reshape(2, *shape).astype(np.float32))

    def collate(self, items: Sequence[Item]) -> Batch:
        if len(set(map(batches.shapes, items))) > 1:
            raise InputError("The inputs differ in size once they are prepared. Resize them to one size.")
        return super().collate(items)


class Own(Feed):
    """The user's function from one decoded input to an array, or to a mapping of the module's arguments."""

    description = "your own"

    def __init__(self, apply: Callable[[Any], Any], made_up: Sequence[Any], *, portable: bool = True) -> None:
        self._apply, self._made_up, self.portable = apply, made_up, portable

    def made_up(self) -> Sequence[Any]:
        return self._made_up

    def __call__(self, decoded: Any) -> Item:
        try:
            return as_item(self._apply(decoded))
        except Exception as error:
            raise InputError(
                f"Your preprocessing failed: {type(error).__name__}: {first_line(error)}. It must turn any one input, "
                "made-up ones too, into a tensor or a dict of tensors."
            ) from error


def as_item(result: Any) -> Item:
    """Without the axis for rows that a tokenizer or a feature extractor adds to all that it returns."""
    if not isinstance(result, Mapping):
        array = _array(result)
        return array[0] if array.dtype.kind == "i" and array.ndim == 2 and len(array) == 1 else array
    arrays = {str(name): _array(value) for name, value in result.items()}
    # Under other names, a leading axis of one may well be a channel.
    batched = not _FROM_TRANSFORMERS.isdisjoint(arrays) and all(x.ndim > 1 and len(x) == 1 for x in arrays.values())
    return {name: array[0] for name, array in arrays.items()} if batched else arrays


def _array(value: Any) -> np.ndarray:
    array = np.asarray(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"it gave {type(value).__name__}, not numbers")
    # NumPy takes an empty list of tokens for floats.
    whole = array.dtype.kind in "iu" or (isinstance(value, list) and not value)
    return array if array.dtype == bool else array.astype(np.int64 if whole else np.float32, copy=False)
