"""The smallest change to a table's row that changes its prediction: the fewest columns, and then the least way.

A changed row is given by the row that each of its cells comes from, so that every value is one that was observed.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from outsample.data.parts.tables import Cells, amounts, columns_of
from outsample.learn.explained import Explained

TRIED_ALONE, TRIED_TOGETHER = 256, 12  # values of one column
BEAM, DEEPEST, DONORS = 6, 4, 4
MOST_TRIED = 20_000  # rows in one step of the search


@dataclass(frozen=True)
class Flip:
    sources: dict[str, int]  # for each changed column, a row that has its new value
    predicted: int
    support: float  # for the new class


class Search:
    """Exhaustive over one column. Several are found by a beam, and by working back from rows predicted otherwise."""

    def __init__(self, explained: Explained, cells: Cells, observed: np.ndarray, fixed: Collection[str]) -> None:
        self._explained, self._cells, self._observed = explained, cells, observed
        self._own = np.full(len(cells), cells.row)
        self._said = int(explained.predict(cells.mixed(self._own[None])).predicted[0])
        self._rows = np.append(observed, cells.row)
        self._values: dict[int, np.ndarray] = {}  # for each column, a row for each other value, in order
        self._ways: dict[int, pd.Series] = {}  # and how far each row's value is from this one's, from 0 to 1
        for name, column in columns_of(cells.setting, self._rows).items():
            if name not in fixed:
                self._admit(cells.names.index(name), column)

    def _admit(self, place: int, column: pd.Series) -> None:
        numbers = amounts(column)
        values = pd.Series(column.astype(str).where(column.notna()) if numbers is None else numbers)
        differs = values.notna() & (values != values.iloc[-1])
        if numbers is None:
            first, way = values[differs].drop_duplicates(), 1.0 * differs
            first = first.iloc[np.argsort(-first.map(values.value_counts()).to_numpy(), kind="stable")[:TRIED_ALONE]]
        else:
            # By rank, a step counts the same in any unit.
            first, ranks = values[differs].drop_duplicates().sort_values(), values.rank(pct=True)
            way = (ranks - ranks.iloc[-1]).abs().fillna(1.0) * differs
        if len(first):
            self._values[place] = self._rows[first.index]
            self._ways[place] = pd.Series(way.to_numpy(), self._rows).groupby(level=0).first()

    def run(self) -> Flip | None:
        if not self._values:
            return None
        found = [self._reverted(start) for start in self._by_beam()]
        if not found or self._size(found[0])[0] > 1:
            found += self._from_donors()
        if not found:
            return None
        # Shrinking asks the model again for each changed cell, and is wasted on a change that has more than the fewest.
        fewest = min(self._size(start)[0] for start in found)
        best = min((self._shrunk(start) for start in found if self._size(start)[0] == fewest), key=self._size)
        # Asked once more and alone, so that what is reported is the model's own word on that very row.
        verdict = self._explained.predict(self._cells.mixed(best[None]))
        code = int(verdict.predicted[0])
        sources = {self._cells.names[place]: int(best[place]) for place in np.flatnonzero(best != self._own)}
        return (
            None if code == self._said else Flip(sources, code, float(self._explained.support(verdict, [code])[0, 0]))
        )

    def _by_beam(self) -> list[np.ndarray]:
        beam = [self._own]
        for depth in range(min(DEEPEST, len(self._values))):
            each = max(min(TRIED_TOGETHER if depth else TRIED_ALONE, MOST_TRIED // (len(beam) * len(self._values))), 2)
            free = [(start, place) for start in beam for place in self._values if start[place] == self._cells.row]
            tried = np.vstack([_varied(start, place, _spread(self._values[place], each)) for start, place in free])
            flips, leads = self._try(tried)
            if flips.any():
                return self._unlike(tried[flips][np.argsort(self._distance(tried[flips]), kind="stable")], DONORS)
            beam = self._unlike(tried[np.argsort(leads, kind="stable")], BEAM)
        return []

    def _from_donors(self) -> list[np.ndarray]:
        tried = np.tile(self._own, (len(donors := self._observed[: MOST_TRIED // 10]), 1))
        for place, way in self._ways.items():
            tried[:, place] = np.where(way[donors] > 0, donors, self._cells.row)
        tried = tried[self._try(tried)[0]]
        return [self._reverted(start) for start in tried[np.argsort(self._distance(tried), kind="stable")[:DONORS]]]

    def _reverted(self, start: np.ndarray) -> np.ndarray:
        """With as many cells put back as can be, those that matter least first."""
        while len(changed := np.flatnonzero(start != self._own)) > 1:
            flips, leads = self._try(np.vstack([_varied(start, place, self._own[:1]) for place in changed.tolist()]))
            if not flips.any():
                break
            order = changed[flips][np.argsort(leads[flips], kind="stable")]
            steps = np.tile(start, (len(order), 1))
            steps[:, order] = np.where(np.tri(len(order), dtype=bool), self._cells.row, start[order])
            start = steps[np.flatnonzero(np.append(True, self._try(steps)[0][1:]))[-1]]
        return start

    def _shrunk(self, start: np.ndarray) -> np.ndarray:
        """Each changed cell in turn moves to the nearest value that keeps the flip."""
        for place in np.flatnonzero(start != self._own).tolist():
            way = self._ways[place]
            nearer = self._values[place][(way[self._values[place]] < way[start[place]]).to_numpy()]
            nearer = nearer[np.argsort(way[nearer].to_numpy(), kind="stable")]
            while len(nearer):
                probes = _spread(np.arange(len(nearer)), TRIED_ALONE)
                tried = _varied(start, place, nearer[probes])
                flips = self._try(tried)[0]
                first = int(flips.argmax()) if flips.any() else len(probes)
                start = tried[first] if flips.any() else start
                # What is left is the stretch between the last value that failed and the first that did not.
                nearer = nearer[probes[first - 1] + 1 : probes[first]] if 0 < first < len(probes) else nearer[:0]
        return self._reverted(start)

    def _try(self, tried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are predicted otherwise, and by how much the old class leads in each."""
        found = self._explained.predict(self._cells.mixed(tried))
        lead = self._explained.support(found, [self._said])[:, 0]
        if found.scores is not None:
            lead = lead - np.delete(found.scores, self._said, axis=1).max(axis=1)
        return found.predicted != self._said, lead

    def _distance(self, tried: np.ndarray) -> np.ndarray:
        return np.sum([way[tried[:, place]].to_numpy() for place, way in self._ways.items()], axis=0)

    def _size(self, changed: np.ndarray) -> tuple[int, float]:
        return int((changed != self._own).sum()), float(self._distance(changed[None])[0])

    def _unlike(self, ranked: np.ndarray, most: int) -> list[np.ndarray]:
        """The first row with each set of changed columns."""
        return list(ranked[np.sort(np.unique(ranked != self._own, axis=0, return_index=True)[1])[:most]])


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int))]


def _varied(start: np.ndarray, place: int, sources: np.ndarray) -> np.ndarray:
    tried = np.tile(start, (len(sources), 1))
    tried[:, place] = sources
    return tried
