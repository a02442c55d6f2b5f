"""A model's embeddings and outputs on some samples, each computed once, on first use."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from outsample import progress
from outsample.cache import Arrays, Cache, Filled, Shelf, digest
from outsample.data.samples import Samples
from outsample.data.stores import Spool
from outsample.engine import batching, extraction, precision
from outsample.engine.workers import Workers
from outsample.errors import InputError, unknown
from outsample.models.base import CUT, OUTPUTS, Item, Model, Network, wrong_kind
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
    places: dict[tuple[str, int], dict[str, int]] = field(default_factory=dict)

    def keep(self, key: tuple[str, int], item: Item) -> None:
        places = {}
        for name, array in (item if isinstance(item, dict) else {"": item}).items():
            places[name] = len(self.spool)
            self.spool.append(array)
        self.places[key] = places

    def item(self, key: tuple[str, int]) -> Item:
        arrays = {name: self.spool[place] for name, place in self.places[key].items()}
        return arrays.get("", arrays)


class Truncation(NamedTuple):
    """Of the rows that a network was run on, those that it did not read to the end."""

    model: str
    limit: str
    rows: np.ndarray
    among: int

    def __str__(self) -> str:
        return (
            f"{self.model} reads only {self.limit} of an input, and {len(self.rows):,} of the {self.among:,} rows that "
            "it was run on are longer. If the rest of them matters, split them, or use a model that reads more."
        )


@dataclass
class Engine:
    cache: Cache
    precision: str = "auto"
    prepared: Prepared | None = None
    workers: Workers = field(default_factory=Workers)
    _shelves: dict[tuple[str, ...], Shelf] = field(default_factory=dict)
    cut: dict[str, dict[int, bool]] = field(default_factory=dict)  # by preprocessing, then by the hash of each row run

    def __post_init__(self) -> None:
        if self.precision not in precision.CHOICES:
            raise unknown("precision", self.precision, precision.CHOICES)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Engine":
        """The one that a verb's options ask for, on the user's cache."""
        return cls(Cache.default(), options["precision"], workers=Workers.of(options))

    def view(self, model: Model, samples: Samples) -> View:
        if isinstance(model, Frozen):
            from outsample.engine.composed import ComposedView

            return ComposedView(model, samples, self)
        return NetworkView(model, samples, self) if isinstance(model, Network) else View(model, samples)

    def truncation(self, model: Model, samples: Samples) -> Truncation | None:
        """Of the model, or of its backbone that cuts most; None unless one with a limit has run. It runs nothing."""
        found = []
        for part in model.parts if isinstance(model, Frozen) else [model]:
            if isinstance(part, Network) and part.card.limit and (known := self.cut.get(part.preprocessing_key)):
                cut = np.array([known.get(value, -1) for value in samples.inputs.hashes.tolist()])
                found.append(Truncation(part.name, part.card.limit, np.flatnonzero(cut > 0), int((cut >= 0).sum())))
        return max((one for one in found if one.among), key=lambda one: len(one.rows), default=None)

    def warn_of_truncation(self, model: Model, samples: Samples) -> None:
        """For verbs that write no report."""
        if (found := self.truncation(model, samples)) and len(found.rows):
            warnings.warn(str(found), stacklevel=3)

    def shelf(self, model: Network, inputs: str, dtype: str) -> Shelf:
        key = model.key, inputs, self.workers.device(model.device).partition(":")[0], dtype
        if key not in self._shelves:
            self._shelves[key] = self.cache.shelf(*key)
        return self._shelves[key]


class NetworkView(View):
    """One pass gives every layer and the head, and only rows that the cache lacks are run."""

    model: Network

    def __init__(self, model: Network, samples: Samples, engine: Engine) -> None:
        super().__init__(model, samples)
        if samples.inputs.kind != model.kind:
            raise wrong_kind(model.name, [model.kind], samples)
        self._engine = engine
        self._counted = np.zeros(len(samples), bool)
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

    def _fill(self, rows: np.ndarray, dtype: str) -> Filled:
        rows, shelf = np.sort(rows), self._engine.shelf(self.model, self._inputs_key, dtype)
        hashes, limited = self.samples.inputs.hashes, self.model.card.limit is not None
        fields = [*map(self.model.field, self._names), *[CUT] * limited]
        filled = shelf.fill(hashes[rows], fields, lambda missing: self._run(rows[missing], dtype))
        if limited and len(fresh := rows[~self._counted[rows]]):
            known = self._engine.cut.setdefault(self.model.preprocessing_key, {})
            known.update(zip(hashes[fresh].tolist(), filled.read(CUT, hashes[fresh]).tolist(), strict=True))
            self._counted[fresh] = True
        return filled

    def _run(self, rows: np.ndarray, dtype: str) -> Iterator[Arrays]:
        step = "" if self.model.step is None else f" at step {self.model.step}"
        with progress.task(f"Running {self.model.name}{step}", len(rows)) as advance:
            for found in self._results(rows, dtype):
                if not all(np.isfinite(values).all() for values in found.values()):
                    raise InputError(
                        f"{self.model.name}{step} gives NaN or infinity. Check its weights and its inputs."
                    )
                advance(len(next(iter(found.values()))))
                yield found

    def _results(self, rows: np.ndarray, dtype: str) -> Iterator[Arrays]:
        if self._engine.workers.remote:
            return extraction.results(self._engine.workers, self.model, self.samples.inputs, rows, dtype)
        # Not by the rows that are missing, or a resumed run would round otherwise than an unbroken one.
        size = min(self.model.batch_size(dtype), len(self.samples))
        return batching.results(self.model, self._prepared(rows, size), size, dtype)

    def _prepared(self, rows: np.ndarray, size: int) -> Iterator[Item]:
        kept = self._engine.prepared
        if kept is None:
            yield from self._decoded(rows, size)
            return
        keys = [(self._inputs_key, int(value)) for value in self.samples.inputs.hashes[rows]]
        fresh = self._decoded(rows[[key not in kept.places for key in keys]], size)
        for key in keys:
            if key not in kept.places:
                kept.keep(key, next(fresh))
            yield kept.item(key)

    def _decoded(self, rows: np.ndarray, size: int) -> Iterator[Item]:
        return batching.prepared(self.model, self.samples.inputs.decode, self.samples.inputs.read(rows), size)
