"""New rows' columns in the form that the source's have, and what had to be changed to get them there."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from outsample.data import labels
from outsample.data.features import is_number
from outsample.data.tables import typed
from outsample.data.tables.cells import MISSING
from outsample.errors import InputError


@dataclass(frozen=True)
class Change:
    """One way in which a column of the target is not what the model was fitted on."""

    column: str
    kind: Literal["lost", "retyped", "categories", "missing"]
    rows: np.ndarray  # a mask over the target
    usual: float = 0.0  # the share of such rows that more of the source itself would have
    values: tuple[str, ...] = ()  # the commonest cells at fault


def conform(
    column: pd.Series, like: pd.Series, absent: np.ndarray, fill: bool = False
) -> tuple[pd.Series, list[Change]]:
    """The column with the type of `like`. `absent` marks the rows whose file has no such column.

    Cells that are lost or cannot be converted become missing if the source has missing cells too. Otherwise they take
    its typical value, since a model that never met a missing cell may refuse one. With `fill`, so do empty cells.
    """
    name = str(like.name)
    with suppress(InputError):
        column = typed(column, name)
    ordered = is_number(like) or like.dtype.kind == "M"
    cells, wrong = _as_ordered(column, like) if ordered else _as_categories(column, like)
    if (
        is_number(like)
        and (endless := cells.isin([np.inf, -np.inf]).to_numpy()).any()
        and not like.isin([np.inf, -np.inf]).any()
    ):
        cells, wrong = cells.mask(endless), wrong | endless
    changes = [Change(name, "lost", absent), Change(name, "retyped", wrong, values=_commonest(column[wrong]))]
    changes.append(Change(name, "missing", cells.isna().to_numpy() & ~absent & ~wrong, float(like.isna().mean())))
    if not ordered:
        counts = like.value_counts()
        new = (cells.notna() & ~cells.isin(counts.index[counts > 0])).to_numpy()
        # Good and Turing: values that were seen once tell how often a new one turns up.
        changes.append(Change(name, "categories", new, (counts == 1).sum() / len(like), _commonest(cells[new])))
    gaps = absent | wrong | (fill & cells.isna().to_numpy())
    if gaps.any() and not like.hasnans:
        cells = cells.mask(gaps, _typical(like))
    if like.dtype == "category":
        cells = cells.astype("category")
    return cells, [change for change in changes if change.rows.any()]


def _as_ordered(column: pd.Series, like: pd.Series) -> tuple[pd.Series, np.ndarray]:
    if column.dtype == like.dtype or (is_number(column) and is_number(like) and column.notna().any()):
        return column.astype(float) if column.dtype == bool else column, np.zeros(len(column), bool)
    text = column.astype(object).map(labels.spelling)
    if is_number(like):
        cells = pd.to_numeric(text.str.casefold().replace({"true": "1", "false": "0"}), errors="coerce").astype(float)
    else:
        cells = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_convert(like.dt.tz)
        cells = cells.astype(like.dtype)
    return cells, (cells.isna() & ~text.str.casefold().isin(MISSING)).to_numpy()


def _as_categories(column: pd.Series, like: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """A file without a letter in the column reads its codes as numbers: 2134 is then the source's "02134"."""
    known = like.dropna().unique()
    spelled = {labels.key(value).lstrip("0"): value for value in known}
    exact = set(known)
    codes, distinct = pd.factorize(column)
    found = [
        value if value in exact else spelled.get(key, value) if key.isdecimal() or not key else value
        for value, key in ((value, labels.key(value).lstrip("0")) for value in distinct)
    ]
    cells = pd.Series(np.array([*found, None], object)[codes], column.index, object, like.name)
    if is_number(column) and isinstance(next(iter(known), None), str):
        if exact.isdisjoint(found):
            return pd.Series(None, column.index, object, like.name), codes >= 0
        cells = cells.map(labels.spelling, na_action="ignore")
    return cells, np.zeros(len(column), bool)


def _typical(like: pd.Series) -> Any:
    if is_number(like):
        return float(like.astype(float).quantile(0.5, interpolation="lower"))
    return like.mode().iloc[0]


def _commonest(cells: pd.Series) -> tuple[str, ...]:
    return tuple(str(value)[:60] for value in cells.astype(object).value_counts().index[:5])
