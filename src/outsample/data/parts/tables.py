"""A table's row, whose parts are its cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.data.columns import holds_lists
from outsample.data.features import Features, is_number
from outsample.data.parts.base import Attribution, Parts, Prepare, Setting
from outsample.data.samples import Samples
from outsample.explanations import Bars
from outsample.stats.surrogate import Descriptor

BACKGROUND = 32
MOST_BARS, MOST_LEVELS = 8, 20
_DAY = pd.Timedelta(days=1)


class Cells(Parts):
    noun = "columns"
    deletion = (
        f"A deleted cell takes its value from each of up to {BACKGROUND} background rows in turn, and the results are "
        "averaged. That can make rows that could not occur, where columns depend on each other."
    )
    descriptors = "the columns"
    coalitions = 1024

    def __init__(self, setting: Setting, row: int) -> None:
        super().__init__(setting, row)
        self.names, self._background = list(setting.columns), setting.usual[:BACKGROUND]
        self.copies = len(self._background)

    def versions(self, kept: np.ndarray) -> Samples:
        return self.mixed(np.where(kept[:, None], self.row, self._background[:, None]).reshape(-1, len(self)))

    def mixed(self, sources: np.ndarray) -> Samples:
        """New rows, each cell of which is from the row that `sources` names, so that every value keeps its type."""
        samples, own = self.setting.samples, np.full(len(sources), self.row)
        rows, places = np.unique(np.append(sources, self.row), return_inverse=True)
        place = dict(zip(self.names, places[:-1].reshape(sources.shape).T, strict=True))

        def spread(frame: pd.DataFrame) -> pd.DataFrame:
            cells = {name: frame[name].array.take(place.get(name, places[-1:].repeat(len(own)))) for name in frame}
            return pd.DataFrame(cells, pd.RangeIndex(len(own)), copy=False)

        # An estimator that came fitted reads the source table, and any other model the inputs.
        frame = spread(samples.table.frame.take(samples.origin[rows]))
        table = replace(samples.table, frame=frame, files={}, folders=samples.table.folders[samples.origin[own]])
        inputs = Features(spread(samples.inputs.features(rows)))
        return replace(samples.take(own), inputs=inputs, table=table, origin=np.arange(len(own)))

    def gathered(self, values: np.ndarray, prepare: Prepare) -> Attribution:
        by_name = dict(zip(self.setting.samples.inputs.columns, values, strict=True))
        return Attribution(np.array([by_name.get(name, 0.0) for name in self.names], float))

    def cell(self, name: str, row: int | None = None) -> str:
        """As a reader would write it."""
        value = self.setting.samples.column(name, np.array([self.row if row is None else row])).iloc[0]
        if np.ndim(value) == 0 and pd.isna(value):
            return "(empty)"
        return repr(float(str(value))).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)

    def drawn(self, attribution: Attribution) -> Bars:
        order = np.argsort(-np.abs(attribution.values), kind="stable")
        shown, rest = np.split(order, [MOST_BARS - (len(order) > MOST_BARS)])
        rows = [(self.names[j], short(self.cell(self.names[j])), float(attribution.values[j])) for j in shown]
        return Bars(rows + [(f"the other {len(rest):,}", "", float(attribution.values[rest].sum()))] * bool(len(rest)))

    def places(self) -> pd.DataFrame:
        return pd.DataFrame({"part": self.names, "content": [self.cell(name) for name in self.names]})

    @classmethod
    def described(cls, setting: Setting, rows: np.ndarray) -> list[Descriptor]:
        found = []
        for name, column in columns_of(setting, rows).items():
            if (values := amounts(column)) is None:
                cells = column.astype(str)
                for level in cells[column.notna()].value_counts().index[:MOST_LEVELS]:
                    words = f"{name} is {short(level)}", f"{name} is not {short(level)}"
                    found.append(Descriptor(name, (cells == level).to_numpy(bool), words))
            else:
                found.append(Descriptor(name, values, None, _date if column.dtype.kind == "M" else _number))
        return found


def columns_of(setting: Setting, rows: np.ndarray) -> dict[str, pd.Series]:
    """The model's columns that hold one value in each cell."""
    inputs = setting.samples.inputs.features(rows)
    found = {name: inputs[name] if name in inputs else setting.samples.column(name, rows) for name in setting.columns}
    return {name: column for name, column in found.items() if not holds_lists(column)}


def amounts(column: pd.Series) -> np.ndarray | None:
    """The column as numbers, with dates and durations in days. None for categories."""
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column / _DAY
    return column.to_numpy(np.float64, na_value=np.nan) if is_number(column) and column.dtype.kind != "b" else None


def short(cell: str) -> str:
    try:
        return _number(float(cell)) if "." in cell and len(cell) > 7 else cell[:39] + "…" * (len(cell) > 39)
    except ValueError:
        return cell[:39] + "…" * (len(cell) > 39)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"


def _date(days: float) -> str:
    return str((pd.Timestamp(0) + days * _DAY).date())
