"""What the user knows beside the inputs: which columns hold it, and how its names and files are read."""

import csv
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.data import columns, labels
from outsample.data.samples import Samples
from outsample.data.tables import Table, read_table
from outsample.errors import InputError, first_line, listing


def loose(name: object) -> str:
    """A name in a form that is the same for "Maple tree" and "maple_tree"."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", labels.key(name))


def spelled(samples: Samples, name: str) -> pd.Series:
    """A column, with names in place of the integers that a file stores for them."""
    return samples.table.column(name, spell=True).take(samples.origin).reset_index(drop=True)


def hierarchy_columns(given: Any, table: Table) -> list[str]:
    """Empty where `--hierarchy` is a file, or links given in Python."""
    if isinstance(given, list | tuple) and given and all(isinstance(name, str) for name in given):
        return columns.require(given, table.order)
    if not isinstance(given, str) or (given not in table.order and os.path.isfile(os.path.expanduser(given))):
        return []
    try:
        return columns.require(given, table.order)
    except InputError as error:
        raise InputError(f"--hierarchy takes columns or a file, and there is no file {given}. {error}") from None


def paired_columns(options: Mapping[str, Any], table: Table) -> list[str]:
    given, model = options.get("paired"), options.get("paired_model")
    stored = isinstance(model, str) and model.startswith("embeddings:")
    named = [] if given is None else columns.matching(",".join(columns.names_in(given)), table.order)
    return named + (columns.matching(str(model).partition(":")[2], table.order) if stored else [])


def set_aside(table: Table, roles: Mapping[str, list[str]], options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Roles for the columns that describe a row's class or meaning, so that none is an input unless `--input` says."""
    named = {
        "hierarchy": hierarchy_columns(options.get("hierarchy"), table),
        "concepts": columns.require(options.get("concepts"), table.order),
        "paired": paired_columns(options, table),
    }
    for option, names in named.items():
        barred = [*roles.get("label", ()), *(roles.get("input", ()) if option == "paired" else ())]
        if both := [name for name in names if name in barred]:
            role = "label" if both[0] in roles.get("label", ()) else "input"
            raise InputError(f"--{option} names {listing(both)}, which is the {role}. Name another column.")
    taken = {name for names in roles.values() for name in names}
    free = {role: [name for name in dict.fromkeys(names) if name not in taken] for role, names in named.items()}
    return {role: names for role, names in free.items() if names}


def records(given: Any, option: str) -> list[tuple[str, list[str]]]:
    """The rows of a small file, mapping or list, each with its place for a message.

    Such files often have no header, so the first line is a row too, and it is for the caller to tell.
    """
    source, unit = option, "Item"
    if isinstance(given, str | os.PathLike):
        source, unit = str(given), "Row"
        try:
            given = _read(Path(given).expanduser())
        except InputError:
            raise
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"{option} {source} cannot be read: {first_line(error)}.") from None
    if isinstance(given, pd.DataFrame):
        given = [list(given.columns), *given.to_numpy(object).tolist()]
    elif isinstance(given, Mapping):
        several = {name: value if isinstance(value, list | tuple) else [value] for name, value in given.items()}
        given = [(name, value) for name, values in several.items() for value in values]
    elif isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        given = [list(given[0]), *([row.get(name) for name in given[0]] for row in given)]
    if not isinstance(given, list | tuple) or not all(isinstance(row, list | tuple) for row in given):
        raise InputError(f"{source} must be a table, a mapping, or a list of rows.")
    rows = [(f"{unit} {number} of {source}", list(map(labels.spelling, row))) for number, row in enumerate(given, 1)]
    return [(place, row) for place, row in rows if any(row)]


def _read(path: Path) -> Any:
    if path.suffix.casefold() == ".json":
        return json.loads(path.read_text("utf-8-sig"))
    if path.suffix.casefold() in (".parquet", ".pq", ".jsonl", ".ndjson", ".gz"):
        return read_table(path).frame
    lines = ["" if line.startswith("# ") else line for line in path.read_text("utf-8-sig").split("\n")]
    first = next((line for line in lines if line.strip()), "")
    separator = next((sign for sign in "\t,;" if sign in first), " ")
    quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    return list(
        csv.reader((line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True, quoting=quoting)
    )
