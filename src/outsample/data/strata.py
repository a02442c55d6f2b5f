"""One column of two sets of rows, cut into the same strata."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from outsample.data import labels
from outsample.data.features import is_number

BINS, MOST_LEVELS, MOST_NAMES = 5, 10, 50
MISSING = "(missing)"
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_RANGES = (
    rf"\[?{_NUMBER} ?(?:-|–|to|,) ?{_NUMBER}\)?",
    rf"{_NUMBER} ?(?:\+|(?:and|or) (?:over|more|older|above))()",
    rf"(?:>=|≥) ?{_NUMBER}()",
    rf"(?:<|under) ?(){_NUMBER}",
)


@dataclass(frozen=True)
class Strata:
    column: str
    names: list[str]
    ours: np.ndarray  # each of our rows' stratum
    theirs: np.ndarray


def stratify(name: str, ours: pd.Series, theirs: pd.Series, weights: np.ndarray) -> Strata:
    """Numbers with many values are cut at the quantiles of `theirs`, or at the ranges that it names, as in `18-29`."""
    if is_number(ours) and is_number(theirs):
        mine, other = (column.to_numpy(np.float64, na_value=np.nan) for column in (ours, theirs))
        known = np.isfinite(other)
        if known.any() and max(theirs.nunique(), ours.nunique()) > MOST_LEVELS:
            return _binned(name, mine, other, weights)
        ours, theirs = pd.Series(mine), pd.Series(other)
    elif is_number(ours) and (found := _in_ranges(ours, theirs)) is not None:
        ours = found
    codes, names = labels.encode(pd.concat([ours.astype(object), theirs.astype(object)], ignore_index=True))
    return Strata(name, [*names, MISSING], *np.split(codes % (len(names) + 1), [len(ours)]))


def are_ranges(column: pd.Series) -> bool:
    return _in_ranges(pd.Series([], dtype=float), column) is not None


def names_rows(column: pd.Series) -> bool:
    """Whether it holds names, free text or dates, which tell rows apart rather than sort them."""
    return not is_number(column) and column.nunique() > min(max(MOST_NAMES, len(column) / 10), max(len(column) / 2, 3))


def crossed(parts: list[Strata]) -> Strata:
    """The combinations that occur."""
    codes = np.column_stack([np.concatenate([part.ours, part.theirs]) for part in parts])
    cell = pd.DataFrame(codes).groupby(list(range(len(parts)))).ngroup().to_numpy()
    cells = codes[np.unique(cell, return_index=True)[1]]
    names = [" / ".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in cells]
    return Strata(" / ".join(part.column for part in parts), names, *np.split(cell, [len(parts[0].ours)]))


def _binned(name: str, ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray) -> Strata:
    known = np.isfinite(theirs)
    cuts = np.quantile(theirs[known], np.arange(1, BINS) / BINS, weights=weights[known], method="inverted_cdf")
    edges = np.unique(cuts)
    said = [f"{edge:.4g}" if abs(edge) < 1000 else f"{edge:,.0f}" for edge in edges]
    said = said if len(set(said)) == len(said) else [repr(float(edge)) for edge in edges]
    between = [f"over {low}, up to {high}" for low, high in pairwise(said)]
    names = [f"up to {said[0]}", *between, f"over {said[-1]}", MISSING]
    codes = (np.where(np.isnan(v), len(edges) + 1, np.searchsorted(edges, v)) for v in (ours, theirs))
    return Strata(name, names, *codes)


def _in_ranges(numbers: pd.Series, ranges: pd.Series) -> pd.Series | None:
    """Each number as the range that holds it, if `ranges` are all ranges."""
    ends = {}
    for text in ranges.dropna().unique():
        match = next(filter(None, (re.fullmatch(pattern, labels.key(text)) for pattern in _RANGES)), None)
        if match is None:
            return None
        ends[text] = float(match[1] or "-inf"), float(match[2] or "inf")
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    found = np.where(np.isnan(values), None, "(other)")  # type: ignore[call-overload]
    for text, (low, high) in sorted(ends.items(), key=lambda item: item[1]):
        # "18-29" holds 29.5, and a later range takes over from its own start.
        found[(values >= low) & (values < high + 1 if high % 1 == 0 and low > -np.inf else values <= high)] = text
    return pd.Series(found)
