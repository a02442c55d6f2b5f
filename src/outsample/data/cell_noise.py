"""Two ways to spoil a table's cells, each at five severities."""

import numpy as np
import pandas as pd
from scipy import special

from outsample.cache import derived

DEVIATIONS = np.array([0.05, 0.1, 0.25, 0.5, 1.0])  # of each column's spread
SHARES = np.array([0.02, 0.05, 0.1, 0.25, 0.5])  # of the cells

CORRUPTIONS = {
    "noise": [f"{deviation:.0%} of the spread" for deviation in DEVIATIONS],
    "missing-values": [f"{share:.0%} of cells" for share in SHARES],
}


def corrupt(
    part: pd.DataFrame, whole: pd.DataFrame, hashes: np.ndarray, name: str, severities: np.ndarray, seed: int
) -> pd.DataFrame:
    """`part`, some rows of `whole`, with draws that follow each row's hash and not its severity."""
    # Equal rows are common in a coarse table, and must not all share one draw.
    repeat = pd.Series(hashes).groupby([hashes, severities]).cumcount().to_numpy(np.uint64)
    cells = {}
    for column in part:
        draws = ((derived(hashes + repeat, name, column, seed) >> np.uint64(12)) + 0.5) / 2**52
        if name == "noise":
            cells[column] = _noisy(part[column], whole[column].dropna(), draws, severities - 1)
        else:
            values = part[column].astype(float) if part[column].dtype.kind == "b" else part[column]
            cells[column] = values.mask(draws < SHARES[severities - 1])
    return pd.DataFrame(cells)


def _noisy(cells: pd.Series, known: pd.Series, draws: np.ndarray, level: np.ndarray) -> pd.Series:
    if known.dtype.kind not in "iuf":
        # Text has no distance to move by, so some cells take another row's value.
        shares = known.value_counts(normalize=True).sort_index(key=lambda names: names.astype(str))
        swapped = (draws < SHARES[level]) & cells.notna().to_numpy()
        picks = np.searchsorted(shares.cumsum(), draws[swapped] / SHARES[level][swapped]).clip(max=len(shares) - 1)
        cells = cells.copy()
        cells[swapped] = shares.index.to_numpy()[picks]
        return cells
    values = known.to_numpy(np.float64)
    if not len(values := values[np.isfinite(values)]):
        return cells
    # A few outliers would blow a standard deviation up, and the noise with it.
    low, high = np.quantile(values, [0.25, 0.75])
    spread = min(values.std(), (high - low) / 1.349 or np.inf)
    before = cells.to_numpy(np.float64, na_value=np.nan)
    moved = (before + special.ndtri(draws) * DEVIATIONS[level] * spread).clip(values.min(), values.max())
    if (values == np.rint(values)).all():
        # Whole numbers may be counts or codes, so they move only to values that occur.
        seen = np.unique(values)
        moved = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, moved)]
    return pd.Series(np.where(np.isfinite(before), moved, before)).astype(cells.dtype)
