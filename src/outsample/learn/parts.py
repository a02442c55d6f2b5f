"""Which rows fit a predictor, which calibrate it, and which judge it."""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data import splits
from outsample.data.samples import Samples
from outsample.data.splits import TEST, TRAIN, UNKNOWN, VALIDATION, Constraints
from outsample.errors import InputError

FEWEST_TO_CALIBRATE = 100  # a fifth of fewer rows could vouch for no error rate, and would be missed in the fit
MOST_CALIBRATION_ROWS = 5000


@dataclass(frozen=True)
class Parts:
    fit: np.ndarray
    calibration: np.ndarray
    test: np.ndarray
    invented: bool

    @property
    def scored(self) -> np.ndarray:
        """Calibration rows choose nothing, so they can stand in where there are no test rows."""
        return self.test if len(self.test) else self.calibration


def constraints(samples: Samples, rows: np.ndarray, cell: np.ndarray | None) -> Constraints:
    """Of these rows as if there were no others, so that no other row can sway a split of them."""
    own = samples.take(rows)
    found = own.constraints(own.everything)
    return replace(found, strata=np.unique(found.strata if cell is None else cell[rows], return_inverse=True)[1])


def divide(samples: Samples, pool: np.ndarray, cell: np.ndarray | None, seed: int, *, tested: bool = True) -> Parts:
    """`pool` has the rows of the seen classes. A given split is kept; without one, a fifth is `tested`."""

    def fifth(rows: np.ndarray, most: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        found, share = constraints(samples, rows, cell), min(0.2, most / len(rows))
        held = np.zeros(len(rows), bool)
        if found.time is not None:
            held = splits.stretches(found.time, [1 - share, share]) == 1
            held &= ~np.isin(found.clusters, found.clusters[~held])
        if held.mean() < share / 4:  # there is no time, or every group lasts throughout it
            held = splits.deal(found.strata, found.clusters, [1 - share, share], seed) == 1
        y = samples.targets.y[rows]
        # A class that would be left with no rows keeps them all, with the rest of their groups.
        held &= ~np.isin(found.clusters, found.clusters[~np.isin(y, y[~held])])
        return rows[~held], rows[held]

    train, calibration, test = (pool[samples.split[pool] == name] for name in (TRAIN, VALIDATION, TEST))
    invented = bool(len(pool)) and bool(samples.split[pool[0]] == UNKNOWN)
    if invented:
        train, test = fifth(pool) if tested else (pool, test)
    if not len(train):
        raise InputError(f"{samples.name} has no training rows to fit on. Add some, or drop the split column.")
    if not len(calibration) and len(train) >= FEWEST_TO_CALIBRATE:
        train, calibration = fifth(train, MOST_CALIBRATION_ROWS)
    return Parts(train, calibration, test, invented)
