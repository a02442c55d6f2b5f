"""Table rows behind the `Inputs` interface."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xxhash
from scipy import special

from outsample.data import cell_noise
from outsample.data.kind import Inputs
from outsample.data.transforms import Own, Transform, of_table
from outsample.exhibits import Example

COINCIDENCES = (1e-2, 1e-4, 1e-6, 1e-9)  # how many equals chance may give a row, from lenient to strict
UNMISTAKABLE = 1e-12  # below this, equal rows are copies whatever the rest of the table is like
EXCESS, SIGNIFICANCE = 5, 0.001  # by which equal rows must outnumber those that chance gives the table
LEEWAY = 1.25
FEWEST_DISTINCT = 0.2  # a table with a smaller share of distinct rows repeats itself by nature


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Ranks from 0 for numbers, and codes for anything else: all that a tree needs. A missing value is -1."""
    cells = column.astype(str) if column.dtype == object else column
    return pd.factorize(cells, sort=is_number(column))[0].astype(np.float64)


def row_hashes(frame: pd.DataFrame) -> np.ndarray:
    """A hash of each row's values that does not depend on column order, nor on how a file typed them."""
    total = np.zeros(len(frame), np.uint64)
    for name in frame.columns:
        column = frame[name]
        if is_number(column):
            # Adding zero turns -0.0 into 0.0, and every missing value gets the same bits.
            values = column.to_numpy(np.float64, na_value=np.nan) + 0.0
            cells = pd.util.hash_array(np.where(np.isnan(values), np.nan, values))
        elif column.dtype == object:
            cells = np.array([xxhash.xxh3_64_intdigest(_bytes(cell)) for cell in column], np.uint64)
        else:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            cells = np.array([xxhash.xxh3_64_intdigest(_bytes(cell)) for cell in distinct], np.uint64)[codes]
        total += pd.util.hash_array(cells ^ np.uint64(xxhash.xxh3_64_intdigest(str(name).encode())))
    return total


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Without what a trip through another file or system changes: digits beyond float32's, letter case, padding."""
    return pd.DataFrame({name: _plain(column) for name, column in frame.items()}, frame.index, copy=False)


def _plain(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f":
        values = column.to_numpy(np.float64, na_value=np.nan)
        # Whole numbers may be keys or clock times, whose last digits matter.
        if ((np.trunc(values) != values) & ~np.isnan(values)).any():
            with np.errstate(over="ignore"):
                return pd.Series(values.astype(np.float32), column.index)
    elif isinstance(column.dtype, pd.StringDtype):
        return column.str.strip().str.lower()
    elif isinstance(column.dtype, pd.CategoricalDtype):
        return _plain(pd.Series(np.asarray(column), column.index))
    return column


def is_counter(column: pd.Series) -> bool:
    """Whether it merely numbers the rows, some of which may have been left out."""
    if column.dtype.kind not in "iu" or column.hasnans or len(column) < 2:
        return False
    return int(column.max()) - int(column.min()) < LEEWAY * len(column) and column.is_unique


def _bytes(cell: object) -> bytes:
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return cell.tobytes()
    missing = cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))
    return b"" if missing else str(cell).encode(errors="replace")


class Features(Inputs):
    """Numeric and categorical columns."""

    kind = "table"
    raw_name = "the raw columns"
    default_model = "gradient-boosting"

    def __init__(self, frame: pd.DataFrame, embedded: np.ndarray | None = None) -> None:
        """`embedded` hashes each row's stored embedding, which tells copies where the input itself is absent."""
        self._frame, self._embedded = frame, embedded
        self.second_opinion = "committee" if len(frame.columns) else None

    def __len__(self) -> int:
        return len(self._frame)

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.features(rows), None if self._embedded is None else self._embedded[rows])

    @property
    def columns(self) -> list[str]:
        return list(self._frame.columns)

    def features(self, rows: np.ndarray) -> pd.DataFrame:
        return self._frame.take(rows).reset_index(drop=True)

    def read(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return iter(self.features(rows).to_numpy(np.float32))

    def decode(self, stored: np.ndarray) -> np.ndarray:
        return stored

    @cached_property
    def hashes(self) -> np.ndarray:  # type: ignore[override]
        return row_hashes(self._frame) if self.columns else np.arange(len(self), dtype=np.uint64)

    def raw(self, rows: np.ndarray) -> np.ndarray:
        frame = self.features(rows)
        numbers = frame.loc[:, [is_number(frame[name]) for name in frame]].astype(np.float64)
        scaled = ((numbers - numbers.mean()) / numbers.std()).to_numpy(np.float32)
        return np.nan_to_num(scaled, nan=0.0, posinf=0.0, neginf=0.0)

    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]:
        shown = self.features(rows).iloc[:, :6].to_dict("index").values()
        texts = (", ".join(f"{name} = {_cell(value)}" for name, value in row.items()) for row in shown)
        return [Example(name, text=text) for name, text in zip(names, texts, strict=True)]

    def traits(self) -> dict[str, pd.DataFrame]:
        gaps = [name for name in self._frame if self._frame[name].hasnans]
        return {"missing": self._frame[gaps].isna()} if gaps else {}

    def corruptions(self) -> dict[str, list[str]]:
        return cell_noise.CORRUPTIONS if self.columns else {}

    def corrupted(self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None) -> "Features":
        part = self.features(rows)
        return Features(cell_noise.corrupt(part, self._frame, row_hashes(part), name, severities, seed))

    def transforms(self, own: Own) -> dict[str, Transform]:
        return of_table(self, Features, own)

    def copy_keys(self) -> np.ndarray:
        """Equal rows count as copies only where they are too particular to be equal by coincidence.

        In a table of a few coarse columns most rows have an equal, and none is a leak.
        """
        return self._copy_keys if self._embedded is None else self._embedded

    @cached_property
    def _copy_keys(self) -> np.ndarray:
        # A row number would make every copy look new.
        frame = plain(self._frame[[name for name in self._frame if not is_counter(self._frame[name])]])
        hashes, first, pattern, counts = np.unique(
            row_hashes(frame), return_index=True, return_inverse=True, return_counts=True
        )
        own = np.arange(len(self))
        if frame.empty or not FEWEST_DISTINCT * len(self) <= len(first) < len(self):
            return own
        distinct = frame.take(first)
        independent, near_misses = np.full(len(first), float(len(self))), []
        for name in distinct:
            cells = row_hashes(distinct[[name]])
            share = _sharing(cells) / len(first)
            independent *= share
            # Rows that agree on all the other columns show how often chance comes close, however columns depend on
            # each other: the root allows that the last one follows them in part. A row's hash is the sum of its cells'.
            close = _sharing(hashes - cells) - 1
            rows = np.flatnonzero(close)
            near_misses.append((rows, close[rows] / (share[rows] ** -0.5 - 1)))
        # Rows that agree by chance on every column lie among many that agree on half of them.
        half = row_hashes(distinct.iloc[:, ::2])
        alone = (_sharing(half) == 1) | (_sharing(hashes - half) == 1)
        repeated, judged = counts > 1, alone & (independent < UNMISTAKABLE)
        for most in COINCIDENCES:
            particular = alone & (independent < most)
            matches = max(independent[particular].sum(), *(odds[particular[rows]].sum() for rows, odds in near_misses))
            repeats = repeated[particular].sum()
            if repeats > EXCESS * matches and special.pdtrc(repeats - 1, matches) < SIGNIFICANCE:
                judged = particular
                break
        # If plain rows repeat hardly more often than those that chance cannot match, they were copied with them.
        if judged.mean() > FEWEST_DISTINCT and repeated.mean() <= LEEWAY * repeated[judged].mean():
            return first[pattern]
        return np.where((repeated & judged)[pattern], first[pattern], own)


def _sharing(hashes: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its hash."""
    codes = pd.factorize(hashes)[0]
    return np.bincount(codes)[codes]


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:40]
