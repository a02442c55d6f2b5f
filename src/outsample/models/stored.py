"""Results that another framework already wrote into the table: `column:`, `probabilities:` and `embeddings:`."""

from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from outsample.cache import Arrays
from outsample.data import columns
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.tables import Table, typed
from outsample.errors import InputError
from outsample.models.base import OUTPUTS, Card, Head, Model

FORMS = ("column", "probabilities", "embeddings")


class Stored(Model):
    """NAME is one column, several with commas, or a pattern or prefix such as `p_*`."""

    def __init__(self, name: str, spec: str) -> None:
        self.name = name
        self._form, _, self._wanted = spec.partition(":")
        self.task = "classification" if self._form == "probabilities" else None

    def columns(self, table: Table) -> list[str]:
        if not columns.find(self._wanted, table.order):
            pattern = self._wanted if "*" in self._wanted else f"{self._wanted}[_.]*"
            if matches := [name for name in table.order if fnmatchcase(name, pattern)]:
                return matches
        return columns.require(self._wanted, table.order)

    def attach(self, samples: Samples) -> None:
        self._columns = self.columns(samples.table)
        self.card = Card(facts=[("Read from", ", ".join(self._columns[:8]) + " …" * (len(self._columns) > 8))])
        task = samples.targets.task
        if self._form == "column" and task != "regression" and len(self._columns) == 1:
            self.card.head = Head("labels", 1)
            return
        width = self._numbers(samples, samples.everything[:1], strict=False).shape[1]
        if self._form == "embeddings":
            self.card.layers = [self._wanted]
        elif task == "regression":
            self.card.head = Head("values", width)
        else:
            self.card.head = Head("probabilities", width, self._names(samples))

    def run(self, samples: Samples, rows: np.ndarray) -> Arrays:
        if self.card.head and self.card.head.gives == "labels":
            return {OUTPUTS: samples.column(self._columns[0], rows).to_numpy(object)}
        values = self._numbers(samples, rows)
        if self._form == "embeddings":
            return {self._wanted: values.astype(np.float32)}
        if (
            self.card.head
            and self.card.head.gives == "probabilities"
            and not -1e-6 <= values.min() <= values.max() <= 1 + 1e-6
        ):
            raise InputError(f"{self.name} holds values outside 0 to 1. Apply a softmax or sigmoid to logits first.")
        return {OUTPUTS: values}

    def _names(self, samples: Samples) -> list[list[str]] | None:
        """Columns such as p_cat and p_dog name their classes, and so do a table's own class names."""
        stored = samples.table.names.get(samples.roles.get("label", [""])[0])
        if len(self._columns) == 1:
            return [[name] for name in stored] if stored else None
        first = self._columns[0]
        for cut in range(len(first)):
            names = [name[cut:] for name in self._columns]
            if all(name[:cut] == first[:cut] for name in self._columns) and any(
                samples.targets.code(name) is not None for name in names
            ):
                return [[name] for name in names]
        return None

    def _numbers(self, samples: Samples, rows: np.ndarray, *, strict: bool = True) -> np.ndarray:
        parts = []
        for name in self._columns:
            column = samples.column(name, rows)
            try:
                cells = column if columns.holds_lists(column) or is_number(column) else _parsed(column, samples)
                parts.append(np.array(cells.tolist() if cells.dtype == object else cells, float).reshape(len(rows), -1))
            except (ValueError, TypeError) as error:
                if isinstance(error, InputError):
                    raise
                raise InputError(
                    f"Column {name!r} must hold a number, or a list of one length, in every row."
                ) from None
        values = np.hstack(parts)
        if strict and not (finite := np.isfinite(values).all(axis=1)).all():
            raise InputError(
                f"{self.name} has no value for the row with id {str(samples.ids[rows[finite.argmin()]])!r}."
            )
        return values


def _parsed(column: pd.Series, samples: Samples) -> pd.Series:
    """Lists as a CSV holds them, with commas or as NumPy prints them."""
    if not str(column.iloc[0]).lstrip().startswith("["):
        return typed(column, samples.table.source)
    return column.astype(object).map(
        lambda cell: [float(part) for part in str(cell).strip("[] ").replace(",", " ").split()]
    )
