"""`--population`: rows or known shares, matched to the columns of the data."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import columns, labels, strata
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.sources import open_source
from outsample.data.tables import Table, typed
from outsample.data.tables.cells import cell_error, is_text
from outsample.data.tables.objects import from_frame
from outsample.errors import InputError, listing

_SHARES = r"(population[ _]?)?(shares?|proportions?|fractions?|percent(age)?|pct|%|prevalence|probability)( ?\(%\))?"
_AMOUNTS = r"counts?|n|weights?|population|total|freq(uency)?"
_CLASS_NAMES = ("label", "class", "target")
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Population:
    """A table of the population, under the data's column names. Known margins make one table each."""

    frame: pd.DataFrame
    weights: np.ndarray
    counted: bool  # its rows are a sample, with errors of their own
    read_as: str


def read_population(given: Any, samples: Samples) -> list[Population]:
    if isinstance(given, pd.Series):
        given = {given.index.name: given.to_dict()} if given.index.name else given.to_dict()
    if isinstance(given, Mapping) and given and all(isinstance(value, Real) for value in given.values()):
        given = {samples.roles["label"][0]: given}
    if isinstance(given, Mapping) and given and all(isinstance(value, Mapping) for value in given.values()):
        return [_margin(str(name), list(shares), list(shares.values()), samples) for name, shares in given.items()]
    if not isinstance(given, str | os.PathLike | Mapping) and not hasattr(given, "shape"):
        raise InputError("The population must be a table file, a DataFrame, or a mapping of columns to shares.")
    table = open_source(given)
    which, value = (columns.find(name, table.order) for name in ("column", "value"))
    if which and value and len(table.order) == 3:
        (share,) = set(table.order) - {which, value}
        parts = table.frame.groupby(which, sort=False)
        return [_margin(str(name), list(part[value]), list(part[share]), samples) for name, part in parts]
    return [_matched(table, samples)]


def described(samples: Samples, name: str, rows: np.ndarray) -> pd.Series:
    """A column of the data as strata are cut from it, with classes by name."""
    if [name] == samples.roles.get("label") and samples.targets.task == "classification":
        return pd.Series(samples.targets.spelled(samples.targets.y[rows]))
    return _plain(samples.column(name, rows), samples.table, name)


def _plain(column: pd.Series, table: Table, name: str) -> pd.Series:
    if name in table.names and is_number(column):
        return column.map(dict(enumerate(table.names[name])))
    try:
        return typed(column.astype(object) if column.dtype == "category" else column, table.source)
    except InputError:
        return column  # such as ranges of numbers, which are fair strata


def _margin(name: str, values: list[Any], shares: list[Any], samples: Samples) -> Population:
    frame = pd.DataFrame({name: values, "its share": shares})
    return _matched(from_frame(frame, Path.cwd(), f"the population's {name!r}"), samples, "its share")


def _matched(table: Table, samples: Samples, amount: str | None = None) -> Population:
    ours = list(samples.table.frame.columns)
    shared = {name: found for name in table.frame if name != amount and (found := columns.find(name, ours))}
    label = samples.roles["label"][0]
    if label not in shared.values():
        shared |= {name: label for name in table.frame if name not in shared and name.casefold() in _CLASS_NAMES}
    amount = amount or _amount_column(table, list(shared))
    weights = _weights(table, amount) if amount else np.ones(len(table))
    listed = [name for name in shared if not columns.holds_lists(table.frame[name])]
    counted = not amount or (amount.casefold().startswith("weight") and _is_survey(table.frame[listed]))
    barred = {name for role in ("id", "index", "split", "output") for name in samples.roles.get(role, ())}
    barred |= {name for role in ("group", "time") if counted for name in samples.roles.get(role, ())}

    cells = {}
    for theirs in listed:
        name, column = shared[theirs], _plain(table.frame[theirs], table, theirs)
        dropped = name in samples.roles.get("drop", ()) and column.nunique() > strata.MOST_LEVELS
        if name in barred or column.isna().all() or (name == label and column.hasnans and counted):
            continue
        if name == label and samples.targets.task == "classification":
            column = _as_classes(column, samples)
        elif counted and dropped:
            continue
        elif is_number(described(samples, name, samples.everything[:1000])) and not strata.are_ranges(column):
            column = typed(column, table.source)  # a stray cell among numbers is refused, not taken for a name
        elif counted and strata.names_rows(column):
            continue
        cells[name] = column
        if not counted:
            _require_overlap(name, column, weights, samples, table.source)
    if not cells:
        usable = [name for name in ours if name not in barred]
        raise InputError(
            f"{table.source} has {listing(table.order)}, and none of them sorts the rows of {samples.name} into "
            f"strata. Give it some of the columns {listing(usable, 20)}."
        )
    form = f"{len(table):,} {'rows' if counted else 'strata'} of {listing(cells, 20)}"
    return Population(pd.DataFrame(cells), weights, counted, form + f", weighted by {amount!r}" * bool(amount))


def _is_survey(frame: pd.DataFrame) -> bool:
    """Whether weighted rows are respondents: strata would be few, or each be listed once, and hold no measurements."""
    measured = (frame.select_dtypes("float") % 1 > 0).any(axis=None)
    return len(frame) >= _FEWEST_ROWS and bool(measured or frame.duplicated().any())


def _as_classes(column: pd.Series, samples: Samples) -> pd.Series:
    codes = {value: samples.targets.code(value) for value in column.dropna().unique()}
    return column.map({value: value if c is None else samples.targets.classes[c] for value, c in codes.items()})


def _amount_column(table: Table, shared: list[str]) -> str | None:
    others = [name for name in table.frame if name not in shared and not name.startswith("Unnamed: ")]
    for pattern in (_SHARES, _AMOUNTS):
        if found := [name for name in others if re.fullmatch(pattern, name.casefold())]:
            return found[0]
    # So short a table cannot be a sample. Taking it for one would give every stratum the same share.
    if shared and len(table) < _FEWEST_ROWS:
        if len(others) != 1:
            raise InputError(
                f"{table.source} has only {len(table)} rows, too few to stand for a population. If they are strata, "
                "give their sizes in a column called 'share' or 'count'."
            )
        return others[0]
    return None


def _weights(table: Table, name: str) -> np.ndarray:
    column = table.frame[name]
    column = typed(column.astype(str).str.rstrip("% ") if is_text(column) else column, table.source)
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any() or not values.any():
        wrong = wrong if wrong.any() else ~wrong
        raise cell_error(table.frame[name], wrong, table.source, "where a share or count is needed", "Mend it.")
    total = values.sum()
    whole = min(abs(total - 1), abs(total / 100 - 1)) <= 0.03
    if not whole and (total < 1 or re.fullmatch(_SHARES, name.casefold())):
        raise InputError(
            f"The shares in {table.source} add up to {total:.4g}, not to 1 or 100. List every stratum once, with no "
            "row of totals, or give counts in a column called 'count'."
        )
    return values


def _require_overlap(name: str, column: pd.Series, weights: np.ndarray, samples: Samples, source: str) -> None:
    if totals := [value for value in column.dropna().unique() if labels.key(value) in ("total", "sum")]:
        raise InputError(f"{source} has a row called {totals[0]!r}, which would count as a stratum. Remove it.")
    ours = described(samples, name, samples.everything)
    cut = strata.stratify(name, ours, column, weights)
    if not np.isin(cut.theirs, cut.ours).any():
        raise InputError(
            f"In {source}, {name!r} is {listing(column.dropna().unique(), 4)}, but in {samples.name} it is "
            f"{listing(ours.dropna().unique(), 4)}. Spell them alike."
        )
