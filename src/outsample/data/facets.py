"""The ways to divide rows into subgroups: by class, by domain, and by the values or ranges of a column."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from outsample.data import columns, labels
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.tables import typed
from outsample.errors import InputError

FEW_VALUES = 12  # a numeric column with more is cut into ranges
MOST_VALUES = 60  # text with more is taken for names or free text
FEWEST_ROWS = 10  # a rarer value could point to a person
RANGES = 5
_IDENTIFYING = re.compile(
    r"\b(id|uid|uuid|guid|mrn|ssn|e ?mail|phone|address|path|file|filename|url|surname|username)s?\b"
    r"|^((first|last|full) )?name$|\b(patient|subject|user|customer|person|account)( ?(id|name|no|number))?$"
)


@dataclass(frozen=True)
class Facet:
    column: str
    role: Literal["class", "domain", "metadata", "input"]
    codes: np.ndarray  # each row's place in `levels`, or -1
    levels: list[str]
    ranges: int = 0  # how many of the first levels are ranges of a number

    def describe(self, level: int) -> str:
        return f"`{self.column}` is {self.levels[level]}"


def domains(samples: Samples, rows: np.ndarray) -> Facet:
    (name,) = samples.roles["domain"]
    return Facet(name, "domain", *labels.encode(samples.column(name, rows)))


def facets(samples: Samples, rows: np.ndarray) -> list[Facet]:
    """Of the domain, the metadata and a table's inputs, those that divide these rows and name nobody."""
    found = [domains(samples, rows)] if samples.domain is not None else []
    inputs = samples.inputs.columns
    for name in dict.fromkeys([*samples.metadata, *inputs]):
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).casefold().strip()
        if not _IDENTIFYING.search(words) and (facet := of_column(samples, name, rows)):
            found.append(facet)
    return [facet for facet in found if len(np.unique(facet.codes)) > 1]


def of_column(samples: Samples, name: str, rows: np.ndarray) -> Facet | None:
    """None for a column of too many different values. Missing cells are a level of their own."""
    column = cells(samples, name, rows)
    if column is None:
        return None
    role: Literal["input", "metadata"] = "input" if name in samples.inputs.columns else "metadata"
    distinct = column.nunique()
    if is_number(column) and distinct > FEW_VALUES:
        codes, levels = _ranges(column.to_numpy(np.float64, na_value=np.nan))
        return Facet(name, role, np.where(codes < 0, len(levels), codes), [*levels, "(missing)"], len(levels))
    if distinct > MOST_VALUES:
        return None
    codes, levels = labels.encode(column)
    codes = np.where(codes < 0, len(levels), codes)
    codes = np.where(np.bincount(codes)[codes] < FEWEST_ROWS, -1, codes)
    return Facet(name, role, codes, [*levels, "(missing)"])


def cells(samples: Samples, name: str, rows: np.ndarray) -> pd.Series | None:
    """A column as numbers or as categories; None if it holds files, lists or the like."""
    column = samples.column(name, rows)
    if name in samples.table.files or columns.holds_lists(column) or any(map(columns.is_picture, column.head(5))):
        return None
    try:
        return typed(column, samples.table.source)
    except InputError:  # mostly numbers but not all: no cause to stop, since no model reads it
        return column


def _ranges(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Fifths, with their edges rounded so that none is a row's own value."""
    known = np.isfinite(values)
    cuts = np.quantile(values[known], np.arange(1, RANGES) / RANGES)
    step = (cuts[-1] - cuts[0]) or np.ptp(values[known]) or 1
    edges = np.unique(cuts.round(1 - int(np.floor(np.log10(step))))) + 0.0
    said = [f"{edge:.12g}" for edge in edges]
    between = [f"over {low} up to {high}" for low, high in pairwise(said)]
    return np.where(known, np.searchsorted(edges, values), -1), [f"up to {said[0]}", *between, f"over {said[-1]}"]
