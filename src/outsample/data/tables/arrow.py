"""Arrow tables and Parquet files, with what Hugging Face records about their columns."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from outsample.data.tables.embedded import Embedded, InArrow, InParquet, holds_files
from outsample.data.tables.table import Table, column_names, same_folder
from outsample.errors import InputError, first_line


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            column_names(schema.names, str(path))  # Arrow cannot choose columns by a name that repeats
            plain = file.read([field.name for field in schema if not holds_files(field.type)])
        files = {field.name: InParquet(path, field.name) for field in schema if holds_files(field.type)}
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read as Parquet ({first_line(error)}). Copy, download or export it again."
        ) from error
    return _assemble(schema, plain, files, path.parent, str(path))


def from_arrow(table: pa.Table, source: str, chosen: np.ndarray | None = None) -> Table:
    """The `chosen` rows of the table; all of them by default."""
    column_names(table.column_names, source)
    rows = np.arange(len(table)) if chosen is None else chosen
    files = {field.name: InArrow(table[field.name], rows) for field in table.schema if holds_files(field.type)}
    plain = table.drop_columns(list(files))
    return _assemble(table.schema, plain if chosen is None else plain.take(chosen), files, Path.cwd(), source)


def _assemble(schema: pa.Schema, plain: pa.Table, files: Mapping[str, Embedded], folder: Path, source: str) -> Table:
    tidy = dict(zip(schema.names, column_names(schema.names, source), strict=True))
    # pandas stores an unnamed index under such a name, and does not show it as a column when it reads the file.
    tidy = {raw: name for raw, name in tidy.items() if not re.fullmatch(r"__index_level_\d+__", raw)}
    rows = len(next(iter(files.values()), plain))  # Arrow loses count of the rows when no plain column is left
    columns = {name: _series(plain[raw]) for raw, name in tidy.items() if raw not in files}
    return Table(
        frame=pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False),
        files={tidy[raw]: column for raw, column in files.items()},
        order=list(tidy.values()),
        names={tidy[raw]: names for raw, names in _class_names(schema).items() if raw in tidy},
        folders=same_folder(folder, rows),
        source=source,
    )


def _series(column: pa.ChunkedArray) -> pd.Series:
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # the direct cast is off in the last digit
    return column.to_pandas(date_as_object=False)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    found = {}
    for name in features.keys() & set(schema.names):
        kind = schema.field(name).type
        # The metadata outlives a column that was since rewritten as text.
        coded = pa.types.is_integer(item := getattr(kind, "value_type", kind)) or pa.types.is_floating(item)
        if coded and (names := _names_in(features[name])):
            found[name] = [str(each) for each in names]
    return found


def _names_in(feature: Any) -> list[Any]:
    if isinstance(feature, list):  # how older releases wrote a list column
        return _names_in(feature[0])
    if not isinstance(feature, dict):
        return []
    return (feature.get("names") or []) if feature.get("_type") == "ClassLabel" else _names_in(feature.get("feature"))
