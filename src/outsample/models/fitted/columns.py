"""Table columns as the features of a predictor: a stored embedding as it is, or a plain table put into numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import columns, labels
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.tables import Table, typed
from outsample.errors import InputError
from outsample.models.stored import Stored

MOST_LEVELS, FEWEST_OF_LEVEL = 100, 3
LIKE_SCALES = 10  # columns whose deviations are within this factor are taken to share a unit, as pixels do


class Columns(Stored):
    """These very columns, as one embedding."""

    LAYER = "columns"
    coding: list[dict[str, Any]] | None = None

    def __init__(self, name: str, names: Sequence[str]) -> None:
        super().__init__(name, f"embeddings:{self.LAYER}", None)
        self.names = list(names)

    def columns(self, table: Table) -> list[str]:
        # A bare matrix has no names to go by.
        bare = table.source == "the arrays" and "x0" in table.order and not set(self.names) & set(table.order)
        if bare:
            return [name for name in table.order if name[0] == "x" and name[1:].isdecimal()]
        return columns.require(self.names, table.order)


class Coded(Columns):
    """Each column's coding has the `levels` of its text; or the `fill` for an empty cell, its `unit`, and whether
    being empty is `flagged` as a feature too.
    """

    def __init__(self, name: str, names: Sequence[str], coding: list[dict[str, Any]] | None = None) -> None:
        super().__init__(name, names)
        self.coding = coding

    def learn(self, samples: Samples, rows: np.ndarray) -> None:
        """From training rows alone."""
        frame = samples.inputs.features(rows)
        self.coding, deviations = [], []
        for name in self.names:
            if not is_number(frame[name]):
                self.coding.append({"levels": _levels(samples.column(name, rows))})
                continue
            values = _floats(frame[name])
            known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
            unit = float(known.std()) if np.ptp(known) else 1.0
            self.coding.append({"fill": float(np.median(known)), "unit": unit, "flagged": len(known) < len(values)})
            # A column that is mostly one value, such as a corner pixel, says nothing of units.
            deviations += [unit] if np.ptp(np.quantile(known, [0.25, 0.75])) else []
        units = [code["unit"] for code in self.coding if "unit" in code]
        if not units and not any(code["levels"] for code in self.coding):
            raise InputError(
                "fit has nothing to learn from: no value recurs in the text. Embed it, for embeddings:NAME."
            )
        plain = len(units) == len(self.coding) and not any(code["flagged"] for code in self.coding)
        if plain and deviations and max(units) <= LIKE_SCALES * min(deviations):
            self.coding = [code | {"unit": 1.0} for code in self.coding]

    @property
    def unread(self) -> list[str]:
        """The text columns in which no value recurs."""
        return [name for name, code in zip(self.names, self.coding or (), strict=True) if code.get("levels") == []]

    def covers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        return rows

    def _numbers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        if len(self._columns) != len(self.names):
            raise InputError(
                f"The predictor was fitted on {len(self.names):,} features, and these rows have "
                f"{len(self._columns):,}. Give it rows like those that it was fitted on."
            )
        parts: list[np.ndarray] = [np.empty((len(rows), 0))]
        for name, code in zip(self._columns, self.coding or (), strict=False):
            column = samples.column(name, rows)
            if "levels" in code:
                cells, names = labels.encode(column)
                places = pd.Index(code["levels"]).get_indexer([*map(labels.key, names), ""])
                parts.append(places[cells, None] == np.arange(len(code["levels"])))
                continue
            try:
                values = _floats(typed(column, samples.table.source))
            except InputError:
                raise
            except (ValueError, TypeError):
                raise InputError(f"Column {name!r} must hold numbers, as it did when it was fitted on.") from None
            empty = ~np.isfinite(values)
            parts += [np.where(empty, code["fill"], values) / code["unit"], *[empty] * code["flagged"]]
        return np.column_stack(parts)


def _floats(column: pd.Series) -> np.ndarray:
    return column.to_numpy(np.float64, na_value=np.nan)


def _levels(column: pd.Series) -> list[str]:
    """The commonest values. An empty cell is one too."""
    cells, names = labels.encode(column)
    keys, counts = ["", *map(labels.key, names)], np.bincount(cells + 1)
    return [keys[code] for code in np.argsort(-counts, kind="stable")[:MOST_LEVELS] if counts[code] >= FEWEST_OF_LEVEL]
