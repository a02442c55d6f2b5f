"""What a check wants shown. These hold data alone: `report/` decides how each one looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Estimate(NamedTuple):
    """A figure with its 95% interval, where one makes sense."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return number(self.value)
        return f"{number(self.value)} ({number(self.low)} to {number(self.high)})"


def number(value: float) -> str:
    """A figure as every sentence, table and chart writes it."""
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    if 0 < abs(value) < 0.0005:
        return f"{value:.1e}"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


@dataclass(frozen=True)
class Example:
    """One row of the user's data. It is private: `--no-examples` drops every gallery."""

    name: str
    picture: bytes | None = None  # a small JPEG
    text: str | None = None
    sound: bytes | None = None  # a small MP3


Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    folded: bool = False  # reference material, closed until asked for


@dataclass(frozen=True)
class Intervals:
    """Named figures on one axis, each with its interval."""

    title: str
    axis: str
    rows: Sequence[tuple[str, Estimate]]
    references: Sequence[tuple[str, float]] = ()
    caption: str = ""


@dataclass(frozen=True)
class Curves:
    """Series over shared positions: names (layers, steps) or numbers. Intervals are drawn as bands."""

    title: str
    x_axis: str
    y_axis: str
    x: Sequence[str] | Sequence[float]
    series: Sequence[tuple[str, Sequence[Estimate]]]
    references: Sequence[tuple[str, float]] = ()  # level lines
    marks: Sequence[tuple[str, int]] = ()  # upright lines, each at an index into x
    log_x: bool = False
    caption: str = ""


@dataclass(frozen=True)
class Points:
    """A few named points with intervals both ways."""

    title: str
    x_axis: str
    y_axis: str
    points: Sequence[tuple[str, Estimate, Estimate]]
    caption: str = ""


@dataclass(frozen=True)
class Cloud:
    """Rows on a plane without units, coloured by class."""

    title: str
    classes: Sequence[tuple[str, Sequence[tuple[float, float]]]]
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Captioned strips of examples. A keyed gallery's strips take the colours of a cloud's classes, in order."""

    title: str
    strips: Sequence[tuple[str, Sequence[Example]]]
    caption: str = ""
    keyed: bool = False


@dataclass(frozen=True)
class Tabs:
    """Alternatives of which one is shown at a time, and `first` in print."""

    title: str
    tabs: Sequence[tuple[str, Sequence["Exhibit"]]]
    first: int = 0
    caption: str = ""


Exhibit = Table | Intervals | Curves | Points | Cloud | Gallery | Tabs
