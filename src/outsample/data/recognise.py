"""Which column is the input, and of what kind."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from outsample.data import columns
from outsample.data.audio import decode as audio
from outsample.data.images import decode as images
from outsample.data.tables import Table
from outsample.data.text.words import UNSPACED
from outsample.errors import InputError, listing

KINDS = ("image", "audio", "text")  # also the names of their columns; text beside one of the others describes it
SUFFIXES = {**dict.fromkeys(images.SUFFIXES, "image"), **dict.fromkeys(audio.SUFFIXES, "audio"), ".txt": "text"}
PROSE_WORDS = 4  # the mean count of words from which a column is free text, whatever its name
MOST_BESIDE = 5  # other columns, beside which one of sentences is still taken for the input
_LOOKED_AT = 200
_AFTER_WORDS = re.compile(r"\S\s+https?://")  # a post that ends in a link to a picture is no path
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?<!\S)[^\s\w]*[^\W\d_]")


class Found(NamedTuple):
    kind: str
    column: str


def roles_in(table: Table, options: dict[str, Any]) -> dict[str, list[str]]:
    """As `columns.assign`. In a file with no header and two columns, the one beside the input is the label."""
    roles = columns.assign(table, options)
    taken = {name for role, names in roles.items() if role != "input" for name in names}
    free = [name for name in table.order if name not in taken]
    if "label" not in roles and len(free) == 2 and all(re.fullmatch(r"column\d+", name) for name in free):
        others = [name for name in free if not (kind_of(table, name) or prose_columns(table, [name]))]
        if len(others) == 1 and others != roles.get("input"):
            roles["label"] = others
    return roles


def input_column(table: Table, roles: dict[str, list[str]], kind: str | None = None) -> Found | None:
    """None where the input is a table's columns. `kind` is given where other data has settled it."""
    taken = {name for role, names in roles.items() if role != "id" for name in names}
    given = roles.get("input", [])
    free = given or [name for name in table.order if name not in taken]
    if kind:
        return Found(kind, given[0]) if kind in KINDS else None
    kinds = {name: kind_of(table, name) for name in free}
    files = [name for name in free if kinds[name] in ("image", "audio")]
    if not given and any(name.casefold() == "text" for name in free):  # links beside it cannot be opened
        files = [name for name in files if name.casefold() in KINDS or not _holds_links(table, name)]
        kinds = {name: kind for name, kind in kinds.items() if name in files or kind not in ("image", "audio")}
    named = [name for wanted in KINDS for name in files if name.casefold() == wanted]
    if len(named[:1] or files) > 1 or (files and len(given) > 1):
        raise InputError(f"The input can be only one of the columns {listing(given or files)}: pass --input.")
    column = next(iter(named or files), None) or _text_column(table, roles, kinds)
    return None if column is None else Found(kinds[column] or "text", column)


def _holds_links(table: Table, name: str) -> bool:
    cells = _strings(table, name)
    return len(cells) > 0 and all(cell.startswith(("http://", "https://")) for cell in cells)


def _text_column(table: Table, roles: dict[str, list[str]], kinds: dict[str, str | None]) -> str | None:
    if given := roles.get("input"):
        # Several are a table, for a pipeline that takes each in its own way. One of few short values is a category.
        texts = _strings(table, given[0])
        is_text = kinds[given[0]] or _mean_words(texts) >= PROSE_WORDS or texts.nunique() > len(texts) / 2
        return given[0] if len(given) == 1 and is_text else None
    free = [name for name in kinds if name not in roles.get("id", ())]
    if named := [name for name in free if kinds[name]]:
        return min(named, key=lambda name: name.casefold() != "text")
    prose = prose_columns(table, free, PROSE_WORDS if len(free) > 1 else 2)
    # Beside measurements, or many categories, a column of notes is not what the table is about.
    numbers = [table.frame[name] for name in free if pd.api.types.is_numeric_dtype(table.frame[name])]
    counters = all(column.dtype.kind in "iu" and column.is_unique for column in numbers)
    return prose[0] if len(prose) == 1 and counters and len(free) - len(numbers) <= MOST_BESIDE + 1 else None


def kind_of(table: Table, name: str) -> str | None:
    """By the column's name, else by the files that it holds or names."""
    if name not in table.files and pd.api.types.is_numeric_dtype(table.frame[name]):
        # A column with nothing in it is read as numbers.
        return name.casefold() if name.casefold() in KINDS and table.frame[name].isna().all() else None
    if name.casefold() in KINDS:
        return name.casefold()
    if name in table.files:
        rows = np.arange(min(len(table), 5))
        cells = zip(table.files[name].read(rows), table.files[name].paths, strict=False)
        return commonest_kind((content or path for content, path in cells), 0) or "image"
    return commonest_kind(_sample(table, name))


def commonest_kind(cells: Iterable[object], share: float = 0.5) -> str | None:
    """The kind of file, picture or wave that more than this share of the cells are."""
    counts = Counter(map(_kind_of_cell, cells))
    return next((kind for kind, count in counts.most_common() if kind and count > share * counts.total()), None)


def _kind_of_cell(cell: object) -> str | None:
    if isinstance(cell, str | os.PathLike):
        kind = SUFFIXES.get(os.path.splitext(str(cell).strip())[1].casefold())
        return None if kind and _AFTER_WORDS.search(str(cell)) else kind
    if audio.recognises(cell) or audio.with_rate(cell):
        return "audio"
    return "image" if isinstance(cell, bytes) or columns.is_picture(cell) else None


def holds_text(table: Table, name: str) -> bool:
    """Whether a column of inputs holds the texts themselves, rather than files or their paths."""
    named = name.casefold() in ("image", "audio")
    if name in table.files or named or commonest_kind(cells := _sample(table, name)):
        return False
    return not any(isinstance(cell, os.PathLike) for cell in cells)


def prose_columns(table: Table, names: Iterable[str], words: int = PROSE_WORDS) -> list[str]:
    """Those that hold free text. The long answers of a questionnaire repeat, and are categories."""
    cells = {name: _strings(table, name) for name in names}
    return [name for name, texts in cells.items() if texts.nunique() > len(texts) / 2 and _mean_words(texts) >= words]


def _mean_words(texts: pd.Series) -> float:
    return sum(len(_WORD.findall(text[:1000])) for text in texts) / max(len(texts), 1)


def _strings(table: Table, name: str) -> pd.Series:
    if name in table.files or pd.api.types.is_numeric_dtype(table.frame[name]):
        return pd.Series([], dtype=object)
    return pd.Series([cell for cell in _sample(table, name) if isinstance(cell, str)], dtype=object)


def _sample(table: Table, name: str) -> pd.Series:
    """From all through the column, which may be sorted."""
    return table.frame[name].iloc[:: max(len(table) // _LOOKED_AT, 1)].dropna()
