"""A table as it was read, made into DATA again that can be read from another place."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from outsample import progress
from outsample.data import columns, formulas, recognise
from outsample.data.audio import decode as audio
from outsample.data.images import decode
from outsample.data.opening import Waves, file_paths, image_store
from outsample.data.stores import Spooled
from outsample.data.tables import Table
from outsample.errors import InputError, first_line

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl")
FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
BATCH_BYTES, BATCH_ROWS = 2**26, 1000


def embedded(table: Table) -> list[str]:
    """The columns whose cells are files, pictures or waves, rather than paths to them."""
    held = {str(name): cells.head(200) for name, cells in table.frame.items() if cells.dtype == object}
    return [*table.files, *(name for name, cells in held.items() if any(map(_is_held, cells)))]


def _is_held(cell: object) -> bool:
    return columns.is_picture(cell) or audio.with_rate(cell) is not None


def require_room(table: Table, path: Path, labels: list[str]) -> None:
    """Refuse a format that cannot hold the table."""
    suffix = path.suffix.casefold()
    lists = [name for name in table.frame if name not in labels and columns.holds_lists(table.frame[name])]
    if suffix != ".parquet" and (names := embedded(table) + lists * (suffix != ".jsonl")):
        what = "embedded files" if embedded(table) else "lists"
        raise InputError(f"Column {names[0]!r} holds {what}, which a {suffix} file cannot. End --out in .parquet.")


def as_frame(table: Table, images: list[str], *, files: bool) -> pd.DataFrame:
    """With class names spelled out and paths absolute. Embedded files are read into memory only if `files`."""
    table = _moved(table, images, None)
    cells = {name: table.column(name, spell=True) for name in table.frame}
    for name in embedded(table):
        if files and name in table.files:
            cells[name] = pd.Series(list(_files(table, name, None)), dtype=object)
        elif files and recognise.kind_of(table, name) == "audio":
            cells[name] = pd.Series(list(Waves.of(table, name).read(np.arange(len(table)))), dtype=object)
        elif files:
            cells[name] = cells[name].map(lambda cell: cell.load() if isinstance(cell, Spooled) else cell)
        else:
            cells.pop(name, None)
    return pd.DataFrame({name: cells[name] for name in table.order if name in cells}, copy=False)


def write(table: Table, images: list[str], path: Path) -> None:
    suffix, folder = path.suffix.casefold(), path.parent.resolve()
    table = _moved(table, images, folder)
    if suffix == ".parquet":
        return _write_parquet(table, path, folder)
    frame = pd.DataFrame({name: table.column(name, spell=True) for name in table.order}, copy=False)
    if suffix == ".jsonl":
        # pandas' own writer rounds numbers.
        with open(path, "w", encoding="utf-8") as file:
            for batch in _arrow(frame).to_batches(BATCH_ROWS):
                file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in batch.to_pylist())
        return None
    for name in frame:
        if columns.holds_lists(frame[name]):
            frame[name] = frame[name].map(lambda cell: str(np.asarray(cell).tolist()), na_action="ignore")
    return formulas.quoted(frame).to_csv(path, sep="\t" if suffix == ".tsv" else ",", index=False)


def _moved(table: Table, images: list[str], folder: Path | None) -> Table:
    """The table with these columns of paths, and any other that names files, as seen from `folder`."""
    moved = {}
    for name in set(table.frame) - set(embedded(table)):
        first = table.frame[name].first_valid_index()
        cell = None if first is None else table.frame[name][first]
        is_path = isinstance(cell, str) and Path(cell).suffix and os.path.isfile(Path(table.folders[first], cell))
        if (name in images and not recognise.holds_text(table, name)) or (is_path and name != "id"):
            moved[name] = pd.Series(_paths(table, name, folder), dtype="str")
    return replace(table, frame=table.frame.assign(**moved))


def _paths(table: Table, name: str, folder: Path | None) -> list[str | None]:
    """Relative paths now start from `folder`, or without one are absolute."""
    store, paths, real = image_store(table, name), file_paths(table, name), cache(os.path.realpath)
    moved = list(paths)
    for row, path in enumerate(paths):
        if path and not os.path.isabs(path):
            found = store.locate(row) or Path(table.folders[row], path)
            # `..` climbs out of where a link leads, so both ends have to be real folders.
            found = Path(real(found.parent), found.name)
            same_drive = folder is not None and folder.drive == found.drive
            moved[row] = (Path(os.path.relpath(found, folder)) if same_drive else found).as_posix()
    return moved


def _files(table: Table, name: str, folder: Path | None) -> Iterator[dict[str, Any]]:
    """Each row's `{bytes, path}`. A path matters only where there are no bytes, so only there is it moved."""
    paths, moved = file_paths(table, name), None
    for row, content in enumerate(_contents(table, name)):
        if content is None and moved is None:
            moved = _paths(table, name, folder)
        yield {"bytes": content, "path": moved[row] if moved and content is None else paths[row]}


def _contents(table: Table, name: str) -> Iterator[bytes | None]:
    rows = np.arange(len(table))
    if name in table.files:
        return table.files[name].read(rows)
    if recognise.kind_of(table, name) == "audio":
        return (sound and audio.as_wav(sound) for sound in Waves.of(table, name).read(rows))
    return map(_saved, table.frame[name])


def _saved(cell: Any) -> bytes | None:
    """A picture held in memory as a file, with nothing lost."""
    if not columns.is_picture(cell):
        return None
    cell, file = cell.load() if isinstance(cell, Spooled) else cell, io.BytesIO()
    if isinstance(cell, Image.Image) or cell.dtype == np.uint8:
        decode.picture(cell).save(file, "PNG")
    else:
        np.save(file, cell, allow_pickle=False)
    return file.getvalue()


def _arrow(frame: pd.DataFrame) -> pa.Table:
    arrays = {}
    for name, cells in frame.items():
        try:
            arrays[name] = pa.array(cells, from_pandas=True)
        except pa.ArrowException as error:
            if columns.holds_lists(cells):
                raise InputError(f"Column {name!r} cannot be written ({first_line(error)}). Remove it.") from error
            arrays[name] = pa.array(cells.astype("str"))  # numbers among text
    return pa.table(arrays)


def _write_parquet(table: Table, path: Path, folder: Path) -> None:
    import pyarrow.parquet as pq

    held = embedded(table)
    plain = _arrow(table.frame.drop(columns=held, errors="ignore"))
    kinds = {name: recognise.kind_of(table, name) or "image" for name in held}
    features: dict[str, Any] = {name: {"_type": kind.title()} for name, kind in kinds.items() if kind != "text"}
    for name in table.names.keys() & set(plain.column_names):
        coded = {"_type": "ClassLabel", "names": table.names[name]}
        features[name] = {"_type": "Sequence", "feature": coded} if columns.holds_lists(table.frame[name]) else coded
    fields = [pa.field(name, FILE) if name in held else plain.field(name) for name in table.order]
    schema = pa.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})} if features else None)
    if not held:
        return pq.write_table(plain.select(table.order).replace_schema_metadata(schema.metadata), path)

    rows = zip(*(_files(table, name, folder) for name in held), strict=True)
    with pq.ParquetWriter(path, schema) as writer, progress.task("Copying files", len(table)) as advance:
        start = 0
        while batch := _batch(rows):
            part = plain.slice(start, len(batch))
            for name, cells in zip(held, zip(*batch, strict=True), strict=True):
                part = part.append_column(name, pa.array(cells, FILE))
            writer.write_table(part.select(table.order))
            start += len(batch)
            advance(len(batch))
    return None


def _batch(rows: Iterator[tuple[dict[str, Any], ...]]) -> list[tuple[dict[str, Any], ...]]:
    batch, size = [], 0
    for row in islice(rows, BATCH_ROWS):
        batch.append(row)
        size += sum(len(cell["bytes"] or b"") for cell in row)
        if size >= BATCH_BYTES:
            break
    return batch
