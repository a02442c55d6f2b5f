"""The interface behind which all that depends on the kind of input sits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from outsample.data.transforms import Own, Transform
from outsample.exhibits import Example


class Pairs(NamedTuple):
    """Pairs of rows, with how alike they are from 0 to 1."""

    row: np.ndarray
    other: np.ndarray
    score: np.ndarray

    @classmethod
    def none(cls) -> "Pairs":
        return cls(np.empty(0, int), np.empty(0, int), np.empty(0))

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(part[chosen] for part in self))

    def leading(self, most: int) -> np.ndarray:
        """A mask of each row's `most` likest pairs."""
        order, kept = np.lexsort((-self.score, self.row)), np.empty(len(self.row), bool)
        kept[order] = np.arange(len(order)) - np.searchsorted(self.row[order], self.row[order]) < most
        return kept


class Inputs(ABC):
    """What a model receives for each row. Methods take rows as an array of positions."""

    kind: str
    raw_name: str  # what `raw` holds, in a reader's words
    default_model: str
    second_opinion: str | None = None  # a strong model that is unlikely to share the mistakes of the user's
    hashes: np.ndarray  # of each row's content, uint64
    amounts_note = ""  # what a reader must know of the amounts that `corruptions` gives
    has_background = False  # whether `masks`, `composed` and `recoloured` apply

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Inputs": ...

    @abstractmethod
    def read(self, rows: np.ndarray) -> Iterator[Any]:
        """Each row's stored form, streamed in the order given."""

    @abstractmethod
    def decode(self, stored: Any) -> Any:
        """What a network's preprocessing takes: a picture, a text, a `Sound`, or a ready array. Safe in threads."""

    @abstractmethod
    def raw(self, rows: np.ndarray) -> np.ndarray:
        """The input as plain numbers: the baseline that a learnt representation has to beat."""

    @abstractmethod
    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]: ...

    def unreadable(self) -> np.ndarray:
        """A mask of the rows that cannot be decoded."""
        return np.zeros(len(self), bool)

    def silent(self) -> np.ndarray:
        """A mask of the rows in which nothing can be heard. Silence may be a class, so they are kept."""
        return np.zeros(len(self), bool)

    def features(self, rows: np.ndarray) -> pd.DataFrame:
        """What a scikit-learn estimator is fitted on."""
        return pd.DataFrame(self.raw(rows)).rename(columns=str)

    @property
    def columns(self) -> list[str]:
        """The table columns that are the input, one by one."""
        return []

    def traits(self) -> dict[str, pd.DataFrame]:
        """Incidental properties that should say nothing of the label, by source."""
        return {}

    def copy_keys(self) -> np.ndarray:
        """A number for each row, equal only for exact copies."""
        return self.hashes

    def near_copies(self, queries: np.ndarray, pool: np.ndarray) -> Pairs:
        """Pairs in which the query is an edited copy of the pool row."""
        return Pairs.none()

    def corruptions(self) -> dict[str, list[str]]:
        """The ways in which these inputs can be spoilt, with what each severity, from 1, amounts to."""
        return {}

    def corrupted(self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None) -> "Inputs":
        """Each row at its severity. `side` is that of the model's input, where it has one."""
        raise NotImplementedError

    def transforms(self, own: Own) -> dict[str, Transform]:
        """The changes that leave an input's meaning alone, and then the user's `own`."""
        return {}

    def masks(self, rows: np.ndarray) -> np.ndarray:
        """These inputs read as masks, true on the object; empty where object and background cannot be parted."""
        raise NotImplementedError

    def composed(self, masks: np.ndarray, objects: np.ndarray, grounds: np.ndarray, side: int | None) -> "Inputs":
        """The object of each row in `objects` before the background of that in `grounds`. -1 stands for none."""
        raise NotImplementedError

    def recoloured(self, rows: np.ndarray, donors: np.ndarray, side: int | None) -> "Inputs":
        """Each row in the colours of its donor."""
        raise NotImplementedError
