"""Which rows are copies of which, for any kind of input."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data.kind import Inputs, Pairs
from outsample.data.splits import Fold, linked


class Duplicates:
    """Near copies are looked for across the split if there is one fold, and else between all rows."""

    def __init__(self, inputs: Inputs, folds: Sequence[Fold] = ()) -> None:
        self.folds, self.keys = folds, pd.factorize(inputs.copy_keys())[0]
        train, test = folds[0] if len(folds) == 1 else (np.arange(len(inputs)),) * 2
        # One row stands for all its exact copies, or a thousand placeholders would make a million pairs.
        queries, pool = (rows[np.sort(np.unique(self.keys[rows], return_index=True)[1])] for rows in (test, train))
        found = inputs.near_copies(queries, pool)
        self.near = Pairs(*(part[self.keys[found.row] != self.keys[found.other]] for part in found))

    def families(self) -> np.ndarray:
        """A number for each row, shared by all that a chain of copies connects."""
        return linked([self.keys], (self.near.row, self.near.other))

    def leaked(self) -> Pairs:
        """Each test row that has a copy among its fold's training rows, with the closest one."""
        ends = self.keys[self.near.row], self.keys[self.near.other]
        key, other, score = np.concatenate(ends), np.concatenate(ends[::-1]), np.tile(self.near.score, 2)
        parts = [Pairs.none()]
        for train, test in self.folds:
            holder = np.full(self.keys.max() + 1, -1)
            holder[self.keys[train[::-1]]] = train[::-1]
            closest, likeness = holder.copy(), np.ones(len(holder))
            near = np.flatnonzero((holder[key] < 0) & (holder[other] >= 0))
            near = near[np.argsort(score[near], kind="stable")]  # the best is written last
            closest[key[near]], likeness[key[near]] = holder[other[near]], score[near]
            rows = test[closest[self.keys[test]] >= 0]
            parts.append(Pairs(rows, closest[self.keys[rows]], likeness[self.keys[rows]]))
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self) -> Pairs:
        """Each exact copy with the first of its kind, then the near copies."""
        first = np.unique(self.keys, return_index=True)[1][self.keys]
        rows = np.flatnonzero(first != np.arange(len(first)))
        return Pairs(*map(np.concatenate, zip((rows, first[rows], np.ones(len(rows))), self.near, strict=True)))

    def exact(self, pairs: Pairs) -> np.ndarray:
        return self.keys[pairs.row] == self.keys[pairs.other]
