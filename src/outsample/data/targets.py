"""Label columns to what is to be predicted: one class, several labels, or a number."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import labels
from outsample.data.columns import names_in
from outsample.data.features import is_number
from outsample.data.tables import Table, typed
from outsample.errors import InputError, unknown
from outsample.stats.scores import TASKS, Task

MOST_GUESSED_CLASSES = 20  # a table's whole-number label with more values than this is taken for a quantity
_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True)
class Targets:
    """`y` holds class codes, a row of booleans for each sample, or numbers."""

    task: Task
    y: np.ndarray
    labelled: np.ndarray
    classes: list[str] = field(default_factory=list)
    aliases: dict[str, int] = field(default_factory=dict)  # the integers that the file stored in place of names
    guessed: bool = False  # whole numbers with many values, which could as well be of the other task

    def take(self, rows: np.ndarray) -> "Targets":
        return replace(self, y=self.y[rows], labelled=self.labelled[rows])

    @cached_property
    def _codes(self) -> dict[str, int]:
        named = {labels.key(name): code for code, name in enumerate(self.classes)}
        truths = {_TRUTH[name]: code for name, code in named.items() if name in _TRUTH and len(named) == 2}
        padded = {str(int(name)): code for name, code in named.items() if name.isdecimal()}
        return self.aliases | truths | padded | named

    def code(self, name: object) -> int | None:
        return self._codes.get(labels.key(name))

    def require(self, name: object) -> int:
        code = self.code(name)
        if code is None:
            raise unknown("class", name, self.classes)
        return code

    def named(self, unseen: Any) -> np.ndarray:
        """The classes that `--unseen` names."""
        items = [] if unseen is None else [unseen] if isinstance(unseen, str | int) else unseen
        names = [name for item in items for name in ([item] if self.code(item) is not None else names_in([item]))]
        if names and self.task != "classification":
            raise InputError(f"--unseen needs one class for each row, and this is a {self.task} task.")
        return np.unique([self.require(name) for name in names]).astype(int)

    def present(self) -> "Targets":
        """Without the classes that have no row."""
        if self.task != "classification":
            return self
        kept, y = np.unique(self.y, return_inverse=True)
        new = {int(old): code for code, old in enumerate(kept)}
        aliases = {name: new[old] for name, old in self.aliases.items() if old in new}
        return replace(self, y=y, classes=[self.classes[code] for code in kept], aliases=aliases)

    def strata(self) -> np.ndarray:
        """What a split should spread evenly: the class, or a row's rarest label."""
        if self.task == "multilabel":
            rarity = np.where(self.y, self.y.sum(axis=0), len(self.y) + 1)
            return np.where(self.y.any(axis=1), rarity.argmin(axis=1), len(self.classes))
        return self.y if self.task == "classification" else np.zeros(len(self.y), int)

    def values(self) -> np.ndarray:
        """The classes as the user's own code knows them, integers or names, then one for any other answer."""
        names = [{"true": "1", "false": "0"}.get(name.casefold(), name) for name in self.classes]
        if all(re.fullmatch(r"-?(0|[1-9]\d*)", name) for name in names):
            return np.array([*map(int, names), min(map(int, names), default=0) - 1])
        return np.array([*self.classes, "(other)"], object)

    def only(self, codes: np.ndarray) -> "Targets":
        """Of multi-label targets, these labels alone."""
        return replace(self, y=self.y[:, codes], classes=[self.classes[code] for code in codes], aliases={})

    def spelled(self, values: np.ndarray, others: Sequence[str] = ()) -> np.ndarray:
        """Values like `y`, as a reader would write them. `others` names the codes past the classes."""
        if self.task == "regression":
            return values
        if self.task == "classification":
            return np.array([*self.classes, *others], object)[values]
        names = np.array(self.classes, object)
        return np.array(["|".join(names[row]) for row in values], object)


def read_targets(
    table: Table, columns: Sequence[str], task: str | None, separator: str | None, hint: str | None = None
) -> Targets:
    """`hint` says what numbers are likely to be: "regression", "classification", or "ids" if they are whole."""
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    if len(columns) > 1:
        return _from_flags(table.frame[list(columns)], table.source)
    column, names = table.frame[columns[0]], table.names.get(columns[0])
    lists = _as_lists(column, separator)
    if lists is not None:
        return _from_lists(lists, names, str(column.name), table.source)
    if task == "multilabel":
        raise InputError("Multi-label data needs a list column, several 0/1 columns in --label, or --label-separator.")
    if names and is_number(column) and task != "regression":
        named = column.map(dict(enumerate(names)))
        y, classes = labels.encode(named)
        found = Targets("classification", y, y >= 0, classes)
        codes = {str(stored): found.code(name) for stored, name in enumerate(names)}
        return replace(found, aliases={stored: code for stored, code in codes.items() if code is not None})

    numbers, guessed = _as_numbers(column, table.source, task), False
    if numbers is not None:
        distinct = np.unique(numbers[np.isfinite(numbers)])
        fractional = len(distinct) > 2 and (distinct % 1 != 0).any()
        guessed = task is None and hint in (None, "ids") and not fractional and len(distinct) > MOST_GUESSED_CLASSES
        amounts = hint == "regression" or fractional or (hint is None and len(distinct) > MOST_GUESSED_CLASSES)
        if task == "regression" or (task is None and amounts):
            return Targets("regression", numbers, np.isfinite(numbers), guessed=guessed)
        column = column.where(np.isfinite(numbers))
    y, classes = labels.encode(column)
    if task is None:
        _refuse_compounds(classes, str(column.name))
    return Targets("classification", y, y >= 0, classes, guessed=guessed)


def _as_numbers(column: pd.Series, source: str, task: str | None) -> np.ndarray | None:
    if isinstance(column.dtype, pd.CategoricalDtype) and task != "regression":
        return None
    try:
        cells = typed(column, source)
    except InputError:
        # A few names among digits are classes; a stray cell among many numbers is a slip.
        if task == "regression" or (task is None and column.nunique() > 2 * MOST_GUESSED_CLASSES + 25):
            raise
        return None
    if is_number(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    if task == "regression":
        raise InputError(f"Regression needs numbers, but the label column {column.name!r} holds text.")
    return None


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | set | np.ndarray)


def _as_lists(column: pd.Series, separator: str | None) -> list[list | None] | None:
    """Each row's labels, if the column holds several for a row. None stands for an unlabelled row."""
    head = column.dropna().head(200)
    if head.map(_is_list).astype(bool).any():
        return [list(cell) if _is_list(cell) else None for cell in column]
    if separator:
        # Text cannot tell "no label applies" from "not labelled", and the first is the usual row of such data.
        return [labels.spelling(cell).split(separator) for cell in column]
    if len(head) and all(isinstance(cell, str) and cell.startswith("[") and cell.endswith("]") for cell in head):
        with suppress(ValueError, SyntaxError, TypeError):
            # NumPy prints a list of names without commas.
            parsed = {cell: list(ast.literal_eval(cell.replace("' '", "', '"))) for cell in column.dropna().unique()}
            return [parsed.get(cell) for cell in column]
    return None


def _from_lists(lists: list[list | None], names: list[str] | None, column: str, source: str) -> Targets:
    labelled = np.array([cell is not None for cell in lists])
    lengths = {len(cell) for cell in lists if cell is not None}
    cells = [item for cell in lists for item in cell or ()]
    if not names and len(lengths) == 1 and (width := lengths.pop()) > 1 and set(cells) <= {0, 1}:
        flags = _from_flags(pd.DataFrame([cell or [None] * width for cell in lists], dtype=float), source)
        if (flags.y[labelled].sum(axis=1) != 1).any():
            return flags
        return Targets("classification", np.where(labelled, flags.y.argmax(axis=1), -1), labelled, flags.classes)
    codes, classes = labels.encode([names[item] for item in cells] if names else pd.Series(cells, dtype=object))
    if any(re.fullmatch(r"-?\d*\.\d+", name) for name in classes):
        raise InputError(f"The label column {column!r} holds lists of fractions. Give one number or class for a row.")
    rows = np.repeat(np.arange(len(lists)), [len(cell or ()) for cell in lists])
    y = np.zeros((len(lists), len(classes)), bool)
    y[rows[codes >= 0], codes[codes >= 0]] = True
    return Targets("multilabel", y, labelled, classes)


def _from_flags(frame: pd.DataFrame, source: str) -> Targets:
    flags = np.empty(frame.shape)
    for index, name in enumerate(frame):
        cells = typed(frame[name], source)
        wrong = np.flatnonzero(cells.notna() & ~cells.isin([0, 1, False, True]))
        if len(wrong):
            raise InputError(
                f"Several label columns must each hold 0 or 1, but {name!r} has {str(cells.iloc[wrong[0]])!r} "
                f"in row {wrong[0] + 1} of {source}."
            )
        flags[:, index] = cells.to_numpy(np.float64, na_value=np.nan)
    return Targets(
        "multilabel",
        flags == 1,
        np.isnan(flags).sum(axis=1) == 0,
        [name.removeprefix(labels.FLAG) for name in map(str, frame)],
    )


def _refuse_compounds(classes: list[str], column: str) -> None:
    """A comma or semicolon may be part of a name, so it separates labels only when the parts recur."""
    for separator in "|;,":
        parts = {name: {labels.key(part) for part in name.split(separator)} for name in classes}
        uses = Counter(part for found in parts.values() for part in found)
        for name, found in parts.items():
            if len(found) > 1 and (separator == "|" or all(uses[part] > 1 for part in found)):
                raise InputError(
                    f"The label {name!r} in column {column!r} looks like several labels. Pass --label-separator "
                    f"'{separator}' to score each of them, or --task classification if it is one class."
                )
