"""Every form that DATA can take, as one table."""

import glob
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from outsample import progress
from outsample.data import recognise, tables
from outsample.data.audio import decode as audio
from outsample.data.folders import holds_tables, list_folder
from outsample.data.graphs import objects as graphs
from outsample.data.graphs import tu
from outsample.data.images import decode
from outsample.data.labels import FLAG
from outsample.data.stores import Spool, Spooled
from outsample.data.tables import Table
from outsample.data.tables.table import same_folder
from outsample.errors import InputError

FORMS = "a folder, a table file, a pandas, Arrow or Hugging Face table, a torch Dataset, or arrays (X, y)"
FILE = "file"  # the column that says which of a glob's files a row is from; it is there only if an option names it
_INPUT_NAMES = ("image", "pixel_values", "img", "audio", "text", "set", "points", "input", "x")
_USUAL_RATES = {2000, 4000, 8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000, 192000}


def open_source(data: Any, *, by_file: bool = False) -> Table:
    return graphs.with_plain_labels(_opened(data, by_file))


def _opened(data: Any, by_file: bool) -> Table:
    if isinstance(data, str | os.PathLike):
        return _from_path(Path(data).expanduser(), by_file)
    table = data if isinstance(data, Table) else tables.from_object(data)
    if table is not None:
        return table
    if isinstance(data, tuple) and len(data) == 2:
        return with_column(open_source(data[0]), "label", data[1])
    if isinstance(data, Mapping):
        return _table(_frame(dict(data)), "the arrays")
    listed = isinstance(data, list) and data and not isinstance(data[0], tuple | Mapping)
    if _is_array(data) or listed or _are_waves(data):
        return _table(_inputs_frame(data), "the arrays")
    if hasattr(data, "__getitem__") or hasattr(data, "__iter__"):
        return _from_dataset(data)
    raise InputError(f"DATA must be {FORMS}, not {type(data).__name__}.")


def with_column(table: Table, name: str, values: Any) -> Table:
    """The table with one more column, from an array that the caller gave beside it."""
    if isinstance(values, pd.DataFrame) and values.shape[1] > 1:
        for flag in values:
            table = with_column(table, f"{FLAG}{flag}", values[flag])
        return table
    several = _is_array(values) and values.ndim == 2 and values.shape[1] > 1
    if several and not np.isin(np.nan_to_num(_plain(values)), (0, 1)).all():
        raise InputError("Several labels for a row must each be 0 or 1. Audit several amounts one at a time.")
    cells = _cells(values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values)
    if len(cells) != len(table.frame):
        raise InputError(f"There are {len(table.frame):,} rows, but {len(cells):,} values for {name}.")
    order = [*(other for other in table.order if other != name), name]
    return replace(table, frame=table.frame.assign(**{name: cells}), order=order)


def _from_path(path: Path, by_file: bool) -> Table:
    if path.is_dir() and (frame := tu.read_folder(path)) is not None:
        return _table(frame, str(path))
    if path.is_dir() and holds_tables(path):
        return replace(_from_path(Path(glob.escape(str(path)), "*.txt"), by_file), source=str(path))
    if path.is_dir():
        table = _table(list_folder(path), str(path))
        return replace(table, folders=same_folder(path, len(table)))
    if not path.exists() and not glob.has_magic(str(path)):
        raise InputError(f"There is no file or folder {path}.")
    return tables.read_table(path, FILE if by_file else None)


def _are_waves(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and _is_wave(data[0])


def _is_wave(item: Any) -> bool:
    """A wave with its rate. A row with its label looks the same, so a bare pair must have one of the usual rates."""
    pair = audio.with_rate(item)
    if pair is None or type(item) is not tuple:
        return pair is not None
    return pair[1] in _USUAL_RATES and np.ndim(_plain(pair[0])) < 3 and np.size(_plain(pair[0])) >= pair[1] / 50


def _table(frame: pd.DataFrame, source: str) -> Table:
    table = tables.from_object(frame)
    assert table is not None
    return replace(table, source=source)


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or _is_tensor(value)


def _plain(value: Any) -> Any:
    """Tensors as arrays, and one-element arrays as scalars."""
    if _is_tensor(value):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 and value.ndim <= 1 else value


def _cells(values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    values = _plain(values) if _is_tensor(values) else values
    if isinstance(values, np.ndarray) and values.size == len(values):
        return pd.Series(values.ravel())
    # Filled one by one, since NumPy would otherwise unpack arrays and pictures into further axes.
    return pd.Series(np.fromiter(map(_plain, values), object)).infer_objects()


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    count = max((len(values) for values in columns.values() if hasattr(values, "__len__")), default=0)
    rates = {name: [columns[name]] * count for name in audio.RATE_NAMES if np.isscalar(columns.get(name))}
    cells = {name: _cells(values) for name, values in (columns | rates).items()}
    if len({len(column) for column in cells.values()}) > 1:
        raise InputError(f"The columns differ in length: { ({name: len(column) for name, column in cells.items()}) }.")
    return pd.DataFrame(cells)


def _inputs_frame(inputs: Any) -> pd.DataFrame:
    if not len(inputs):
        raise InputError("The data has no rows.")
    if (frame := graphs.frame_of(inputs)) is not None:
        return frame
    first = _plain(inputs[0])
    first = next((cell for cell in inputs[:50] if isinstance(cell, str)), first)  # the first text may be missing
    if isinstance(first, str | os.PathLike):
        # Scanners give their files no suffix.
        is_file = not isinstance(first, str) or os.path.isfile(first)
        kind = recognise.commonest_kind(inputs[:200]) or ("image" if is_file else "text")
        return _frame({kind: [str(cell) if isinstance(cell, str | os.PathLike) else cell for cell in inputs]})
    if audio.recognises(first) or audio.with_rate(first):
        return _frame({"audio": inputs})
    if isinstance(first, Image.Image | bytes | Spooled) or np.ndim(first) > 1:
        return _frame({"image": inputs})
    if isinstance(inputs, list) and len({np.size(row) for row in inputs}) > 1:
        raise InputError("The rows differ in length. If they are recordings, give each as a (wave, rate) pair.")
    return pd.DataFrame(np.asarray(_plain(inputs))).add_prefix("x")


def _from_dataset(dataset: Any) -> Table:
    """Read once: a dataset may be slow, and may give something else each time that it is asked."""
    source = getattr(dataset, "dataset", dataset)
    names = getattr(source, "classes", None)
    if getattr(dataset, "transforms", True) is None and getattr(dataset, "transform", True) is None:
        listed = getattr(dataset, "samples", None)  # torchvision's folders, with nothing to apply
        dataset = listed or dataset
    spool, columns = Spool(), dict[str, list[Any]]()
    for item in _items(dataset):
        first, *rest = ((name, _plain(value)) for name, value in _fields(item).items())
        value = np.asarray(decode.picture(first[1])) if isinstance(first[1], Image.Image) else first[1]
        if pair := audio.with_rate(value):
            spool.append(np.asarray(_plain(pair[0])))
            value = Spooled(spool, len(spool) - 1), pair[1]
        elif not graphs.is_graph(value) and np.ndim(value) > 1:
            spool.append(value)
            value = Spooled(spool, len(spool) - 1)
        for name, cell in [("inputs", value), *rest]:
            columns.setdefault(name, []).append(cell)
    frame = pd.concat([_inputs_frame(columns.pop("inputs", [])), _frame(columns)], axis=1)
    table = _table(frame, type(source).__name__)
    named = names is not None and "label" in frame and pd.api.types.is_integer_dtype(frame["label"])
    return replace(table, names={"label": [str(name) for name in names or ()]}) if named else table


def _fields(item: Any) -> dict[str, Any]:
    """One item's values by name, its input first."""
    if graphs.is_graph(item):
        return {"graph": item}
    if isinstance(item, Mapping):
        name = next((name for name in _INPUT_NAMES if name in item), None)
        if name is None:
            raise InputError(
                f"A dataset's items need their input under 'image', 'audio' or 'text', but these have {list(item)}."
            )
        rate = next((item[other] for other in audio.RATE_NAMES if other in item), None)
        first = (item[name], rate) if name == "audio" and rate and _is_array(item[name]) else item[name]
        renamed = {"labels": "label", "target": "label", "y": "label"}
        return {name: first} | {str(renamed.get(other, other)): item[other] for other in item if other != name}
    if isinstance(item, tuple) and _is_wave(item[:2]):  # as torchaudio gives them: wave, rate, label
        item = item[:2], *item[2:]
    return dict(zip(("image", "label"), item if isinstance(item, tuple | list) else (item,), strict=False))


def _items(dataset: Any) -> Iterator[Any]:
    if hasattr(dataset, "batch_sampler"):  # a DataLoader: its sampler decides which rows are meant
        for batch in dataset:
            fields = _fields(batch)
            for values in zip(*fields.values(), strict=True):
                yield dict(zip(fields, values, strict=True))
    elif hasattr(dataset, "__iter__") or not hasattr(dataset, "__len__"):
        yield from dataset
    else:
        with progress.task("Reading the dataset", len(dataset)) as advance:
            for row in range(len(dataset)):
                yield dataset[row]
                advance(1)
