"""DATA and its options to `Samples`."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data import columns, knowledge, labels, recognise, splits
from outsample.data.features import Features, is_number
from outsample.data.graphs import reading as graphs
from outsample.data.images import dicom
from outsample.data.images.kind import Images
from outsample.data.kind import Inputs
from outsample.data.opening import file_paths, open_column
from outsample.data.samples import Samples
from outsample.data.sources import FILE, open_source, with_column
from outsample.data.tables import Table, times, typed
from outsample.data.targets import Targets, read_targets
from outsample.errors import InputError, listing
from outsample.stats.intervals import FEWEST_UNITS

_NAMING = ("input", "label", "split", "group", "domain", "time", "coordinates", "drop", "mask")


def load(
    data: Any, options: Mapping[str, Any], cache: Cache, results: Callable[[Table], list[str]] = lambda table: []
) -> Samples:
    """Read the table and check its columns, but open no image or recording yet.

    `options` are the verb's; `results` finds the columns that hold a model's results, and so are no inputs.
    """
    named = {role: options.get(role) for role in _NAMING}
    by_file = any(isinstance(named.get(role), str) and named[role] == FILE for role in columns.ROLES)
    table = open_source(data, by_file=by_file)
    for role in (*columns.ROLES, "mask"):
        if _is_values(named.get(role), table):
            table = with_column(table, role, named[role])
            named[role] = role if role in table.order else None
    first_rows = len(table)
    if options.get("test") is not None:
        table, named["split"] = _with_test(table, open_source(options["test"], by_file=by_file), named, results)
    # The patient id is no column yet: it is in the films' headers.
    by_patient = any(columns.find(name, [dicom.PATIENT]) for name in columns.names_in(named["group"]))
    group = named.pop("group") if by_patient and not columns.find(dicom.PATIENT, table.order) else None
    roles = recognise.roles_in(table, {**named, "output": results(table)})
    roles |= knowledge.set_aside(table, roles, options)

    inputs: Inputs | None = graphs.find(table, roles, options.get("kind"))
    found = None if inputs else recognise.input_column(table, roles, options.get("kind"))
    if found and _is_one_of_many(table, roles, found, options.get("takes_table")):
        found = None
    if found:
        inputs, roles["input"] = open_column(table, found, cache), [found.column]
    elif inputs is None:
        inputs = _features(table, roles, lenient=bool(options.get("lenient")))
        roles["input"] = inputs.columns
        if options.get("default_model"):
            _refuse_prose(table, inputs.columns)
    if isinstance(inputs, Images):
        table = _with_patients(table, inputs, roles)
    if group:
        roles["group"] = columns.require(group, table.order)

    frame, count = table.frame, len(table)
    targets = Targets("classification", np.full(count, -1), np.zeros(count, bool))
    if "label" in roles and "task" in options:  # a verb with no --task reads no labels
        task, separator = options.get("task"), options.get("label_separator")
        hint = options.get("hint") or ("ids" if found else None)
        targets = read_targets(table, roles["label"], task, separator, hint)
    return Samples(
        name=Path(table.source).name or table.source,
        inputs=inputs,
        targets=targets,
        ids=_ids(table, roles, found and found.column, first_rows),
        split=splits.read_splits(frame[roles["split"][0]], table.source) if "split" in roles else np.full(count, -1),
        table=table,
        origin=np.arange(count),
        roles=roles,
        group=_groups(frame, roles["group"]) if "group" in roles else None,
        domain=labels.codes(frame[roles["domain"][0]]) if "domain" in roles else None,
        time=times(frame[roles["time"][0]], table.source) if "time" in roles else None,
        coordinates=_coordinates(table, roles["coordinates"]) if "coordinates" in roles else None,
    )


def _is_values(option: object, table: Table) -> bool:
    """Whether a Python caller gave a column's values in place of its name."""
    if isinstance(option, list | tuple):
        return len(option) == len(table) and not all(isinstance(name, str) and name in table.order for name in option)
    return option is not None and not isinstance(option, str | int)


def _is_one_of_many(
    table: Table, roles: dict[str, list[str]], found: recognise.Found, takes_table: Callable[[pd.Series], bool] | None
) -> bool:
    """Whether the models would have the whole table, rather than this column of text that nobody named."""
    if takes_table is None or found.kind != "text" or "input" in roles or not recognise.holds_text(table, found.column):
        return False
    taken = {found.column, *(name for names in roles.values() for name in names)}
    return not taken.issuperset(table.order) and takes_table(table.frame[found.column])


def _with_test(
    train: Table, test: Table, named: dict[str, Any], results: Callable[[Table], list[str]]
) -> tuple[Table, str]:
    """Both tables as one, and the name of the column that tells them apart."""
    roles = columns.assign(train, {role: named[role] for role in ("label", "split")})
    split = roles.get("split", ["split"])[0]
    same = {name: columns.find(name, train.order) or name for name in test.order}
    test = replace(
        test,
        frame=test.frame.rename(columns=same),
        order=list(same.values()),
        files={same[name]: column for name, column in test.files.items()},
        names={same[name]: names for name, names in test.names.items()},
    )
    optional = {split, *roles.get("index", ()), *columns.names_in(named["drop"])}
    lacking = [name for name in train.order if name not in test.order and name not in optional]
    if lacking:
        raise InputError(f"{test.source} lacks {listing(lacking)}, which {train.source} has. Add it, or pass --drop.")
    validation = (
        splits.read_splits(train.frame[split], train.source) == splits.VALIDATION if "split" in roles else False
    )
    train = with_column(train, split, np.where(np.broadcast_to(validation, len(train)), "validation", "train"))
    both = Table.concat([train, with_column(test, split, np.full(len(test), "test"))])
    # A column of the test rows alone is nothing that a model could be fitted on.
    order = list(dict.fromkeys([*train.order, *results(both)]))
    return replace(both, order=order, frame=both.frame[[name for name in order if name in both.frame]]), split


def _with_patients(table: Table, images: Images, roles: dict[str, list[str]]) -> Table:
    """Films of one patient are not independent, so the patient is the group unless the user names another."""
    patients = None if columns.find(dicom.PATIENT, table.order) else images.patients()
    if patients is None:
        return table
    if "group" not in roles and FEWEST_UNITS <= patients.nunique() < patients.count():
        roles["group"] = roles["header"] = [dicom.PATIENT]
    return with_column(table, dicom.PATIENT, patients)


def _features(table: Table, roles: dict[str, list[str]], *, lenient: bool) -> Features:
    """`lenient` is for models that read the table themselves: no cell that they can take is refused."""
    barred = {name for role, names in roles.items() if role not in ("input", "coordinates") for name in names}
    names = [name for name in roles.get("input", table.order) if name not in barred]
    names = [name for name in names if name not in table.files and not columns.holds_lists(table.frame[name])]
    if not names and not lenient:
        raise InputError(
            f"{table.source} has no input among its columns {listing(table.order)}. Name one with --input."
        )
    cells = {name: table.frame[name] for name in names}
    for name in names:
        with suppress(InputError) if lenient else nullcontext():
            cells[name] = typed(cells[name], table.source)
    return Features(pd.DataFrame(cells, index=table.frame.index, copy=False))


def _refuse_prose(table: Table, names: list[str]) -> None:
    """The default model for tables would take each text for a category of its own, and learn nothing."""
    if len(names) > 1 and recognise.prose_columns(table, names) == names:
        raise InputError(
            f"The columns {listing(names)} each hold free text. Name one with --input, join them into one, or pass a "
            "scikit-learn pipeline that takes them all as --model."
        )


def _ids(table: Table, roles: dict[str, list[str]], column: str | None, first_rows: int) -> np.ndarray:
    paths = file_paths(table, column) if column and not recognise.holds_text(table, column) else [None]
    if "id" in roles and table.frame[roles["id"][0]].notna().all():
        ids = table.frame[roles["id"][0]].to_numpy()
        if not pd.Series(ids[first_rows:]).isin(ids[:first_rows]).any():
            return ids
    elif all(paths) and len(set(paths)) == len(paths):
        return np.array(paths, object)
    else:
        ids = np.concatenate([np.arange(first_rows), np.arange(len(table) - first_rows)])
    if first_rows == len(table):
        return ids
    return np.array([f"{'test:' * (row >= first_rows)}{name}" for row, name in enumerate(ids)], object)


def _groups(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Rows that agree on all these columns share a number. A row with an empty cell is a group of its own."""
    codes = np.column_stack([labels.codes(frame[name]) for name in names])
    group = pd.MultiIndex.from_arrays(codes.T).factorize()[0] if len(names) > 1 else codes[:, 0]
    return np.where((codes < 0).any(axis=1), len(frame) + np.arange(len(frame)), group)


def _coordinates(table: Table, names: list[str]) -> np.ndarray:
    found = []
    for name, limit in zip(names, (90, 360), strict=True):
        column = typed(table.frame[name], table.source)
        if not is_number(column) or not (column.abs() <= limit).all():
            raise InputError(f"--coordinates takes latitude,longitude in degrees, but {name!r} is not, in every row.")
        found.append(column.to_numpy(np.float64))
    return np.column_stack(found)
