"""`Samples`: the rows of a data set, whatever they came from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from outsample.data import splits
from outsample.data.kind import Inputs
from outsample.data.tables import Table
from outsample.data.targets import Targets
from outsample.exhibits import Example
from outsample.stats.intervals import Units


@dataclass(frozen=True)
class Samples:
    """Arrays have an entry for each row. `table` is the source, whole, and `origin` is each row's place in it."""

    name: str
    inputs: Inputs
    targets: Targets
    ids: np.ndarray
    split: np.ndarray  # splits.TRAIN and so on, or splits.UNKNOWN throughout
    table: Table
    origin: np.ndarray
    roles: dict[str, list[str]] = field(default_factory=dict)  # the columns behind "label", "group", "drop", ...
    group: np.ndarray | None = None
    domain: np.ndarray | None = None
    time: np.ndarray | None = None
    coordinates: np.ndarray | None = None  # latitude and longitude, in degrees

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> "Samples":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, inputs=self.inputs.take(rows), targets=self.targets.take(rows), **arrays)

    @property
    def everything(self) -> np.ndarray:
        return np.arange(len(self))

    def rows(self, *names: int) -> np.ndarray:
        """The rows of these splits."""
        return np.flatnonzero(np.isin(self.split, names))

    def column(self, name: str, rows: np.ndarray | None = None) -> pd.Series:
        """A column of the source table, as it was read."""
        return self.table.frame[name].take(self.origin if rows is None else self.origin[rows]).reset_index(drop=True)

    @property
    def metadata(self) -> list[str]:
        """The columns that describe a row but are not its input and have no role."""
        taken = {name for role, names in self.roles.items() if role != "concepts" for name in names}
        return [name for name in self.table.frame.columns if name not in taken]

    @cached_property
    def units(self) -> Units:
        return Units(len(self), self.group, self.time)

    def constraints(self, rows: np.ndarray) -> splits.Constraints:
        """What a split of these rows has to respect. Its folds hold positions in `rows`."""
        copies = self.inputs.copy_keys()[rows]
        return splits.Constraints(
            self.targets.strata()[rows],
            copies if self.group is None else splits.linked([copies, self.group[rows]]),
            None if self.time is None else self.time[rows],
            grouped=self.group is not None,
        )

    def examples(self, rows: np.ndarray) -> list[Example]:
        return self.inputs.examples(rows, [str(name) for name in self.ids[rows]])
