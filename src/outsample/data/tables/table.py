"""A table as it was read, before any column is given a role."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.data.tables.embedded import Embedded, InList, Stacked
from outsample.errors import InputError, listing


@dataclass(eq=False)
class Table:
    frame: pd.DataFrame  # every column but those in `files`, under a RangeIndex
    files: dict[str, Embedded]
    order: list[str]  # all the columns, as the source orders them
    names: dict[str, list[str]]  # the class names that a column's integers stand for
    folders: np.ndarray  # for each row, the absolute Path that its relative paths start from
    source: str  # what to call the table in messages

    def __len__(self) -> int:
        return len(self.frame)

    @staticmethod
    def concat(tables: Sequence["Table"]) -> "Table":
        """The tables' rows, one table after another. A column that a table lacks is missing in its rows."""
        if len(tables) == 1:
            return tables[0]
        order = list(dict.fromkeys(name for table in tables for name in table.order))
        files: dict[str, Embedded] = {}
        names: dict[str, list[str]] = {}
        columns = {}
        for name in order:
            if any(name in table.files for table in tables):
                files[name] = Stacked([table._as_files(name) for table in tables])
                continue
            holders = [table for table in tables if name in table.frame and table.frame[name].notna().any()]
            codings = {tuple(table.names[name]) for table in holders if name in table.names}
            # The same integer may stand for another class in the next table: then only the names can be stacked.
            spell = len(codings) > 1 or (len(codings) == 1 and any(table._is_text(name) for table in holders))
            if codings and not spell:
                names[name] = list(*codings)
            columns[name] = _stack([table.column(name, spell) for table in tables])
        folders = np.concatenate([table.folders for table in tables])
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(folders)), copy=False)
        return Table(frame, files, order, names, folders, " and ".join(dict.fromkeys(t.source for t in tables)))

    def _is_text(self, name: str) -> bool:
        first = self.frame[name].dropna().iloc[0]
        return any(isinstance(item, str) for item in np.ravel(first))

    def _as_files(self, name: str) -> Embedded:
        return self.files[name] if name in self.files else InList(self.column(name, spell=False).tolist())

    def column(self, name: str, spell: bool) -> pd.Series:
        if name not in self.frame:
            return pd.Series(np.nan, index=self.frame.index)
        if not (spell and name in self.names):
            return self.frame[name]
        lookup = dict(enumerate(self.names[name]))

        def spelled(cell: Any) -> Any:
            return [lookup.get(code) for code in cell] if np.ndim(cell) else lookup.get(cell)

        return self.frame[name].map(spelled)


def _stack(parts: list[pd.Series]) -> pd.Series:
    """Parts that hold nothing have no say in the type, or one absent column would turn text or dates into objects."""
    starts = np.cumsum([0, *map(len, parts)])
    placed = [part.set_axis(pd.RangeIndex(at, at + len(part))) for part, at in zip(parts, starts, strict=False)]
    filled = [part for part in placed if part.notna().any()] or placed
    column = pd.concat(filled).reindex(pd.RangeIndex(starts[-1]))
    return column.astype("category") if all(part.dtype == "category" for part in filled) else column


def column_names(raw: Iterable[object], source: str) -> list[str]:
    """Trimmed and distinct, with blank ones named as pandas names them."""
    names = [str(name).strip() or f"Unnamed: {place}" for place, name in enumerate(raw)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"In {source}, more than one column is called {listing(repeated)}. Give each its own name.")
    return names


def same_folder(folder: Path, rows: int) -> np.ndarray:
    return np.broadcast_to(np.array(folder.absolute(), dtype=object), rows)


def with_rows(table: Table) -> Table:
    if not len(table):
        raise InputError(f"There are no rows in {table.source}. Pass a table with one row for each sample.")
    return table
