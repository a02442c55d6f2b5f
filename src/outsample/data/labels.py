"""When two spellings are one label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data.tables import natural_key

FLAG = "label:"  # opens the name of each column of a DataFrame that was given as the labels
_WHOLE = re.compile(r"([+-]?\d+)\.0*")


def spelling(value: object) -> str:
    """A label as text: trimmed, and 1.0 written as 1. A missing one is empty."""
    if (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, float | np.floating) and value != value)
    ):
        return ""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def key(value: object) -> str:
    return spelling(value).casefold()


def encode(column: pd.Series | Sequence[object]) -> tuple[np.ndarray, list[str]]:
    """Each cell's code (-1 where empty), and the names in natural order, each in its commonest spelling."""
    codes, distinct = pd.factorize(pd.Series(column))
    spellings: dict[str, Counter[str]] = {}
    keys = [key(value) for value in distinct]
    for name, value, count in zip(keys, distinct, np.bincount(codes[codes >= 0]), strict=True):
        if name:
            spellings.setdefault(name, Counter())[spelling(value)] += count
    position = {name: index for index, name in enumerate(sorted(spellings, key=natural_key))}
    names = [min(spellings[name].items(), key=lambda item: (-item[1], item[0]))[0] for name in position]
    return np.array([*(position.get(name, -1) for name in keys), -1])[codes], names


def codes(column: pd.Series) -> np.ndarray:
    """The codes alone, quickly, for columns such as groups that may hold a million names."""
    cells, distinct = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(column):
        return cells
    keys = pd.Series([key(value) or None for value in distinct], dtype=object)
    return np.append(pd.factorize(keys)[0], -1)[cells]


def in_several_cases(column: pd.Series) -> list[list[str]]:
    """The spellings of each class that has several: a slip in `Cat` and `cat`, but not in the letters `A` and `a`."""
    spellings: dict[str, set[str]] = {}
    for value in {value for value in column if isinstance(value, str)}:
        spellings.setdefault(key(value), set()).add(spelling(value))
    return sorted(sorted(found) for found in spellings.values() if len(found) > 1)
