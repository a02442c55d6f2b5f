"""Which column plays which part."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from outsample.data.labels import FLAG
from outsample.data.stores import Spooled
from outsample.data.tables import Table
from outsample.errors import InputError, listing, unknown

ROLES = ("label", "split", "group", "domain", "time", "id")
_LABEL_NAMES = ("label", "labels", "target", "class")
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


def names_in(value: str | Iterable[Any] | None) -> list[str]:
    """The names in "a,b", or in a list of such."""
    items = [] if value is None else [value] if isinstance(value, str | int) else value
    return [name.strip() for item in items for name in str(item).split(",") if name.strip()]


def find(name: str, among: Iterable[str]) -> str | None:
    """The column of this name, in any letter case, with or without spaces and underscores."""
    among = list(among)
    if name in among:
        return name
    alike = [other for other in among if _fold(other) == _fold(name)]
    if len(alike) > 1:
        raise InputError(f"The columns {listing(alike)} could each be {name!r}. Name one of them exactly.")
    return alike[0] if alike else None


def require(value: str | Iterable[Any] | None, among: Sequence[str]) -> list[str]:
    """The columns that an option names. A name may itself hold a comma."""
    found = []
    for item in [] if value is None else [value] if isinstance(value, str) else value:
        for name in [item] if item in among else names_in([item]):
            column = find(name, among)
            if column is None:
                raise unknown("column", name, among)
            found.append(column)
    return found


def matching(wanted: str, among: Sequence[str]) -> list[str]:
    """One column, several with commas, or those of a pattern or prefix such as `p_*`."""
    pattern = wanted if "*" in wanted else f"{wanted}[_.]*"
    matches = [] if find(wanted, among) else [name for name in among if fnmatchcase(name, pattern)]
    return matches or require(wanted, among)


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def assign(table: Table, options: dict[str, Any]) -> dict[str, list[str]]:
    """The columns for each role: those that `options` names, else those with the role's own name."""
    roles = {role: require(value, table.order) for role, value in options.items()}
    taken = {name for names in roles.values() for name in names}
    for role in ROLES:
        if not roles.get(role):
            free = [name for name in table.order if name not in taken]
            candidates = (find(name, free) for name in (_LABEL_NAMES if role == "label" else (role,)))
            roles[role] = [name for name in [next(filter(None, candidates), None)] if name]
            if role == "label" and not roles[role]:
                roles[role] = [name for name in free if name.startswith(FLAG)]
            if role == "time" and roles[role] and not _has_digits(table, roles[role][0]):
                roles[role] = []  # "Lunch" and "Dinner" are a feature
            taken.update(roles[role])
    for role in ("split", "domain", "time"):
        if len(roles[role]) > 1:
            raise InputError(f"--{role} takes one column, not {listing(roles[role])}.")
    if len(roles.get("coordinates", ())) not in (0, 2):
        raise InputError("--coordinates takes two columns: latitude,longitude.")
    if overlap := set(roles["label"]) & {*roles.get("input", ()), *roles.get("drop", ())}:
        raise InputError(f"The label column {listing(overlap)} cannot also be an input, or be dropped.")
    # A saved row number follows the file's order, and so often gives the label away.
    roles["index"] = [name for name in table.order if _INDEX.fullmatch(name) and name not in taken]
    return {role: names for role, names in roles.items() if names}


def _has_digits(table: Table, name: str) -> bool:
    return name in table.frame and any(re.search(r"\d", str(cell)) for cell in table.frame[name].dropna().head(50))


def is_picture(cell: object) -> bool:
    return isinstance(cell, Image.Image | Spooled) or (isinstance(cell, np.ndarray) and cell.ndim > 1)


def holds_lists(column: pd.Series) -> bool:
    cells = column.head(200) if column.dtype == object else ()
    return any(isinstance(cell, list | tuple | dict | np.ndarray) for cell in cells)
