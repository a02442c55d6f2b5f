"""Tables that are already in memory: pandas, Arrow and Hugging Face."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outsample.data.tables.arrow import from_arrow
from outsample.data.tables.embedded import Embedded, InList
from outsample.data.tables.table import Table, column_names, same_folder, with_rows
from outsample.errors import InputError


def from_object(obj: object) -> Table | None:
    """The table that `obj` is, or None if it is not one."""
    if isinstance(obj, pd.DataFrame):
        return with_rows(from_frame(obj, Path.cwd(), "the DataFrame"))
    if isinstance(obj, pa.Table):
        return with_rows(from_arrow(obj, "the Arrow table"))
    if datasets := sys.modules.get("datasets"):  # whoever holds a Dataset has imported it already
        # A user's own module may go by this name too, and then has neither class.
        if isinstance(obj, getattr(datasets, "Dataset", ())) and hasattr(datasets, "DatasetDict"):
            return with_rows(_from_dataset(obj))
        if isinstance(obj, getattr(datasets, "DatasetDict", ())):
            return with_rows(_from_splits(obj))
    return None


def from_frame(frame: pd.DataFrame, folder: Path, source: str) -> Table:
    """A named index becomes a column, as it does in a saved file."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    order = column_names(frame.columns, source)
    frame = frame.set_axis(order, axis="columns")
    files: dict[str, Embedded] = {name: InList(frame[name].tolist()) for name in order if _holds_files(frame[name])}
    return Table(frame.drop(columns=list(files)), files, order, {}, same_folder(folder, len(frame)), source)


def _holds_files(column: pd.Series) -> bool:
    if column.dtype.kind not in "OS" or (first := column.first_valid_index()) is None:
        return False
    cell = column[first]
    return isinstance(cell, bytes) or (isinstance(cell, dict) and cell.keys() == {"bytes", "path"})


def _from_dataset(dataset: Any) -> Table:
    # select, shuffle and filter only record which rows they chose. The public way to apply that copies every image.
    chosen = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype("int64")
    table = dataset.data.table.replace_schema_metadata(dataset.features.arrow_schema.metadata)
    return from_arrow(table, "the Dataset", chosen)


def _from_splits(splits: Any) -> Table:
    if not splits:
        raise InputError("The DatasetDict has no splits. Pass one that holds rows.")
    tables = []
    for split, dataset in splits.items():
        table = _from_dataset(dataset)
        for name in table.order:
            if name.lower() == "split" and table.frame[name].ne(str(split)).any():
                raise InputError(
                    f"The DatasetDict's column {name!r} disagrees with the name of its split {str(split)!r}. "
                    "Rename or remove that column, or pass one Dataset."
                )
        if "split" not in map(str.lower, table.order):
            table.frame["split"] = str(split)
            table.order.append("split")
        tables.append(table)
    return Table.concat(tables)
