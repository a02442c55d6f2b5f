"""A fitted predictor behind the `Model` interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from outsample.data.samples import Samples
from outsample.data.tables import Table
from outsample.errors import InputError, listing
from outsample.models.base import Card, Head, Model
from outsample.models.fitted import backbones
from outsample.models.fitted import saved as files
from outsample.models.fitted.backbones import Resolve
from outsample.models.fitted.columns import Columns
from outsample.models.fitted.saved import Saved

EMBEDDING = "embedding"
_HASHED_ROWS = 8192
_MOSTLY_DISTINCT = 0.99


class Frozen(Model):
    """Frozen backbones and what was fitted on them. The engine runs the backbones, so that their cache serves."""

    task = "classification"

    def __init__(
        self, name: str, saved: Saved, parts: Sequence[Model], given: Mapping[str, Any], *, checked: bool = True
    ) -> None:
        """`given` has the backbones that the user passed in this process, by name. `checked` parts are known to be
        those that `saved` describes, and are already cut.
        """
        self.name, self.saved, self.parts, self.given, self.checked = name, saved, list(parts), given, checked
        self.knows_its_rows = bool(len(saved.used))
        self.untrained = any(part.untrained for part in parts)
        self.reads_table = all(part.reads_table for part in parts)
        facts = [("Backbone", b.name + (f" at {b.revision}" if b.revision else "")) for b in saved.backbones]
        facts += [("Fitted for", saved.goal), ("Recipe", saved.recipe["description"])]
        head = Head("logits", len(saved.classes), [[name] for name in saved.classes], general=True)
        self.card = Card([EMBEDDING], head, facts)

    @property
    def side(self) -> int | None:  # type: ignore[override]
        return max((part.side for part in self.parts if part.side), default=None)

    def covers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        for part in self.parts:
            rows = part.covers(samples, rows)
        return rows

    def columns(self, table: Table) -> list[str]:
        return [name for part in self.parts for name in part.columns(table)]

    def takes_table(self, text: pd.Series) -> bool:
        return any(backbone.inputs or backbone.coding is not None for backbone in self.saved.backbones)

    def attach(self, samples: Samples) -> None:
        for place, (backbone, part) in enumerate(zip(self.saved.backbones, self.parts, strict=True)):
            if backbone.columns is None and samples.inputs.columns != backbone.inputs:
                fitted, given = (listing(names, 20) or "images" for names in (backbone.inputs, samples.inputs.columns))
                raise InputError(f"{self.name} takes {fitted}, and {samples.name} has {given}. Name them with --input.")
            if isinstance(part, Columns) or not self.checked:
                part.attach(samples)
                self.parts[place] = backbones.restore(backbone, part)
        self.checked = True

    def used_rows(self, samples: Samples) -> np.ndarray:
        return np.isin(row_keys(self.parts, samples), self.saved.used)

    def release(self) -> None:
        for part in self.parts:
            part.release()


def row_keys(parts: Sequence[Model], samples: Samples) -> np.ndarray:
    """A hash of what the backbones receive of each row, whatever else its table holds."""
    if not all(isinstance(part, Columns) for part in parts):
        return samples.inputs.hashes
    keys: list[int] = []
    for start in range(0, len(samples), _HASHED_ROWS):
        rows = samples.everything[start : start + _HASHED_ROWS]
        values = np.hstack([part.run(samples, rows)[Columns.LAYER] for part in parts]) + np.float32(0)
        keys += (xxhash.xxh3_64_intdigest(row.tobytes()) for row in values)
    return np.array(keys, np.uint64)


def identifying_keys(parts: Sequence[Model], samples: Samples) -> np.ndarray:
    """The distinct keys; none for a table of coarse columns, whose rows are equal by chance and no copies."""
    keys, first = np.unique(row_keys(parts, samples), return_index=True)
    if len(keys) < _MOSTLY_DISTINCT * len(samples) and all(isinstance(part, Columns) for part in parts):
        values = np.hstack([part.run(samples, first[:_HASHED_ROWS])[Columns.LAYER] for part in parts])
        if all(len(np.unique(column)) <= len(values) / 2 for column in values.T):
            return keys[:0]
    return keys


def open_predictor(name: str, spec: Any, options: Mapping[str, Any], resolve: Resolve) -> Frozen | None:
    """None unless `spec` is a predictor, or a folder that holds one."""
    folder = Path(spec).expanduser() if isinstance(spec, str | os.PathLike) else None
    if folder is not None and os.path.isfile(folder / files.JSON_NAME):
        return reopened(name, files.read(folder), folder, options, resolve)
    if isinstance(held := getattr(spec, "model", None), Frozen):
        return Frozen(name, held.saved, held.parts, held.given, checked=held.checked)
    return None


def reopened(name: str, saved: Saved, folder: Path | None, options: Mapping[str, Any], resolve: Resolve) -> Frozen:
    given, networks = options.get("backbone"), [b.name for b in saved.backbones if b.columns is None]
    if options.get("weights") and not any(backbone.weights for backbone in saved.backbones):
        raise InputError(f"{name} is a fitted predictor, and takes no --weights.")
    if given is None or isinstance(given, Mapping):
        given = given or {}
    else:
        specs = given if isinstance(given, list) else [given]
        if len(specs) != len(networks):
            raise InputError(f"--backbone needs one model for each of the predictor's networks: {listing(networks)}.")
        given = dict(zip(networks, specs, strict=True))
    parts = [backbones.reopen(b, given.get(b.name), folder, options, resolve) for b in saved.backbones]
    return Frozen(name, saved, parts, given, checked=False)
