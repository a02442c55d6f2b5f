"""New data, read in the terms of the source: its columns, its classes and its roles."""

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data import columns, recognise, schema
from outsample.data.load import load
from outsample.data.samples import Samples
from outsample.data.screen import unreadable_rows
from outsample.data.sources import open_source
from outsample.data.tables import Table, is_table_file, natural_key, times
from outsample.data.tables.files import is_notes
from outsample.data.targets import Targets, read_targets
from outsample.errors import InputError, listing

_OPTIONAL = ("group", "domain", "time", "id")


@dataclass(frozen=True)
class Target:
    """`samples.origin` is each usable row's position in the target, and `samples.targets.labelled` says which rows
    have a label that the source knows. The other arrays have an entry for each usable row.
    """

    samples: Samples
    files: list[str]  # several only for a glob
    file: np.ndarray  # positions in `files`
    unknown: np.ndarray  # a mask of the rows that have a class which the source lacks
    unknown_classes: list[str]
    unreadable: np.ndarray  # the ids of the rows that are left out
    changes: list[schema.Change]


def load_target(data: Any, source: Samples, options: Mapping[str, Any], cache: Cache, fill: bool = False) -> Target:
    """`fill` puts typical values in the empty cells of columns that have none in the source."""
    files = _files(data, source.inputs.kind)
    parts = [_renamed(open_source(file), source) for file in files or [data]]
    table = replace(Table.concat(parts), source=str(data)) if len(parts) > 1 else parts[0]
    file = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    if lacking := [name for name in source.roles.get("output", ()) if name not in table.order]:
        raise InputError(f"The target {table.source} lacks {listing(lacking)}, where the model's results are. Add it.")
    table, changes = _conformed(table, source, parts, file, fill)

    roles = {role: source.roles.get(role, []) for role in ("input", *_OPTIONAL)}
    roles = {role: names for role, names in roles.items() if all(name in table.order for name in names)}
    outputs = source.roles.get("output", [])
    used = {*outputs, *(name for names in roles.values() for name in names)}
    # The target's own dates order it even when the source has none.
    if not roles.get("time") and (time := columns.find("time", [n for n in table.order if n not in used])):
        with suppress(InputError):
            times(table.frame[time], table.source)
            roles["time"] = [time]
    rest = [name for name in table.order if name not in used and [name] != roles.get("time")]
    # The source has settled which columns are acceptable inputs.
    settled = {**roles, "drop": rest, "lenient": True, "kind": source.inputs.kind}
    samples = load(table, settled, cache, lambda table: outputs)
    targets, unknown, unknown_classes = _labels(table, source, options.get("label_separator"))
    # A fitted model may ask for a column that is no input here, such as the group.
    blanks = {name: np.nan for name in source.table.frame if name not in samples.table.order}
    samples = replace(
        samples,
        targets=targets,
        table=replace(samples.table, frame=samples.table.frame.assign(**blanks)),
        roles={role: names for role, names in samples.roles.items() if role != "drop"}
        | ({"label": source.roles["label"]} if targets.labelled.any() else {}),
    )
    unreadable = unreadable_rows(samples)
    kept = np.flatnonzero(~unreadable)
    names = files if len(files) > 1 else [samples.name]
    return Target(
        samples.take(kept), names, file[kept], unknown[kept], unknown_classes, samples.ids[unreadable], changes
    )


def _files(data: Any, kind: str) -> list[Any]:
    """What a glob matches: tables or folders, which are read one by one, or images or recordings, as one part."""
    if not isinstance(data, str | os.PathLike) or Path(data).expanduser().exists():
        return []
    found = sorted(glob.glob(os.path.expanduser(data), recursive=True), key=natural_key)
    media = [path for path in found if recognise.SUFFIXES.get(Path(path).suffix.casefold()) == kind != "text"]
    tables = [path for path in found if is_table_file(path) and not is_notes(path)]
    return tables or ([media] if media else [path for path in found if os.path.isdir(path)])


def _renamed(table: Table, source: Samples) -> Table:
    """The table's columns under the source's names for them."""
    known, inputs, label = source.table.order, source.roles.get("input", []), source.roles.get("label", [])
    new = {name: columns.find(name, known) or name for name in table.order}
    unnamed = [name for name in table.order if name != "label"]
    if source.inputs.columns and unnamed == [f"x{place}" for place in range(len(inputs))] and "x0" not in known:
        new |= dict(zip(unnamed, inputs, strict=True))  # a bare array
    free = [name for name in table.order if new[name] not in known]
    roles = recognise.roles_in(replace(table, order=free), {})
    if len(label) == 1 and label[0] not in new.values() and "label" in roles:
        new[roles["label"][0]] = label[0]
    if inputs and not source.inputs.columns and inputs[0] not in new.values():
        found, kind = recognise.input_column(replace(table, order=free), roles), source.inputs.kind
        if found is None or found.kind != kind:
            held = "images" if kind == "image" else kind
            raise InputError(f"The target {table.source} has no column {inputs[0]!r}, nor another of {held}.")
        new[found.column] = inputs[0]
    if len(set(new.values())) < len(new):
        raise InputError(f"The target {table.source} has two columns whose names differ only in case. Remove one.")
    return replace(
        table,
        frame=table.frame.rename(columns=new),
        order=list(new.values()),
        files={new[name]: column for name, column in table.files.items()},
        names={new[name]: names for name, names in table.names.items()},
    )


def _conformed(
    table: Table, source: Samples, parts: list[Table], file: np.ndarray, fill: bool
) -> tuple[Table, list[schema.Change]]:
    names = source.inputs.columns
    if not names:
        return table, []
    if "output" not in source.roles and not any(name in table.frame for name in names):
        raise InputError(
            f"The target {table.source} has none of the input columns {listing(names)}: it has {listing(table.order)}."
        )
    known, cells, changes = source.inputs.features(source.everything), {}, []
    for name in names:
        absent = np.array([name not in part.frame for part in parts])[file]
        column = table.frame[name] if name in table.frame else pd.Series(np.nan, table.frame.index, name=name)
        cells[name], found = schema.conform(column, known[name], absent, fill)
        changes += found
    order = list(dict.fromkeys([*table.order, *names]))
    return replace(table, frame=table.frame.assign(**cells), order=order), changes


def _labels(table: Table, source: Samples, separator: str | None) -> tuple[Targets, np.ndarray, list[str]]:
    """The labels as the source's codes, the rows with a class that it lacks, and the names of those classes."""
    known, names, count = source.targets, source.roles.get("label", []), len(table)
    nowhere = np.zeros(count, bool)
    if not names or any(name not in table.frame for name in names) or table.frame[names].isna().all(axis=None):
        blank = {"classification": -1, "multilabel": False, "regression": np.nan}[known.task]
        return replace(known, y=np.full((count, *known.y.shape[1:]), blank), labelled=nowhere), nowhere, []
    read = read_targets(table, names, known.task, separator)
    if read.task != known.task:
        raise InputError(f"The labels of the target {table.source} are for {read.task}, not {known.task}.")
    if known.task == "regression":
        return read, nowhere, []
    codes = np.array([*(-1 if (code := known.code(name)) is None else code for name in read.classes), -1])
    others = [name for name, code in zip(read.classes, codes, strict=False) if code < 0]
    if known.task == "classification":
        y = codes[read.y]
        return replace(known, y=y, labelled=y >= 0), read.labelled & (y < 0), others
    y, matched = np.zeros((count, len(known.classes)), bool), codes[:-1] >= 0
    y[:, codes[:-1][matched]] = read.y[:, matched]
    return replace(known, y=y, labelled=read.labelled), read.y[:, ~matched].sum(axis=1) > 0, others
