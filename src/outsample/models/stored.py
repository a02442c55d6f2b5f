"""Results that another framework already wrote into the table: `column:`, `probabilities:` and `embeddings:`."""

import os
import re

import numpy as np
import pandas as pd

from outsample.cache import Arrays
from outsample.data import columns, labels
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.tables import Table, typed
from outsample.data.targets import Targets, read_targets
from outsample.errors import InputError, listing
from outsample.models.base import OUTPUTS, Card, Head, Model

FORMS = ("column", "probabilities", "embeddings")


class Stored(Model):
    """NAME is one column, several with commas, or a pattern or prefix such as `p_*`."""

    reads_table = True

    def __init__(self, name: str, spec: str, separator: str | None) -> None:
        self.name, self._separator = name, separator
        self._form, _, self._wanted = spec.partition(":")
        self.task = {"probabilities": "classification", "embeddings": "ids"}.get(self._form)

    def columns(self, table: Table) -> list[str]:
        return columns.matching(self._wanted, table.order)

    def takes_table(self, text: pd.Series) -> bool:
        return str(text.name).casefold() != "text" and text.hasnans  # a row with no note has a result all the same

    def attach(self, samples: Samples) -> None:
        self._columns = self.columns(samples.table)
        self.card = Card(facts=[("Read from", listing(self._columns))])
        targets, filled = samples.targets, self.covers(samples, samples.everything)
        if not len(filled):
            raise InputError(f"{self.name} has no value in any row.")
        if self._form == "column" and len(self._columns) == 1:
            said = samples.column(self._columns[0], filled)
            if targets.task == "regression" and is_number(said) and said.isin(np.unique(targets.y)).all():
                self.task = "classification"  # estimates of an amount would fall between its values
            if targets.task != "regression":
                extra = _other_classes(self.name, said, targets) if targets.task == "classification" else []
                self.card.head = Head("labels", 1, [[name] for name in (*targets.classes, *extra)], complete=True)
                return
        width = self._numbers(samples, filled[:1]).shape[1]
        if self._form == "embeddings":
            self.card.layers = [self._wanted]
        elif targets.task == "regression":
            self.card.head = Head("values", width)
        else:
            self.card.head = Head("probabilities", width, self._names(samples, width))

    def covers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        if self._separator and self._form == "column" and len(self._columns) == 1:
            return rows  # an empty cell says that no label applies
        return rows[np.all([samples.column(name, rows).notna() for name in self._columns], axis=0)]

    def run(self, samples: Samples, rows: np.ndarray) -> Arrays:
        if len(empty := np.setdiff1d(rows, self.covers(samples, rows))):
            raise InputError(f"{self.name} has no value for the row with id {str(samples.ids[empty[0]])!r}.")
        head = self.card.head
        if head and head.gives == "labels":
            several = samples.targets.task == "multilabel"
            said = self._flags(samples)[rows] if several else samples.column(self._columns[0], rows).to_numpy(object)
            return {OUTPUTS: said}
        values = self._numbers(samples, rows)
        if head is None:
            return {self._wanted: values.astype(np.float32)}
        if head.gives == "probabilities" and not -1e-6 <= values.min() <= values.max() <= 1 + 1e-6:
            raise InputError(f"{self.name} holds values outside 0 to 1. Apply a softmax or sigmoid to logits first.")
        return {OUTPUTS: values}

    def _flags(self, samples: Samples) -> np.ndarray:
        said = read_targets(samples.table, self._columns, "multilabel", self._separator)
        flags = np.zeros((len(samples), len(samples.targets.classes)))
        for name, column in zip(said.classes, said.y.T, strict=True):
            if (code := samples.targets.code(name)) is not None:
                flags[:, code] = column[samples.origin]
        return flags

    def _names(self, samples: Samples, width: int) -> list[list[str]] | None:
        """Columns such as p_cat and dog_prob name their classes, and so do a table's own class names."""
        known = samples.targets.code
        if len(self._columns) == 1:
            if width > 1:
                stored = samples.table.names.get(samples.roles["label"][0])
                return [[name] for name in stored] if stored and len(stored) == width else None
            name = self._columns[0]
            parts = [name[cut.end() :] for cut in re.finditer(r"[_. ]", name)] + re.split(r"[_. ]", name)
            return next(([[part]] for part in parts if known(part) is not None), None)
        prefix, suffix = (len(os.path.commonprefix([name[::step] for name in self._columns])) for step in (1, -1))  # noqa: RUF071
        cuts = [(start, end) for start in range(prefix + 1) for end in range(suffix + 1)]
        readings = [[name[start : len(name) - end] for name in self._columns] for start, end in cuts]
        best = max(readings, key=lambda names: sum(known(name) is not None for name in names))
        return [[name] for name in best] if any(known(name) is not None for name in best) else None

    def _numbers(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        parts = []
        for name in self._columns:
            column = samples.column(name, rows)
            try:
                cells = column if columns.holds_lists(column) or is_number(column) else _parsed(column, samples)
                parts.append(np.array(cells.tolist() if cells.dtype == object else cells, float).reshape(len(rows), -1))
                np.asarray_chkfinite(parts[-1])
            except InputError:
                raise
            except (ValueError, TypeError):
                raise InputError(
                    f"Column {name!r} must hold a number, or a list of one length, in every row."
                ) from None
        return np.hstack(parts)


def _other_classes(name: str, said: pd.Series, targets: Targets) -> list[str]:
    """What a column predicts that is no class of the data. Refuses a column that is in other terms altogether."""
    names = labels.encode(said)[1]
    others = [value for value in names if targets.code(value) is None]
    whole = all(value.isdecimal() for value in names)
    shifted = whole and any(all(targets.code(int(value) + step) is not None for value in names) for step in (1, -1))
    if others and (others == names or shifted or any(re.fullmatch(r"\d*\.\d+", value) for value in others)):
        raise InputError(
            f"{name} says {listing(names, 5)}, but the classes are {listing(targets.classes, 5)}. Write both alike, "
            "or for probabilities use probabilities:NAME."
        )
    return others


def _parsed(column: pd.Series, samples: Samples) -> pd.Series:
    """Lists as a CSV holds them, with commas or as NumPy prints them."""
    if not str(column.iloc[0]).lstrip().startswith("["):
        return typed(column, samples.table.source)
    return column.astype(object).map(lambda cell: list(map(float, str(cell).strip("[] ").replace(",", " ").split())))
