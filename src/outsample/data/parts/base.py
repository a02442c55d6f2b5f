"""The interface that the parts of every kind of input have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from outsample.data.samples import Samples
from outsample.explanations import Drawing, Picture
from outsample.stats.surrogate import Descriptor

Item = np.ndarray | dict[str, np.ndarray]
Prepare = Callable[[Any], Item]  # from a decoded input to what a network takes


def leading(item: Item) -> tuple[str, np.ndarray]:
    """The name and the array of the input itself, rather than of a mask or the like beside it."""
    if not isinstance(item, dict):
        return "", item
    aside = {name for name in item if name.startswith("_") or name.endswith(("mask", "type_ids", "position_ids"))}
    return next(((name, array) for name, array in item.items() if name not in aside), next(iter(item.items())))


@dataclass(frozen=True)
class Setting:
    """What the parts of a row depend on, besides the row."""

    samples: Samples
    usual: np.ndarray  # rows, in a seeded order, that show what is usual: what is deleted gives way to their like
    columns: Sequence[str]  # of the table, that the model reads
    preparers: Sequence[Prepare]  # one for each network in the model
    side: int | None  # of the pictures that it takes


@dataclass(frozen=True)
class Made:
    """A store of functions that make the versions of one row, each when it is needed."""

    makers: Sequence[Callable[[], Any]]

    @property
    def hashes(self) -> np.ndarray:
        """They only tell the versions apart, so no lasting cache may see them."""
        return np.arange(len(self.makers), dtype=np.uint64)

    def read(self, rows: np.ndarray) -> Iterator[Callable[[], Any]]:
        return (self.makers[row] for row in rows)


class Attribution(NamedTuple):
    values: np.ndarray  # for each part, positive where it speaks for the class
    detail: np.ndarray | None = None  # the same on a finer grid, where there is one

    @staticmethod
    def total(several: "Sequence[Attribution]") -> "Attribution":
        details = [one.detail for one in several if one.detail is not None]
        fine = np.sum(details, axis=0) if len(details) == len(several) else None
        return Attribution(np.sum([one.values for one in several], axis=0), fine)


class Parts(ABC):
    """One row's input, in parts."""

    noun: str  # what the parts are, in the plural
    deletion: str  # what deleting one means, as a sentence
    descriptors: str  # what `described` holds, in a reader's words
    quotes = False  # whether the names of descriptors are the user's own text
    has_maps = False  # whether a network's feature maps lie over the input
    coalitions = 256  # the versions that are tried for Shapley values, unless the user says
    copies = 1  # the versions that stand for one choice of parts, whose results are averaged

    names: list[str]

    def __init__(self, setting: Setting, row: int) -> None:
        self.setting, self.row = setting, row

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def versions(self, kept: np.ndarray) -> Samples:
        """`copies` rows for each row of `kept`, which is false at the parts to delete."""

    @abstractmethod
    def drawn(self, attribution: Attribution) -> Drawing: ...

    @abstractmethod
    def places(self) -> pd.DataFrame:
        """For programs, a row for each part: where it is. A column `content` holds the user's own data."""

    @classmethod
    @abstractmethod
    def described(cls, setting: Setting, rows: np.ndarray) -> list[Descriptor]:
        """The rows in terms that a rule can name."""

    def original(self) -> Picture | None:
        """The input with nothing drawn on it, where drawings hide some of it."""
        return None

    def ends(self, prepare: Prepare) -> tuple[Item, np.ndarray]:
        """The prepared input, and its leading array with every part deleted; of tokens, 1 at those that stay."""
        inputs = self.versions(np.ones((1, len(self)), bool)).inputs
        whole = prepare(inputs.decode(next(inputs.read(np.zeros(1, int)))))
        return whole, self._prepared(prepare, np.zeros((1, len(self)), bool))[0]

    def gathered(self, values: np.ndarray, prepare: Prepare) -> Attribution:
        """From a value at each position of the prepared input. A position belongs to the part that moves it most."""
        whole, *others = self._prepared(prepare, np.vstack([np.ones(len(self), bool), ~np.eye(len(self), dtype=bool)]))
        moved = np.abs(np.array(others) - whole).reshape(len(self), -1)
        return Attribution(np.bincount(moved.argmax(axis=0), values.ravel() * moved.any(axis=0), len(self)))

    def _prepared(self, prepare: Prepare, kept: np.ndarray) -> np.ndarray:
        inputs = self.versions(kept).inputs
        arrays = np.array([leading(prepare(inputs.decode(one)))[1] for one in inputs.read(np.arange(len(inputs)))])
        return arrays.reshape(len(kept), self.copies, *arrays.shape[1:]).mean(axis=1)
