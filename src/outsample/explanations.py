"""The exhibit that shows what predictions rest on. It holds data alone, as those in `exhibits.py` do."""

from collections.abc import Sequence
from dataclasses import dataclass

from outsample.exhibits import Gallery


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    wide: bool = False  # a strip, such as a waveform, that takes a line to itself


@dataclass(frozen=True)
class Words:
    """A text in pieces, each with a weight from -1 to 1."""

    pieces: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Bars:
    """A name, the row's value of it, and its attribution."""

    rows: Sequence[tuple[str, str, float]]


Drawing = Picture | Words | Bars


@dataclass(frozen=True)
class Panel:
    """One class of one row, as each method sees it."""

    role: str  # "predicted" or "true"
    name: str
    figure: str  # what the model gives it
    drawings: Sequence[tuple[str, Drawing]]


@dataclass(frozen=True)
class Case:
    name: str
    verdict: str
    original: Picture | None
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Explanations(Gallery):
    """It shows the user's rows, and so is withheld wherever galleries are."""

    cases: Sequence[Case] = ()
