"""Changes that leave what an input means alone, as every kind of input describes them."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from outsample.cache import derived

if TYPE_CHECKING:
    from outsample.data.kind import Inputs

VERSION = 1  # raise it when a transform would now give another input
OWN = "your own function"

Change = Callable[[Any, np.random.Generator], Any]
Own = Mapping[str, Callable[[Any], Any]]  # the user's functions, from one decoded input to another


class Motion(NamedTuple):
    """A change that moves an input's positions about. Given equal generators, both functions move them alike."""

    of_input: Change
    of_map: Change  # positions × channels; NaN where a position comes from outside the input
    prepared: bool = True  # the input is moved once it is prepared, since a crop or a resizing would change by how much


@dataclass(frozen=True)
class Transform:
    wording: str
    make: "Callable[[np.ndarray, int], Inputs]"  # of rows and a seed. A row that it leaves alone keeps its hash.
    motion: Motion | None = None
    never_matters: bool = False
    usual: bool = True  # tried even when nobody asks for it


def keys(inputs: "Inputs", rows: np.ndarray, name: str, seed: int) -> np.ndarray:
    """What seeds each row's change, so that it follows the row's content and not its place."""
    return derived(inputs.hashes[rows], "transform", VERSION, name, seed)


def changed(inputs: "Inputs", rows: np.ndarray, name: str, seed: int, change: Change) -> Iterator[Any]:
    for stored, key in zip(inputs.read(rows), keys(inputs, rows, name, seed), strict=True):
        yield change(inputs.decode(stored), np.random.default_rng(key))


def remaking(inputs: "Inputs", build: "Callable[[Iterable[Any]], Inputs]", name: str, change: Change) -> Any:
    """`Transform.make` for a kind that can be built from decoded inputs."""
    return lambda rows, seed: build(changed(inputs, rows, name, seed, change))


def users(inputs: "Inputs", build: "Callable[[Iterable[Any]], Inputs]", own: Own) -> dict[str, Transform]:
    """A function has no identity, so its results are made at once, and cached by their content."""
    return {
        name: Transform(OWN, remaking(inputs, build, name, partial(_without_draws, function)))
        for name, function in own.items()
    }


def _without_draws(function: Callable[[Any], Any], decoded: Any, _: np.random.Generator) -> Any:
    return function(copy.deepcopy(decoded))  # it may work in place, on what may be the user's own array


def of_table(features: "Inputs", build: "Callable[[pd.DataFrame], Inputs]", own: Own) -> dict[str, Transform]:
    """A table's function takes all the rows at once, as a frame."""

    def make(function: Callable[[Any], Any], rows: np.ndarray, seed: int) -> "Inputs":
        frame = function(features.features(rows))
        if not isinstance(frame, pd.DataFrame) or len(frame) != len(rows) or set(features.columns) - set(frame):
            raise ValueError("it must return a DataFrame with the rows and columns that it is given")
        return build(frame[features.columns].reset_index(drop=True))

    return {name: Transform(OWN, partial(make, function)) for name, function in own.items() if features.columns}
