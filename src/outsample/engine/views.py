"""A model's embeddings and outputs on some samples, each computed once, on first use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from outsample import progress, threads
from outsample.cache import Arrays, Cache, Shelf, digest
from outsample.data.samples import Samples
from outsample.data.stores import Spool
from outsample.engine import precision
from outsample.errors import InputError, unknown
from outsample.models.base import OUTPUTS, Model, Network
from outsample.models.fitted.adapter import Frozen


class View:
    """Of a model that is cheap enough to be asked again."""

    precision: str | None = None
    doubt = 0.0  # how far reduced precision may have moved the difference of two outputs

    def __init__(self, model: Model, samples: Samples) -> None:
        self.model, self.samples = model, samples

    def compute(self, rows: np.ndarray) -> None:
        """Run the model now on all the rows that will be asked for, in one pass."""

    def embeddings(self, layer: str, rows: np.ndarray) -> np.ndarray:
        return self.model.run(self.samples, rows)[layer]

    def outputs(self, rows: np.ndarray, *, exact: bool = False) -> Arrays:
        """What the model's own head gives. `exact` asks for float32, whatever the view's precision."""
        return self.model.run(self.samples, rows)


@dataclass
class Prepared:
    """Preprocessed inputs kept in a temporary file, so that a series of checkpoints decodes each only once."""

    spool: Spool = field(default_factory=Spool)
    places: dict[tuple[str, int], int] = field(default_factory=dict)


@dataclass
class Engine:
    cache: Cache
    precision: str = "auto"
    prepared: Prepared | None = None
    _shelves: dict[tuple[str, ...], Shelf] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.precision not in precision.CHOICES:
            raise unknown("precision", self.precision, precision.CHOICES)

    def view(self, model: Model, samples: Samples) -> View:
        if isinstance(model, Frozen):
            from outsample.engine.composed import ComposedView

            return ComposedView(model, samples, self)
        return NetworkView(model, samples, self) if isinstance(model, Network) else View(model, samples)

    def shelf(self, model: Network, inputs: str, dtype: str) -> Shelf:
        key = model.key, inputs, model.device.partition(":")[0], dtype
        if key not in self._shelves:
            self._shelves[key] = self.cache.shelf(*key)
        return self._shelves[key]


class NetworkView(View):
    """One pass gives every layer and the head, and only rows that the cache lacks are run."""

    model: Network

    def __init__(self, model: Network, samples: Samples, engine: Engine) -> None:
        super().__init__(model, samples)
        self._engine = engine
        # A table row's hash ignores the order of its columns, and a network does not.
        self._inputs_key = digest(model.preprocessing_key, samples.inputs.columns)
        self._names = [*model.card.layers, *[OUTPUTS] * (model.card.head is not None)]

    @cached_property
    def precision(self) -> str:  # type: ignore[override]
        if self._engine.precision != "auto":
            return self._engine.precision
        worthwhile = self.model.prefers_bfloat16 and precision.repays(self.model.card, len(self.samples))
        return (
            "bfloat16" if worthwhile and all(precision.agrees(*self._both(name)) for name in self._names) else "float32"
        )

    @cached_property
    def doubt(self) -> float:  # type: ignore[override]
        return precision.doubt(*self._both(OUTPUTS)) if self.precision == "bfloat16" else 0.0

    def compute(self, rows: np.ndarray) -> None:
        self._fill(rows, self.precision)

    def embeddings(self, layer: str, rows: np.ndarray) -> np.ndarray:
        return self._read(layer, rows, self.precision)

    def outputs(self, rows: np.ndarray, *, exact: bool = False) -> Arrays:
        return {OUTPUTS: self._read(OUTPUTS, rows, "float32" if exact else self.precision)}

    def _both(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        # Chosen by content, so that the order of the rows does not matter.
        rows = np.unique(self.samples.inputs.hashes, return_index=True)[1][: precision.TRIAL_ROWS]
        return self._read(name, rows, "float32"), self._read(name, rows, "bfloat16")

    def _read(self, name: str, rows: np.ndarray, dtype: str) -> np.ndarray:
        return self._fill(rows, dtype).read(self.model.field(name), self.samples.inputs.hashes[rows])

    def _fill(self, rows: np.ndarray, dtype: str) -> Shelf:
        rows, shelf = np.sort(rows), self._engine.shelf(self.model, self._inputs_key, dtype)
        fields = [self.model.field(name) for name in self._names]
        shelf.fill(self.samples.inputs.hashes[rows], fields, lambda missing: self._run(rows[missing], dtype))
        return shelf

    def _run(self, rows: np.ndarray, dtype: str) -> Iterator[Arrays]:
        step = "" if self.model.step is None else f" at step {self.model.step}"
        with progress.task(f"Running {self.model.name}{step}", len(rows)) as advance:
            size = min(self.model.batch_size(dtype), len(rows))
            batches = map(partial(self._stacked, size), threads.chunks(self._prepared(rows, size), size))
            for start, found in zip(range(0, len(rows), size), self.model.forward(batches, dtype), strict=True):
                found = {name: values[: len(rows) - start] for name, values in found.items()}
                if not all(np.isfinite(values).all() for values in found.values()):
                    raise InputError(
                        f"{self.model.name}{step} gives NaN or infinity. Check its weights and its inputs."
                    )
                advance(min(size, len(rows) - start))
                yield found

    def _stacked(self, size: int, arrays: list[np.ndarray]) -> np.ndarray:
        if len({array.shape for array in arrays}) > 1:
            raise InputError(f"The inputs differ in size once prepared for {self.model.name}. Resize them to one size.")
        # The last batch is filled up, since kernels are chosen, and round, by the batch's size.
        return np.stack(arrays + arrays[-1:] * (size - len(arrays)))

    def _prepared(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        kept = self._engine.prepared
        if kept is None:
            yield from self._decoded(rows, size)
            return
        keys = [(self._inputs_key, int(value)) for value in self.samples.inputs.hashes[rows]]
        fresh = self._decoded(rows[[key not in kept.places for key in keys]], size)
        for key in keys:
            if key not in kept.places:
                kept.spool.append(next(fresh))
                kept.places[key] = len(kept.spool) - 1
            yield kept.spool[kept.places[key]]

    def _decoded(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        inputs, prepare = self.samples.inputs, self.model.preparer()
        work: Callable[[list[Any]], list[np.ndarray]] = lambda chunk: [prepare(inputs.decode(s)) for s in chunk]  # noqa: E731
        chunks = threads.chunks(inputs.read(rows), size)
        # On a CPU the network has every core, and a decoding thread would only stall its barriers.
        done = (
            map(work, chunks) if self.model.device == "cpu" else threads.ahead(work, chunks, min(threads.cores(), 16))
        )
        for arrays in done:
            yield from arrays
